// Package owner carries out commands on the partitions that this node holds. It connects the pure
// state machine of each space to the journal, to storage and to the feed of changes.
//
// A visit goes from Serve (serve.go) to its space's actor (space_actor.go), which decides, appends to the journal and applies.
// Serve then waits until the record is durable.
package owner

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
	"golang.org/x/time/rate"

	"footprints/actors/events"
	"footprints/actors/host"
	"footprints/actors/leases"
	"footprints/actors/query"
	"footprints/actors/space"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/changes"
	"footprints/persistence/writebehind"
)

const (
	evictInterval = time.Second
	// tidyInterval is how often an actor that gets no messages still drops what has expired.
	tidyInterval = time.Minute
)

// Config sets up an Owner.
type Config struct {
	System *actor.ActorSystem
	Store  *persistence.Store
	Gate   *query.Gate
	Events *events.Hub
	Clock  *leases.Clock
	Routes func() *leases.Routes
	Logger *slog.Logger

	Space                       space.Config
	VisitorTotalLimit           int
	IdleTimeout, RequestTimeout time.Duration
	// MaxBytes is shared by the spaces, the members' profiles and states, and the visitors' limiters.
	MaxBytes int64
}

// Owner is safe for concurrent use.
type Owner struct {
	Config
	// Feed delivers to the Owner, and must be fetched before a partition is opened.
	Feed *changes.Feed
	// Log must be set before a partition is opened. It needs the Feed, so it cannot be part of the Config.
	Log *writebehind.Log

	spaces, visitors *host.Host
	partitions       [visit.Partitions]partitionState
	toRefresh        refreshQueue
	rosters          chan *rosterRead
	activations      atomic.Int64
	rareLog          rate.Sometimes
}

// New makes an Owner whose partitions are all closed.
func New(config Config) *Owner {
	o := &Owner{Config: config, rosters: make(chan *rosterRead, maxQueuedRosters), rareLog: rate.Sometimes{Interval: 5 * time.Second}}
	o.Feed = changes.NewFeed(config.Store, config.MaxBytes/2, o)
	o.spaces = host.New(host.Config{
		System: config.System, Kind: "spaces", New: o.newSpaceActor, Fetch: o.fetchSnapshots, LoadTimeout: config.RequestTimeout / 2,
		Now: config.Clock.ClusterTime, IdleTimeout: config.IdleTimeout, KeepIdle: config.Events.Watched, MaxBytes: o.maxSpaceBytes, Logger: config.Logger,
	})
	o.visitors = host.New(host.Config{
		System: config.System, Kind: "visitors", New: o.newVisitorActor, Now: config.Clock.ClusterTime,
		IdleTimeout: config.Space.Shape.Span(), MaxBytes: func() int64 { return config.MaxBytes / 4 }, Logger: config.Logger,
	})
	return o
}

func (o *Owner) maxSpaceBytes() int64 {
	return max(o.MaxBytes-o.Feed.Members.Bytes()-o.visitors.Stats().Bytes, o.MaxBytes/8)
}

// Open implements leases.Partitions.
func (o *Owner) Open(p visit.Partition) {
	o.spaces.Open(p)
	o.visitors.Open(p)
}

// Close implements leases.Partitions.
func (o *Owner) Close(p visit.Partition) {
	o.spaces.Close(p)
	o.visitors.Close(p)
	o.Events.DropPartition(p)
}

// Run loads and evicts actors until ctx ends.
func (o *Owner) Run(ctx context.Context) {
	const ticksToTidy = int(tidyInterval / evictInterval)
	// A refresh waits for its loads, so the loaders stop last.
	loadCtx, stopLoading := context.WithCancel(context.WithoutCancel(ctx))
	var loading sync.WaitGroup
	defer loading.Wait()
	loading.Go(func() { o.spaces.Run(loadCtx) })
	loading.Go(func() { o.loadRosters(ctx) })
	loading.Go(func() {
		defer stopLoading()
		o.refreshRegularly(ctx)
	})
	ticker := time.NewTicker(evictInterval)
	defer ticker.Stop()
	for tick := 0; ; tick++ {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		o.Evict()
		for p := tick % ticksToTidy; p < visit.Partitions; p += ticksToTidy {
			o.spaces.Tidy(visit.Partition(p))
		}
	}
}

// Evict takes out the actors that are idle or do not fit. Idle spaces stay while Postgres is down, since they could not come back.
func (o *Owner) Evict() {
	o.visitors.EvictIdle()
	o.visitors.Trim()
	if !o.Routes().PostgresDown {
		o.spaces.EvictIdle()
	}
	o.spaces.Trim()
}

// Stats counts the active spaces.
type Stats struct {
	host.Stats
	MaxBytes, Activations int64
}

// Stats never waits.
func (o *Owner) Stats() Stats {
	return Stats{Stats: o.spaces.Stats(), MaxBytes: o.maxSpaceBytes(), Activations: o.activations.Load()}
}

func (o *Owner) env() space.Env {
	wall, clusterTime := o.Clock.Now()
	return space.Env{Config: &o.Space, Wall: wall, ClusterTime: clusterTime}
}

func (o *Owner) retentionCutoff() visit.Time {
	if o.Space.Retention == 0 {
		return 0
	}
	return o.Space.RetentionCutoff(o.Clock.Wall())
}
