package leases_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"footprints/actors/leases"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/writebehind"
)

const lease = 6 * time.Second

// world is everything around one cluster node that is alone: a database that gives it any partition that is
// not withheld, and a journal, feed, transport and partitions that do nothing. A call can be made to hang.
type world struct {
	*leases.Manager
	clock *leases.Clock

	mu       sync.Mutex
	view     persistence.View
	withheld int // the partitions from 0 up to this one are not free
	feed     int64
	open     [visit.Partitions]bool
	calls    map[string]int
	hung     map[string]chan struct{}
	failure  error
}

func newWorld(t *testing.T) *world {
	w := &world{calls: map[string]int{}, hung: map[string]chan struct{}{}}
	start := time.Now()
	w.clock = leases.NewClock(func() (visit.Time, time.Duration) { return 0, time.Since(start) }, time.Hour)
	w.Manager = leases.New(leases.Config{
		Store: store{w}, Log: w, Feed: w, Peers: w, Partitions: w, Clock: w.clock, Logger: slog.New(slog.NewTextHandler(t.Output(), nil)),
		OnFailure: func(err error) { w.locked(func() { w.failure = err }) }, Journal: "a", Incarnation: "a1", Lease: lease,
	})
	return w
}

// run joins, and runs the manager until the test ends.
func (w *world) run(t *testing.T) *world {
	t.Helper()
	if err := w.Join(t.Context()); err != nil {
		t.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { w.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return w
}

func (w *world) locked(fn func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fn()
}

func (w *world) hang(name string) (resume func()) {
	gate := make(chan struct{})
	w.locked(func() { w.hung[name] = gate })
	return func() { close(gate) }
}

func (w *world) call(ctx context.Context, name string) error {
	var gate chan struct{}
	w.locked(func() { w.calls[name]++; gate = w.hung[name] })
	if gate != nil {
		select {
		case <-gate:
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

func (w *world) count(name string) (calls int) {
	w.locked(func() { calls = w.calls[name] })
	return calls
}

// expectOpen checks that the partitions from first on are open and routed to, and no others.
func (w *world) expectOpen(t *testing.T, first int) {
	t.Helper()
	synctest.Wait()
	w.locked(func() {
		for p, local := range w.Routes().Local {
			if local != (p >= first) || w.open[p] != local {
				t.Fatalf("partition %d: local is %t and open is %t, want those from %d on", p, local, w.open[p], first)
			}
		}
	})
}

type store struct{ *world }

func (s store) Join(ctx context.Context, _ *persistence.Node, _, _ time.Duration) error {
	return s.call(ctx, "join")
}
func (s store) Retire(ctx context.Context, _ string) error { return s.call(ctx, "retire") }

func (s store) Renew(ctx context.Context, r *persistence.Renewal) (*persistence.View, error) {
	if err := s.call(ctx, "renew"); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for p := s.withheld; p < visit.Partitions; p++ {
		l := &s.view.Leases[p]
		if _, released := r.Release[visit.Partition(p)]; released {
			l.Incarnation, l.Live = "", false
		} else if r.Take > 0 && !l.Live {
			*l = persistence.Lease{Incarnation: r.Me.Incarnation, Epoch: l.Epoch + 1, Live: true}
		}
	}
	view, me := s.view, r.Me
	me.Live = true
	view.Members = append(slices.Clone(view.Members), me)
	return &view, nil
}

func (w *world) Flush(ctx context.Context) error { return w.call(ctx, "flush") }
func (w *world) Recover(ctx context.Context, _ []visit.Partition) error {
	return w.call(ctx, "recover")
}
func (w *world) Refetch(ctx context.Context) error { w.feed = 0; return w.call(ctx, "refetch") }
func (w *world) Reach(ctx context.Context, version int64) error {
	w.feed = version
	return w.call(ctx, "reach")
}
func (w *world) Version() int64                        { return w.feed }
func (*world) Backlog() writebehind.Backlog            { return writebehind.Backlog{} }
func (*world) Applied() persistence.Checkpoint         { return 0 }
func (*world) Compare(_, _ persistence.Checkpoint)     {}
func (*world) WentBack() bool                          { return false }
func (*world) Start() (address, key string, err error) { return "a:7400", "key", nil }
func (*world) Update(*persistence.View)                {}
func (*world) Nudge()                                  {}
func (w *world) Open(p visit.Partition)                { w.locked(func() { w.open[p] = true }) }
func (w *world) Close(p visit.Partition)               { w.locked(func() { w.open[p] = false }) }

func TestALongReplayKeepsItsPartitionsClosedAndHoldsUpNoRenewal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.withheld = 100
		w.run(t).expectOpen(t, 100)
		resume := w.hang("recover")
		w.locked(func() { w.withheld = 0 })
		time.Sleep(10 * lease)
		w.expectOpen(t, 100)
		before := w.Routes()
		if !before.Valid() || before.Owners[0] != "" || w.count("recover") != 2 {
			t.Fatalf("valid is %t and the owner %q, after %d replays", before.Valid(), before.Owners[0], w.count("recover"))
		}
		resume()
		<-before.Replaced
		w.expectOpen(t, 0)
		if before.Local[0] {
			t.Error("a snapshot changed after it was published")
		}
	})
}

func TestAJoinRenewsThroughALongReplayAndCanBeCancelled(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.hang("recover")
		ctx, cancel := context.WithTimeout(t.Context(), 10*lease)
		defer cancel()
		if err := w.Join(ctx); !errors.Is(err, context.DeadlineExceeded) || !w.Routes().Valid() {
			t.Fatalf("got %v, and valid is %t", err, w.Routes().Valid())
		}
		w.expectOpen(t, visit.Partitions)
	})
}

