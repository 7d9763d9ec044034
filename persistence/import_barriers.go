package persistence

import (
	"context"

	"footprints/internal/visit"
)

// barriers are what keeps imported rows out of lists.
type barriers struct {
	tombstones Tombstones
	blocks     map[Scope]bool
	states     map[visit.MemberKey]visit.State // once readStatesOf has run
}

func (b *barriers) stateOf(visitor string) visit.State {
	if len(b.states) == 0 {
		return visit.Visible
	}
	return b.states[visit.KeyOfMember(visitor)]
}

// readBarriers finds those that apply to the entries. Most spaces have no tombstone at all, and so no
// block either, since each block leaves one. Asking that first saves four look-ups an entry.
func (t *tx) readBarriers(ctx context.Context, entries []Scope) (*barriers, error) {
	keys := [][16]byte{{}}
	for _, entry := range entries {
		if entry.Space != keys[len(keys)-1] {
			keys = append(keys, entry.Space)
		}
	}
	var key visit.SpaceKey
	hasTombstones := map[visit.SpaceKey]bool{}
	t.each([]any{(*[16]byte)(&key)}, func() error { hasTombstones[key] = true; return nil },
		`SELECT key FROM unnest($1::uuid[]) AS key, LATERAL (SELECT FROM footprints.cutoffs WHERE space_key = key LIMIT 1) AS found`, keys)
	barred := &barriers{blocks: map[Scope]bool{}}
	if err := t.send(ctx); err != nil || len(hasTombstones) == 0 {
		return barred, err
	}
	var (
		mayBeRemoved []Scope
		mayBeBlocked scopeColumns
		block        Scope
	)
	for _, entry := range entries {
		if hasTombstones[entry.Space] {
			mayBeBlocked.add(entry, "")
		}
		if hasTombstones[entry.Space] || hasTombstones[visit.SpaceKey{}] {
			mayBeRemoved = append(mayBeRemoved, entry)
		}
	}
	barred.tombstones = t.readTombstonesCovering(mayBeRemoved)
	t.each([]any{(*[16]byte)(&block.Space), &block.Visitor}, func() error { barred.blocks[block] = true; return nil },
		`SELECT space_key, visitor_key FROM unnest($1::uuid[], $2::bigint[]) AS wanted (space_key, visitor_key)
		JOIN footprints.blocks USING (space_key, visitor_key)`, mayBeBlocked.spaces, mayBeBlocked.visitors)
	return barred, t.send(ctx)
}

// readStatesOf looks up the states of count visitors, unless every member is visible. It sends what is queued.
func (t *tx) readStatesOf(ctx context.Context, barred *barriers, count int, visitor func(i int) string) error {
	var anyHidden bool
	t.scan([]any{&anyHidden}, `SELECT EXISTS (SELECT FROM footprints.members WHERE state <> 0)`)
	if err := t.send(ctx); err != nil || !anyHidden {
		return err
	}
	var members []visit.MemberKey
	for i := range count {
		if id := visitor(i); id != "" {
			members = append(members, visit.KeyOfMember(id))
		}
	}
	barred.states = t.readStates(members)
	return t.send(ctx)
}

// BlockedAmong returns the entries that are blocked. Postgres is told only their spaces, so the visitors may be anonymous.
func (s *Store) BlockedAmong(ctx context.Context, entries []Scope) (map[Scope]bool, error) {
	blocked := make(map[Scope]bool, len(entries))
	spaces := make([][16]byte, len(entries))
	for i, entry := range entries {
		blocked[entry], spaces[i] = false, entry.Space
	}
	err := read(ctx, s.reads, func(t *tx) error {
		var block Scope
		t.each([]any{(*[16]byte)(&block.Space), &block.Visitor}, func() error {
			if _, wanted := blocked[block]; wanted {
				blocked[block] = true
			}
			return nil
		}, `SELECT space_key, visitor_key FROM footprints.blocks WHERE space_key = ANY($1) AND blocked_at > 0`, spaces)
		return nil
	})
	return blocked, err
}

// Banned returns all the banned members, so that anonymous visitors can be checked without naming them to Postgres.
func (s *Store) Banned(ctx context.Context) (map[visit.MemberKey]bool, error) {
	banned := map[visit.MemberKey]bool{}
	err := read(ctx, s.reads, func(t *tx) error {
		var key visit.MemberKey
		t.each([]any{(*[16]byte)(&key)}, func() error { banned[key] = true; return nil },
			`SELECT key FROM footprints.members WHERE state <> 0 AND state = $1`, int16(visit.Banned))
		return nil
	})
	return banned, err
}
