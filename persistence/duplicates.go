package persistence

import (
	"context"

	"footprints/internal/visit"
)

// A node that dies takes its unflushed retry keys with it, so the next owner accepts a retry of a
// visit that the first one's journal holds too. Whichever record reaches Postgres second is a repeat,
// and is not counted. One of the two is always an orphan: its node lost the partition before flushing
// it. So orphans are compared with all stored keys, and other records only with those of orphans,
// of which there are nearly always none.

// Duplicate is a record whose visit Postgres has already counted.
type Duplicate struct {
	Space       visit.SpaceKey
	Idempotency Idempotency
}

// Fold turns the records that head leaves standing into deltas.
type Fold func(head *Head) ([]*Delta, error)

// fold runs fn, and once more if that turns up repeats.
func (t *tx) fold(ctx context.Context, head *Head, orphans bool, fn Fold) ([]*Delta, error) {
	deltas, err := fn(head)
	if err != nil || !orphans && !head.hasOrphans {
		return deltas, err
	}
	if head.Duplicates, err = t.readDuplicates(ctx, deltas, orphans); err != nil || len(head.Duplicates) == 0 {
		return deltas, err
	}
	return fn(head)
}

// readDuplicates looks at the stored keys as they stream past, since they can far outnumber those in hand.
func (t *tx) readDuplicates(ctx context.Context, deltas []*Delta, orphans bool) (map[Duplicate]bool, error) {
	type spaceRetry struct {
		space visit.SpaceKey
		key   visit.IdempotencyKey
	}
	inHand := map[spaceRetry][]Idempotency{}
	var spaces [][16]byte
	for _, d := range deltas {
		for _, r := range d.IdempotencyKeys {
			inHand[spaceRetry{d.Key, r.Key}] = append(inHand[spaceRetry{d.Key, r.Key}], r)
		}
		if len(d.IdempotencyKeys) > 0 {
			spaces = append(spaces, d.Key)
		}
	}
	repeats := map[Duplicate]bool{}
	if len(spaces) == 0 {
		return repeats, nil
	}
	query := `SELECT space_key, keys, expiries FROM footprints.retry_keys WHERE space_key = ANY($1)`
	if !orphans {
		query += ` AND orphaned`
	}
	var (
		space          visit.SpaceKey
		keys, expiries []int64
	)
	t.each([]any{(*[16]byte)(&space), &keys, &expiries}, func() error {
		for i, key := range keys {
			for _, r := range inHand[spaceRetry{space, visit.IdempotencyKey(key)}] {
				// Further apart, they are two visits that share a key.
				if apart := int64(r.Expiry) - expiries[i]; max(apart, -apart) < int64(r.Window) {
					repeats[Duplicate{space, r}] = true
				}
			}
		}
		return nil
	}, query, spaces)
	return repeats, t.send(ctx)
}
