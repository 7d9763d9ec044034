package writebehind

import (
	"context"
	"fmt"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// openPostgres starts with a journal that takes nothing, as after a fence.
func (l *Log) openPostgres(ctx context.Context) (err error) {
	if l.database, err = l.Store.DatabaseID(ctx); err != nil {
		return err
	}
	none := journal.StartPostgres(journal.PostgresConfig{})
	none.Abandon()
	l.setJournal(none)
	return nil
}

// Recover makes partitions ready to serve: it replays whatever their last owners left in the Postgres
// journal. Call it for each lease that is newly held, while none of the partition's spaces is in memory.
// After an error it is safe to repeat.
func (l *Log) Recover(ctx context.Context, partitions []visit.Partition) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.ctx, cancel)()
	if err := acquire(ctx, l.recovering); err != nil {
		return err
	}
	defer func() { <-l.recovering }()

	timelines, err := l.replayFenced(ctx)
	if err != nil || l.Dir != nil {
		return err
	}
	if fenced, listed := timelines[l.timeline()]; fenced || !listed {
		if err := l.beginTimeline(ctx); err != nil {
			return err
		}
	}
	err = l.retryStalls(ctx, 0, func(ctx context.Context) error { return l.Store.CheckLeases(ctx, l.id, partitions) })
	if err != nil {
		return err
	}
	l.stripes.Lock()
	defer l.stripes.Unlock()
	for _, p := range partitions {
		l.recovered[p] = true
	}
	return nil
}

// beginTimeline replaces a journal that has been fenced.
func (l *Log) beginTimeline(ctx context.Context) error {
	if err := acquire(ctx, l.flushing); err != nil {
		return err
	}
	defer func() { <-l.flushing }()
	if err := l.abandonTimeline(ctx); err != nil {
		return err
	}
	start := persistence.Start{Node: l.id, Timeline: journal.NewID()}
	err := l.retryStalls(ctx, 0, func(ctx context.Context) error {
		checkpoint, err := l.Store.BeginTimeline(ctx, start, l.openSegment().number-1)
		if err == nil {
			l.confirm(checkpoint)
		}
		return err
	})
	if err != nil {
		return err
	}
	next := journal.StartPostgres(journal.PostgresConfig{
		Table: l.frames, Timeline: start.Timeline, Segment: l.openSegment().number, After: l.journal().(*journal.Postgres).Abandon(),
		StallTimeout: l.StallTimeout, Logger: l.Logger,
	})
	l.stripes.Lock()
	defer l.stripes.Unlock()
	l.setJournal(next)
	return nil
}

// abandonTimeline forgets the records of a fenced journal. Those that committed reach the tables
// by a replay first, and the others never will. The caller holds l.flushing.
func (l *Log) abandonTimeline(ctx context.Context) error {
	l.journal().(*journal.Postgres).Abandon()
	if _, err := l.replayFenced(ctx); err != nil {
		return err
	}
	l.stripes.Lock()
	defer l.stripes.Unlock()
	// A space that is still in memory may hold a record that was lost, so it must not append to the next timeline.
	l.recovered = [visit.Partitions]bool{}
	l.setSegments(&segment{number: l.openSegment().number + 1})
	l.untrimmed = 0
	l.failing.Store(false)
	return nil
}

// replayFenced applies and deletes every fenced timeline, and returns the list that it went by.
// A frame mixes all of its node's partitions, so each new owner replays all of it. They can do so at
// the same time, since the checkpoint lets only one of them apply each slice.
func (l *Log) replayFenced(ctx context.Context) (timelines map[string]bool, err error) {
	err = l.retryStalls(ctx, 0, func(ctx context.Context) (err error) {
		timelines, err = l.Store.Timelines(ctx)
		return err
	})
	if err != nil {
		return nil, err
	}
	for timeline, fenced := range timelines {
		if !fenced {
			continue
		}
		if err := l.replayTimeline(ctx, timeline); err != nil {
			return nil, fmt.Errorf("replaying the journal that a node left in Postgres: %w", err)
		}
	}
	return timelines, nil
}

func (l *Log) replayTimeline(ctx context.Context, timeline string) error {
	var segments []int64
	err := l.retryStalls(ctx, 0, func(ctx context.Context) (err error) {
		segments, err = l.frames.Segments(ctx, timeline)
		return err
	})
	if err != nil {
		return err
	}
	for _, number := range segments {
		if err := l.replaySegment(ctx, timeline, number); err != nil {
			return err
		}
	}
	return l.retryStalls(ctx, 0, func(ctx context.Context) error { return l.Store.EndTimeline(ctx, timeline) })
}

func (l *Log) replaySegment(ctx context.Context, timeline string, number int64) error {
	var records []byte
	err := l.retryStalls(ctx, 0, func(ctx context.Context) (err error) {
		records, err = l.frames.Read(ctx, timeline, number)
		return err
	})
	if err != nil {
		return err
	}
	if err := l.replay(ctx, timeline, "", records, persistence.Position{Segment: number}); err != nil {
		return err
	}
	return l.retryStalls(ctx, 0, func(ctx context.Context) error { return l.frames.DeleteFrames(ctx, timeline, number) })
}
