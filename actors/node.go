// Package actors runs a node: the partitions that it holds leases on, an actor for each of their
// active spaces, and the routing of every call to whichever node owns its space.
//
// A visit goes from Node.Record (service.go) to its owner (owner.go), through its partition's
// mailbox (partition.go) to its space (admit.go), and from there into the journal.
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
	"golang.org/x/time/rate"

	"footprints/actors/leases"
	"footprints/actors/window"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/changes"
	"footprints/persistence/journal"
	"footprints/persistence/writebehind"
)

// Calls that wait for Postgres, or for an owner, are bounded apart from the rest, so that they
// cannot crowd out those that memory can answer.
const (
	mostQuerying = 512
	mostWaiting  = 1024
)

// Config sets up a Node. A limit or Retention of zero is off.
type Config struct {
	Store   *persistence.Store
	Journal *journal.Dir // nil keeps the journal in Postgres
	Peers   Peers        // nil for a lone node
	Clock   visit.Clock
	Logger  *slog.Logger

	SpaceLimit, VisitorLimit int
	Window                   time.Duration
	Buckets                  int

	Retention, DedupeWindow        time.Duration
	FlushInterval, IdleTimeout     time.Duration
	Lease, RequestTimeout          time.Duration
	MaxSpaceBytes, MaxJournalBytes int64
}

// Node is safe for concurrent use.
type Node struct {
	config Config
	shape  window.Shape
	system *actor.ActorSystem
	feed   *changes.Feed
	log    *writebehind.Log
	leases *leases.Manager
	clock  *leases.Clock
	events hub

	partitions           [visit.Partitions]*partition
	activations, refills *loader
	querying, waiting    *semaphore.Weighted
	counters             counters

	complain   rate.Sometimes
	failed     chan error
	life       context.Context // of the background work
	end        context.CancelFunc
	background sync.WaitGroup
}

// Start replays the journal, joins the database's other nodes, if any, and begins to serve.
func Start(ctx context.Context, config Config) (*Node, error) {
	n := &Node{
		config: config, shape: window.NewShape(config.Window, config.Buckets), feed: changes.NewFeed(config.Store),
		querying: semaphore.NewWeighted(mostQuerying), waiting: semaphore.NewWeighted(mostWaiting),
		complain: rate.Sometimes{Interval: 5 * time.Second}, failed: make(chan error, 1),
	}
	// The library would log the bodies of messages, which hold ids.
	n.system = actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return slog.New(slog.DiscardHandler) }))
	n.life, n.end = context.WithCancel(context.WithoutCancel(ctx))

	steady, err := config.Store.ClusterTime(ctx)
	if err != nil {
		return nil, err
	}
	n.clock = leases.NewClock(config.Clock, steady)
	n.log, err = writebehind.Open(ctx, writebehind.Config{
		Store: config.Store, Feed: n.feed, Dir: config.Journal, MaxBytes: config.MaxJournalBytes,
		Incarnation: n.system.ID, StallTimeout: config.RequestTimeout, ClusterTime: n.ClusterTime, Logger: config.Logger, OnFailure: n.fail,
	})
	if err != nil {
		return nil, err
	}
	n.leases = n.newLeaseManager()
	n.startLoaders()
	for p := range n.partitions {
		n.partitions[p] = spawnPartition(n, visit.Partition(p))
	}
	if err := n.leases.Join(ctx); err != nil {
		return nil, errors.Join(err, n.halt())
	}
	n.background.Go(func() { n.leases.Run(n.life) })
	n.background.Go(n.flushRegularly)
	n.background.Go(n.sweepRegularly)
	return n, nil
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
	return fmt.Errorf("%d bytes of visits are still in the journal, for the next server or drain to replay: %w",
		n.log.Backlog().Bytes, err)
}

// halt ends all work and flushes nothing.
func (n *Node) halt() error {
	n.end()
	err := n.log.Close()
	n.background.Wait()
	for _, p := range n.partitions {
		p.do((*partition).close)
	}
	if n.config.Peers != nil {
		n.config.Peers.Close()
	}
	return err
}

// instant is one reading of the clocks.
type instant struct {
	wall   visit.Time
	steady time.Duration
}

func (n *Node) now() instant {
	wall, steady := n.clock.Now()
	return instant{wall, steady}
}

// Now is the wall time.
func (n *Node) Now() visit.Time { return n.now().wall }

// ClusterTime reads the clock that all nodes share, and that no step of a wall clock moves.
func (n *Node) ClusterTime() time.Duration { return n.now().steady }

// horizon is the time before which entries have expired, or zero.
func (n *Node) horizon(now visit.Time) visit.Time {
	if n.config.Retention == 0 {
		return 0
	}
	return max(now.Add(-n.config.Retention), 0)
}
