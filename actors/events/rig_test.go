package events

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence/journal"
)

// rig is two hubs on a fake clock. The owner has every space, and the other node reaches it by direct calls.
type rig struct {
	t            *testing.T
	owner, other *Hub

	polls       atomic.Int32
	lostReplies atomic.Int32 // how many of the next replies to a poll are lost
	unreachable atomic.Bool
	leaseLost   atomic.Bool
	synced      chan struct{} // closing it makes unsyncedLSN durable
	// network is held to keep polls from the owner.
	network sync.Cond
	stalled bool
}

const unsyncedLSN = 99

func run(t *testing.T, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{t: t, synced: make(chan struct{}), network: sync.Cond{L: new(sync.Mutex)}}
		config := Config{Node: "owner", Do: r.do, AskMember: r.askMember, WaitDurable: r.waitDurable, Join: join, Timeout: 5 * time.Second}
		r.owner = New(config)
		config.Node = "other"
		r.other = New(config)
		defer r.owner.Close()
		defer r.other.Close()
		defer r.stall(false)
		test(r)
	})
}

// onEachNode runs a test with readers on the owner, and again with readers on another node.
func onEachNode(t *testing.T, test func(r *rig, reader *Hub)) {
	t.Run("local", func(t *testing.T) { run(t, func(r *rig) { test(r, r.owner) }) })
	t.Run("remote", func(t *testing.T) { run(t, func(r *rig) { test(r, r.other) }) })
}

func (r *rig) do(_ context.Context, c command.Command) command.Reply {
	if err := c.Validate(); err != nil {
		return command.Reply{Err: err}
	}
	return r.owner.Subscribe(visit.KeyOfSpace(c.Traits().Subject), c.(*command.Subscribe))
}

func (r *rig) stall(stalled bool) {
	r.network.L.Lock()
	defer r.network.L.Unlock()
	r.stalled = stalled
	r.network.Broadcast()
}

func (r *rig) askMember(ctx context.Context, deadline time.Time, _ string, commands []command.Command, replies []command.Reply) error {
	r.polls.Add(1)
	r.network.L.Lock()
	for r.stalled {
		r.network.Wait()
	}
	r.network.L.Unlock()
	if r.unreachable.Load() {
		return command.ErrNotOwner
	}
	reply := r.owner.Poll(ctx, deadline, commands[0].(*command.PollEvents))
	if r.lostReplies.Load() > 0 {
		r.lostReplies.Add(-1)
		return command.ErrNoAnswer
	}
	replies[0] = reply
	return nil
}

func (r *rig) waitDurable(ctx context.Context, lsn journal.LSN) error {
	if r.leaseLost.Load() {
		return errors.New("the leases have lapsed")
	}
	if lsn < unsyncedLSN {
		return nil
	}
	select {
	case <-r.synced:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func join(_ context.Context, events []*command.Event) error {
	for i, event := range events {
		event.Name += "!"
		if event.Visitor == "hidden" {
			events[i] = nil
		}
	}
	return nil
}

func (r *rig) watch(reader *Hub, space string) *Stream {
	r.t.Helper()
	s, err := reader.Watch(r.t.Context(), space)
	if err != nil {
		r.t.Fatal(err)
	}
	return s
}

func (r *rig) visit(space string, visitors ...string) {
	for _, visitor := range visitors {
		r.owner.Publish(visit.KeyOfSpace(space), &command.Event{Visitor: visitor}, 1)
	}
}

func (r *rig) watched(space string) bool { return r.owner.Watched(visit.KeyOfSpace(space)) }

// expect reads a stream as a handler does, until nothing more is ready. Its end shows as "END".
func (r *rig) expect(s *Stream, want string) {
	r.t.Helper()
	synctest.Wait()
	var got []string
	for len(s.Ready()) > 0 {
		<-s.Ready()
		events, err := s.Take()
		for _, event := range events {
			got = append(got, event.Visitor)
		}
		if err != nil {
			got = append(got, "END")
		}
	}
	if strings.Join(got, " ") != want {
		r.t.Errorf("the stream had %.200q, want %q", strings.Join(got, " "), want)
	}
}

// expectNothingKept checks that both nodes have forgotten every stream.
func (r *rig) expectNothingKept() {
	r.t.Helper()
	synctest.Wait()
	for _, h := range []*Hub{r.owner, r.other} {
		kept := len(h.subscriptions) + len(h.readers.feeds) + len(h.readers.starting) + int(h.readers.backlog.Load())
		for p := range h.shards {
			kept += int(h.shards[p].watched.Load())
		}
		if kept != 0 {
			r.t.Errorf("node %s still keeps %d things", h.config.Node, kept)
		}
	}
}
