// Package leases is the lease manager. It runs the placement state machine against Postgres, the journal,
// the peers and the real clock, and publishes the routes that every request reads.
package leases

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"footprints/actors/placement"
	"footprints/persistence"
)

// Routes is a snapshot of what the node knows of the leases. It is never modified, only replaced.
type Routes struct {
	placement.Routes
	// Replaced is closed once there is a newer snapshot.
	Replaced <-chan struct{}
}

// Valid reports whether the node may still answer for its partitions.
func (r *Routes) Valid() bool { return time.Until(r.ValidUntil) > 0 }

// Manager keeps a node's leases. Call Join, then Run on a goroutine of its own; to end, call Leave, flush,
// cancel Run's context and call Retire. The other methods are safe for concurrent use.
type Manager struct {
	config Config
	routes atomic.Pointer[Routes]

	woken    chan struct{}
	events   chan placement.Event
	renewals chan chan error
	stopped  chan struct{} // closed once every partition is closed for good

	// Flushes and replays are tasks that run beside the loop, so that they never hold up a renewal.
	tasks       sync.WaitGroup
	tasksCtx    context.Context // ends with the loop
	cancelTasks context.CancelFunc

	// These belong to the goroutine that is in Join or Run.
	machine    *placement.Machine
	replaced   chan struct{}
	joined     *placement.Joined
	renewalErr error
}

// New starts nothing. Its routes are not valid until Join returns.
func New(config Config) *Manager {
	m := &Manager{
		config: config, woken: make(chan struct{}, 1), events: make(chan placement.Event),
		renewals: make(chan chan error), stopped: make(chan struct{}),
	}
	m.tasksCtx, m.cancelTasks = context.WithCancel(context.Background())
	m.publish(placement.Routes{View: &persistence.View{}})
	return m
}

// Routes is one atomic load.
func (m *Manager) Routes() *Routes { return m.routes.Load() }

// Join enters the node as a member. A standalone node returns with every partition open, and one in a cluster with its share of those that were free.
func (m *Manager) Join(ctx context.Context) error {
	err := m.join(ctx)
	if err != nil {
		m.endTasks()
	}
	return err
}

func (m *Manager) join(ctx context.Context) (err error) {
	c := &m.config
	me := persistence.Node{Journal: c.Journal, JournalInPostgres: c.JournalInPostgres, Incarnation: c.Incarnation, State: persistence.Serving}
	if c.Peers != nil {
		if me.Address, me.ClusterKey, err = c.Peers.Start(); err != nil {
			return err
		}
	}
	err = persistence.WaitOutConflicts(ctx,
		func() error { return c.Store.Join(ctx, &me, c.Lease, c.Clock.ClusterTime()) },
		func(other persistence.Node) {
			c.Logger.Info("another server holds a lease on this database; waiting to see whether it expires", "node", other.Journal)
		})
	if err != nil {
		return err
	}
	m.machine = placement.New(me, c.Database, c.Lease, time.Now())
	for m.joined == nil {
		if err := m.handleNext(ctx); err != nil {
			return err
		}
	}
	return m.joined.Err
}

// Run renews the leases, and opens and closes partitions to match, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	defer m.endTasks()
	for {
		if m.handleNext(ctx) != nil {
			return
		}
	}
}

// handleNext waits for one event and handles it. It fails only when ctx has ended.
func (m *Manager) handleNext(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(time.Until(m.machine.Due())):
		m.step(ctx, placement.Tick{})
	case <-m.woken:
		m.step(ctx, placement.Wake{})
	case event := <-m.events:
		m.step(ctx, event)
	case done := <-m.renewals:
		m.step(ctx, placement.Tick{})
		done <- errors.Join(m.renewalErr, ctx.Err())
	}
	return ctx.Err()
}

func (m *Manager) endTasks() {
	m.cancelTasks()
	m.tasks.Wait()
}

// send hands an event to the loop, unless that has ended.
func (m *Manager) send(event placement.Event) {
	select {
	case m.events <- event:
	case <-m.tasksCtx.Done():
	}
}

// Wake has the node renew soon, and so look at the leases. It does not block.
func (m *Manager) Wake() {
	select {
	case m.woken <- struct{}{}:
	default:
	}
}

// Renew renews now, and returns once the result is published. It lets tests do without waiting.
func (m *Manager) Renew(ctx context.Context) error {
	done := make(chan error, 1)
	select {
	case m.renewals <- done:
		return <-done
	case <-ctx.Done():
		return ctx.Err()
	case <-m.tasksCtx.Done():
		return m.tasksCtx.Err()
	}
}

// Leave returns once every partition is closed for good. A cluster node hands them over first, if it can do so before ctx ends.
func (m *Manager) Leave(ctx context.Context) {
	if !m.config.Log.Backlog().Failing {
		m.send(placement.Leave{})
		m.awaitStop(ctx)
	}
	m.send(placement.Stop{})
	m.awaitStop(context.WithoutCancel(ctx))
}

func (m *Manager) awaitStop(ctx context.Context) {
	select {
	case <-m.stopped:
	case <-ctx.Done():
	case <-m.tasksCtx.Done():
	}
}

// Retire frees the leases of a node that has flushed everything, once Run has returned.
// It does nothing if a later process has taken the node's place, since the leases are that one's now.
func (m *Manager) Retire(ctx context.Context) error {
	if m.Routes().Supplanted {
		return nil
	}
	return m.config.Store.Retire(ctx, m.config.Journal)
}
