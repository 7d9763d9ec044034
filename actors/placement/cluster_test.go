package placement_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"footprints/actors/placement"
	"footprints/internal/visit"
	"footprints/persistence"
)

const lease = 6 * time.Second

var errInjected = errors.New("injected")

// database is a model of the nodes and leases tables. Package persistence tests the real ones.
type database struct {
	id      string
	members []persistence.Node
	leases  [visit.Partitions]persistence.Lease
}

func (d *database) clone() database {
	return database{id: d.id, members: slices.Clone(d.members), leases: d.leases}
}

// report renews a member's row, unless a later process has its journal.
func (d *database) report(me persistence.Node, now time.Time) (current bool) {
	me.RenewedAt = now
	i := slices.IndexFunc(d.members, func(m persistence.Node) bool { return m.Journal == me.Journal })
	switch {
	case i < 0:
		d.members = append(d.members, me)
	case d.members[i].StartedAt.After(me.StartedAt):
		return false
	default:
		d.members[i] = me
	}
	return true
}

func (d *database) live(incarnation string, now time.Time) bool {
	return slices.ContainsFunc(d.members, func(m persistence.Node) bool { return m.Incarnation == incarnation && now.Sub(m.RenewedAt) < lease })
}

func (d *database) renew(r *persistence.Renewal, now time.Time) *persistence.View {
	take := r.Take
	if !d.report(r.Me, now) {
		take = 0
	}
	view := &persistence.View{Database: d.id, Members: slices.Clone(d.members)}
	for i, m := range view.Members {
		view.Members[i].Live = d.live(m.Incarnation, now)
	}
	for _, p := range visit.AllPartitions() {
		l := &d.leases[p]
		released := l.Incarnation == r.Me.Incarnation && l.Epoch == r.Release[p]
		if released || r.Seize && !d.live(l.Incarnation, now) {
			l.Incarnation = ""
		}
		if l.Incarnation == "" && take > 0 {
			l.Incarnation, l.Epoch, take = r.Me.Incarnation, l.Epoch+1, take-1
		}
		view.Leases[p] = persistence.Lease{Incarnation: l.Incarnation, Epoch: l.Epoch, Live: d.live(l.Incarnation, now)}
	}
	return view
}

// cluster runs machines against the model on a clock of its own. It checks after every action that no partition is
// served twice, opened without a replay, or released without a flush.
type cluster struct {
	t     *testing.T
	now   time.Time
	db    database
	nodes []*node
	// restored suspends the check for two owners: a restore from a backup can give one lease to two nodes.
	restored bool
	observe  func(*node, placement.Action)
}

func newCluster(t *testing.T) *cluster {
	return &cluster{t: t, now: time.Unix(1e9, 0), db: database{id: "first"}, observe: func(*node, placement.Action) {}}
}

// node is a machine, and what the world outside it would know from its actions.
type node struct {
	*cluster
	name    string
	machine *placement.Machine
	routes  placement.Routes
	ended   bool // it has stopped

	// These are the actions that await an answer.
	renewal   *persistence.Renewal
	syncing   bool
	replaying map[visit.Partition]int64 // the epochs at the start of the replay
	flushing  *[visit.Partitions]bool   // the partitions that the flush leaves clean

	open     [visit.Partitions]bool
	dirty    [visit.Partitions]bool  // may have unflushed writes
	replayed [visit.Partitions]int64 // the epoch that the latest replay was for
}

func (c *cluster) start(me persistence.Node) *node {
	c.now = c.now.Add(time.Microsecond)
	me.State, me.StartedAt = persistence.Serving, c.now
	c.db.report(me, c.now)
	n := &node{cluster: c, name: me.Incarnation, machine: placement.New(me, c.db.id, lease, c.now)}
	c.nodes = append(c.nodes, n)
	return n
}

func (n *node) require(holds bool, format string, args ...any) {
	if !holds {
		n.t.Fatalf("%s %s", n.name, fmt.Sprintf(format, args...))
	}
}

func (n *node) step(event placement.Event) {
	n.now = n.now.Add(time.Microsecond)
	for _, action := range n.machine.Step(event, n.now) {
		n.observe(n, action)
		n.perform(action)
	}
}

