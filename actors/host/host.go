// Package host runs virtual actors of one kind on Proto.Actor. An actor is always addressable: it is
// activated by its first message, loads outside its turn, and is evicted when idle or when memory is short.
//
// Each partition is an actor, and alone spawns, feeds and stops its activations, so no message can race with a stop.
package host

import (
	"context"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"

	"footprints/internal/visit"
)

// Key addresses an actor, and names its partition.
type Key = visit.SpaceKey

// Actor is what a Host runs. Its methods are called one at a time, and must never wait.
type Actor interface {
	// Handle takes a message. If it returns a Load, the host holds this and all later messages
	// until the load has ended, and then has them handled again.
	Handle(m *Message) *Load
	// Loaded is called when a load has ended, unless it was Required and failed.
	Loaded(l *Load)
	// Tidy is called about once a minute, to drop what has expired.
	Tidy()
	// Bytes estimates the actor's memory, with the host's own Overhead. It is called before and after each turn.
	Bytes() int
}

// Overhead is about what the host and Proto.Actor keep for each activation.
const Overhead = 500

// Config sets up a Host.
type Config struct {
	System *actor.ActorSystem
	Kind   string // unique within the System
	New    func(Key) Actor
	// Fetch carries out loads, which are either all Required or all not, by the deadline. It may be nil if no actor loads.
	Fetch func(ctx context.Context, deadline time.Time, loads []*Load) error
	// LoadTimeout bounds both a Required load's wait in the queue and its Fetch. Other loads get less.
	LoadTimeout time.Duration

	// Now reads a monotonic clock.
	Now         func() time.Duration
	IdleTimeout time.Duration
	// KeepIdle, unless nil, says that an actor must stay although it is idle.
	KeepIdle func(Key) bool
	// MaxBytes is the memory at which the least recently used actors are evicted.
	MaxBytes func() int64
	Logger   *slog.Logger
}

// Host is safe for concurrent use. Its partitions start closed.
type Host struct {
	config             Config
	partitions         [visit.Partitions]*Partition
	required, optional *loader

	active, bytes, evictions atomic.Int64
}

// New spawns the partitions. Loads wait until Run is called.
func New(config Config) *Host {
	h := &Host{config: config}
	// An actor that can do without its load must not keep its callers waiting long for a slow Postgres.
	h.required, h.optional = newLoader(h, config.LoadTimeout), newLoader(h, config.LoadTimeout*2/5)
	for p := range h.partitions {
		h.partitions[p] = spawnPartition(h, config.Kind+"-"+strconv.Itoa(p))
	}
	return h
}

// Run carries out loads until ctx ends.
func (h *Host) Run(ctx context.Context) {
	var loaders sync.WaitGroup
	loaders.Go(func() { h.required.run(ctx) })
	loaders.Go(func() { h.optional.run(ctx) })
	loaders.Wait()
}

// Stats counts a Host's actors.
type Stats struct{ Active, Bytes, Evictions int64 }

// Stats never waits for a turn.
func (h *Host) Stats() Stats {
	return Stats{Active: h.active.Load(), Bytes: h.bytes.Load(), Evictions: h.evictions.Load()}
}

// Message is one turn of one actor. The sender leaves it alone from Batch.Add until Host.Deliver returns.
type Message struct {
	Key  Key
	Body any
	// OnlyIfActive drops the message unless its actor is in memory.
	OnlyIfActive bool
	// Err says that the actor did not finish with the message: ErrClosed, ErrPanicked, or the error of a Required load.
	Err error
	// Loads counts the loads that the message has waited for, and LoadFailed says that one of them failed.
	Loads      int
	LoadFailed bool

	batch *Batch
	wants *Load // what its latest turn returned
}

// Batch is messages that are delivered together, so that all the loads that they cause share one Fetch.
type Batch struct {
	messages []*Message
	now      time.Duration
	done     sync.WaitGroup
	// unseen counts the messages that have yet to reach their partition. The last of them submits the loads.
	unseen atomic.Int32
	mu     sync.Mutex
	loads  []*Load
}

// Add puts a message in the next delivery.
func (b *Batch) Add(m *Message) {
	m.Err, m.Loads, m.LoadFailed, m.batch = nil, 0, false, b
	b.messages = append(b.messages, m)
}

// Deliver returns once every message of the batch has been handled or refused, and leaves the batch empty.
// It needs no timer: a message only ever waits for a load, and a load always ends.
func (h *Host) Deliver(b *Batch) {
	if len(b.messages) == 0 {
		return
	}
	b.now = h.config.Now()
	b.unseen.Store(int32(len(b.messages)))
	b.done.Add(len(b.messages))
	for _, m := range b.messages {
		h.send(m.Key.Partition(), m)
	}
	b.done.Wait()
	clear(b.messages)
	b.messages = b.messages[:0]
}

func (h *Host) send(p visit.Partition, message any) { h.partitions[p].mailbox.PostUserMessage(message) }

// task is a message that runs a function in a partition's turn.
type task struct {
	run  func(*Partition)
	done *sync.WaitGroup
}

// Do runs fn in a turn of each of the partitions, perhaps several at once, and waits for them all.
func (h *Host) Do(partitions []visit.Partition, fn func(visit.Partition, *Partition)) {
	var done sync.WaitGroup
	done.Add(len(partitions))
	for _, number := range partitions {
		h.send(number, &task{run: func(p *Partition) { fn(number, p) }, done: &done})
	}
	done.Wait()
}

func (h *Host) do(p visit.Partition, fn func(*Partition)) {
	h.Do([]visit.Partition{p}, func(_ visit.Partition, p *Partition) { fn(p) })
}

// Open lets a partition take messages.
func (h *Host) Open(p visit.Partition) { h.do(p, func(p *Partition) { p.isOpen = true }) }

// Close stops a partition's actors. Once it returns, none of them takes another turn.
func (h *Host) Close(p visit.Partition) {
	h.do(p, func(p *Partition) {
		p.StopAll()
		p.isOpen = false
	})
}
