package actors

import (
	"context"
	"errors"
	"sync"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// These are the calls that any node answers for any space. All errors are *visit.Error.

var calls = sync.Pool{New: func() any { return new(Call) }}

func (n *Node) deadline() time.Time { return time.Now().Add(n.config.RequestTimeout) }

func (n *Node) newCall(op Op, space string) *Call {
	call := calls.Get().(*Call)
	call.Op, call.Deadline, call.Query.Space = op, n.deadline(), space
	return call
}

// recycle is optional, and only worth it for the calls that are most of the traffic.
func (c *Call) recycle() {
	*c = Call{}
	calls.Put(c)
}

// Record decides each visit whose result is Undecided. Visits to one space apply in order. A backfill skips the limiters.
func (n *Node) Record(visits []visit.Visit, results []visit.Result, backfill bool) {
	call := n.newCall(OpRecord, "")
	defer call.recycle()
	call.Visits, call.Results, call.Backfill = visits, results, backfill
	for i := range visits {
		if results[i].Outcome == visit.Undecided && visits[i].Visitor == visits[i].Space {
			results[i].Outcome = visit.Self
		}
	}
	n.routeVisits(call)
}

// Visitors fills in a page of a space's list. It reuses page.Entries.
func (n *Node) Visitors(q *visit.PageQuery, page *visit.Page) error {
	call := n.newCall(OpVisitors, q.Space)
	defer call.recycle()
	call.Query, call.Page.Entries = *q, page.Entries[:0]
	err := n.route(call)
	*page = call.Page
	return err
}

// Stats sums up a space. today holds the start of this day and of the next.
func (n *Node) Stats(space string, today []visit.Time) (visit.Stats, error) {
	call := n.newCall(OpStats, space)
	call.Edges = today
	err := n.route(call)
	return call.Stats, err
}

// Counts returns how many visits a space had between each edge and the next.
func (n *Node) Counts(space string, edges []visit.Time) ([]int64, error) {
	call := n.newCall(OpCounts, space)
	call.Edges = edges
	err := n.route(call)
	return call.Counts, err
}

// MarkSeen moves a space's seen mark forward through the millisecond of until, but not past now.
func (n *Node) MarkSeen(space string, until visit.Time) error {
	call := n.newCall(OpMarkSeen, space)
	call.Until = until
	return n.route(call)
}

// Remove removes a visitor from a space. With no space it erases the visitor, and with no visitor the space.
func (n *Node) Remove(space, visitor string) error {
	return n.change(persistence.Removed, space, visitor)
}

// Block removes a visitor from a space, and ignores their later visits to it.
func (n *Node) Block(space, visitor string) error {
	return n.change(persistence.Blocked, space, visitor)
}

// Unblock ends a block.
func (n *Node) Unblock(space, visitor string) error {
	return n.change(persistence.Unblocked, space, visitor)
}

// change commits to Postgres, then waits until the owners know of it, so that no later read misses it.
func (n *Node) change(kind persistence.ChangeKind, space, visitor string) error {
	call := n.newCall(OpSync, "")
	removal := &persistence.Removal{Kind: kind, Space: space, Visitor: visitor, At: n.Now()}
	var inDoubt bool
	err := n.query(call.Deadline, func(ctx context.Context) (err error) {
		call.Version, err = n.config.Store.Remove(ctx, removal)
		inDoubt = errors.Is(err, persistence.ErrInDoubt)
		return err
	})
	switch {
	case inDoubt:
		return visit.Errorf(visit.Unknown, "Postgres did not confirm the change; it is safe to repeat")
	case err != nil:
		return err
	}
	call.Partitions = removal.Partitions()
	if n.broadcast(call) != nil {
		return visit.Errorf(visit.Unknown, "the change is stored, but not every node has confirmed it; it is safe to repeat")
	}
	return nil
}

// Flush returns once Postgres holds every write that any node has answered.
func (n *Node) Flush() error {
	call := n.newCall(OpFlush, "")
	call.Partitions = visit.AllPartitions()
	return n.broadcast(call)
}
