package writebehind

import (
	"context"
	"slices"

	"footprints/internal/visit"
	"footprints/persistence"
)

// Query is a read of what is stored plus what is unflushed. Read fills in its results.
type Query interface {
	// start copies the records that the query needs, and asks the snapshot its first questions.
	start(r *reader) step
}

// step continues a query once its questions are answered and the records are folded. It returns nil
// when the query is done. It may ask more only if the query has called reader.willAskAgain.
type step func() step

type reader struct {
	*persistence.Snapshot
	copies
	asksAgain bool
}

func (r *reader) willAskAgain() { r.asksAgain = true }

// Read answers queries from one snapshot, most often in one round trip. It returns the version of the
// latest change that they reflect.
func (l *Log) Read(ctx context.Context, priority persistence.Priority, queries []Query) (version int64, err error) {
	r := &reader{}
	// Duplicates are so rare that it pays to find out afterwards that the transaction should have stayed open.
	for done := false; !done; r.asksAgain = true {
		if done, err = l.tryRead(ctx, priority, r, queries); err != nil {
			return 0, err
		}
	}
	// A record is not shown until it is durable, and a change that one read has shown must be known to the next, from memory.
	if err := l.WaitDurable(ctx, r.last); err != nil {
		return 0, err
	}
	return r.Version(), l.Feed.Reach(ctx, r.Version())
}

func (l *Log) tryRead(ctx context.Context, priority persistence.Priority, r *reader, queries []Query) (done bool, err error) {
	r.copies = copies{log: l, spaces: map[visit.SpaceKey]*unflushed{}, oldest: persistence.NoRecords}
	steps := make([]step, len(queries))
	timeline := l.timeline()
	err = l.Store.Read(ctx, priority, func(snap *persistence.Snapshot) error {
		r.Snapshot = snap
		for i, q := range queries {
			steps[i] = q.start(r)
		}
		if len(r.all) > 0 {
			snap.AskHead(timeline, r.oldest)
		}
		if r.asksAgain = r.asksAgain || r.orphaned; !r.asksAgain {
			return nil
		}
		return r.converse(ctx, steps)
	})
	if err != nil || r.asksAgain {
		return true, err
	}
	if len(r.all) > 0 && r.MayHaveDuplicates() {
		return false, nil
	}
	if _, err := r.fold(&r.Head); err != nil {
		return true, err
	}
	for len(steps) > 0 {
		steps = advance(steps)
	}
	return true, nil
}

// converse runs the steps inside the transaction, with a round trip before each.
func (r *reader) converse(ctx context.Context, steps []step) error {
	if err := r.Send(ctx); err != nil {
		return err
	}
	if err := r.Fold(ctx, r.orphaned, r.fold); err != nil {
		return err
	}
	for steps = advance(steps); len(steps) > 0; steps = advance(steps) {
		if err := r.Send(ctx); err != nil {
			return err
		}
	}
	return nil
}

func advance(steps []step) []step {
	for i := range steps {
		steps[i] = steps[i]()
	}
	return slices.DeleteFunc(steps, func(s step) bool { return s == nil })
}
