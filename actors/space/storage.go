package space

import (
	"time"

	"footprints/actors/recent"
	"footprints/actors/window"
	"footprints/internal/visit"
)

// This file has the changes that reach a space from storage, and not through a record.

// Freshness says whether a space's memory still matches storage.
type Freshness uint8

// The degrees of Freshness. A space that is not Fresh asks for a snapshot before its next command.
const (
	Fresh Freshness = iota
	// Stale memory lacks only imported rows, so it may answer if the snapshot cannot be had.
	Stale
	// Outdated memory lacks an answered change. Without the snapshot it takes writes, and refuses reads.
	Outdated
)

// Invalidate says that storage has changed in a way that only a new snapshot can show.
func (s *Space) Invalidate(to Freshness) { s.freshness = max(s.freshness, to) }

// Restore replaces the space's memory with a snapshot, but for what is never stored.
func (s *Space) Restore(snapshot *visit.Snapshot, env *Env) {
	s.list.Fill(snapshot.Entries)
	s.seen, s.stamped, s.freshness = snapshot.Seen, max(s.stamped, s.list.Newest(), snapshot.Newest), Fresh

	s.totals = totals{visits: snapshot.Total, anonymous: snapshot.Anonymous, firstQuarter: uint32(snapshot.MinutesSince.Quarter()) + 1}
	for _, c := range snapshot.Minutes {
		s.totals.addRecent(quarterCount{uint32(visit.Time(c.Slot * time.Minute.Microseconds()).Quarter()), uint32(c.Visits)})
	}
	s.ring = window.Ring{}
	for _, c := range snapshot.QuotaUsed {
		s.ring.Restore(env.Shape, time.Duration(c.Slot), int(c.Visits), env.ClusterTime)
	}
	s.restoreRoster(snapshot)
	s.restoreSets(snapshot)
}

func (s *Space) restoreRoster(snapshot *visit.Snapshot) {
	old := s.roster
	s.roster = roster{
		generation: old.generation + 1, loading: old.loading, wanted: old.wanted,
		loadedCount: snapshot.Unique, countHolds: snapshot.UniqueIsExact,
	}
	if s.list.Edge() == 0 {
		return
	}
	s.roster.since = noRoster
	if snapshot.Roster != nil {
		s.mergeRoster(snapshot.Roster, snapshot.RosterSince)
	}
}

func (s *Space) restoreSets(snapshot *visit.Snapshot) {
	if s.rare != nil {
		s.rare = &rare{anonymous: s.rare.anonymous}
	}
	for _, visitor := range snapshot.Blocks {
		put(&s.ownSets().blocks, visitor, struct{}{})
	}
	for _, key := range snapshot.IdempotencyKeys {
		put(&s.ownSets().idempotencyKeys, key.Key, max(key.Expiry, s.sets().idempotencyKeys[key.Key]))
	}
	for _, late := range snapshot.Late {
		if at := max(late.At, s.timeOf(late.Key), s.sets().late[late.Key]); at <= s.seen.At {
			put(&s.ownSets().late, late.Key, at)
		}
	}
}

// Refill replaces the list alone, after removals have left it short.
func (s *Space) Refill(entries []visit.Entry) {
	s.list.Fill(entries)
	s.stamped = max(s.stamped, s.list.Newest())
	s.dropListedFromRoster()
	if s.list.Edge() == 0 {
		s.roster.rosterEntries, s.roster.since = nil, 0
	}
}

// Remove takes out a member's entry, and returns their id if they were among the latest.
func (s *Space) Remove(member visit.MemberKey) (visitor string, listed bool) {
	s.roster.generation++
	s.roster.countHolds = false
	s.roster.take(member.Visitor())
	if s.rare != nil {
		delete(s.rare.late, member.Visitor())
	}
	return s.list.Remove(member)
}

// SetBlocked starts or ends a block. It leaves the entry to Remove.
func (s *Space) SetBlocked(visitor visit.VisitorKey, blocked bool) {
	if blocked {
		put(&s.ownSets().blocks, visitor, struct{}{})
	} else if s.rare != nil {
		delete(s.rare.blocks, visitor)
	}
}

// Erase empties the space, but for its limiters and idempotency keys. It returns the ids that were listed.
func (s *Space) Erase() (listed []string) {
	listed = s.list.Visitors()
	s.list, s.seen, s.totals = recent.List{}, visit.Seen{}, totals{}
	s.roster = roster{generation: s.roster.generation + 1, loading: s.roster.loading}
	if s.rare != nil {
		s.rare = &rare{idempotencyKeys: s.rare.idempotencyKeys}
	}
	return listed
}
