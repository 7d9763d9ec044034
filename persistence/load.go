package persistence

import (
	"context"
	"time"

	"footprints/internal/visit"
)

// Activation is what a space needs to serve from memory.
type Activation struct {
	Key visit.SpaceKey
	// ListOnly is set by a space that is already active. It leaves out all but Entries.
	ListOnly bool

	Entries         []visit.Entry // the top of the list: all of it, or more than visit.ListSize entries
	SeenAt          visit.Time
	QuotaUsed       visit.Tally
	IdempotencyKeys []Idempotency
	Blocks          []visit.VisitorKey
}

// Load fills in many activations from one snapshot, in one round trip.
// Each table has its own query, as aggregates cost Postgres more for every space. OFFSET 0 keeps
// the planner from walking a table that it last saw empty.
func (s *Store) Load(ctx context.Context, spaces []*Activation, journal string, oldest int64, steady time.Duration) (head Head, err error) {
	const wanted = `unnest($1::uuid[]) WITH ORDINALITY AS wanted (key, n)`
	keys, wholeKeys := make([][16]byte, len(spaces)), make([][16]byte, len(spaces))
	for i, a := range spaces {
		if keys[i] = a.Key; !a.ListOnly {
			wholeKeys[i] = a.Key
		}
	}
	var (
		n, seenAt, blocked int64
		spent              []byte
		retries, expiries  []int64
		e                  visit.Entry
	)
	err = read(ctx, s.reads, func(t *tx) error {
		t.readHead(&head, journal, oldest)
		t.each([]any{&n, &seenAt, &spent}, func() (err error) {
			a := spaces[n-1]
			a.SeenAt = visit.Time(seenAt)
			a.QuotaUsed, err = a.QuotaUsed.AppendPacked(spent)
			return err
		}, `SELECT n, seen_at, spent FROM `+wanted+`, LATERAL (SELECT seen_at, spent FROM footprints.spaces WHERE key = wanted.key OFFSET 0) AS own`, wholeKeys)

		t.each([]any{&n, &blocked}, func() error {
			spaces[n-1].Blocks = append(spaces[n-1].Blocks, visit.VisitorKey(blocked))
			return nil
		}, `SELECT n, visitor_key FROM `+wanted+`, LATERAL (
			SELECT visitor_key FROM footprints.blocks WHERE space_key = key AND blocked_at > 0 OFFSET 0) AS own`, wholeKeys)

		t.each([]any{&n, &retries, &expiries}, func() error {
			for i, key := range retries {
				spaces[n-1].IdempotencyKeys = append(spaces[n-1].IdempotencyKeys, Idempotency{Key: visit.IdempotencyKey(key), Expiry: time.Duration(expiries[i])})
			}
			return nil
		}, `SELECT n, keys, expiries FROM `+wanted+`, LATERAL (
			SELECT keys, expiries FROM footprints.retry_keys WHERE space_key = key AND expiry > $2 OFFSET 0) AS live`, wholeKeys, int64(steady))

		t.each(append(entryColumns(&e), &n), func() error { spaces[n-1].Entries = append(spaces[n-1].Entries, e); return nil }, `
			SELECT top.*, n FROM `+wanted+`, LATERAL (
				SELECT `+entrySQL+` FROM footprints.visitors WHERE space_key = key AND visited_at > 0
				ORDER BY visited_at DESC, visitor_key DESC LIMIT $2) AS top`, keys, visit.ListSize+1)
		return nil
	})
	return head, err
}
