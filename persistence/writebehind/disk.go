package writebehind

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"footprints/persistence"
	"footprints/persistence/journal"
)

// lastFlushRetry is the pause between two attempts to flush after the journal's folder has gone.
const lastFlushRetry = 100 * time.Millisecond

const copyAdvice = "this data directory is a copy of that server's, so stop the server first"

// openDisk replays the Dir's timeline and begins a new one. If this is a copy of a data directory,
// the two thereby part ways, and each keeps a checkpoint of its own.
func (l *Log) openDisk(ctx context.Context) error {
	latest, checkpoint, err := l.Store.LatestStart(ctx, l.id)
	if err != nil {
		return err
	}
	// Holding the very folder that the latest process held proves that process dead.
	if latest.Location != l.Dir.Location() {
		if err := l.awaitExpiry(ctx, copyAdvice); err != nil {
			return err
		}
	}
	last := checkpoint.Segment()
	if left := l.Dir.Left; len(left) > 0 {
		l.wentBack.Store(last < left[0]-1)
		last = max(last, left[len(left)-1])
	}
	if err := l.replayDisk(ctx); err != nil {
		return fmt.Errorf("replaying the journal: %w", err)
	}

	start := persistence.Start{Node: l.id, Timeline: journal.NewID(), Location: l.Dir.Location()}
	if checkpoint, err = l.Store.BeginTimeline(ctx, start, last); err != nil {
		return err
	}
	l.confirm(checkpoint)
	if err := l.Dir.StartTimeline(start.Timeline); err != nil {
		return err
	}
	disk, err := journal.StartDisk(journal.DiskConfig{
		Dir: l.Dir, Segment: last + 1, StallTimeout: l.StallTimeout,
		OnFailure: l.OnFailure, OnRemoved: sync.OnceFunc(func() { go l.flushAndFail() }),
	})
	if err != nil {
		return err
	}
	l.setJournal(disk)
	l.setSegments(&segment{number: last + 1})
	return nil
}

// replayDisk applies the segments that an earlier process left.
func (l *Log) replayDisk(ctx context.Context) error {
	if len(l.Dir.Left) == 0 {
		return nil
	}
	_ = l.Store.EndAbandonedWrites(ctx, l.id) // only a shortcut to their locks
	timeline := l.Dir.Timeline()
	if timeline == l.id {
		if err := l.Store.AdoptFormat1(ctx, l.id); err != nil {
			return err
		}
	}
	for _, number := range l.Dir.Left {
		records, complete, err := l.Dir.Read(number)
		if err != nil {
			return err
		}
		through := persistence.Position{Segment: number}
		if !complete {
			through.Bytes = int64(len(records))
		}
		if err := l.replay(ctx, timeline, l.id, records, through); err != nil {
			return err
		}
	}
	return nil
}

// replay applies the records of one segment.
func (l *Log) replay(ctx context.Context, timeline, node string, records []byte, through persistence.Position) error {
	if len(records) == 0 {
		return nil
	}
	s, err := parseSegment(through.Segment, records)
	if err != nil {
		return err
	}
	if err := l.newApplier(timeline, node, s, through).run(ctx); err != nil {
		return err
	}
	l.Logger.Info("replayed a journal segment", "segment", through.Segment, "bytes", len(records))
	return nil
}

// flushAndFail stops the process after its journal's folder has gone, but not before it has
// flushed: memory holds the only copy of the writes, however long Postgres takes to return.
func (l *Log) flushAndFail() {
	l.Logger.Error("writes are refused, and the server will stop once it has flushed those that it answered", "error", journal.ErrRemoved)
	for l.Flush(l.ctx) != nil {
		if l.ctx.Err() != nil {
			return
		}
		time.Sleep(lastFlushRetry)
	}
	l.OnFailure(fmt.Errorf("%w; every answered write has been flushed", journal.ErrRemoved))
}

// awaitExpiry returns once the node's lease has run out, and fails if it goes on renewing it.
func (l *Log) awaitExpiry(ctx context.Context, advice string) error {
	return persistence.WaitOutConflicts(ctx, func() error {
		member, err := l.member(ctx)
		if err != nil || !member.Live {
			return err
		}
		return &persistence.ConflictError{With: member, Message: fmt.Sprintf("node %s is still running: %s", l.id, advice)}
	}, func(persistence.Node) {
		l.Logger.Info("waiting to see whether a node is still running", "node", l.id)
	})
}

// member is the zero Member if the node is unknown, or has stopped.
func (l *Log) member(ctx context.Context) (persistence.Node, error) {
	members, err := l.Store.UnstoppedNodes(ctx)
	i := slices.IndexFunc(members, func(m persistence.Node) bool { return m.Journal == l.id })
	if err != nil || i < 0 {
		return persistence.Node{}, err
	}
	return members[i], nil
}
