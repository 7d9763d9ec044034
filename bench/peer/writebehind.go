package peer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"
)

const flushInterval = 5 * time.Second

// writeBehind folds the visits that Valkey has accepted, and upserts them into Postgres.
type writeBehind struct {
	db        *Postgres
	unflushed atomic.Int64 // pending, and in a flush that has not committed

	flushing sync.Mutex
	mu       sync.Mutex
	pending  rows
	size     int64
}

func (w *writeBehind) keep(visits []Visit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for i := range visits {
		if v := &visits[i]; !v.refused {
			w.pending.add(v)
			size := int64(len(v.Space) + len(v.Visitor) + len(v.Name))
			w.size += size
			w.unflushed.Add(size)
		}
	}
}

// Unflushed is the size of the visits that have not reached Postgres.
func (w *writeBehind) Unflushed() int64 { return w.unflushed.Load() }

// Flush upserts what is pending in one statement. After an error the peer must stop.
func (w *writeBehind) Flush(ctx context.Context) error {
	w.flushing.Lock()
	defer w.flushing.Unlock()
	w.mu.Lock()
	folded, size := w.pending, w.size
	w.pending, w.size = make(rows, len(folded)), 0
	w.mu.Unlock()
	if len(folded) == 0 {
		return nil
	}
	if err := w.db.upsert(ctx, folded); err != nil {
		return err
	}
	w.unflushed.Add(-size)
	return nil
}

// KeepFlushing flushes as often as Footprints does by default, until a flush fails or ctx ends.
func (w *writeBehind) KeepFlushing(ctx context.Context) error {
	for tick := time.Tick(flushInterval); ; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-tick:
			if err := w.Flush(ctx); err != nil {
				return err
			}
		}
	}
}
