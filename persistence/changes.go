package persistence

import (
	"context"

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
)

// Change is a write that did not go through a space's actor.
type Change struct {
	Version int64
	Kind    ChangeKind
	Scope
	Until visit.Time // of the cut-off that it left, if any
}

// ChangeList is the changes after some version.
type ChangeList struct {
	Changes       []Change
	Version       int64      // the latest
	PrunedVersion int64      // changes up to this one are no longer listed
	PrunedUntil   visit.Time // no cut-off that is not listed is later than this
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
		t.scan([]any{&list.Version, &list.PrunedVersion, &list.PrunedUntil}, `SELECT version, pruned_version, pruned_until FROM footprints.meta`)
		var c Change
		t.each([]any{&c.Version, &c.Kind, (*[16]byte)(&c.Space), &c.Visitor, &c.Until},
			func() error { list.Changes = append(list.Changes, c); return nil },
			`SELECT version, kind, space_key, visitor_key, until FROM footprints.changes WHERE version > $1 ORDER BY version`, version)
		return nil
	})
	return list, err
}

// PruneChanges stops listing the changes up to a version. Their cut-offs stay.
func (s *Store) PruneChanges(ctx context.Context, version int64) error {
	return s.write(ctx, s.bulk, func(t *tx) error {
		t.queue(`SELECT FROM footprints.meta FOR UPDATE`)
		t.queue(`WITH pruned AS (DELETE FROM footprints.changes WHERE version <= $1 RETURNING until)
			UPDATE footprints.meta SET pruned_version = greatest(pruned_version, $1),
				pruned_until = greatest(pruned_until, (SELECT max(until) FROM pruned))`, version)
		return nil
	})
}
