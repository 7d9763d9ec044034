package persistence

import (
	"context"
	"time"

	"footprints/internal/visit"
)

// ChangeKind says what a Change did. The numbers are stored.
type ChangeKind int16

// The kinds of change.
const (
	Removed   ChangeKind = 1 // everything in the Scope was removed or erased
	Blocked   ChangeKind = 2 // the entry was removed, and its visitor blocked
	Unblocked ChangeKind = 3
	Rewritten ChangeKind = 4 // rows of the partition of Scope.Space were written by someone who does not own it
	Replayed  ChangeKind = 5 // likewise, and they hold answered visits, so that the owner may not answer without them

	MemberChanged ChangeKind = 6 // a member's profile or state changed, or their erasure began
	// A step of a sweep erased, hid or showed a member's entries in some partitions.
	SweptErased ChangeKind = 7
	SweptHidden ChangeKind = 8
	SweptShown  ChangeKind = 9
)

// Change is a write that did not go through a space's actor.
type Change struct {
	Version int64
	Kind    ChangeKind
	Scope
	Until visit.Time // of the tombstone that it left, if any
	// Member has the key of the visitor concerned. If CarriesMember, it also has their row as of the whole list, and the state that their visits go by.
	Member Member

	// These describe a step of a sweep.
	Sweep      int64 // the version of the change that began it
	Partitions []visit.Partition
	Spaces     []visit.SpaceKey // those that had a stored row
}

// CarriesMember reports whether the change may have altered what a node keeps of its member.
func (c *Change) CarriesMember() bool { return c.Kind == MemberChanged || c.Sweep != 0 }

// returningStateSQL is the state that member_key had before a return to visible that is still under way, or NULL.
// Their visits go by that state until all their entries are back. Otherwise a space would list a new visit in place of a hidden entry.
const returningStateSQL = `(SELECT old_state FROM footprints.sweeps w WHERE w.member_key = c.member_key AND old_state <> 0 ORDER BY w.version DESC LIMIT 1)`

// ChangeList is the changes after some version.
type ChangeList struct {
	Changes       []Change
	Version       int64      // the latest
	PrunedVersion int64      // changes up to this one are no longer listed
	PrunedUntil   visit.Time // the latest time among the tombstones that have been pruned from the list
}

// reserveVersions moves meta.version on by $1. The row stays locked until the commit, so versions
// rise in commit order. They also follow the clock, and so keep rising after a restore from a backup.
const reserveVersions = `UPDATE footprints.meta
	SET version = greatest(version, (extract(epoch FROM clock_timestamp()) * 1e6)::bigint) + $1 RETURNING version`

// announceRewrite makes the partitions' owners load their spaces again.
func (t *tx) announceRewrite(kind ChangeKind, partitions []visit.Partition) {
	if len(partitions) == 0 {
		return
	}
	keys := make([][16]byte, len(partitions))
	for i, p := range partitions {
		keys[i][0] = byte(p)
	}
	t.queue(`WITH latest AS (`+reserveVersions+`)
		INSERT INTO footprints.changes (version, kind, space_key, visitor_key, until)
		SELECT latest.version - $1 + n, $2, key, 0, 0 FROM latest, unnest($3::uuid[]) WITH ORDINALITY AS rewritten (key, n)`,
		len(keys), kind, keys)
}

// ChangesAfter lists the changes that came after a version.
func (s *Store) ChangesAfter(ctx context.Context, version int64) (list ChangeList, err error) {
	err = read(ctx, s.control, func(t *tx) error {
		t.readChanges(&list, `c.version > $2`, version)
		return nil
	})
	return list, err
}

// Baseline is what a node needs before it can follow the changes. Its list has only those that left a tombstone.
type Baseline struct {
	ChangeList
	HasProfiles bool
}

// ReadBaseline reads one snapshot, and calls fn for each member whose visits are not visible in it. Of two calls for one member, the later holds.
func (s *Store) ReadBaseline(ctx context.Context, fn func(visit.MemberKey, visit.State)) (baseline Baseline, err error) {
	err = read(ctx, s.control, func(t *tx) error {
		t.readChanges(&baseline.ChangeList, `c.until > $2`, 0)
		t.scan([]any{&baseline.HasProfiles}, `SELECT EXISTS (SELECT FROM footprints.members WHERE id <> '')`)
		var p Member
		for _, sql := range []string{
			`SELECT member_key, ` + returningStateSQL + ` FROM footprints.sweeps c WHERE old_state <> 0`,
			`SELECT key, state FROM footprints.members WHERE state <> 0`,
		} {
			t.each([]any{(*[16]byte)(&p.Key), (*uint8)(&p.State)}, func() error { fn(p.Key, p.State); return nil }, sql)
		}
		return nil
	})
	return baseline, err
}

func (t *tx) readChanges(list *ChangeList, condition string, bound int64) {
	t.scan([]any{&list.Version, &list.PrunedVersion, &list.PrunedUntil}, `SELECT version, pruned_through, pruned_until FROM footprints.meta`)
	var (
		c                  Change
		partitions, spaces []byte
	)
	t.each(append(c.Member.columns(), &c.Version, &c.Kind, (*[16]byte)(&c.Space), &c.Visitor, &c.Until, &c.Sweep, &partitions, &spaces), func() error {
		c.Partitions, c.Spaces = visit.UnpackPartitions(partitions), nil
		for ; len(spaces) >= len(c.Space); spaces = spaces[len(c.Space):] {
			c.Spaces = append(c.Spaces, visit.SpaceKey(spaces))
		}
		list.Changes = append(list.Changes, c)
		return nil
	}, `SELECT member_key, coalesce(m.id, ''), coalesce(m.name, ''), coalesce(m.data, ''),
			coalesce(nullif(m.state, 0), `+returningStateSQL+`, 0),
			c.version, kind, space_key, visitor_key, until, sweep, partitions, spaces
		FROM footprints.changes c LEFT JOIN LATERAL (
			SELECT * FROM footprints.members WHERE key = member_key AND (kind = $1 OR sweep <> 0) OFFSET 0) AS m ON true
		WHERE `+condition+` ORDER BY c.version`, MemberChanged, bound)
}

// PruneChanges stops listing the changes that are neither among the latest keep nor younger than minAge. Their tombstones stay.
func (s *Store) PruneChanges(ctx context.Context, keep int, minAge time.Duration) error {
	return s.write(ctx, s.bulk, func(t *tx) error {
		var version, until int64
		t.scan([]any{&version, &until}, `WITH pruned AS (
				DELETE FROM footprints.changes WHERE version <= (SELECT version FROM footprints.changes ORDER BY version DESC OFFSET $1 LIMIT 1)
					AND ($2 = 0 OR version <= (extract(epoch FROM clock_timestamp()) * 1e6)::bigint - $2) RETURNING version, until)
			SELECT coalesce(max(version), 0), coalesce(max(until), 0) FROM pruned`, keep, minAge.Microseconds())
		if err := t.send(ctx); err != nil || version == 0 {
			return err
		}
		t.queue(`UPDATE footprints.meta SET pruned_through = greatest(pruned_through, $1), pruned_until = greatest(pruned_until, $2)`, version, until)
		return nil
	})
}
