package writebehind

import (
	"context"
	"errors"
	"slices"
	"time"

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
	l.stats.Failing, l.progress = err != nil, 0
	if err != nil {
		l.stats.Failures++
	}
	return err
}

func (l *Log) flush() error {
	l.mu.Lock()
	crowded := l.isCrowded()
	l.mu.Unlock()
	// While Postgres is down the open segment fills up before it is rotated, so that segments stay few.
	if !crowded {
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
	l.mu.Lock()
	empty, number, spaces := l.open.bytes == 0, l.open.number, len(l.open.spaces)
	l.mu.Unlock()
	if empty {
		return
	}
	next := newSegment(number+1, spaces/2)
	l.journal().Rotate(&l.mu, func(last journal.LSN) {
		l.open.last = last
		l.sealed, l.open = append(l.sealed, l.open), next
		select {
		case <-l.crowded:
		default:
		}
	})
}

// applySealed reads l.sealed unlocked, as only the holder of l.flushing changes it.
func (l *Log) applySealed() error {
	for len(l.sealed) > 0 {
		s := l.sealed[0]
		if err := l.WaitDurable(l.ctx, s.last); err != nil {
			return err
		}
		work := l.newApplier(l.timeline(), l.id, s, persistence.Position{Segment: s.number})
		work.onProgress = func(bytes int64) {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.progress += bytes
		}
		if err := work.run(l.ctx); err != nil {
			return err
		}
		l.mu.Lock()
		l.sealed, l.progress = slices.Delete(l.sealed, 0, 1), 0
		l.mu.Unlock()
		l.untrimmed = s.number
	}
	return nil
}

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
		l.mu.Lock()
		l.stats.Failing = len(l.sealed) > 0 || l.stats.Failing
		l.mu.Unlock()
		l.Store.EndStalledWrites(ctx)
	}
}
