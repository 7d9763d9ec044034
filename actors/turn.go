package actors

import (
	"sync"

	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// turn is one call's business with one space. The sender leaves it alone until over is done.
// There is no timer: a turn only ever waits for a load, and a load always ends.
type turn struct {
	key  visit.SpaceKey
	call *Call
	over *sync.WaitGroup

	batch       *batch // for OpRecord
	first, last int32  // of the call's visits to this space

	waited bool // for a load, so it takes what there is now
	need   need // what the space must load before it can take the turn

	lsn        journal.LSN // the answer must wait until this is on disk
	pastMemory bool        // the page reaches past what the space holds
	err        error
}

func (n *Node) send(t *turn) {
	t.over.Add(1)
	n.partitions[t.key.Partition()].mailbox.PostUserMessage(t)
}

func (t *turn) refuse(err error) {
	t.err = err
	t.over.Done()
}

// batch sorts the Undecided visits of a call into one turn for each space.
type batch struct {
	call    *Call
	turns   []turn
	next    []int32 // the following visit to the same space, or -1
	bySpace map[string]int32
	cutoffs persistence.Tombstones // those that the feed may have forgotten
	over    sync.WaitGroup
}

var batches = sync.Pool{New: func() any { return &batch{bySpace: map[string]int32{}} }}

func newBatch(call *Call) *batch {
	b := batches.Get().(*batch)
	b.call = call
	for i := range call.Visits {
		item, space := int32(i), call.Visits[i].Space
		b.next = append(b.next, -1)
		if call.Results[i].Outcome != visit.Undecided {
			continue
		}
		if known, ok := b.bySpace[space]; ok {
			t := &b.turns[known]
			b.next[t.last], t.last = item, item
			continue
		}
		if i+1 < len(call.Visits) {
			b.bySpace[space] = int32(len(b.turns))
		}
		b.turns = append(b.turns, turn{key: visit.KeyOfSpace(space), call: call, over: &b.over, batch: b, first: item, last: item})
	}
	return b
}

func (b *batch) recycle() {
	clear(b.turns)
	clear(b.bySpace)
	b.call, b.turns, b.next, b.cutoffs = nil, b.turns[:0], b.next[:0], nil
	batches.Put(b)
}
