// Package events carries the changes to a space from its owner to the streams that watch it, on any node.
//
// An owner keeps one subscription for each node that has readers: a queue of notices about all the
// spaces that the node watches there (subscription.go). That node runs one feed for each owner, which
// long-polls the queue (feed.go) and hands each event to its space's streams (stream.go). So an idle
// stream costs no goroutine, timer or message. A node reads its own spaces in the same way.
package events

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence/journal"
)

// Config connects a Hub to its node.
type Config struct {
	// Node is this node's incarnation, by which other members know it.
	Node string
	// Do delivers a command to the owner of its space.
	Do func(ctx context.Context, c command.Command) command.Reply
	// AskMember delivers commands to another node. A standalone node has none.
	AskMember func(ctx context.Context, deadline time.Time, member string, commands []command.Command, replies []command.Reply) error
	// WaitDurable fails if the LSN does not become durable, or if the node's leases have lapsed.
	// Every poll calls it, with zero if there is no event.
	WaitDurable func(ctx context.Context, lsn journal.LSN) error
	// Join adds members' profiles to events, in place, and replaces those of hidden members with nil.
	Join func(ctx context.Context, events []*command.Event) error
	// Timeout bounds the start of a stream, and a poll beyond its wait for events.
	Timeout time.Duration
}

// Hub is both ends of event streams on one node. It is safe for concurrent use.
type Hub struct {
	config Config
	ctx    context.Context
	cancel context.CancelFunc

	shards  [visit.Partitions]shard
	readers readers

	mu            sync.Mutex
	subscriptions map[string]*subscription // by reading node
}

// shard knows who watches the spaces of one partition. Its lock is taken before a subscription's.
type shard struct {
	watched  atomic.Int32 // len(watchers), so that a partition with none takes no lock
	mu       sync.Mutex
	watchers map[visit.SpaceKey][]*subscription
}

// New starts nothing until the first stream does.
func New(config Config) *Hub {
	h := &Hub{config: config, subscriptions: map[string]*subscription{}}
	h.ctx, h.cancel = context.WithCancel(context.Background())
	h.readers.starting, h.readers.feeds = map[uint64]*Stream{}, map[uint64]*feed{}
	for p := range h.shards {
		h.shards[p].watchers = map[visit.SpaceKey][]*subscription{}
	}
	return h
}

// Close ends the streams on this node, and those of other nodes that watch its spaces.
func (h *Hub) Close() { h.cancel() }

// Subscribe must be called in a turn of the space's actor, so that no Drop can overtake it. It never blocks.
func (h *Hub) Subscribe(key visit.SpaceKey, c *command.Subscribe) command.Reply {
	shard := &h.shards[key.Partition()]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	s, err := h.beginStream(key, c)
	if err != nil {
		return command.Reply{Err: err}
	}
	if watchers := shard.watchers[key]; !slices.Contains(watchers, s) {
		shard.set(key, append(watchers, s))
	}
	return command.Reply{Result: &command.Subscribed{Owner: h.config.Node, Subscription: s.id}}
}

// Publish queues a copy of an event, which readers get once the LSN is durable. It never blocks.
func (h *Hub) Publish(key visit.SpaceKey, event *command.Event, lsn journal.LSN) {
	shard := &h.shards[key.Partition()]
	if shard.watched.Load() == 0 {
		return
	}
	shard.mu.Lock()
	defer shard.mu.Unlock()
	watchers := shard.watchers[key]
	if len(watchers) == 0 {
		return
	}
	encoded, _ := event.MarshalVT() // generated code that has no way to fail
	kept := slices.DeleteFunc(watchers, func(s *subscription) bool { return !s.publish(key, encoded, lsn) })
	if len(kept) < len(watchers) {
		shard.set(key, kept)
	}
}

// Watched reports whether any node has a stream on the space. It stays true for up to one poll after the last has closed.
func (h *Hub) Watched(key visit.SpaceKey) bool {
	shard := &h.shards[key.Partition()]
	if shard.watched.Load() == 0 {
		return false
	}
	shard.mu.Lock()
	defer shard.mu.Unlock()
	return len(shard.watchers[key]) > 0
}

// Drop ends a space's streams, after the events that they have yet to read.
func (h *Hub) Drop(key visit.SpaceKey) {
	shard := &h.shards[key.Partition()]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	shard.drop(key)
}

// DropPartition drops each of the partition's spaces.
func (h *Hub) DropPartition(p visit.Partition) {
	shard := &h.shards[p]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	for key := range shard.watchers {
		shard.drop(key)
	}
}

// unwatch removes a space from a subscription, unless a stream on it has begun since the cursor.
func (h *Hub) unwatch(s *subscription, key visit.SpaceKey, cursor uint64) {
	shard := &h.shards[key.Partition()]
	shard.mu.Lock()
	defer shard.mu.Unlock()
	if s.forget(key, cursor) {
		shard.set(key, slices.DeleteFunc(shard.watchers[key], func(other *subscription) bool { return other == s }))
	}
}

func (s *shard) drop(key visit.SpaceKey) {
	for _, watcher := range s.watchers[key] {
		watcher.end(key)
	}
	s.set(key, nil)
}

func (s *shard) set(key visit.SpaceKey, watchers []*subscription) {
	if len(watchers) == 0 {
		delete(s.watchers, key)
	} else {
		s.watchers[key] = watchers
	}
	s.watched.Store(int32(len(s.watchers)))
}
