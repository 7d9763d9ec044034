package persistence

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"time"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
)

// testNode is a member whose lease expires only when a test says so.
type testNode struct {
	t     *testing.T
	store *Store
	url   string
	me    Node
}

// newTestNode migrates the database, and does not join.
func newTestNode(t *testing.T, url, journal string) *testNode {
	t.Helper()
	n := &testNode{t: t, store: openStore(t, url), url: url}
	n.me = Node{Journal: journal, Incarnation: journal + "1", Address: journal + ":7400", ClusterKey: "key", State: Serving}
	if _, err := n.store.MigrateUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	n.store.Identify(n.me.Journal, n.me.Incarnation)
	return n
}

func (n *testNode) tryJoin() error { return n.store.Join(n.t.Context(), &n.me, time.Hour, 0) }

func (n *testNode) join() *testNode {
	n.t.Helper()
	if err := n.tryJoin(); err != nil {
		n.t.Fatal(err)
	}
	return n
}

func (n *testNode) tryRenew(ctx context.Context, r Renewal) (*View, error) {
	r.Me, r.Lease = n.me, max(r.Lease, time.Hour)
	return n.store.Renew(ctx, &r)
}

func (n *testNode) renew(r Renewal) *View {
	n.t.Helper()
	view, err := n.tryRenew(n.t.Context(), r)
	if err != nil {
		n.t.Fatal(err)
	}
	return view
}

func (n *testNode) expectHeld(want int, r Renewal) *View {
	n.t.Helper()
	view := n.renew(r)
	if got := n.held(view); got != want {
		n.t.Fatalf("%s holds %d leases, want %d", n.me.Incarnation, got, want)
	}
	return view
}

func (n *testNode) held(view *View) (count int) {
	for _, lease := range view.Leases {
		if lease.Incarnation == n.me.Incarnation {
			count++
		}
	}
	return count
}

func (n *testNode) expire() {
	n.t.Helper()
	pgtest.Exec(n.t, n.url, `UPDATE footprints.nodes SET expires_at = 'epoch' WHERE journal = '`+n.me.Journal+`'`)
}

// holdPartition leaves a write of the node open, with the partition locked, until the test ends.
func (n *testNode) holdPartition(p visit.Partition) {
	n.t.Helper()
	locked := make(chan error)
	var writer sync.WaitGroup
	n.t.Cleanup(writer.Wait)
	writer.Go(func() {
		_ = n.store.write(n.t.Context(), n.store.bulk, func(t *tx) error {
			t.lock([]visit.Partition{p})
			locked <- t.send(n.t.Context())
			<-n.t.Context().Done()
			return n.t.Context().Err()
		})
	})
	if err := <-locked; err != nil {
		n.t.Fatal(err)
	}
}

func twoTestNodes(t *testing.T) (a, b *testNode) {
	t.Helper()
	url := pgtest.URL(t)
	return newTestNode(t, url, "a").join(), newTestNode(t, url, "b").join()
}

func TestOnlyAnExpiredLeaseCanBeSeized(t *testing.T) {
	t.Parallel()
	a, b := twoTestNodes(t)
	a.expectHeld(200, Renewal{Take: 200})
	b.expectHeld(56, Renewal{Take: 256, Seize: true})
	a.expire()
	if view := b.expectHeld(56, Renewal{Take: 200}); view.Leases[0].Live || !view.Leases[255].Live {
		t.Errorf("the leases of a and b are %+v and %+v", view.Leases[0], view.Leases[255])
	}
	if view := b.expectHeld(256, Renewal{Take: 200, Seize: true}); view.Leases[0].Epoch != 2 {
		t.Errorf("the second owner has the epoch %d", view.Leases[0].Epoch)
	}
	a.expectHeld(0, Renewal{})
}

func TestAnExpiredLeaseThatNobodySeizedIsRenewed(t *testing.T) {
	t.Parallel()
	a, b := twoTestNodes(t)
	a.renew(Renewal{Take: 256})
	a.expire()
	a.expectHeld(256, Renewal{})
	b.expectHeld(0, Renewal{Take: 256, Seize: true})
}

func TestALateReleaseFreesNoLaterLease(t *testing.T) {
	t.Parallel()
	a, _ := twoTestNodes(t)
	release := Renewal{Release: map[visit.Partition]int64{0: a.renew(Renewal{Take: 1}).Leases[0].Epoch}}
	a.expectHeld(0, release)
	a.expectHeld(1, Renewal{Take: 1})
	a.expectHeld(1, release)
}

func TestNodesThatTakeAtOnceGetDifferentLeases(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	var nodes []*testNode
	for _, journal := range []string{"a", "b", "c", "d"} {
		nodes = append(nodes, newTestNode(t, url, journal).join())
	}
	var takers sync.WaitGroup
	for _, n := range nodes {
		takers.Go(func() {
			if _, err := n.tryRenew(t.Context(), Renewal{Take: 64}); err != nil {
				t.Error(err)
			}
		})
	}
	takers.Wait()
	for p, lease := range nodes[0].renew(Renewal{Take: 256}).Leases {
		if lease.Epoch != 1 {
			t.Fatalf("partition %d was taken %d times", p, lease.Epoch)
		}
	}
}

