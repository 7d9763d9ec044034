package persistence

import (
	"cmp"
	"context"

	"footprints/internal/visit"
)

// Member is a row of footprints.members. For a member who has none, all but Key is zero.
type Member struct {
	Key visit.MemberKey
	ID  string // empty unless there is a profile
	visit.Profile
	State visit.State
}

// MemberChange edits one member. An erasure comes first, and nil fields are left alone.
type MemberChange struct {
	Key visit.MemberKey
	// ID is needed only to set a name or data.
	ID string
	// EraseAt, unless it is zero, erases the member's entries and profile as of that time.
	EraseAt    visit.Time
	Name, Data *string
	State      *visit.State
}

// then returns the one change that does what c and then next do.
func (c MemberChange) then(next *MemberChange) MemberChange {
	if next.EraseAt != 0 {
		c.EraseAt, c.Name, c.Data = max(c.EraseAt, next.EraseAt), nil, nil
	}
	c.ID, c.Name, c.Data, c.State = cmp.Or(next.ID, c.ID), cmp.Or(next.Name, c.Name), cmp.Or(next.Data, c.Data), cmp.Or(next.State, c.State)
	return c
}

// memberColumns holds one change for each member, as the arrays of wantedMembersSQL.
type memberColumns struct {
	keys            [][16]byte
	visitors, erase []int64
	ids             []string
	names, data     []*string
	states          []*int16
}

const wantedMembersSQL = `wanted AS (
	SELECT w.*, (SELECT version FROM footprints.meta) - cardinality($1::uuid[]) + n AS version,
		coalesce(old.state, 0) AS old_state, coalesce(w.state, old.state, 0) AS new_state, old.state_version,
		coalesce(w.name, CASE WHEN erase = 0 THEN old.name END, '') AS new_name,
		coalesce(w.data, CASE WHEN erase = 0 THEN old.data END, '') AS new_data, coalesce(nullif(w.id, ''), old.id, '') AS new_id
	FROM unnest($1::uuid[], $2::bigint[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::smallint[])
		WITH ORDINALITY AS w (key, visitor, erase, id, name, data, state, n)
	LEFT JOIN LATERAL (SELECT * FROM footprints.members WHERE key = w.key OFFSET 0) AS old ON true)`

func columnsOf(changes []MemberChange) (c memberColumns) {
	var merged []MemberChange
	index := map[visit.MemberKey]int{}
	for i := range changes {
		at, seen := index[changes[i].Key]
		if !seen {
			at, merged = len(merged), append(merged, MemberChange{Key: changes[i].Key})
			index[changes[i].Key] = at
		}
		merged[at] = merged[at].then(&changes[i])
	}
	for _, m := range merged {
		var state *int16
		if m.State != nil {
			state = new(int16(*m.State))
		}
		c.keys, c.visitors, c.erase = append(c.keys, m.Key), append(c.visitors, int64(m.Key.Visitor())), append(c.erase, int64(m.EraseAt))
		c.ids, c.names, c.data, c.states = append(c.ids, m.ID), append(c.names, m.Name), append(c.data, m.Data), append(c.states, state)
	}
	return c
}

// Committed describes changes that are in Postgres.
type Committed struct {
	Version int64   // of the last of them
	Sweeps  []int64 // those that must finish before every read shows the changes
}

// ChangeMembers commits changes, in order. It takes one round trip and locks no partition:
// it leaves the members' entries to sweeps. After an error nothing has changed, unless the error is ErrInDoubt.
func (s *Store) ChangeMembers(ctx context.Context, changes []MemberChange) (done Committed, err error) {
	err = s.write(ctx, s.members, func(t *tx) error {
		t.queueMemberChanges(changes, &done)
		t.queueSupersedeProfiles(changes)
		return nil
	})
	return done, err
}

