package persistence

import (
	"context"
	"time"

	"footprints/internal/visit"
)

// Activation is what a space needs to serve from memory.
type Activation struct {
	Key visit.SpaceKey
	// ListOnly is set by a space that is already active. It leaves out Blocks, which can be long.
	ListOnly bool

	Entries []visit.Entry // the top of the list: all of it, or more than visit.ListSize entries
	SeenAt  visit.Time
	Spent   visit.Tally
	Retries []Retry
	Blocks  []visit.VisitorKey
}

// Load fills in many activations from one snapshot, in one round trip.
func (s *Store) Load(ctx context.Context, spaces []*Activation, journal string, oldest int64, steady time.Duration) (head Head, err error) {
	keys, listOnly := make([][16]byte, len(spaces)), make([]bool, len(spaces))
	for i, a := range spaces {
		keys[i], listOnly[i] = a.Key, a.ListOnly
	}
	var (
		n, seenAt                int64
		spent                    []byte
		blocks, retries, expires []int64
		e                        visit.Entry
	)
	fill := func() (err error) {
		a := spaces[n-1]
		a.SeenAt = visit.Time(seenAt)
		for _, key := range blocks {
			a.Blocks = append(a.Blocks, visit.VisitorKey(key))
		}
		for i, key := range retries {
			a.Retries = append(a.Retries, Retry{Key: visit.RetryKey(key), Expiry: time.Duration(expires[i])})
		}
		a.Spent, err = a.Spent.AppendPacked(spent)
		return err
	}
	err = read(ctx, s.reads, func(t *tx) error {
		t.readHead(&head, journal, oldest)
		// Retry keys outlive an erased space, so they are looked for even where there is no row.
		t.each([]any{&n, &seenAt, &spent, &blocks, &retries, &expires}, fill, `
			SELECT n, coalesce(seen_at, 0), spent,
				CASE WHEN s.key IS NOT NULL AND NOT list_only THEN
					(SELECT array_agg(visitor_key) FROM footprints.blocks WHERE space_key = wanted.key AND blocked_at > 0) END,
				retry.keys, retry.expiries
			FROM unnest($1::uuid[], $2::boolean[]) WITH ORDINALITY AS wanted (key, list_only, n)
			LEFT JOIN footprints.spaces s ON s.key = wanted.key
			CROSS JOIN LATERAL (
				SELECT array_agg(k.key) AS keys, array_agg(k.expiry) AS expiries
				FROM footprints.retry_keys r, unnest(r.keys, r.expiries) AS k (key, expiry)
				WHERE r.space_key = wanted.key AND r.expiry > $3) AS retry
			WHERE s.key IS NOT NULL OR retry.keys IS NOT NULL`, keys, listOnly, int64(steady))
		t.each(append(entryColumns(&e), &n), func() error { spaces[n-1].Entries = append(spaces[n-1].Entries, e); return nil }, `
			SELECT top.*, n FROM unnest($1::uuid[]) WITH ORDINALITY AS wanted (key, n), LATERAL (
				SELECT `+entrySQL+` FROM footprints.visitors WHERE space_key = wanted.key AND visited_at > 0
				ORDER BY visited_at DESC, visitor_key DESC LIMIT $2) AS top`, keys, visit.ListSize+1)
		return nil
	})
	return head, err
}
