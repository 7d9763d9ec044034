package actors

import (
	"fmt"
	"math"
	"runtime/debug"
	"sync/atomic"

	"github.com/asynkron/protoactor-go/actor"

	"footprints/internal/visit"
)

var errPanicked = visit.Errorf(visit.Unknown, "the space's actor failed and was restarted; see the server's log")

// partition is the actor that activates, feeds and stops the spaces of one partition. It is their
// only sender, so no message can race with a stop.
type partition struct {
	mailbox sharedMailbox
	node    *Node
	coldest atomic.Int64 // when the least recently used space was used; the one field that others read

	ctx      actor.Context
	props    *actor.Props // of its spaces
	spawning *resident
	isOpen   bool
	spaces   map[visit.SpaceKey]*resident
	byUse    resident // the head of a ring of the spaces that are not loading
}

// resident is a space and what its partition keeps about it.
type resident struct {
	space        space
	mailbox      childMailbox
	pid          *actor.PID
	held         []*turn // while it loads
	newer, older *resident
	bytes        int
}

// chore is a message that runs housekeeping in the partition's turn.
type chore struct {
	do   func(*partition)
	done chan struct{}
}

func spawnPartition(n *Node, number visit.Partition) *partition {
	p := &partition{node: n}
	p.byUse.newer, p.byUse.older = &p.byUse, &p.byUse
	p.coldest.Store(math.MaxInt64)
	p.props = actor.PropsFromProducer(func() actor.Actor { return &p.spawning.space },
		actor.WithMailbox(func() actor.Mailbox { return &p.spawning.mailbox }))
	props := actor.PropsFromProducer(func() actor.Actor { return p }, actor.WithMailbox(func() actor.Mailbox { return &p.mailbox }))
	_, _ = n.system.Root.SpawnNamed(props, GrainName(number)) // it only fails for a name in use
	return p
}

// do runs fn in a turn of the partition, and waits for it.
func (p *partition) do(fn func(*partition)) {
	c := &chore{do: fn, done: make(chan struct{})}
	p.mailbox.PostUserMessage(c)
	<-c.done
}

// Receive takes one message at a time.
func (p *partition) Receive(ctx actor.Context) {
	p.ctx = ctx
	switch message := ctx.Message().(type) {
	case *turn:
		p.deliver(message)
	case *load:
		p.finishLoad(message)
	case *chore:
		defer close(message.done)
		message.do(p)
	case *actor.Started, *actor.Terminated:
	default:
		if peers := p.node.config.Peers; peers != nil {
			peers.Receive(ctx)
		}
	}
}

func (p *partition) deliver(t *turn) {
	if !p.isOpen {
		t.refuse(ErrNotOwner)
		return
	}
	r := p.spaces[t.key]
	if r == nil {
		r = p.activate(t.key)
	}
	switch {
	case r.held != nil:
		r.held = append(r.held, t)
	case !p.tell(r, t):
		t.lsn = r.space.lsn // for the visits that it had accepted by then
		t.refuse(errPanicked)
	case t.need != needNothing:
		p.startLoad(r, t)
	default:
		t.over.Done()
		p.touch(r)
	}
}

func (p *partition) activate(key visit.SpaceKey) *resident {
	r := &resident{space: space{node: p.node, key: key}}
	p.spawning = r
	r.pid = p.ctx.Spawn(p.props)
	p.spaces[key], p.spawning = r, nil
	p.node.counters.spaces.Add(1)
	return r
}

// tell runs one turn of a space. One that panics is stopped, and its next message activates it
// again from Postgres and the journal, so nothing that it had accepted is lost.
func (p *partition) tell(r *resident, message any) (ok bool) {
	defer func() {
		if !ok {
			p.node.config.Logger.Error("a space's actor panicked", "panic", fmt.Sprint(recover()), "stack", string(debug.Stack()))
			p.stop(r, errLate)
		}
	}()
	r.mailbox.PostUserMessage(message)
	if bytes := r.space.bytes(); bytes != r.bytes {
		p.node.counters.spaceBytes.Add(int64(bytes - r.bytes))
		r.bytes = bytes
	}
	return true
}

func (p *partition) startLoad(r *resident, t *turn) {
	r.held = []*turn{t}
	p.unlink(r)
	l := &load{resident: r, need: t.need}
	l.Key, l.ListOnly = t.key, t.need == needList
	if err := p.node.enqueue(l); err != nil { // or else l is the loader's now
		l.err = err
		p.finishLoad(l)
	}
}

func (p *partition) finishLoad(l *load) {
	r := l.resident
	switch {
	case p.spaces[l.Key] != r: // it was stopped meanwhile
	case l.err != nil && l.need == needActivation:
		p.stop(r, l.err)
	case l.err != nil || p.tell(r, l):
		held := r.held
		r.held = nil
		for _, t := range held {
			t.waited = true
			p.deliver(t)
		}
	}
}

// stop takes a space out of memory, and refuses what it was holding.
func (p *partition) stop(r *resident, why error) {
	for _, t := range r.held {
		t.refuse(why)
	}
	r.held = nil
	p.unlink(r)
	delete(p.spaces, r.space.key)
	p.ctx.Stop(r.pid)
	p.node.counters.spaces.Add(-1)
	p.node.counters.spaceBytes.Add(-int64(r.bytes))
}

func (p *partition) open() {
	p.isOpen, p.spaces = true, map[visit.SpaceKey]*resident{}
}

// close stops every space. Once it returns, nothing more of this partition reaches the journal.
func (p *partition) close() {
	for key, r := range p.spaces {
		p.stop(r, ErrNotOwner)
		p.node.events.drop(key)
	}
	p.isOpen, p.spaces = false, nil
}