func TestALaterIncarnationTakesItsJournalsLeasesAtOnce(t *testing.T) {
	t.Parallel()
	first, b := twoTestNodes(t)
	first.renew(Renewal{Take: 256})
	second := newTestNode(t, first.url, "a")
	second.me.Incarnation = "a2"
	second.join().expectHeld(128, Renewal{Take: 128})
	if view := first.expectHeld(0, Renewal{Take: 256, Seize: true}); !view.Supplants(&first.me) || view.Supplants(&second.me) {
		t.Errorf("the members are %+v, and only a2 should be left of a", view.Members)
	}
	b.expectHeld(128, Renewal{Take: 256})
}

func TestASeizureEndsTheWriteOfAFrozenOwner(t *testing.T) {
	t.Parallel()
	a, b := twoTestNodes(t)
	a.renew(Renewal{Take: 256})
	a.holdPartition(7)
	a.expire()
	for deadline := time.Now().Add(20 * time.Second); ; {
		view, err := b.store.Renew(t.Context(), &Renewal{Me: b.me, Lease: time.Second, Take: 256, Seize: true})
		if err != nil || time.Now().After(deadline) {
			t.Fatalf("the partition stays locked: %v", err)
		}
		if b.held(view) == 256 {
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func TestWhoMayJoinBesideWhom(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	running, joiner := newTestNode(t, url, "a"), newTestNode(t, url, "b")
	for _, c := range []struct{ runningKey, joinerKey, refusal string }{
		{"", "", "another server"},
		{"old", "", "another server"},
		{"", "old", "another server"},
		{"old", "new", "no secret in common"},
		{"old", "older", "no secret in common"},
		{"old", "old,new", ""},
		{"old,new", "new", ""},
	} {
		// A node with no key is standalone, and so has no address.
		running.me.Address, running.me.ClusterKey = c.runningKey, c.runningKey
		joiner.me.Address, joiner.me.ClusterKey = c.joinerKey, c.joinerKey
		joiner.expire()
		running.join()
		err := joiner.tryJoin()
		if c.refusal == "" && err == nil {
			continue
		}
		if conflict, ok := errors.AsType[*ConflictError](err); !ok || c.refusal == "" || !strings.Contains(conflict.Message, c.refusal) {
			t.Fatalf("%+v: %v", c, err)
		}
		running.expire()
		joiner.join()
		if running.renew(Renewal{}).Excludes(&running.me) == nil || joiner.renew(Renewal{}).Excludes(&joiner.me) != nil {
			t.Errorf("%+v: the node that seemed dead is the one that must go", c)
		}
	}
}

func TestAConflictIsWaitedOutUnlessItsMemberRenews(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		state    NodeState
		renewals int
		refused  bool
	}{
		"killed":                     {Serving, 0, false},
		"killed during a renewal":    {Serving, 1, false},
		"alive":                      {Serving, 2, true},
		"alive and about to be gone": {Leaving, 3, false},
	} {
		other, attempts := Node{Journal: "a", State: c.state}, 0
		err := WaitOutConflicts(t.Context(), func() error {
			if attempts++; attempts > 4 {
				return nil
			}
			other.RenewedAt = time.Unix(int64(min(attempts-1, c.renewals)), 0)
			return &ConflictError{With: other}
		}, nil)
		if (err != nil) != c.refused {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestTheClusterClockOutlastsTheNodesThatCarriedIt(t *testing.T) {
	t.Parallel()
	const late = 200 * 365 * visit.Day // far ahead of the wall clock
	a, b := twoTestNodes(t)
	a.me.JournalInPostgres = true
	a.renew(Renewal{Take: 256, ClusterTime: late})
	if err := a.store.Retire(t.Context(), "a"); err != nil {
		t.Fatal(err)
	}
	if view := b.expectHeld(256, Renewal{Take: 256}); view.ClusterTime != late || len(view.Members) != 1 {
		t.Errorf("a node that is behind sees the time %v and the members %+v", view.ClusterTime, view.Members)
	}
	b.renew(Renewal{ClusterTime: late})
	if rows := pgtest.Exec(t, a.url, `TABLE footprints.nodes`); rows != 1 {
		t.Errorf("%d nodes are left, want 1", rows)
	}
	if now, err := b.store.ClusterTime(t.Context()); err != nil || now < late || now > late+time.Hour {
		t.Errorf("the clock reads %v (%v), want a little after %v", now, err, late)
	}
}

func TestOnlyADeadNodeWithADiskJournalStaysListed(t *testing.T) {
	t.Parallel()
	disk, survivor := twoTestNodes(t)
	diskless := newTestNode(t, disk.url, "c")
	diskless.me.JournalInPostgres = true
	diskless.join().renew(Renewal{Take: 10})
	disk.expire()
	diskless.expire()
	members := survivor.expectHeld(256, Renewal{Take: 256, Seize: true}).Members
	if len(members) != 2 || members[0].Journal != "a" || members[0].Live {
		t.Errorf("the members are %+v, want the dead a and the live b", members)
	}
}
