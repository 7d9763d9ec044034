package owner

import (
	"context"
	"errors"
	"time"

	"footprints/actors/command"
	"footprints/actors/host"
	"footprints/actors/leases"
	"footprints/actors/query"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

var (
	errNotDurable = visit.Errorf(visit.Unknown, "the journal did not confirm the write")
	errLeaseLost  = visit.Errorf(visit.Unknown, "the node lost its lease during the write")
	errPanicked   = visit.Errorf(visit.Unknown, "the space's actor failed and was restarted; see the server's log")
	errLoadsBusy  = visit.Errorf(visit.Unavailable, "too many spaces are waiting to be loaded")
	errMisrouted  = visit.Errorf(visit.Unavailable, "the node that serves this space cannot carry out the request")
)

// Serve carries out valid commands on this node's own partitions. However many there are, it makes
// one load for their cold spaces, one query for what memory cannot answer, and one wait for the journal.
// The error of a reply is a *visit.Error or command.ErrNotOwner.
func (o *Owner) Serve(ctx context.Context, deadline time.Time, commands []command.Command, replies []command.Reply) {
	now, routes := time.Now(), o.Routes()
	switch {
	case now.After(deadline):
		command.Fail(replies, query.ErrLate)
		return
	case now.After(routes.ValidUntil):
		command.Fail(replies, command.ErrNotOwner)
		return
	}
	c := calls.Get().(*call)
	c.ctx, c.deadline, c.routes, c.commands, c.replies = ctx, deadline, routes, commands, replies
	reads := o.sort(c)
	o.pace(c)
	o.readForgottenTombstones(c)
	for more := true; more; reads = nil {
		o.takeTurns(c)
		more = o.readStorage(c, reads)
	}
	// The call is given back before the wait, so that the next one finds it in the processor's cache.
	var room [scanLimit]journal.LSN
	lsns := c.appendLSNs(room[:0])
	c.recycle()
	o.confirm(routes, commands, replies, lsns)
	o.joinProfiles(ctx, deadline, commands, replies)
}

// sort groups the commands by actor, and carries out those that need none. It returns those that storage has to answer.
func (o *Owner) sort(c *call) (reads []storedRead) {
	for i, cmd := range c.commands {
		c.next, c.replies[i] = append(c.next, none), command.Reply{}
		switch traits := cmd.Traits(); traits.Route {
		case command.ToSpace, command.ToVisitor:
			c.add(int32(i), actorID{traits.Route, traits.Subject})
			if _, ok := cmd.(*command.RecordVisit); ok {
				c.visits++
			}
		default:
			reads = o.serveNodeWide(c, int32(i), reads)
		}
	}
	return reads
}

// serveNodeWide carries out a command that concerns no one actor.
func (o *Owner) serveNodeWide(c *call, item int32, reads []storedRead) []storedRead {
	reply := &c.replies[item]
	// Whoever holds these partitions later took them later, and so starts from what Postgres has by the end of this call.
	if scattered, ok := c.commands[item].(command.Scattered); ok {
		for _, p := range scattered.GetPartitions() {
			if !c.routes.Local[p] {
				reply.Err = command.ErrNotOwner
				return reads
			}
		}
	}
	switch cmd := c.commands[item].(type) {
	case *command.PollEvents:
		*reply = o.Events.Poll(c.ctx, c.deadline, cmd)
	case *command.Flush:
		reply.Err = o.Gate.Run(c.ctx, c.deadline, persistence.ForQuery, o.Log.Flush)
	case *command.CatchUp:
		reply.Err = o.Gate.Run(c.ctx, c.deadline, persistence.ForVisit, func(ctx context.Context) error { return o.Feed.Reach(ctx, cmd.Version) })
	case *command.ListSpacesVisited:
		return append(reads, o.readSpacesVisited(cmd, reply))
	default:
		reply.Err = errMisrouted
	}
	return reads
}

// pace slows bulk writers to the rate at which Postgres takes their visits.
func (o *Owner) pace(c *call) {
	if c.visits > 1 {
		o.Log.Pace(c.ctx, time.Until(c.deadline)/2)
	}
}

// takeTurns has each actor deal with as many of its pending commands as it can.
func (o *Owner) takeTurns(c *call) {
	for i := range c.requests {
		r := &c.requests[i]
		if r.pending == none {
			continue
		}
		if !c.routes.Local[r.Key.Partition()] {
			r.refuseRest(command.ErrNotOwner)
			continue
		}
		r.Body = r
		if r.actor.route == command.ToVisitor {
			c.visitors.Add(&r.Message)
			continue
		}
		for r.roster == nil && r.canProceed() && o.bypassActor(r) {
			r.advance()
		}
		if r.canProceed() {
			c.spaces.Add(&r.Message)
		}
	}
	o.visitors.Deliver(&c.visitors)
	o.spaces.Deliver(&c.spaces)
	for i := range c.requests {
		if r := &c.requests[i]; r.Err != nil {
			r.refuseAfter(r.Err)
		}
	}
}

// refuseAfter fails what an actor left undone.
func (r *request) refuseAfter(err error) {
	r.Err, r.roster, r.revisits = nil, nil, nil
	switch {
	case errors.Is(err, host.ErrClosed):
		err = command.ErrNotOwner
	case errors.Is(err, host.ErrBusy):
		err = errLoadsBusy
	case errors.Is(err, host.ErrPanicked):
		err = errPanicked
	}
	r.refuseRest(err)
}

// confirm returns once the replies may be shown: what they reflect is durable, and for a write,
// nobody else has owned its partition meanwhile. It replaces those for which that does not hold.
func (o *Owner) confirm(routes *leases.Routes, commands []command.Command, replies []command.Reply, lsns []journal.LSN) {
	var last journal.LSN
	for _, lsn := range lsns {
		last = max(last, lsn)
	}
	if last == 0 {
		return
	}
	// The journal ends the wait itself if it stalls, and a wait that cannot be cancelled costs less.
	allDurable := o.Log.WaitDurable(context.Background(), last) == nil
	stillOwns := o.stillOwns(routes)
	if allDurable && stillOwns {
		return
	}
	for i, lsn := range lsns {
		switch {
		case !allDurable && !o.Log.IsDurable(lsn):
			castDoubt(commands[i], &replies[i], errNotDurable, query.ErrJournal)
		case !stillOwns:
			castDoubt(commands[i], &replies[i], errLeaseLost, nil)
		}
	}
}

// stillOwns reports whether the node has held its leases without a break since it had these routes.
func (o *Owner) stillOwns(routes *leases.Routes) bool {
	latest := o.Routes()
	return latest.Losses == routes.Losses && latest.Valid()
}

// castDoubt replaces a reply that says that a write took effect, and unless readErr is nil any other result.
func castDoubt(c command.Command, reply *command.Reply, writeErr, readErr error) {
	switch {
	case reply.Err != nil:
	case c.Traits().Writes && claimsWrite(reply):
		*reply = command.Reply{Err: writeErr}
	case readErr != nil:
		*reply = command.Reply{Err: readErr}
	}
}

func claimsWrite(reply *command.Reply) bool {
	result, isVisit := reply.Result.(*command.VisitResult)
	return !isVisit || result.Outcome == command.Outcome_RECORDED || result.Outcome == command.Outcome_DUPLICATE
}
