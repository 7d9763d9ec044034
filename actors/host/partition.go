package host

import (
	"errors"
	"fmt"
	"math"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/asynkron/protoactor-go/actor"
)

var (
	// ErrClosed refuses a message because its partition is closed, or its actor was stopped while it waited.
	ErrClosed = errors.New("the actor is not being served here")
	// ErrPanicked refuses a message during which its actor panicked. The actor's next message activates it afresh.
	ErrPanicked = errors.New("the actor panicked")
)

// Partition activates, feeds and stops the actors of one partition. Its methods are for Host.Do.
type Partition struct {
	mailbox callerMailbox
	host    *Host
	coldest atomic.Int64 // when the least recently used actor was used; the one field that others read

	activationProps *actor.Props
	spawning        *activation
	isOpen          bool
	activations     directory
	byUse           activation // the head of a ring of the activations that are not loading
}

// activation is the Proto.Actor actor around one Actor, with what its partition keeps about it.
type activation struct {
	mailbox      inlineMailbox
	actor        Actor
	pid          *actor.PID
	key          Key
	held         []*Message // while it loads
	newer, older *activation
	usedAt       time.Duration
	bytes        int32
	usedAgain    bool // since it was last made the newest
}

func (a *activation) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *Message:
		message.wants = a.actor.Handle(message)
	case *Load:
		a.actor.Loaded(message)
	case func(Actor):
		message(a.actor)
	}
}

func spawnPartition(h *Host, name string) *Partition {
	p := &Partition{host: h}
	p.byUse.newer, p.byUse.older = &p.byUse, &p.byUse
	p.coldest.Store(math.MaxInt64)
	p.activationProps = actor.PropsFromProducer(func() actor.Actor { return p.spawning },
		actor.WithMailbox(func() actor.Mailbox { return &p.spawning.mailbox }))
	props := actor.PropsFromProducer(func() actor.Actor { return p }, actor.WithMailbox(func() actor.Mailbox { return &p.mailbox }))
	_, _ = h.config.System.Root.SpawnNamed(props, name) // it only fails for a name in use
	return p
}

// Receive implements actor.Actor.
func (p *Partition) Receive(ctx actor.Context) {
	switch message := ctx.Message().(type) {
	case *Message:
		p.receiveMessage(message)
	case *Load:
		p.finishLoad(message)
	case *task:
		defer message.done.Done()
		message.run(p)
	}
}

// receiveMessage leaves a load with the message's batch, until all of that has been seen.
func (p *Partition) receiveMessage(m *Message) {
	b := m.batch
	load, finished := p.deliver(m)
	if load != nil {
		b.mu.Lock()
		b.loads = append(b.loads, load)
		b.mu.Unlock()
	}
	// The sender may reuse the batch once its last message is finished, so that comes last.
	if b.unseen.Add(-1) == 0 && len(b.loads) > 0 {
		loads := b.loads
		b.loads = nil
		p.host.submit(loads)
	}
	if finished {
		b.done.Done()
	}
}

// deliver gives a message its turn, or holds it. It returns a load if that has to be started.
func (p *Partition) deliver(m *Message) (load *Load, finished bool) {
	if !p.isOpen {
		m.Err = ErrClosed
		return nil, true
	}
	a := p.activations.find(m.Key)
	if a == nil && m.OnlyIfActive {
		return nil, true
	}
	if a == nil {
		a = p.activate(m.Key)
	}
	if a.held != nil {
		a.held = append(a.held, m)
		return nil, false
	}
	if !p.tell(a, m) {
		m.Err = ErrPanicked
		return nil, true
	}
	if load, m.wants = m.wants, nil; load != nil {
		a.held, load.activation = []*Message{m}, a
		p.unlink(a)
		return load, false
	}
	p.touch(a, m.batch.now)
	return nil, true
}

func (p *Partition) activate(key Key) *activation {
	a := &activation{key: key, actor: p.host.config.New(key)}
	p.spawning = a
	a.pid = p.host.config.System.Root.Spawn(p.activationProps)
	p.spawning = nil
	p.activations.add(a, a.mailbox.invoker.(actor.Context))
	p.host.active.Add(1)
	return a
}

// tell runs one turn of an activation, and stops it if it panics.
func (p *Partition) tell(a *activation, message any) (ok bool) {
	defer func() {
		if !ok {
			p.host.config.Logger.Error("an actor panicked", "kind", p.host.config.Kind, "panic", fmt.Sprint(recover()), "stack", string(debug.Stack()))
			p.stop(a, ErrClosed)
		}
	}()
	a.mailbox.PostUserMessage(message)
	// Rounding up spares most turns a write to the counter that all partitions share.
	if bytes := int32(min(a.actor.Bytes()+63, math.MaxInt32)) &^ 63; bytes != a.bytes {
		p.host.bytes.Add(int64(bytes - a.bytes))
		a.bytes = bytes
	}
	return true
}

func (p *Partition) finishLoad(l *Load) {
	a := l.activation
	if p.activations.find(a.key) != a {
		return // it was stopped meanwhile
	}
	if l.Err != nil && l.Required {
		p.stop(a, l.Err)
		return
	}
	if !p.tell(a, l) {
		return
	}
	held := a.held
	a.held = nil
	for _, m := range held {
		m.Loads, m.LoadFailed = m.Loads+1, m.LoadFailed || l.Err != nil
		next, finished := p.deliver(m)
		if next != nil {
			p.host.submit([]*Load{next})
		}
		if finished {
			m.batch.done.Done()
		}
	}
}

// stop takes an actor out of memory, and refuses what it was holding.
func (p *Partition) stop(a *activation, why error) {
	for _, m := range a.held {
		m.Err = why
		m.batch.done.Done()
	}
	a.held = nil
	p.unlink(a)
	p.activations.remove(a)
	p.host.config.System.Root.Stop(a.pid)
	p.host.active.Add(-1)
	p.host.bytes.Add(-int64(a.bytes))
}

// IsOpen reports whether the partition takes messages.
func (p *Partition) IsOpen() bool { return p.isOpen }

// Tell runs fn in a turn of an actor, even one that is loading. It activates none, and reports whether there was one.
func (p *Partition) Tell(key Key, fn func(Actor)) bool {
	a := p.activations.find(key)
	return a != nil && p.tell(a, fn)
}

// StopAll takes every actor out of memory.
func (p *Partition) StopAll() {
	for _, a := range p.activations.all() {
		p.stop(a, ErrClosed)
	}
}
