// Package space is the state machine of one space. It has no I/O, no clock and no lock.
//
// Decide answers a command without changing anything that a caller can see. It may return a record,
// which the caller journals and then passes to Apply, or say what it needs from storage first.
package space

import (
	"maps"
	"time"

	"google.golang.org/protobuf/proto"

	"footprints/actors/command"
	"footprints/actors/recent"
	"footprints/actors/window"
	"footprints/internal/visit"
)

// mapEntryBytes is about what an entry of one of a space's maps costs.
const mapEntryBytes = 32

// Config is shared by all spaces of a node. A limit, Retention or RevisitInterval of zero is off.
type Config struct {
	SpaceLimit, VisitorLimit int
	Window                   time.Duration
	Shape                    window.Shape

	Retention, DedupeWindow, RevisitInterval time.Duration
	// MaxMapBytes bounds a space's idempotency keys, and the visitors that it remembers in order to count them.
	MaxMapBytes int64
}

// RetentionCutoff is the time before which entries have expired, or zero.
func (c *Config) RetentionCutoff(now visit.Time) visit.Time {
	if c.Retention == 0 {
		return 0
	}
	return max(now.Add(-c.Retention), 0)
}

// Env is all that a decision depends on, besides the command and the space itself.
type Env struct {
	*Config
	Wall        visit.Time
	ClusterTime time.Duration
	// Version is that of the latest change that has been delivered to the space.
	Version int64
	// LoadTried says that the space has already had, or been refused, the load that it asked for.
	LoadTried bool
	// RosterTried says the same of a roster.
	RosterTried bool

	// These describe the visitor of a visit.
	Visitor     visit.VisitorKey
	State       visit.State
	ErasedUntil visit.Time // the latest date that a tombstone covers
	// StoredAt is the time of their entry according to storage, or zero for none. It counts only if StoredKnown.
	StoredAt    visit.Time
	StoredKnown bool
}

// Need is what a space wants from storage before it can finish a command.
type Need uint8

// The needs.
const (
	NeedNothing Need = iota
	// NeedSnapshot asks for Restore, and NeedList for Refill. The command is then decided again.
	NeedSnapshot
	NeedList
	// NeedRoster asks for BeginRoster and FinishRoster, and NeedEntry for Env.StoredAt. The command is then decided again.
	NeedRoster
	NeedEntry
	// NeedStorage hands the command over to storage, along with any Result that memory could give.
	NeedStorage
)

// Decision is the answer to one command.
type Decision struct {
	Result proto.Message
	Err    error
	// Record has to be journaled and applied before the result holds, unless its Kind is NoRecord.
	Record visit.Record
	Need   Need
	// WantsRoster asks for BeginRoster and FinishRoster, for the sake of later commands.
	WantsRoster bool
}

// Space is the memory of one space. The zero Space is one that has never been visited.
type Space struct {
	list     recent.List
	ring     window.Ring
	visitors window.Visitors
	seen     visit.Seen
	stamped  visit.Time // the latest time that any visit has
	totals   totals
	roster   roster
	// freshness says whether rows were written behind the space's back.
	freshness Freshness
	// rare is nil for the many spaces that have nothing in it.
	rare *rare
}

type rare struct {
	blocks          map[visit.VisitorKey]struct{}
	idempotencyKeys map[visit.IdempotencyKey]time.Duration // to its expiry
	// late holds the entries that are unread although they are dated before the seen mark.
	late map[visit.VisitorKey]visit.Time
	// anonymous holds each anonymous visitor's latest visit, while there is a revisit interval.
	anonymous map[visit.VisitorKey]visit.Time
}

var noRare rare

// sets is for reading; its maps may be nil.
func (s *Space) sets() *rare {
	if s.rare == nil {
		return &noRare
	}
	return s.rare
}

func (s *Space) ownSets() *rare {
	if s.rare == nil {
		s.rare = &rare{}
	}
	return s.rare
}

