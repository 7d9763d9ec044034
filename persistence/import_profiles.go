package persistence

import (
	"context"

	"footprints/internal/visit"
)

// lockMembers keeps out every other change to members, since each of those takes a version.
func (t *tx) lockMembers() { t.queue(`SELECT FROM footprints.meta FOR UPDATE`) }

// readProfileBarriers reads, at the next send, the members' rows and their erasures.
func (t *tx) readProfileBarriers(members []visit.MemberKey) (stored map[visit.MemberKey]Member, erasures Tombstones) {
	stored, scopes := map[visit.MemberKey]Member{}, make([]Scope, len(members))
	for i, key := range members {
		scopes[i].Visitor = key.Visitor()
	}
	t.lockMembers()
	t.readMembers(members, func(p Member) { stored[p.Key] = p })
	return stored, t.readTombstonesCovering(scopes)
}

// ImportProfiles sets the Name, Data and State that each row has. An erased member gets only a state that hides them.
// Call SweepAll afterwards.
func (s *Store) ImportProfiles(ctx context.Context, b *ImportBatch) (counts ImportCounts, err error) {
	members := make([]visit.MemberKey, len(b.Rows))
	for i := range b.Rows {
		members[i] = visit.KeyOfMember(b.Rows[i].Visitor)
	}
	err = s.write(ctx, s.bulk, func(t *tx) error {
		t.admitImport(b.Import)
		stored, erasures := t.readProfileBarriers(members)
		if err := t.send(ctx); err != nil {
			return err
		}
		var changes, replaced []MemberChange
		for i := range b.Rows {
			row, old := &b.Rows[i], stored[members[i]]
			change := MemberChange{Key: members[i], ID: row.Visitor, Name: unlessEmpty(row.Name), Data: unlessEmpty(row.Data), State: row.State}
			isErased := erasures[Scope{Visitor: row.Key}].Until > 0
			if isErased {
				change.Name, change.Data = nil, nil
				if row.State != nil && *row.State == visit.Visible {
					change.State = nil
				}
			}
			before, differs := change.replacing(&old)
			switch {
			case isErased:
				counts.Erased++
			case differs:
				counts.Imported++
			default:
				counts.Repeated++
			}
			// A later row for the same member may set a field back.
			if differs || i > 0 && members[i] == members[i-1] {
				changes = append(changes, change)
			}
			replaced = append(replaced, before)
		}
		c := columnsOf(replaced)
		t.queue(`INSERT INTO footprints.import_members AS m (key, import, name, data, state)
			SELECT key, $5, name, data, state FROM unnest($1::uuid[], $2::text[], $3::text[], $4::smallint[]) AS w (key, name, data, state)
			ON CONFLICT (key, import) DO UPDATE SET (name, data, state) =
				(coalesce(m.name, excluded.name), coalesce(m.data, excluded.data), coalesce(m.state, excluded.state))`,
			c.keys, c.names, c.data, c.states, b.Import.number)
		t.queueMemberChanges(changes, new(Committed))
		return nil
	})
	return counts, err
}

func unlessEmpty(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

// replacing returns the change that would undo c, and reports whether c changes anything.
func (c *MemberChange) replacing(old *Member) (undo MemberChange, differs bool) {
	undo.Key = c.Key
	if c.Name != nil {
		undo.Name, differs = &old.Name, *c.Name != old.Name
	}
	if c.Data != nil {
		undo.Data, differs = &old.Data, differs || *c.Data != old.Data
	}
	if c.State != nil {
		undo.State, differs = &old.State, differs || *c.State != old.State
	}
	return undo, differs
}

// queueSupersedeProfiles follows the site's own changes. No undo may overwrite those, and an erasure leaves no earlier name or data.
func (t *tx) queueSupersedeProfiles(changes []MemberChange) {
	c := columnsOf(changes)
	t.queue(`UPDATE footprints.import_members m SET name = CASE WHEN w.name IS NULL AND erase = 0 THEN m.name END,
			data = CASE WHEN w.data IS NULL AND erase = 0 THEN m.data END, state = CASE WHEN w.state IS NULL THEN m.state END
		FROM unnest($1::uuid[], $2::bigint[], $3::text[], $4::text[], $5::smallint[]) AS w (key, erase, name, data, state) WHERE m.key = w.key`,
		c.keys, c.erase, c.names, c.data, c.states)
}

// walkMembers puts back some of the values that the import replaced, or forgets them.
// Where a later import has replaced a field again, the value becomes the one that its undo will put back.
func (t *tx) walkMembers(ctx context.Context, w *walk) (more bool, err error) {
	var keys [][16]byte
	t.scan([]any{&keys}, `SELECT ARRAY(SELECT key FROM footprints.import_members WHERE import = $1 AND key >= $2 ORDER BY key LIMIT $3)`,
		w.number, w.key, walkKeys)
	if err := t.send(ctx); err != nil || len(keys) == 0 {
		return false, err
	}
	w.skipPast(keys[len(keys)-1])
	t.lockMembers()
	var (
		row          MemberChange
		importNumber int64
		undos        []MemberChange
	)
	if w.undo {
		t.each([]any{(*[16]byte)(&row.Key), &importNumber, &row.Name, &row.Data, &row.State}, func() error {
			if importNumber == w.number {
				undos = append(undos, row)
			} else if later := row; undos[len(undos)-1].passOn(&later) {
				t.queue(`UPDATE footprints.import_members SET (name, data, state) = ($3, $4, $5) WHERE key = $1 AND import = $2`,
					[16]byte(later.Key), importNumber, later.Name, later.Data, columnsOf([]MemberChange{later}).states[0])
			}
			return nil
		}, `SELECT key, import, name, data, state FROM footprints.import_members WHERE key = ANY($1) AND import >= $2 ORDER BY key, import`, keys, w.number)
	}
	t.queue(`DELETE FROM footprints.import_members WHERE key = ANY($1) AND import = $2`, keys, w.number)
	err = t.send(ctx)
	t.queueMemberChanges(undos, new(Committed))
	return true, err
}

// passOn moves to later the fields that both have, and reports whether there were any.
func (c *MemberChange) passOn(later *MemberChange) bool {
	name, data, state := moveIfBoth(&c.Name, &later.Name), moveIfBoth(&c.Data, &later.Data), moveIfBoth(&c.State, &later.State)
	return name || data || state
}

func moveIfBoth[T any](from, to **T) bool {
	if *from == nil || *to == nil {
		return false
	}
	*from, *to = nil, *from
	return true
}
