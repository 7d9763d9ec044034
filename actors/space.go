package actors

import (
	"maps"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"footprints/actors/recent"
	"footprints/actors/window"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

const (
	// spaceOverhead is about what an empty space costs: itself, the library's records of it, and its partition's.
	spaceOverhead = 900
	// mapEntryBytes is about what a block or a retry key costs.
	mapEntryBytes = 32
)

// space is the actor of one space. It takes one message at a time, so nothing here has a lock,
// and it never waits: not for Postgres, and not for the journal's sync.
type space struct {
	node *Node
	key  visit.SpaceKey

	list     recent.List
	ring     window.Ring
	visitors window.Visitors
	blocks   map[visit.VisitorKey]struct{}
	retries  map[visit.IdempotencyKey]time.Duration // to its expiry
	seenAt   visit.Time
	stamped  visit.Time // the latest time that it gave a visit

	version int64       // of the latest change that it reflects
	lsn     journal.LSN // of its latest record
	usedAt  time.Duration
	loaded  bool
	stale   bool // rows were written behind its back
}

// tidy is the message that lets a space drop what it no longer needs.
type tidy struct{}

// Receive takes one message at a time.
func (s *space) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *turn:
		s.take(message)
	case *load:
		s.fill(message)
	case tidy:
		s.catchUp()
		s.expire(s.node.ClusterTime())
	}
}

func (s *space) take(t *turn) {
	s.catchUp()
	if t.need = s.needFor(t); t.need != needNothing {
		return
	}
	now := s.node.now()
	s.usedAt = now.steady
	switch call := t.call; call.Op {
	case OpRecord:
		s.admitAll(t, now)
	case OpMarkSeen:
		t.err = s.markSeen(call, now)
	case OpStats:
		call.Stats.Allowance = s.allowance(now)
		fallthrough
	case OpVisitors:
		call.Page.SeenAt = s.seenAt
		t.pastMemory = !s.list.Page(&call.Query, &call.Page)
	default: // a watcher, for whom catching up was the point
	}
	t.lsn = s.lsn
}

func (s *space) needFor(t *turn) need {
	switch {
	case !s.loaded:
		return needActivation
	case t.waited:
		return needNothing
	case s.stale:
		return needReload
	case t.call.Op != OpRecord && s.list.Short():
		return needList
	}
	return needNothing
}

func (s *space) fill(l *load) {
	s.list.Fill(l.Entries)
	if l.ListOnly {
		return
	}
	now := s.node.ClusterTime()
	s.ring, s.blocks, s.retries = window.Ring{}, nil, nil
	for _, spent := range l.QuotaUsed {
		s.ring.Restore(s.node.shape, time.Duration(spent.Slot), int(spent.Visits), now)
	}
	for _, visitor := range l.Blocks {
		put(&s.blocks, visitor, struct{}{})
	}
	for _, retry := range l.IdempotencyKeys {
		put(&s.retries, retry.Key, max(retry.Expiry, s.retries[retry.Key]))
	}
	s.seenAt, s.stamped = l.SeenAt, max(s.stamped, s.list.Newest())
	s.version, s.loaded, s.stale = l.version, true, false
	s.node.counters.activations.Add(1)
}

// catchUp applies the removals, blocks and imports that have reached Postgres since the last turn.
func (s *space) catchUp() {
	if !s.loaded {
		return
	}
	changes, latest, complete := s.node.feed.After(s.version)
	s.version, s.loaded = latest, complete
	for i := range changes {
		switch c := &changes[i]; {
		case c.Kind == persistence.Rewritten:
			s.stale = s.stale || c.Space.Partition() == s.key.Partition()
		case c.Kind == persistence.Replayed:
			s.loaded = s.loaded && c.Space.Partition() != s.key.Partition()
		case c.Space != s.key && c.Space != visit.SpaceKey{}:
		case c.Kind == persistence.Unblocked:
			delete(s.blocks, c.Visitor)
		case c.Visitor == 0:
			s.erase()
		case c.Kind == persistence.Blocked:
			put(&s.blocks, c.Visitor, struct{}{})
			fallthrough
		default:
			if visitor, held := s.list.Remove(c.Visitor); held {
				s.publish(visit.Event{Removed: true, Visitor: visitor})
			}
		}
	}
}

func (s *space) erase() {
	var page visit.Page
	s.list.Page(&visit.PageQuery{Limit: visit.ListSize}, &page)
	for i := range page.Entries {
		s.publish(visit.Event{Removed: true, Visitor: page.Entries[i].Visitor})
	}
	s.list, s.blocks, s.seenAt = recent.List{}, nil, 0
}

func (s *space) publish(event visit.Event) { s.node.events.publish(s.key, event, s.lsn) }

func (s *space) expire(now time.Duration) {
	s.visitors.Expire(now)
	maps.DeleteFunc(s.retries, func(_ visit.IdempotencyKey, expiry time.Duration) bool { return expiry <= now })
	if len(s.retries) == 0 {
		s.retries = nil // a map never shrinks
	}
}

func (s *space) bytes() int {
	return spaceOverhead + s.list.Bytes() + s.ring.Bytes() + s.visitors.Bytes() + mapEntryBytes*(len(s.blocks)+len(s.retries))
}

// put adds to a map that stays nil until it is needed, as most do.
func put[K comparable, V any](m *map[K]V, key K, value V) {
	if *m == nil {
		*m = map[K]V{}
	}
	(*m)[key] = value
}
