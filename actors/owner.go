package actors

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"footprints/actors/leases"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

var (
	errLate      = visit.Errorf(visit.Unavailable, "the request ran out of time before its turn")
	errBusy      = visit.Errorf(visit.Unavailable, "too many requests are waiting for Postgres")
	errPostgres  = visit.Errorf(visit.Unavailable, "this needs Postgres, which is not answering")
	errDisk      = visit.Errorf(visit.Unavailable, "%s", journal.ErrStalled)
	errNotSynced = visit.Errorf(visit.Unknown, "the journal's disk did not confirm the write")
	errLeaseLost = visit.Errorf(visit.Unknown, "the node lost its lease during the write")
)

// Serve carries out a call on this node's own partitions.
func (n *Node) Serve(call *Call) error {
	now, r := time.Now(), n.leases.Routes()
	switch {
	case now.After(call.Deadline):
		return errLate
	case now.After(r.ValidUntil):
		return ErrNotOwner
	case call.Op == OpRecord:
		return n.record(r, call)
	case call.Op == OpSync, call.Op == OpFlush:
		return n.confirm(r, call)
	}
	key := visit.KeyOfSpace(call.Query.Space)
	if !r.Local[key.Partition()] {
		return ErrNotOwner
	}
	switch call.Op {
	case OpVisitors:
		return n.visitors(key, call)
	case OpStats:
		return n.stats(key, call)
	case OpCounts:
		return n.query(call.Deadline, func(ctx context.Context) (err error) {
			call.Counts, err = n.log.Counts(ctx, key, call.Edges)
			return err
		})
	case OpMarkSeen:
		t := n.turnOf(key, call)
		if t.err != nil {
			return t.err
		}
		return n.commit(r, t.lsn)
	case OpEvents:
		return n.pollEvents(key, call)
	default:
		return visit.Errorf(visit.Unavailable, "the node that serves this space is too old for the request")
	}
}

// turnOf gives a call one turn of a space's actor, and waits until it is over.
func (n *Node) turnOf(key visit.SpaceKey, call *Call) *turn {
	var single struct {
		turn
		over sync.WaitGroup
	}
	single.turn = turn{key: key, call: call, over: &single.over}
	n.send(&single.turn)
	single.over.Wait()
	return &single.turn
}

// record gives each space its visits in one turn, and then waits for one sync.
func (n *Node) record(r *leases.Routes, call *Call) error {
	if len(call.Visits) > 1 {
		ctx, cancel := context.WithDeadline(n.life, call.Deadline)
		n.log.Pace(ctx)
		cancel()
	}
	b := newBatch(call)
	defer b.recycle()
	if err := n.findForgottenCutoffs(b); err != nil {
		return err
	}
	for i := range b.turns {
		if t := &b.turns[i]; r.Local[t.key.Partition()] {
			n.send(t)
		}
	}
	b.over.Wait()

	var last journal.LSN
	for i := range b.turns {
		last = max(last, b.turns[i].lsn)
	}
	doubt := n.commit(r, last)
	for i := range b.turns {
		t := &b.turns[i]
		for item := t.first; item >= 0; item = b.next[item] {
			switch result := &call.Results[item]; {
			case result.Outcome == visit.Undecided && t.err != nil && !errors.Is(t.err, ErrNotOwner):
				*result = visit.Failure(t.err)
			case doubt != nil && (result.Outcome == visit.Recorded || result.Outcome == visit.Duplicate):
				*result = visit.Failure(doubt)
			}
		}
	}
	return nil
}

// commit returns once a write may be answered: it is on disk, and nobody else has owned its partition since r.
func (n *Node) commit(r *leases.Routes, lsn journal.LSN) error {
	if n.log.WaitDurable(n.life, lsn) != nil {
		return errNotSynced
	}
	if latest := n.leases.Routes(); latest.Losses != r.Losses || !latest.Valid() {
		return errLeaseLost
	}
	return nil
}

// findForgottenCutoffs asks Postgres about late visits that a removal too old for the feed could cover.
func (n *Node) findForgottenCutoffs(b *batch) error {
	forgotten := n.feed.ForgottenUntil()
	if forgotten == 0 {
		return nil
	}
	var entries []persistence.Scope
	for i := range b.call.Visits {
		if v := &b.call.Visits[i]; v.At > 0 && v.At <= forgotten {
			entries = append(entries, persistence.Scope{Space: visit.KeyOfSpace(v.Space), Visitor: visit.KeyOfVisitor(v.Visitor)})
		}
	}
	if len(entries) == 0 {
		return nil
	}
	return n.query(b.call.Deadline, func(ctx context.Context) (err error) {
		b.cutoffs, err = n.config.Store.TombstonesCovering(ctx, entries)
		return err
	})
}

// visitors answers from the space's memory if that holds the whole page, and otherwise from storage.
func (n *Node) visitors(key visit.SpaceKey, call *Call) error {
	if n.config.Retention > 0 {
		call.Query.Since = max(call.Query.Since, n.horizon(n.Now()))
	}
	if !call.Query.Counts {
		t := n.turnOf(key, call)
		switch {
		case t.err != nil:
			return t.err
		case t.pastMemory:
		case n.log.WaitDurable(n.life, t.lsn) != nil:
			return errDisk
		default:
			return nil
		}
	}
	return n.query(call.Deadline, func(ctx context.Context) error { return n.log.Page(ctx, key, &call.Query, &call.Page) })
}

func (n *Node) stats(key visit.SpaceKey, call *Call) error {
	top := &Call{Op: OpStats, Deadline: call.Deadline, Query: visit.PageQuery{Limit: visit.ListSize}}
	if err := n.visitors(key, top); err != nil {
		return err
	}
	err := n.query(call.Deadline, func(ctx context.Context) (err error) {
		call.Stats, err = n.log.Stats(ctx, key, call.Edges, top.Query.Since)
		return err
	})
	call.Stats.SeenAt, call.Stats.Allowance = top.Page.SeenAt, top.Stats.Allowance
	for i := range top.Page.Entries {
		if top.Page.IsNew(&top.Page.Entries[i]) {
			call.Stats.Unread++
		}
	}
	return err
}

// confirm catches up or flushes, and strikes out the partitions that this node held when the call came.
// Whoever holds them later took them later, and so starts from what Postgres has by now.
func (n *Node) confirm(r *leases.Routes, call *Call) error {
	err := n.query(call.Deadline, func(ctx context.Context) error {
		if call.Op == OpFlush {
			return n.log.Flush(ctx)
		}
		return n.feed.Reach(ctx, call.Version)
	})
	if err == nil {
		call.Partitions = slices.DeleteFunc(call.Partitions, func(p visit.Partition) bool { return r.Local[p] })
	}
	return err
}

// query runs what needs Postgres, and turns its failure into a refusal.
func (n *Node) query(deadline time.Time, fn func(context.Context) error) error {
	if !n.querying.TryAcquire(1) {
		return errBusy
	}
	defer n.querying.Release(1)
	return n.queryNow(deadline, fn)
}

// queryNow is query for callers that have a bound of their own.
func (n *Node) queryNow(deadline time.Time, fn func(context.Context) error) error {
	if n.leases.Routes().PostgresDown {
		return errPostgres
	}
	ctx, cancel := context.WithDeadline(n.life, deadline)
	defer cancel()
	if err := fn(ctx); err != nil {
		n.complain.Do(func() { n.config.Logger.Warn("a query failed", "error", err) })
		return errPostgres
	}
	return nil
}