func (n *node) perform(action placement.Action) {
	switch a := action.(type) {
	case placement.Renew:
		for p := range a.Release {
			n.require(!n.dirty[p], "releases partition %d with unflushed writes", p)
		}
		n.renewal = &a.Renewal
	case placement.SyncFeed:
		n.syncing = true
	case placement.Replay:
		n.require(n.replaying == nil, "runs two replays")
		n.replaying = map[visit.Partition]int64{}
		for _, p := range a.Partitions {
			n.require(!n.open[p], "replays the open partition %d", p)
			n.replaying[p] = n.routes.View.Leases[p].Epoch
		}
	case placement.Flush:
		n.require(n.flushing == nil, "runs two flushes")
		n.flushing = new([visit.Partitions]bool)
		for p, open := range n.open {
			n.flushing[p] = !open
		}
	case placement.Open:
		for _, p := range a.Partitions {
			n.require(!n.ended && !n.open[p], "opens partition %d twice, or after a stop", p)
			n.require(n.replayed[p] == n.routes.View.Leases[p].Epoch, "opens partition %d without a replay", p)
			n.open[p], n.dirty[p] = true, true
			if n.flushing != nil {
				n.flushing[p] = false
			}
		}
	case placement.Close:
		for _, p := range a.Partitions {
			n.require(!n.routes.Local[p], "closes partition %d while requests are routed to it", p)
			n.open[p] = false
		}
	case placement.Publish:
		n.routes = a.Routes
		n.checkRoutes()
	case placement.Stopped:
		n.require(!slices.Contains(n.open[:], true), "stops with open partitions")
		n.ended = true
	}
}

func (n *node) serves(p int) bool { return n.routes.Local[p] && n.now.Before(n.routes.ValidUntil) }

func (n *node) checkRoutes() {
	for p, local := range n.routes.Local {
		if !local {
			continue
		}
		n.require(n.open[p], "routes to the closed partition %d", p)
		for _, other := range n.nodes {
			if other != n && n.serves(p) && other.serves(p) && !n.restored {
				n.t.Fatalf("%s and %s both serve partition %d", n.name, other.name, p)
			}
		}
	}
}

// commitRenewal has the outstanding renewal reach the database, and returns its answer.
func (n *node) commitRenewal() *persistence.View {
	n.require(n.renewal != nil, "has no renewal outstanding")
	return n.db.renew(n.renewal, n.now)
}

func (n *node) answerRenewal(answer placement.Renewed) {
	n.renewal = nil
	n.step(answer)
}

func (n *node) answerFeed(err error) {
	n.require(n.syncing, "is not waiting for the feed")
	n.syncing = false
	n.step(placement.FeedSynced{Err: err})
}

func (n *node) answerReplay(err error) {
	n.require(n.replaying != nil, "has no replay outstanding")
	for p, epoch := range n.replaying {
		if err == nil {
			n.replayed[p] = epoch
		}
	}
	n.replaying = nil
	n.step(placement.Replayed{Err: err})
}

func (n *node) answerFlush(err error) {
	n.require(n.flushing != nil, "has no flush outstanding")
	for p, cleaned := range n.flushing {
		if cleaned && err == nil {
			n.dirty[p] = false
		}
	}
	n.flushing = nil
	n.step(placement.Flushed{Err: err})
}

func (n *node) renew() {
	n.step(placement.Tick{})
	n.answerRenewal(placement.Renewed{View: n.commitRenewal()})
	n.answerFeed(nil)
}

// finishTasks lets every replay and flush succeed.
func (n *node) finishTasks() {
	for n.replaying != nil {
		n.answerReplay(nil)
	}
	for n.flushing != nil {
		n.answerFlush(nil)
	}
}

// settle runs the nodes without a fault, a second at a time, for long enough that any lease can expire and move.
func (c *cluster) settle(nodes []*node) {
	for range 12 {
		for _, n := range nodes {
			n.renew()
			n.finishTasks()
		}
		c.now = c.now.Add(time.Second)
	}
}
