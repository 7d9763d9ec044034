package persistence

import (
	"context"

	"footprints/internal/visit"
)

// Scope is what a removal covers: one entry, a whole space when Visitor is zero, or a visitor
// everywhere when Space is zero.
type Scope struct {
	Space   visit.SpaceKey
	Visitor visit.VisitorKey
}

// Tombstone is what a removal leaves behind, so that what it removed cannot come back.
type Tombstone struct {
	// Version covers journal records. Each carries the latest change that its space knew of when it
	// was accepted, which orders it against removals without trusting any clock.
	Version int64
	// Until covers visits that arrive afterwards with an earlier date.
	Until visit.Time
}

// Tombstones holds the latest Tombstone of each Scope.
type Tombstones map[Scope]Tombstone

// Covering returns the furthest reach of the tombstones that cover an entry.
// With the zero visitor, only an erasure of the whole space does.
func (c Tombstones) Covering(entry Scope) (reach Tombstone) {
	if len(c) == 0 {
		return reach
	}
	for _, scope := range entry.within() {
		tombstone := c[scope]
		reach = Tombstone{Version: max(reach.Version, tombstone.Version), Until: max(reach.Until, tombstone.Until)}
	}
	return reach
}

func (s Scope) within() [3]Scope { return [3]Scope{s, {Space: s.Space}, {Visitor: s.Visitor}} }

// TombstonesCovering returns every tombstone that covers one of the entries.
func (s *Store) TombstonesCovering(ctx context.Context, entries []Scope) (tombstones Tombstones, err error) {
	err = read(ctx, s.loads, func(t *tx) error {
		tombstones = t.readTombstonesCovering(entries)
		return nil
	})
	return tombstones, err
}

// readTombstonesCovering returns a map that the next send fills.
func (t *tx) readTombstonesCovering(entries []Scope) Tombstones {
	var (
		spaces   [][16]byte
		visitors []int64
	)
	for _, entry := range entries {
		for _, scope := range entry.within() {
			spaces, visitors = append(spaces, scope.Space), append(visitors, int64(scope.Visitor))
		}
	}
	tombstones := Tombstones{}
	var (
		scope     Scope
		tombstone Tombstone
	)
	t.each([]any{(*[16]byte)(&scope.Space), &scope.Visitor, &tombstone.Version, &tombstone.Until},
		func() error { tombstones[scope] = tombstone; return nil },
		`SELECT space_key, visitor_key, version, until FROM unnest($1::uuid[], $2::bigint[]) AS wanted (space, visitor), LATERAL (
			SELECT * FROM footprints.cutoffs WHERE space_key = space AND visitor_key = visitor OFFSET 0) AS found`, spaces, visitors)
	return tombstones
}
