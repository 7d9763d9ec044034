package host

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

// counter is an actor that must load before it runs the function in a message.
type counter struct {
	loaded bool
	turns  int
}

func (c *counter) Handle(m *Message) *Load {
	if !c.loaded {
		return &Load{Required: true}
	}
	c.turns++
	if fn, ok := m.Body.(func(*counter)); ok {
		fn(c)
	}
	return nil
}

func (c *counter) Loaded(*Load) { c.loaded = true }
func (*counter) Tidy()          {}
func (*counter) Bytes() int     { return 1024 }

type testHost struct {
	*Host
	now, maxBytes, fetches atomic.Int64
	onFetch                func() error
}

func newTestHost(t *testing.T) *testHost {
	h, quiet := &testHost{onFetch: func() error { return nil }}, slog.New(slog.DiscardHandler)
	h.maxBytes.Store(1 << 30)
	h.Host = New(Config{
		System: actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger { return quiet })),
		Kind:   "counters", New: func(Key) Actor { return &counter{} }, LoadTimeout: time.Hour, IdleTimeout: time.Minute, Logger: quiet,
		Fetch: func(context.Context, time.Time, []*Load) error { h.fetches.Add(1); return h.onFetch() },
		Now:   func() time.Duration { return time.Duration(h.now.Load()) }, MaxBytes: h.maxBytes.Load,
		KeepIdle: func(key Key) bool { return key == pinned },
	})
	for p := range 64 {
		h.Open(Key{byte(p)}.Partition())
	}
	go h.Run(t.Context())
	return h
}

var pinned = Key{1, 0xff}

func (h *testHost) ask(key Key, fn func(*counter)) error {
	var b Batch
	m := &Message{Key: key}
	if fn != nil {
		m.Body = fn
	}
	b.Add(m)
	h.Deliver(&b)
	return m.Err
}

func (h *testHost) turnsOf(key Key) (turns int) {
	_ = h.ask(key, func(c *counter) { turns = c.turns })
	return turns
}

func TestABatchOfColdActorsLoadsOnce(t *testing.T) {
	h := newTestHost(t)
	var b Batch
	for i := range 600 {
		b.Add(&Message{Key: Key{byte(i % 64), byte(i / 64)}})
	}
	h.Deliver(&b)
	if stats := h.Stats(); h.fetches.Load() != 1 || stats.Active != 600 || stats.Bytes != 600*1024 {
		t.Fatalf("%d fetches gave %+v", h.fetches.Load(), stats)
	}
}

func TestAFailedLoadRefusesItsMessagesAndLeavesNothing(t *testing.T) {
	h := newTestHost(t)
	failure := errors.New("no storage")
	h.onFetch = func() error { return failure }
	if err := h.ask(Key{1}, nil); !errors.Is(err, failure) {
		t.Fatalf("got %v", err)
	}
	h.Close(1) // which waits for the turn that refused the message
	if stats := h.Stats(); stats != (Stats{}) {
		t.Fatalf("left %+v", stats)
	}
}

func TestClosingRefusesWhatWaitsForALoad(t *testing.T) {
	h := newTestHost(t)
	h.onFetch = func() error { h.Close(1); return nil }
	for range 2 {
		if err := h.ask(Key{1}, func(*counter) { t.Error("a closed partition took a turn") }); !errors.Is(err, ErrClosed) {
			t.Fatalf("got %v", err)
		}
	}
}

func TestAnActorThatPanicsStartsAfresh(t *testing.T) {
	h := newTestHost(t)
	h.turnsOf(Key{1, 1})
	if err := h.ask(Key{1}, func(*counter) { panic("injected") }); !errors.Is(err, ErrPanicked) {
		t.Fatalf("got %v", err)
	}
	if again, neighbour := h.turnsOf(Key{1}), h.turnsOf(Key{1, 1}); again != 1 || neighbour != 2 {
		t.Fatalf("it is at turn %d, and its neighbour at %d", again, neighbour)
	}
}

func TestIdleAndColdActorsAreEvicted(t *testing.T) {
	h := newTestHost(t)
	idle, cold, hot := Key{1}, Key{2}, Key{3}
	h.turnsOf(idle)
	h.turnsOf(pinned)
	h.now.Add(int64(50 * time.Second))
	h.turnsOf(cold)
	h.now.Add(int64(20 * time.Second))
	h.turnsOf(hot)
	h.EvictIdle()
	h.maxBytes.Store(2 * 1024)
	h.Trim()
	h.maxBytes.Store(1 << 30)
	for key, want := range map[Key]int{idle: 1, cold: 1, hot: 2, pinned: 2} {
		if got := h.turnsOf(key); got != want {
			t.Errorf("%x is at turn %d, want %d", key[:2], got, want)
		}
	}
}

// Each turn here posts another, as if other senders kept the mailbox busy.
func TestABusyPartitionDoesNotCaptureASender(t *testing.T) {
	h := newTestHost(t)
	var (
		senderIsBack atomic.Bool
		next         func(*Partition)
		posted       int
	)
	const endless = 5_000_000
	ended := make(chan struct{})
	pending := new(sync.WaitGroup)
	pending.Add(endless)
	next = func(*Partition) {
		if posted++; senderIsBack.Load() || posted == endless {
			close(ended)
			return
		}
		h.send(1, &task{run: next, done: pending})
	}
	h.send(1, &task{run: next, done: pending})
	senderIsBack.Store(true)
	if <-ended; posted == endless {
		t.Fatal("the sender ran turns for as long as they came")
	}
}
