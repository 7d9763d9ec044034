// Package actors runs a node. Its Service takes commands for any space, and routes each to the node that owns it.
//
// Imports run one way, from here to the packages below: owner, cluster, leases and events; then host, space
// and placement; and last command, recent and window.
package actors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/sync/semaphore"

	"footprints/actors/cluster"
	"footprints/actors/command"
	"footprints/actors/events"
	"footprints/actors/leases"
	"footprints/actors/owner"
	"footprints/actors/query"
	"footprints/actors/space"
	"footprints/actors/window"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
	"footprints/persistence/writebehind"
)

// Config sets up a Node. A limit, Retention or RevisitInterval of zero is off.
type Config struct {
	Store   *persistence.Store
	Journal *journal.Dir   // nil keeps the journal in Postgres
	Peers   *cluster.Peers // nil for a standalone node
	Clock   visit.Clock
	Logger  *slog.Logger

	SpaceLimit, VisitorLimit, VisitorTotalLimit int
	Window                                      time.Duration
	Buckets                                     int

	Retention, DedupeWindow, RevisitInterval time.Duration
	FlushInterval, IdleTimeout               time.Duration
	Lease, RequestTimeout                    time.Duration
	// MaxSpaceBytes is shared by the spaces and what the node knows of members.
	MaxSpaceBytes, MaxJournalBytes int64
}

// Node starts and stops the parts of one server. It is safe for concurrent use.
type Node struct {
	*Service
	config Config
	system *actor.ActorSystem
	clock  *leases.Clock
	owner  *owner.Owner
	log    *writebehind.Log
	leases *leases.Manager
	upkeep *upkeep

	failed     chan error
	ctx        context.Context // of the background work
	cancel     context.CancelFunc
	background sync.WaitGroup
}

// Start replays the journal, joins the database's other nodes, if any, and begins to serve.
func Start(ctx context.Context, config Config) (*Node, error) {
	clusterTime, err := config.Store.ClusterTime(ctx)
	if err != nil {
		return nil, err
	}
	n := &Node{config: config, clock: leases.NewClock(config.Clock, clusterTime), failed: make(chan error, 1)}
	// The library would log the bodies of messages, which hold ids.
	n.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	n.buildService()
	if err := n.openLog(ctx); err != nil {
		return nil, err
	}
	n.leases = n.newLeaseManager()
	n.router = &router{leases: n.leases, local: n.owner, peers: config.Peers, retrying: semaphore.NewWeighted(maxRetrying)}
	n.upkeep = newUpkeep(n)

	n.ctx, n.cancel = context.WithCancel(context.WithoutCancel(ctx))
	n.goBackground(n.owner.Run)
	if err := n.leases.Join(ctx); err != nil {
		return nil, errors.Join(err, n.halt())
	}
	n.goBackground(n.leases.Run, n.sweeper.run, n.upkeep.flushRegularly, n.upkeep.expireAfterFlushes, n.upkeep.preloadProfiles)
	return n, nil
}

func (n *Node) goBackground(tasks ...func(context.Context)) {
	for _, task := range tasks {
		n.background.Go(func() { task(n.ctx) })
	}
}

// buildService makes the parts that need no I/O. They reach the lease manager and the router only once requests come.
func (n *Node) buildService() {
	c := &n.config
	routes := func() *leases.Routes { return n.leases.Routes() }
	n.Service = &Service{
		store: c.Store, gate: query.NewGate(func() bool { return routes().PostgresDown }, c.Logger), sweeper: newSweeper(c.Store, c.Logger),
		now: n.clock.Wall, visitorTotalLimit: c.VisitorTotalLimit, timeout: c.RequestTimeout,
	}
	hub := events.Config{
		Node: n.system.ID, Timeout: c.RequestTimeout,
		Do: func(ctx context.Context, c command.Command) command.Reply {
			b := n.newBatch(ctx, c)
			n.router.deliver(b)
			return b.replies[0]
		},
		WaitDurable: func(ctx context.Context, lsn journal.LSN) error { return n.owner.WaitToShow(ctx, lsn) },
		Join:        func(ctx context.Context, events []*command.Event) error { return n.owner.JoinEvents(ctx, events) },
	}
	if c.Peers != nil {
		hub.AskMember = c.Peers.AskMember
	}
	n.events = events.New(hub)
	n.owner = owner.New(owner.Config{
		System: n.system, Store: c.Store, Gate: n.gate, Events: n.events, Clock: n.clock, Routes: routes, Logger: c.Logger,
		VisitorTotalLimit: c.VisitorTotalLimit, IdleTimeout: c.IdleTimeout, RequestTimeout: c.RequestTimeout, MaxBytes: c.MaxSpaceBytes,
		Space: space.Config{
			SpaceLimit: c.SpaceLimit, VisitorLimit: c.VisitorLimit, Window: c.Window, Shape: window.NewShape(c.Window, c.Buckets),
			Retention: c.Retention, DedupeWindow: c.DedupeWindow, RevisitInterval: c.RevisitInterval, MaxMapBytes: max(c.MaxSpaceBytes/4, 1<<20),
		},
	})
	n.spaces = &n.owner.Space
}

func (n *Node) openLog(ctx context.Context) (err error) {
	if err := n.owner.Feed.Refetch(ctx); err != nil {
		return err
	}
	c := &n.config
	n.log, err = writebehind.Open(ctx, writebehind.Config{
		Store: c.Store, Feed: n.owner.Feed, Dir: c.Journal, MaxBytes: c.MaxJournalBytes, Incarnation: n.system.ID,
		StallTimeout: c.RequestTimeout, ClusterTime: n.clock.ClusterTime, Logger: c.Logger, OnFailure: n.fail,
	})
	n.owner.Log = n.log
	return err
}

func (n *Node) newLeaseManager() *leases.Manager {
	c := &n.config
	config := leases.Config{
		Store: c.Store, Log: n.log, Feed: n.owner.Feed, Partitions: n.owner, Clock: n.clock, Logger: c.Logger, OnFailure: n.fail,
		Journal: n.log.ID(), JournalInPostgres: c.Journal == nil, Incarnation: n.system.ID, Database: n.log.Database(), Lease: c.Lease,
	}
	if c.Peers != nil {
		config.Peers = peerPort{c.Peers, n}
	}
	return leases.New(config)
}

// Failed delivers the reason why the node can serve no longer. The process should then call Stop and exit.
func (n *Node) Failed() <-chan error { return n.failed }

func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// Stop hands over the partitions, flushes and leaves. It fails if anything is left in the journal.
func (n *Node) Stop(ctx context.Context) error {
	n.leases.Leave(ctx)
	err := n.flushAll(ctx)
	if err = errors.Join(err, n.halt()); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, n.config.RequestTimeout)
	defer cancel()
	if err := n.leases.Retire(ctx); err != nil {
		n.config.Logger.Warn("could not give up the leases, which will run out by themselves", "error", err)
	}
	return nil
}

// flushAll tries more than once, since the first attempt may only find that its connection is dead.
func (n *Node) flushAll(ctx context.Context) (err error) {
	for range 3 {
		if err = n.log.Flush(ctx); err == nil {
			return nil
		}
	}
	return fmt.Errorf("%d bytes of visits are still in the journal, for the next server or drain to replay: %w", n.log.Backlog().Bytes, err)
}

// halt ends all work and flushes nothing.
func (n *Node) halt() error {
	n.cancel()
	n.events.Close()
	err := n.log.Close()
	n.background.Wait()
	for _, p := range visit.AllPartitions() {
		n.owner.Close(p)
	}
	if n.config.Peers != nil {
		n.config.Peers.Close()
	}
	return err
}