func TestASilentPostgresEndsTheLeaseUntilItAnswersAgain(t *testing.T) {
	for _, call := range []string{"renew", "reach"} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t).run(t)
			resume, start := w.hang(call), time.Now()
			if err := w.Renew(t.Context()); err == nil || time.Since(start) != lease/2 || !w.Routes().PostgresDown {
				t.Fatalf("a hung %s gave %v after %v", call, err, time.Since(start))
			}
			time.Sleep(lease / 2)
			if w.Routes().Valid() {
				t.Fatal("the routes outlasted the lease")
			}
			resume()
			if err := w.Renew(t.Context()); err != nil || w.Routes().PostgresDown || !w.Routes().Valid() {
				t.Fatalf("the next renewal gave %v", err)
			}
		})
	}
}

func TestAnyNumberOfWakesGivesFortyRenewalsASecond(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).run(t)
		before := w.count("renew")
		for range 1000 {
			w.Wake()
			time.Sleep(time.Millisecond)
		}
		if renewals := w.count("renew") - before; renewals < 39 || renewals > 41 {
			t.Errorf("got %d", renewals)
		}
	})
}

func TestLeaveHandsOverUnlessItsTimeRunsOut(t *testing.T) {
	for _, flushHangs := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t).run(t)
			if flushHangs {
				w.hang("flush")
			}
			ctx, cancel := context.WithTimeout(t.Context(), 10*lease)
			defer cancel()
			w.Leave(ctx)
			w.expectOpen(t, visit.Partitions)
			r := w.Routes()
			if timedOut, kept := ctx.Err() != nil, r.View.Leases[0].Live; timedOut != flushHangs || kept != flushHangs || !r.Valid() {
				t.Errorf("flush hangs: %t, timed out: %t, leases kept: %t, valid: %t", flushHangs, timedOut, kept, r.Valid())
			}
		})
	}
}

func TestAVersionThatGoesBackIsARestore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t)
		w.view.Version = 2
		w.run(t).locked(func() { w.view.Version = 1 })
		time.Sleep(lease)
		w.expectOpen(t, 0)
		if r := w.Routes(); r.RestoredAt.IsZero() || r.Losses != 1 || w.count("refetch") != 1 || w.count("recover") != 2 {
			t.Errorf("restored at %v, with %d losses, %d refetches and %d replays", r.RestoredAt, r.Losses, w.count("refetch"), w.count("recover"))
		}
	})
}

func TestASupplantedNodeFailsAndFreesNoLease(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).run(t)
		w.locked(func() {
			w.view.Members = []persistence.Node{{Journal: "a", Incarnation: "a2", StartedAt: time.Now()}}
		})
		time.Sleep(lease)
		w.expectOpen(t, visit.Partitions)
		w.Leave(t.Context())
		if err := w.Retire(t.Context()); err != nil || w.failure == nil || w.count("retire") != 0 {
			t.Errorf("the failure is %v, and Retire gave %v after %d calls", w.failure, err, w.count("retire"))
		}
	})
}

func TestTheClockCatchesUpWithOtherNodesAndNeverGoesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t).run(t)
		for _, reported := range []time.Duration{5 * time.Hour, time.Minute} {
			w.locked(func() { w.view.ClusterTime = reported })
			if err := w.Renew(t.Context()); err != nil || w.clock.ClusterTime() != 5*time.Hour {
				t.Fatalf("after a report of %v the clock reads %v (%v)", reported, w.clock.ClusterTime(), err)
			}
		}
	})
}