func (r *rare) len() int {
	return len(r.blocks) + len(r.idempotencyKeys) + len(r.late) + len(r.anonymous)
}

// put adds to a map that stays nil until it is needed.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}

var (
	errOutdated       = visit.Errorf(visit.Unavailable, "this space has changed, and could not be loaded again from Postgres")
	errUnknownCommand = visit.Errorf(visit.Unavailable, "the node that serves this space is too old for the request")
)

// Decide answers a command in d, which must be empty.
func (s *Space) Decide(c command.Command, env *Env, d *Decision) {
	if s.freshness != Fresh && !env.LoadTried {
		d.Need = NeedSnapshot
		return
	}
	switch c := c.(type) {
	case *command.RecordVisit:
		s.decideVisit(c, env, d)
	case *command.MarkSeen:
		s.decideSeen(c, env, d)
	case *command.ListVisitors:
		s.decidePage(c, env, d)
	case *command.GetStats:
		s.decideStats(c, env, d)
	default:
		d.Err = errUnknownCommand
	}
}

// Apply brings memory in step with a record that the journal has taken.
func (s *Space) Apply(r *visit.Record, env *Env) {
	switch r.Kind {
	case visit.VisitRecord:
		s.applyVisit(r, env)
	case visit.SeenRecord:
		s.applySeen(r)
	}
}

// NeedToRead is the load that the next read would ask for.
func (s *Space) NeedToRead() Need {
	switch {
	case s.freshness != Fresh:
		return NeedSnapshot
	case s.list.Short():
		return NeedList
	}
	return NeedNothing
}

// canRead reports whether the list is fit to answer from, and otherwise says in d what it lacks.
func (s *Space) canRead(env *Env, d *Decision) bool {
	switch {
	case s.freshness == Outdated:
		d.Err = errOutdated
	case s.list.Short() && !env.LoadTried:
		d.Need = NeedList
	default:
		return true
	}
	return false
}

func (s *Space) decidePage(c *command.ListVisitors, env *Env, d *Decision) {
	if !s.canRead(env, d) {
		return
	}
	var room [command.UsualPage]recent.Row
	wanted := c.Range(env.RetentionCutoff(env.Wall))
	rows, more, complete := s.list.Page(&wanted, room[:0])
	if !complete {
		d.Need = NeedStorage
		return
	}
	size, late := 0, s.sets().late
	for _, row := range rows {
		size += len(row.Details)
	}
	page := command.NewPage(len(rows), size)
	for _, row := range rows {
		page.AddListed(row.At, row.Details, row.At > s.seen.At || len(late) > 0 && late[visit.KeyOfVisitor(row.Details.Visitor())] != 0)
	}
	page.More, d.Result = more, page
}

// Expire drops what no longer counts.
func (s *Space) Expire(env *Env) {
	s.visitors.Expire(env.ClusterTime)
	s.roster.trim(env)
	if s.rare == nil {
		return
	}
	r, revisitsSince := s.rare, env.Wall.Add(-env.RevisitInterval-visit.MaxAhead)
	maps.DeleteFunc(r.idempotencyKeys, func(_ visit.IdempotencyKey, expiry time.Duration) bool { return expiry <= env.ClusterTime })
	maps.DeleteFunc(r.anonymous, func(_ visit.VisitorKey, at visit.Time) bool { return at < revisitsSince })
	// A map never shrinks, so an empty one is dropped.
	if len(r.idempotencyKeys) == 0 {
		r.idempotencyKeys = nil
	}
	if len(r.anonymous) == 0 {
		r.anonymous = nil
	}
	if r.len() == 0 {
		s.rare = nil
	}
}

// Bytes estimates the memory held outside the Space itself.
func (s *Space) Bytes() int {
	return s.list.Bytes() + s.ring.Bytes() + s.visitors.Bytes() + s.totals.bytes() + mapEntryBytes*(s.sets().len()+s.roster.len())
}
