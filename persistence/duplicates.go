package persistence

import (
	"context"
	"time"

	"footprints/internal/visit"
)

// A node with a disk journal that dies takes its unflushed idempotency keys with it, so the next owner
// accepts a retry of a visit that the first one's journal holds too. Whichever record reaches Postgres
// second is a duplicate, and is not counted. One of the two is always an orphan: its node lost the
// partition before flushing it. So orphans are compared with all stored keys, and other records only
// with those of orphans, of which there are nearly always none.

// Duplicate is a record whose visit Postgres has already counted.
type Duplicate struct {
	Space       visit.SpaceKey
	Idempotency visit.Idempotency
}

// Fold turns the records that head leaves standing into deltas.
type Fold func(head *Head) ([]*Delta, error)

// fold runs fn, and once more if that turns up duplicates.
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
	type spaceAndKey struct {
		space visit.SpaceKey
		key   visit.IdempotencyKey
	}
	inHand := map[spaceAndKey][]visit.Idempotency{}
	var spaces [][16]byte
	for _, d := range deltas {
		for _, r := range d.IdempotencyKeys {
			inHand[spaceAndKey{d.Key, r.Key}] = append(inHand[spaceAndKey{d.Key, r.Key}], r)
		}
		if len(d.IdempotencyKeys) > 0 {
			spaces = append(spaces, d.Key)
		}
	}
	duplicates := map[Duplicate]bool{}
	if len(spaces) == 0 {
		return duplicates, nil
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
			for _, r := range inHand[spaceAndKey{space, visit.IdempotencyKey(key)}] {
				// Further apart, they are two visits that share a key.
				if apart := int64(r.Expiry) - expiries[i]; max(apart, -apart) < int64(r.Window) {
					duplicates[Duplicate{space, r}] = true
				}
			}
		}
		return nil
	}, query, spaces)
	return duplicates, t.send(ctx)
}

// queueIdempotencyKeys stores one row of keys for each space that has any. Those that have expired
// are stored too, since a journal that lands later may hold the same visits.
func (t *tx) queueIdempotencyKeys(deltas []*Delta, orphaned bool) {
	var (
		spaces         [][16]byte
		keys, expiries []int64
	)
	for _, d := range deltas {
		for _, r := range d.IdempotencyKeys {
			spaces, keys, expiries = append(spaces, d.Key), append(keys, int64(r.Key)), append(expiries, int64(r.Expiry))
		}
	}
	if len(keys) > 0 {
		t.queue(`INSERT INTO footprints.retry_keys AS r (space_key, expiry, keys, expiries, orphaned)
			SELECT space, max(expiry), array_agg(key), array_agg(expiry), $4
			FROM unnest($1::uuid[], $2::bigint[], $3::bigint[]) AS sent (space, key, expiry) GROUP BY space
			ON CONFLICT (space_key, expiry) DO UPDATE
				SET keys = r.keys || excluded.keys, expiries = r.expiries || excluded.expiries, orphaned = r.orphaned OR $4`,
			spaces, keys, expiries, orphaned)
	}
}

const (
	// keyRowsPerRound keeps the locks of one round of deleting short.
	keyRowsPerRound = 5000
	// offlineAllowance is how long a standalone node is taken to have served on after its last renewal.
	// It has to end somewhere, or a node that is never drained would keep every later key stored.
	offlineAllowance = time.Hour
)

// DeleteExpiredIdempotencyKeys deletes some of the keys whose time is up, and reports whether there may be more.
// A key stays for as long as any node, live or not, may hold an unflushed visit that repeats it.
func (s *Store) DeleteExpiredIdempotencyKeys(ctx context.Context, now, window time.Duration) (more bool, err error) {
	// After a node's last visit: one window to retry in, one for the retry's key to live, and one to spare.
	afterRenewal := offlineAllowance + 3*window
	err = s.write(ctx, s.bulk, func(t *tx) error {
		t.scan([]any{&more}, `
			WITH kept AS (
				SELECT coalesce(range_agg(int8range(least(flushed, cluster_time), cluster_time + $3)), '{}') AS spans
				FROM footprints.nodes WHERE state <> 'stopped'
			), gone AS (
				DELETE FROM footprints.retry_keys WHERE ctid = ANY (ARRAY(
					SELECT old.ctid FROM kept, unnest(int8multirange(int8range(0, $1, '[]')) - spans) AS span, LATERAL (
						SELECT ctid FROM footprints.retry_keys WHERE expiry > 0 AND expiry >= lower(span) AND expiry < upper(span)
						ORDER BY expiry LIMIT $2 FOR UPDATE SKIP LOCKED) AS old
					LIMIT $2))
				RETURNING 1)
			SELECT count(*) = $2 FROM gone`, int64(now), keyRowsPerRound, int64(afterRenewal))
		return nil
	})
	return more, err
}
