package owner

import (
	"context"
	"sync"
	"time"

	"footprints/actors/command"
	"footprints/actors/host"
	"footprints/actors/leases"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// call is the state of one Serve.
type call struct {
	ctx      context.Context
	deadline time.Time
	routes   *leases.Routes
	commands []command.Command
	replies  []command.Reply

	requests []request
	next     []int32 // for each command, the following one for the same actor, or none
	byActor  map[actorID]int32
	visits   int

	spaces, visitors host.Batch
	// tombstones has an entry for each backdated visit that the feed alone cannot judge, unless tombstoneErr is set.
	tombstones   persistence.Tombstones
	tombstoneErr error
}

const none = -1

type actorID struct {
	route   command.Route
	subject string
}

// request is the commands of one call for one actor. They take effect in order.
type request struct {
	host.Message
	call  *call
	actor actorID
	// pending is the first command that has not been dealt with, or none.
	first, last, pending int32

	// reads are the commands that were handed to storage. No later write may start before they are answered.
	reads []storedRead
	// roster is being read for the pending command.
	roster *rosterRead
	// rosterTried says that the pending command has had its roster.
	rosterTried bool
	// revisits is what storage has been asked about the request's visitors, if memory could not judge their revisits.
	revisits *revisits
	// lsn is that of the space's latest record. No reply may be shown before it is durable.
	lsn journal.LSN
}

var calls = sync.Pool{New: func() any { return &call{byActor: map[actorID]int32{}} }}

func (c *call) recycle() {
	clear(c.requests)
	clear(c.byActor)
	c.ctx, c.commands, c.replies, c.tombstones, c.tombstoneErr = nil, nil, nil, nil, nil
	c.requests, c.next, c.visits = c.requests[:0], c.next[:0], 0
	calls.Put(c)
}

// add appends a command to its actor's request.
func (c *call) add(item int32, actor actorID) {
	if r := c.find(actor); r != nil {
		c.next[r.last], r.last = item, item
		return
	}
	if len(c.commands) > scanLimit {
		c.byActor[actor] = int32(len(c.requests))
	}
	c.requests = append(c.requests, request{call: c, actor: actor, first: item, last: item, pending: item})
	c.requests[len(c.requests)-1].Key = visit.KeyOfSpace(actor.subject)
}

// scanLimit is the most commands for which a scan finds a request sooner than a map does.
const scanLimit = 8

func (c *call) find(actor actorID) *request {
	if last := len(c.requests) - 1; last >= 0 && c.requests[last].actor == actor {
		return &c.requests[last] // as for most of a profile page
	}
	if len(c.commands) > scanLimit {
		if i, ok := c.byActor[actor]; ok {
			return &c.requests[i]
		}
		return nil
	}
	for i := range c.requests {
		if c.requests[i].actor == actor {
			return &c.requests[i]
		}
	}
	return nil
}

// appendLSNs gives, for each command, the record that must be durable before its reply is shown, or zero.
func (c *call) appendLSNs(lsns []journal.LSN) []journal.LSN {
	lsns = append(lsns, make([]journal.LSN, len(c.commands))...)
	for i := range c.requests {
		for item := c.requests[i].first; item != none; item = c.next[item] {
			lsns[item] = c.requests[i].lsn
		}
	}
	return lsns
}

// command is the pending command.
func (r *request) command() command.Command { return r.call.commands[r.pending] }

// answer replies to the pending command, and moves on to the next.
func (r *request) answer(reply command.Reply) {
	r.call.replies[r.pending] = reply
	r.advance()
}

func (r *request) advance() { r.pending, r.rosterTried = r.call.next[r.pending], false }

// refuseRest fails every command that is still pending.
func (r *request) refuseRest(err error) {
	for r.pending != none {
		r.answer(command.Reply{Err: err})
	}
}

// canProceed reports whether there is a pending command that need not wait for storage.
func (r *request) canProceed() bool {
	return r.pending != none && !r.revisits.isWaiting() && (len(r.reads) == 0 || !r.command().Traits().Writes)
}
