package writebehind

import (
	"context"
	"errors"
	"slices"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// Flush returns once the tables hold every write appended before the call, but for those that a
// fence kept from ever being durable. If ctx ends first, a flush that has begun carries on.
func (l *Log) Flush(ctx context.Context) error {
	if err := acquire(ctx, l.flushing); err != nil {
		return err
	}
	done := make(chan error, 1)
	go func() {
		defer func() { <-l.flushing }()
		done <- l.flushAndCount()
	}()
	select {
	case err := <-done:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l *Log) flushAndCount() error {
	before := l.Backlog()
	if before.Bytes == 0 && l.untrimmed == 0 {
		return nil
	}
	start := time.Now()
	if before.Failing {
		l.Store.EndStalledWrites(l.ctx)
	}
	err := l.flush()
	if errors.Is(err, journal.ErrFenced) {
		err = l.abandonTimeline(l.ctx)
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Flushes++
	l.stats.FlushTime += time.Since(start)
	l.failing.Store(err != nil)
	l.progress.Store(0)
	if err != nil {
		l.stats.Failures++
	}
	return err
}

func (l *Log) flush() error {
	// While Postgres is down the open segment fills up before it is rotated, so that segments stay few.
	if !l.isCrowded() {
		if err := l.applySealed(); err != nil {
			return err
		}
	}
	l.rotate()
	if err := l.applySealed(); err != nil {
		return err
	}
	return l.trim()
}

func (l *Log) rotate() {
	open := l.openSegment()
	if open.bytes.Load() == 0 {
		return
	}
	next := &segment{number: open.number + 1}
	for _, p := range visit.AllPartitions() {
		stripe := l.lock(p)
		next.parts[p].expected = len(open.parts[p].index) * 9 / 8
		stripe.Unlock()
	}
	l.journal().Rotate(&l.stripes, func(last journal.LSN) {
		open.last = last
		l.setSegments(append(slices.Clone(l.unflushedSegments()), next)...)
		select {
		case <-l.crowded:
		default:
		}
	})
}

// applySealed applies every segment but the open one. Nothing writes to those, so it reads them unlocked.
func (l *Log) applySealed() error {
	for l.hasSealed() {
		s := l.unflushedSegments()[0]
		if err := l.WaitDurable(l.ctx, s.last); err != nil {
			return err
		}
		work := l.newApplier(l.timeline(), l.id, s, persistence.Position{Segment: s.number})
		work.onProgress = func(bytes int64) { l.progress.Add(bytes) }
		began := time.Now()
		work.inHurry = func() bool { return l.isFallingBehind(time.Since(began)) }
		if err := work.run(l.ctx); err != nil {
			return err
		}
		l.setSegments(slices.Clone(l.unflushedSegments()[1:])...) // a copy, so that nothing keeps s in memory
		l.progress.Store(0)
		l.untrimmed = s.number
	}
	return nil
}

func (l *Log) hasSealed() bool { return len(l.unflushedSegments()) > 1 }

// trim deletes the applied segments from the journal, and with them any id that has been erased.
func (l *Log) trim() error {
	if l.untrimmed == 0 {
		return nil
	}
	err := l.retryStalls(l.ctx, 0, func(ctx context.Context) error { return l.journal().Trim(ctx, l.untrimmed) })
	if err == nil {
		l.untrimmed = 0
	}
	return err
}

// A step of a flush cannot tell a connection that has gone silent from a long wait for a lock. So it
// is soon given up, reported, and tried again on another connection, each time for twice as long.
const (
	firstStepTimeout = 4 * time.Second
	stepTimeoutPerMB = 2 * time.Second
	maxStepAttempts  = 5
)

// retryStalls runs a step that is safe to repeat, and that handles about so many bytes.
func (l *Log) retryStalls(ctx context.Context, bytes int64, step func(context.Context) error) error {
	timeout := firstStepTimeout + time.Duration(bytes>>20)*stepTimeoutPerMB
	for attempt := 1; ; attempt, timeout = attempt+1, 2*timeout {
		limited, cancel := context.WithTimeout(ctx, timeout)
		err := step(limited)
		timedOut := limited.Err() != nil && ctx.Err() == nil
		cancel()
		if err == nil || !timedOut || attempt == maxStepAttempts {
			return err
		}
		l.Logger.Warn("Postgres has not finished a step of a flush, which starts again on another connection", "after", timeout)
		if l.hasSealed() {
			l.failing.Store(true)
		}
		l.Store.EndStalledWrites(ctx)
	}
}
