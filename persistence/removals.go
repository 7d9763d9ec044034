package persistence

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
)

// removalTimeout lets a removal of millions of rows finish after its caller has stopped waiting.
const removalTimeout = 10 * time.Minute

// Removal asks for a Change. An empty Space means every space, and an empty Visitor the whole space.
type Removal struct {
	Kind           ChangeKind
	Space, Visitor string
	At             visit.Time
}

// Scope is what the removal covers.
func (r *Removal) Scope() (scope Scope) {
	if r.Space != "" {
		scope.Space = visit.KeyOfSpace(r.Space)
	}
	if r.Visitor != "" {
		scope.Visitor = visit.KeyOfVisitor(r.Visitor)
	}
	return scope
}

// Remove carries out a removal and returns the version of its Change.
// After an error nothing has changed, unless the error is ErrInDoubt.
func (s *Store) Remove(ctx context.Context, r *Removal) (int64, error) {
	work, cancel := context.WithTimeout(context.WithoutCancel(ctx), removalTimeout)
	var (
		decided atomic.Bool // by whichever comes first: the locks are held, or the caller gives up
		version int64
	)
	done := make(chan error, 1)
	go func() {
		defer cancel()
		done <- s.write(work, s.removals, func(t *tx) error {
			t.lock(r.Partitions())
			if err := t.send(work); err != nil {
				return err
			}
			if decided.Swap(true) {
				return ctx.Err()
			}
			t.queueDeletes(r)
			t.queueChange(r, &version)
			return nil
		})
	}()
	select {
	case err := <-done:
		return version, err
	case <-ctx.Done():
		if decided.Swap(true) {
			return 0, fmt.Errorf("%w: %w", ErrInDoubt, ctx.Err())
		}
		cancel()
		return 0, ctx.Err()
	}
}

// Partitions lists those that the removal can touch.
func (r *Removal) Partitions() []visit.Partition {
	if r.Space != "" {
		return []visit.Partition{visit.KeyOfSpace(r.Space).Partition()}
	}
	return visit.AllPartitions()
}

// uncountRows follows a DELETE from footprints.visitors named gone, of at most one row a space.
const uncountRows = ` UPDATE footprints.spaces SET visitors = visitors - 1 FROM gone WHERE key = gone.space_key`

func (t *tx) queueDeletes(r *Removal) {
	scope := r.Scope()
	space := [16]byte(scope.Space)
	switch {
	case r.Kind == Unblocked:
		t.queue(`DELETE FROM footprints.blocks WHERE space_key = $1 AND visitor_key = $2`, space, scope.Visitor)
	case r.Space == "":
		t.queue(`WITH gone AS (DELETE FROM footprints.visitors WHERE visitor_key = $1 AND visitor_id = $2 RETURNING space_key)`+uncountRows,
			scope.Visitor, r.Visitor)
	case r.Visitor == "":
		// Idempotency keys stay, or sending an erased visit again would bring it back. So does the spent allowance.
		t.queue(`DELETE FROM footprints.visitors WHERE space_key = $1 AND visited_at > 0`, space)
		t.queue(`DELETE FROM footprints.blocks WHERE space_key = $1 AND blocked_at > 0`, space)
		t.queue(`DELETE FROM footprints.counts WHERE space_key = $1`, space)
		t.queue(`DELETE FROM footprints.receipts WHERE space_key = $1`, space)
		t.queue(`UPDATE footprints.spaces SET (total, anonymous, visitors, seen_at, oldest_at, id, minutes) = (0, 0, 0, 0, 0, '', '')
			WHERE key = $1`, space)
	default:
		t.queue(`WITH gone AS (DELETE FROM footprints.visitors WHERE space_key = $1 AND visitor_key = $2 RETURNING space_key)`+uncountRows,
			space, scope.Visitor)
	}
	if r.Kind == Blocked {
		t.queueBlock(r.Space, r.Visitor, r.At)
	}
}

// queueBlock also makes the space's row, which is where its id is kept.
func (t *tx) queueBlock(space, visitor string, at visit.Time) {
	key := [16]byte(visit.KeyOfSpace(space))
	t.queue(`INSERT INTO footprints.spaces (key, total, anonymous, visitors, seen_at, oldest_at, id, minutes, spent)
		VALUES ($1, 0, 0, 0, 0, 0, $2, '', '') ON CONFLICT (key) DO UPDATE SET id = excluded.id`, key, space)
	t.queue(`INSERT INTO footprints.blocks (space_key, visitor_key, blocked_at, visitor_id) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING`,
		key, visit.KeyOfVisitor(visitor), at, visitor)
}

// queueChange comes last: it locks the row that every other change needs.
func (t *tx) queueChange(r *Removal, version *int64) {
	scope, until := r.Scope(), r.At
	if r.Kind == Unblocked {
		until = 0
	}
	t.scan([]any{version}, `
		WITH latest AS (`+reserveVersions+`), cutoff AS (
			INSERT INTO footprints.cutoffs AS c (space_key, visitor_key, version, until)
			SELECT $3::uuid, $4::bigint, version, $5::bigint FROM latest WHERE $5 > 0
			ON CONFLICT (space_key, visitor_key) DO UPDATE SET version = excluded.version, until = greatest(c.until, excluded.until))
		INSERT INTO footprints.changes (version, kind, space_key, visitor_key, until)
		SELECT version, $2, $3, $4, $5 FROM latest RETURNING version`,
		1, r.Kind, [16]byte(scope.Space), scope.Visitor, until)
}
