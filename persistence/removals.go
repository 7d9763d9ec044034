package persistence

import (
	"bytes"

	"footprints/internal/visit"
)

// Removals says which unflushed records have lost their identity, or have been hidden, since they were accepted.
// A change to a member counts only in the partitions that its sweep has reached, as for the stored rows.
type Removals struct {
	tombstones Tombstones
	// erasures has the version by partition of each visitor's tombstone that differs between them.
	erasures map[visit.VisitorKey][]int64
	hidden   map[visit.VisitorKey][]visit.MemberKey
	sweeps   map[visit.VisitorKey][]pendingSweep // oldest first
}

type pendingSweep struct {
	member    visit.MemberKey
	wasHidden bool
	remaining []byte
}

// readRemovals fills in r at the next send, for records from a version on.
// The sweeps are read last, so that a change which commits in between is rolled back and not half seen.
func (t *tx) readRemovals(r *Removals, oldest int64) {
	r.tombstones, r.erasures = Tombstones{}, map[visit.VisitorKey][]int64{}
	var (
		scope       Scope
		version     int64
		byPartition []int64
	)
	t.each([]any{(*[16]byte)(&scope.Space), &scope.Visitor, &version, &byPartition}, func() error {
		if r.tombstones[scope] = (Tombstone{Version: version}); byPartition != nil {
			r.erasures[scope.Visitor] = byPartition
		}
		return nil
	}, `SELECT space_key, visitor_key, version, by_partition FROM footprints.cutoffs WHERE version > $1`, oldest)
	r.hidden, r.sweeps = map[visit.VisitorKey][]visit.MemberKey{}, map[visit.VisitorKey][]pendingSweep{}
	var w pendingSweep
	t.each([]any{(*[16]byte)(&w.member)}, func() error {
		r.hidden[w.member.Visitor()] = append(r.hidden[w.member.Visitor()], w.member)
		return nil
	}, `SELECT key FROM footprints.members WHERE state <> 0 AND state_version > $1`, oldest)
	t.each([]any{(*[16]byte)(&w.member), &w.wasHidden, &w.remaining}, func() error {
		r.sweeps[w.member.Visitor()] = append(r.sweeps[w.member.Visitor()], w)
		return nil
	}, `SELECT member_key, old_state <> 0, remaining FROM footprints.sweeps ORDER BY version`)
}

// ErasesSpace reports whether a record's space has been erased since.
func (r *Removals) ErasesSpace(space visit.SpaceKey, record *visit.Record) bool {
	return len(r.tombstones) > 0 && record.Version < r.tombstones[Scope{Space: space}].Version
}

// Fate reports what has become of the entry of a visit that has a visitor.
func (r *Removals) Fate(space visit.SpaceKey, record *visit.Record) (removed, hidden bool) {
	if len(r.tombstones)+len(r.hidden)+len(r.sweeps) == 0 {
		return false, false
	}
	visitor := record.VisitorKey
	for _, member := range r.hidden[visitor] {
		hidden = hidden || member == visit.KeyOfMember(record.Visitor)
	}
	for _, w := range r.sweeps[visitor] {
		if bytes.IndexByte(w.remaining, byte(space.Partition())) >= 0 && w.member == visit.KeyOfMember(record.Visitor) {
			hidden = w.wasHidden
			break
		}
	}
	return record.Version < max(r.erasedAt(visitor, space.Partition()), r.tombstones[Scope{Space: space, Visitor: visitor}].Version), hidden
}

// erasedAt is the version of the latest step that erased a visitor in a partition, or zero.
func (r *Removals) erasedAt(visitor visit.VisitorKey, p visit.Partition) int64 {
	switch versions, differs := r.erasures[visitor]; {
	case !differs:
		return r.tombstones[Scope{Visitor: visitor}].Version
	case int(p) < len(versions):
		return versions[p]
	}
	return 0
}
