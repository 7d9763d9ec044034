package writebehind

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

const (
	// sliceBytes is about how much of a segment goes in one transaction. Removals wait for that long.
	sliceBytes = 4 << 20
	// sliceTimeout only has to end a transaction on a connection that has gone silent.
	sliceTimeout = 2 * time.Minute
)

// Flush returns once Postgres holds every write appended before the call.
// If ctx ends first, a flush that has begun carries on.
func (l *Log) Flush(ctx context.Context) error {
	select {
	case l.flushing <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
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
	if before.Bytes == 0 {
		return nil
	}
	start := time.Now()
	err := l.flush(before.Failing)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.stats.Flushes++
	l.stats.FlushTime += time.Since(start)
	if l.stats.Failing = err != nil; err != nil {
		l.stats.Failures++
		l.relieve()
	}
	return err
}

func (l *Log) flush(retry bool) error {
	l.mu.Lock()
	crowded := l.isCrowded()
	l.mu.Unlock()
	// While Postgres is down the open segment fills up before another is cut, so that files stay few.
	if crowded {
		if err := l.cut(); err != nil {
			return err
		}
	}
	if retry {
		if err := l.Store.EndAbandonedWrites(l.life, l.Dir.ID()); err != nil {
			return err
		}
	}
	if err := l.applySealed(); err != nil || crowded {
		return err
	}
	if err := l.cut(); err != nil {
		return err
	}
	return l.applySealed()
}

func (l *Log) cut() error {
	l.mu.Lock()
	empty := l.open.bytes == 0
	l.mu.Unlock()
	if empty {
		return nil
	}
	return l.journal.Cut(&l.mu, func(last journal.LSN) {
		l.open.last = last
		l.sealed = append(l.sealed, l.open)
		l.open = newSegment(l.open.number+1, len(l.open.spaces)/2)
		select {
		case <-l.crowded:
		default:
		}
		l.relieve()
	})
}

// applySealed reads l.sealed unlocked, as only the flush changes it.
func (l *Log) applySealed() error {
	for len(l.sealed) > 0 {
		s := l.sealed[0]
		if err := l.Wait(s.last); err != nil {
			return err
		}
		if err := l.apply(l.life, s); err != nil {
			return err
		}
		if err := l.Dir.Remove(s.number); err != nil {
			return err
		}
		l.mu.Lock()
		l.sealed = slices.Delete(l.sealed, 0, 1)
		l.mu.Unlock()
	}
	return nil
}

// replay applies the segments that an earlier run left, and returns the first unused number.
func (l *Log) replay(ctx context.Context) (next int64, err error) {
	applied, err := l.Store.Applied(ctx, l.Dir.ID())
	if err != nil || len(l.Dir.Left) == 0 {
		return applied.Segment() + 1, err
	}
	l.wentBack.Store(applied.Segment() < l.Dir.Left[0]-1)
	if err := l.Store.EndAbandonedWrites(ctx, l.Dir.ID()); err != nil {
		return 0, err
	}
	for _, number := range l.Dir.Left {
		payload, err := l.Dir.Read(number)
		if err != nil {
			return 0, err
		}
		s, err := parseSegment(number, payload)
		if err != nil {
			return 0, err
		}
		if err := l.apply(ctx, s); err != nil {
			return 0, err
		}
		if len(payload) > 0 {
			l.Logger.Info("replayed a journal segment", "segment", number, "bytes", len(payload))
		}
		next = number + 1
	}
	return max(next, applied.Segment()+1), nil
}

// apply writes a segment to Postgres, a run of partitions at a time.
func (l *Log) apply(ctx context.Context, s *segment) error {
	keys := slices.SortedFunc(maps.Keys(s.spaces), func(a, b visit.SpaceKey) int { return bytes.Compare(a[:], b[:]) })
	for {
		n, size := 0, 0
		for n < len(keys) && (size < sliceBytes || keys[n].Partition() == keys[n-1].Partition()) {
			size += s.spaces[keys[n]].bytes + spaceOverhead
			n++
		}
		through := visit.Partition(visit.Partitions - 1)
		if n < len(keys) {
			through = keys[n-1].Partition()
		}
		if err := l.applySlice(ctx, s, keys[:n], persistence.CheckpointOf(s.number, through)); err != nil {
			return err
		}
		if keys = keys[n:]; len(keys) == 0 {
			return nil
		}
	}
}

func (l *Log) applySlice(ctx context.Context, s *segment, keys []visit.SpaceKey, through persistence.Checkpoint) error {
	slice := persistence.Slice{Journal: l.Dir.ID(), Through: through, Oldest: persistence.NoRecords, ClusterTime: l.ClusterTime(), Orphaned: s.orphaned.Load()}
	for _, key := range keys {
		slice.Partitions = append(slice.Partitions, key.Partition())
		slice.Oldest = min(slice.Oldest, s.spaces[key].oldest)
	}
	slice.Partitions = slices.Compact(slice.Partitions)
	slice.Fold = func(head *persistence.Head) (deltas []*persistence.Delta, err error) {
		l.Compare(l.Applied(), head.Applied)
		for _, key := range keys {
			if persistence.CheckpointOf(s.number, key.Partition()) > head.Applied {
				d := &persistence.Delta{Key: key}
				deltas, err = append(deltas, d), errors.Join(err, s.spaces[key].foldInto(d, head))
			}
		}
		return deltas, err
	}
	ctx, cancel := context.WithTimeout(ctx, sliceTimeout)
	defer cancel()
	if err := l.Store.Apply(ctx, &slice); err != nil {
		return err
	}
	l.applied.Store(int64(through))
	return nil
}
