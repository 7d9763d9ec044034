package actors

import (
	"errors"
	"sync"
	"time"

	"footprints/actors/leases"
	"footprints/internal/visit"
)

var (
	errNoOwner   = visit.Errorf(visit.Unavailable, "no node is serving this space right now")
	errOwnerMute = visit.Errorf(visit.Unknown, "the node that serves this space did not answer")
)

// ask sends a call to the partition's owner, which may be this node.
func (n *Node) ask(r *leases.Routes, p visit.Partition, call *Call) error {
	switch {
	case r.Local[p]:
		return n.Serve(call)
	case r.Owners[p] == "" || n.config.Peers == nil || !r.Valid():
		return ErrNotOwner
	}
	return n.config.Peers.Ask(p, call)
}

// insist repeats attempt while owners change, and reports whether it got done by the deadline.
func (n *Node) insist(deadline time.Time, attempt func(*leases.Routes) (done bool)) bool {
	r := n.leases.Routes()
	if attempt(r) {
		return true
	}
	if !n.waiting.TryAcquire(1) {
		return false
	}
	defer n.waiting.Release(1)
	for pause := 5 * time.Millisecond; time.Until(deadline) > pause; pause = min(2*pause, 200*time.Millisecond) {
		if r.PostgresDown && !r.Valid() {
			break
		}
		n.Wake()
		select {
		case <-r.Replaced:
		case <-time.After(pause):
		}
		if r = n.leases.Routes(); attempt(r) {
			return true
		}
	}
	return false
}

// route delivers a call about one space. Each is safe to repeat.
func (n *Node) route(call *Call) (err error) {
	p := visit.KeyOfSpace(call.Query.Space).Partition()
	inDoubt := false
	done := n.insist(call.Deadline, func(r *leases.Routes) bool {
		err = n.ask(r, p, call)
		inDoubt = inDoubt || errors.Is(err, ErrNoAnswer)
		return !errors.Is(err, ErrNotOwner) && !errors.Is(err, ErrNoAnswer)
	})
	switch {
	case inDoubt && err != nil && call.Op == OpMarkSeen:
		return errOwnerMute
	case !done:
		return errNoOwner
	}
	return err
}

// share is the part of a call that goes to one owner.
type share struct {
	Call
	via   visit.Partition // any of that owner's
	items []int           // where its visits came from
	err   error
}

type shares map[string]*share

func (s shares) of(r *leases.Routes, p visit.Partition, whole *Call) *share {
	part := s[r.Owners[p]]
	if part == nil {
		part = &share{via: p, Call: Call{Op: whole.Op, Deadline: whole.Deadline, Backfill: whole.Backfill, Version: whole.Version}}
		s[r.Owners[p]] = part
	}
	return part
}

// scatter asks all the owners at once.
func (n *Node) scatter(r *leases.Routes, parts shares) {
	var asked sync.WaitGroup
	left := len(parts)
	for _, part := range parts {
		ask := func() { part.err = n.ask(r, part.via, &part.Call) }
		if left--; left > 0 {
			asked.Go(ask)
		} else {
			ask()
		}
	}
	asked.Wait()
}

// broadcast delivers a call to the owner of each of its partitions.
func (n *Node) broadcast(call *Call) (err error) {
	done := n.insist(call.Deadline, func(r *leases.Routes) bool {
		parts := shares{}
		for _, p := range call.Partitions {
			part := parts.of(r, p, call)
			part.Partitions = append(part.Partitions, p)
		}
		n.scatter(r, parts)
		call.Partitions = nil
		for _, part := range parts {
			call.Partitions = append(call.Partitions, part.Partitions...)
			if refusal, ok := errors.AsType[*visit.Error](part.err); ok {
				err = refusal
			}
		}
		return len(call.Partitions) == 0 || err != nil
	})
	if !done {
		return errNoOwner
	}
	return err
}

// routeVisits decides every Undecided visit. One that an owner may have taken is never sent again.
func (n *Node) routeVisits(call *Call) {
	done := n.insist(call.Deadline, func(r *leases.Routes) bool {
		if n.config.Peers == nil {
			call.failUndecided(n.Serve(call))
		} else {
			n.scatterVisits(r, call)
		}
		for i := range call.Results {
			if call.Results[i].Outcome == visit.Undecided {
				return false
			}
		}
		return true
	})
	if !done {
		call.failUndecided(errNoOwner)
	}
}

func (n *Node) scatterVisits(r *leases.Routes, call *Call) {
	parts := shares{}
	for i := range call.Visits {
		if call.Results[i].Outcome == visit.Undecided {
			part := parts.of(r, visit.KeyOfSpace(call.Visits[i].Space).Partition(), call)
			part.items = append(part.items, i)
		}
	}
	for _, part := range parts {
		part.Visits, part.Results = make([]visit.Visit, len(part.items)), make([]visit.Result, len(part.items))
		for j, i := range part.items {
			part.Visits[j] = call.Visits[i]
		}
	}
	n.scatter(r, parts)
	for _, part := range parts {
		part.failUndecided(part.err)
		for j, i := range part.items {
			call.Results[i] = part.Results[j]
		}
	}
}

func (c *Call) failUndecided(err error) {
	if err == nil || errors.Is(err, ErrNotOwner) {
		return
	}
	if errors.Is(err, ErrNoAnswer) {
		err = errOwnerMute
	}
	for i := range c.Results {
		if c.Results[i].Outcome == visit.Undecided {
			c.Results[i] = visit.Failure(err)
		}
	}
}
