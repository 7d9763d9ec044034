package chaos

import (
	"cmp"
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
	// alwaysHidden is hidden before the traffic starts, and then visits under its own id.
	alwaysHidden = "incognito"
)

var anonymousIDs = []string{anonymousPrefix + "a", anonymousPrefix + "b", anonymousPrefix + "c", alwaysHidden}

type space struct {
	id       string
	crowd    []string
	allKeyed bool // every visit has a visit_id, so that none stays in doubt
	recorded atomic.Int64
}

// traffic is the clients, and the record of all that they were told.
type traffic struct {
	t          *testing.T
	began      time.Time
	writes     atomic.Int64
	requests   atomic.Int64 // that were answered
	counts     [history.Counts + 1][history.Unknown + 1]atomic.Int64
	keepSpaces atomic.Bool
	paused     atomic.Bool
	retries    chan *request // writes to send once more, to any node

	mu     sync.Mutex
	ops    []*history.Op
	spaces []*space
	slots  []*space
	crowd  []string
}

func newTraffic(t *testing.T, slots int) *traffic {
	tr := &traffic{t: t, began: time.Now(), retries: make(chan *request, 1<<17)}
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

// record adds an answer to the history, and queues the write again if its caller would send it again.
func (tr *traffic) record(r *request) (served bool) {
	tr.counts[r.Kind][r.Outcome].Add(1)
	served = r.Outcome < history.Refused
	if r.Kind.IsRead() && !served {
		return false
	}
	op := r.Op
	tr.mu.Lock()
	tr.ops = append(tr.ops, &op)
	tr.mu.Unlock()
	if r.Kind == history.Visit && r.Outcome == history.Done {
		r.space.recorded.Add(1)
	}
	retry := *r
	retry.At, retry.firstCall = 0, cmp.Or(r.firstCall, r.Call)
	retry.inDoubt = r.Outcome == history.Unknown || r.inDoubt && !served
	repeatable := r.keyed || r.Kind != history.Visit
	if retry.inDoubt && repeatable || r.keyed && r.Outcome == history.Done && r.Write%16 == 0 {
		tr.retries <- &retry
	}
	return served
}

// nextRetry is nil if none is waiting. It gives up on a visit whose visit_id is about to be forgotten.
func (tr *traffic) nextRetry() *request {
	for {
		select {
		case r := <-tr.retries:
			if !r.keyed || tr.now()-r.firstCall < dedupeWindow-lease {
				return r
			}
		default:
			return nil
		}
	}
}

// replayedLate notes that the writes in doubt from one period reached Postgres only now.
func (tr *traffic) replayedLate(from, until time.Duration) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	for _, op := range tr.ops {
		if op.Outcome == history.Unknown && op.Return >= from && op.Call <= until && op.Kind <= history.Seen {
			op.ReplayedAt = tr.now()
		}
	}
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
