package chaos

import (
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"footprints/internal/testkit/chaos/history"
)

const (
	// Traffic goes to one space in each slot, until that has had its share of visits and makes way for
	// a new one. Each space's history so stays short, and there are always cold spaces to come back to.
	visitsPerSpace = 400
	hotSlots       = 2 // which get more than their limit
	// spacesPerCrowd spaces have the same visitors, so that an erasure reaches several.
	spacesPerCrowd = 32

	visitorPrefix, namePrefix, anonymousPrefix = "person-", "named-", "unnamed-"
)

var anonymousIDs = []string{anonymousPrefix + "a", anonymousPrefix + "b", anonymousPrefix + "c"}

type space struct {
	id       string
	crowd    []string
	allKeyed bool // every visit has a visit_id, so that none stays in doubt
	recorded atomic.Int64
}

// request is an Op that is yet to be sent.
type request struct {
	history.Op
	space   *space
	keyed   bool // it has a visit_id
	inDoubt bool // an earlier attempt may have taken effect
}

// traffic is the clients, and the record of all that they were told.
type traffic struct {
	t          *testing.T
	began      time.Time
	writes     atomic.Int64
	requests   atomic.Int64 // that were answered
	counts     [history.Counts + 1][history.Unknown + 1]atomic.Int64
	keepSpaces atomic.Bool
	again      chan request // writes to send once more, to any node

	mu     sync.Mutex
	ops    []*history.Op
	spaces []*space
	slots  []*space
	crowd  []string
}

func newTraffic(t *testing.T, slots int) *traffic {
	tr := &traffic{t: t, began: time.Now(), again: make(chan request, 1<<17)}
	for i := range slots {
		tr.slots = append(tr.slots, tr.newSpace(i))
	}
	return tr
}

func (tr *traffic) now() time.Duration { return time.Since(tr.began) }

// newSpace makes crowds that fit on one page, that do not, and that do not fit in memory.
func (tr *traffic) newSpace(slot int) *space {
	number := len(tr.spaces)
	if number%spacesPerCrowd == 0 {
		tr.crowd = make([]string, 200)
		for i := range tr.crowd {
			tr.crowd[i] = fmt.Sprintf("%s%d-%d", visitorPrefix, number/spacesPerCrowd, i)
		}
	}
	size := []int{8, 40, len(tr.crowd)}[number%3]
	if slot < hotSlots {
		size = len(tr.crowd)
	}
	s := &space{id: fmt.Sprintf("space-%d", number), crowd: tr.crowd[:size], allKeyed: number%2 == 0}
	tr.spaces = append(tr.spaces, s)
	return s
}

func (tr *traffic) pickSpace(random *rand.Rand) *space {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	slot := random.IntN(len(tr.slots))
	switch dice := random.IntN(100); {
	case dice < 4:
		return tr.spaces[random.IntN(len(tr.spaces))]
	case dice < 20:
		slot %= hotSlots
	}
	if tr.slots[slot].recorded.Load() > visitsPerSpace && !tr.keepSpaces.Load() {
		tr.slots[slot] = tr.newSpace(slot)
	}
	return tr.slots[slot]
}

func (tr *traffic) newRequest(random *rand.Rand, kind history.Kind, s *space) request {
	r := request{space: s, Op: history.Op{Kind: kind, Write: tr.writes.Add(1), Space: s.id, Visitor: s.crowd[random.IntN(len(s.crowd))]}}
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
		r.Visitor = s.crowd[random.IntN(2)]
	case history.EraseVisitor:
		r.Space = ""
	case history.EraseSpace:
		r.Visitor = ""
	default:
	}
	return r
}

// step makes one request, or reads one list, and reports whether the node served it.
func (c *client) step(random *rand.Rand) (served bool) {
	if random.IntN(4) == 0 {
		select {
		case r := <-c.again:
			return c.send(r)
		default:
		}
	}
	s := c.pickSpace(random)
	send := func(kind history.Kind) bool { return c.send(c.newRequest(random, kind, s)) }
	switch dice := random.IntN(2000); {
	case dice < 1100:
		return send(history.Visit)
	case dice < 1260:
		batch, backfill, scattered := make([]request, 2+random.IntN(30)), random.IntN(8) == 0, random.IntN(4) > 0
		if !scattered {
			batch = batch[:min(len(batch), 5)]
		}
		for i := range batch {
			batch[i] = c.newRequest(random, history.Visit, s)
			if batch[i].Backfill = backfill; scattered {
				s = c.pickSpace(random)
			}
		}
		return c.sendBatch(batch)
	case dice < 1700:
		return c.readPages(s, 20, 1, false)
	case dice < 1780:
		return c.readPages(s, 10+random.IntN(91), 3, random.IntN(2) == 0)
	case dice < 1860:
		return c.readTotals(history.Stats, s)
	case dice < 1890:
		return c.readTotals(history.Counts, s)
	case dice < 1950:
		return send(history.Seen)
	case dice < 1974:
		return send(history.Remove)
	case dice < 1983:
		return send(history.Block)
	case dice < 1995:
		return send(history.Unblock)
	case dice < 1998:
		return send(history.EraseVisitor)
	default:
		return send(history.EraseSpace)
	}
}

// record adds an answer to the history, and queues the write again if its caller would send it again.
func (tr *traffic) record(r request) (served bool) {
	tr.counts[r.Kind][r.Outcome].Add(1)
	served = r.Outcome < history.Refused
	if r.Kind >= history.Page && !served {
		return false
	}
	op := r.Op
	tr.mu.Lock()
	tr.ops = append(tr.ops, &op)
	tr.mu.Unlock()
	if r.Kind == history.Visit && r.Outcome == history.Done {
		r.space.recorded.Add(1)
	}
	r.inDoubt = r.Outcome == history.Unknown || r.inDoubt && !served
	repeatable := r.keyed || r.Kind != history.Visit
	if r.inDoubt && repeatable || r.keyed && r.Outcome == history.Done && r.Write%16 == 0 {
		r.At = 0
		tr.again <- r
	}
	return served
}

// answered counts the operations whose outcome was definite, and no 503.
func (tr *traffic) answered() (total int64) {
	for kind := range tr.counts {
		for outcome := range history.Refused {
			total += tr.counts[kind][outcome].Load()
		}
	}
	return total
}