// queueMemberChanges fills in done at the next send.
func (t *tx) queueMemberChanges(changes []MemberChange, done *Committed) {
	if len(changes) == 0 {
		return
	}
	c := columnsOf(changes)
	t.scan([]any{&done.Version}, reserveVersions, len(c.keys))
	t.scan([]any{&done.Sweeps}, `WITH `+wantedMembersSQL+`, tombstones AS (
			INSERT INTO footprints.cutoffs AS c (space_key, visitor_key, version, until, by_partition)
			SELECT $9::uuid, visitor, max(version), max(erase), '{}' FROM wanted WHERE erase > 0 GROUP BY visitor
			ON CONFLICT (space_key, visitor_key) DO UPDATE
			SET version = excluded.version, until = greatest(c.until, excluded.until), by_partition = `+versionByPartitionSQL+`
		), stored AS (
			INSERT INTO footprints.members (key, version, state_version, state, id, name, data)
			SELECT key, version, CASE WHEN new_state = old_state THEN coalesce(state_version, 0) ELSE version END, new_state,
				CASE WHEN new_name || new_data <> '' THEN new_id ELSE '' END, new_name, new_data
			FROM wanted WHERE new_state <> 0 OR new_name || new_data <> ''
			ON CONFLICT (key) DO UPDATE SET (version, state_version, state, id, name, data) =
				(excluded.version, excluded.state_version, excluded.state, excluded.id, excluded.name, excluded.data)
		), emptied AS (
			DELETE FROM footprints.members WHERE key = ANY (ARRAY(SELECT key FROM wanted WHERE new_state = 0 AND new_name || new_data = ''))
		), listed AS (
			INSERT INTO footprints.changes (version, kind, space_key, visitor_key, member_key, until)
			SELECT version, $8, $9, visitor, key, erase FROM wanted
		), begun AS (
			INSERT INTO footprints.sweeps (version, member_key, visitor_key, erase, old_state, hidden, remaining)
			SELECT version, key, visitor, erase > 0, old_state, new_state <> 0, $10
			FROM wanted WHERE erase > 0 OR (old_state <> 0) <> (new_state <> 0) RETURNING version)
		SELECT ARRAY(TABLE begun) || ARRAY(
			SELECT earlier.version FROM wanted, LATERAL (SELECT version FROM footprints.sweeps WHERE member_key = key OFFSET 0) AS earlier)`,
		c.keys, c.visitors, c.erase, c.ids, c.names, c.data, c.states, MemberChanged, [16]byte{}, visit.PackPartitions(visit.AllPartitions()))
}

const personSQL = `key, id, name, data, state`

func (p *Member) columns() []any {
	return []any{(*[16]byte)(&p.Key), &p.ID, &p.Name, &p.Data, (*uint8)(&p.State)}
}

// readStates returns a map that the next send fills with those of the members who are not visible.
func (t *tx) readStates(keys []visit.MemberKey) map[visit.MemberKey]visit.State {
	states := map[visit.MemberKey]visit.State{}
	t.readMembers(keys, func(p Member) {
		if p.State != visit.Visible {
			states[p.Key] = p.State
		}
	})
	return states
}

func (t *tx) readMembers(keys []visit.MemberKey, fn func(Member)) {
	raw := make([][16]byte, len(keys))
	for i, key := range keys {
		raw[i] = key
	}
	var p Member
	t.each(p.columns(), func() error { fn(p); return nil }, `SELECT found.* FROM unnest($1::uuid[]) AS wanted (member), LATERAL (
		SELECT `+personSQL+` FROM footprints.members WHERE key = member OFFSET 0) AS found`, raw)
}

// Members has the next Send call fn for each of the members who has a row.
func (snap *Snapshot) Members(keys []visit.MemberKey, fn func(Member)) { snap.t.readMembers(keys, fn) }

// Profiles has the next Send call fn for the next members who have a profile, in the order of their keys.
func (snap *Snapshot) Profiles(after visit.MemberKey, limit int, fn func(Member)) {
	var p Member
	snap.t.each(p.columns(), func() error { fn(p); return nil },
		`SELECT `+personSQL+` FROM footprints.members WHERE key > $1 AND id <> '' ORDER BY key LIMIT $2`, [16]byte(after), limit)
}
