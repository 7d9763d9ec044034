package chaos

import (
	"math/rand/v2"
	"time"

	"footprints/internal/testkit/chaos/history"
)

// The first few of a crowd are in all its spaces. Changes go to them, so that they collide with each other and with visits.
const (
	blockable = 2
	hideable  = 4
	renamable = 6
)

// weights says how often each kind of request is made, out of their sum.
var weights = [...]int{
	history.Visit: 1100, history.Seen: 60, history.Remove: 24, history.Block: 9, history.Unblock: 12,
	history.EraseVisitor: 3, history.EraseSpace: 2, history.Rename: 8, history.Hide: 6, history.Ban: 3, history.Show: 12,
	history.Page: 400, history.Lookup: 120, history.Stats: 100, history.Counts: 30,
}

func pickKind(random *rand.Rand) history.Kind {
	sum := 0
	for _, weight := range weights {
		sum += weight
	}
	kind := history.Kind(0)
	for dice := random.IntN(sum); dice >= weights[kind]; kind++ {
		dice -= weights[kind]
	}
	return kind
}

func (tr *traffic) newRequest(random *rand.Rand, kind history.Kind, s *space) *request {
	r := &request{space: s, Kind: kind, Write: tr.writes.Add(1), Space: s.id, Visitor: s.crowd[random.IntN(len(s.crowd))]}
	// An hour back, which is before anything that a skewed clock shows.
	date := tr.began.Add(tr.now()/10-time.Hour).UnixMilli() + random.Int64N(2000)
	switch kind {
	case history.Visit:
		r.keyed = s.allKeyed || random.IntN(4) == 0
		if random.IntN(10) == 0 {
			r.Visitor = ""
		}
		if random.IntN(8) == 0 {
			r.Date = date
		}
	case history.Seen:
		r.Visitor, r.Date = "", date
	case history.Block, history.Unblock:
		r.Visitor = s.crowd[random.IntN(blockable)]
	case history.Hide, history.Ban, history.Show:
		r.Visitor = s.crowd[random.IntN(hideable)]
	case history.Rename:
		r.Visitor = s.crowd[random.IntN(renamable)]
	case history.Page:
		r.Visitor, r.limit = "", 20
	case history.EraseSpace, history.Stats, history.Counts:
		r.Visitor = ""
	case history.Remove, history.EraseVisitor, history.Lookup:
	}
	if kind.IsSiteWide() {
		r.Space = ""
	}
	return r
}

// step makes one request, or reads one list, and reports whether the node served it.
func (c *client) step(random *rand.Rand) (served bool) {
	if random.IntN(4) == 0 {
		if r := c.nextRetry(); r != nil {
			return c.send(r)
		}
	}
	s := c.pickSpace(random)
	switch dice := random.IntN(100); {
	case dice < 10:
		return c.sendVisits(c.someVisits(random, s))
	case dice < 20:
		return c.sendBatch(c.profilePage(random, s))
	case dice < 28:
		batch := make([]*request, 2+random.IntN(20))
		for i := range batch {
			batch[i] = c.newRequest(random, pickKind(random), s)
			if random.IntN(2) == 0 {
				s = c.pickSpace(random)
			}
		}
		return c.sendBatch(batch)
	case dice < 31:
		return c.readPages(s, 10+random.IntN(91), 3, random.IntN(2) == 0)
	default:
		return c.send(c.newRequest(random, pickKind(random), s))
	}
}

// someVisits is a few visits to one space, or many to various ones.
func (c *client) someVisits(random *rand.Rand, s *space) []*request {
	batch, backfill, scattered := make([]*request, 2+random.IntN(60)), random.IntN(8) == 0, random.IntN(4) > 0
	if !scattered {
		batch = batch[:min(len(batch), 5)]
	}
	for i := range batch {
		batch[i] = c.newRequest(random, history.Visit, s)
		if batch[i].Backfill = backfill; scattered {
			s = c.pickSpace(random)
		}
	}
	return batch
}

// profilePage is a visit, and the reads that must show it.
func (c *client) profilePage(random *rand.Rand, s *space) []*request {
	visit, lookup := c.newRequest(random, history.Visit, s), c.newRequest(random, history.Lookup, s)
	if visit.Visitor != "" {
		lookup.Visitor = visit.Visitor
	}
	return []*request{visit, pageOf(s, 20, false), readOf(history.Stats, s), lookup}
}
