package host

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// These are Proto.Actor mailboxes that start no goroutine for a turn, which would cost more than most turns do.
// The host posts to them itself, since going through a PID takes three cache misses.

// inlineMailbox runs an activation's turn inside its partition's. With one sender there is nothing to queue.
type inlineMailbox struct{ invoker actor.MessageInvoker }

func (m *inlineMailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.invoker = invoker
}
func (m *inlineMailbox) PostUserMessage(message any)   { m.invoker.InvokeUserMessage(message) }
func (m *inlineMailbox) PostSystemMessage(message any) { m.invoker.InvokeSystemMessage(message) }
func (*inlineMailbox) Start()                          {}
func (*inlineMailbox) UserMessageCount() int           { return 0 }

// maxBorrowed is how many messages of others a sender runs. Without a bound, a busy partition
// could capture a goroutine that the whole node depends on, such as the loader or the lease manager.
const maxBorrowed = 8

// callerMailbox is a partition's. A sender who finds it idle runs their own message and a few that
// came meanwhile, and leaves any more to the dispatcher. mu guards only the queue, so no sender waits for a turn.
type callerMailbox struct {
	inlineMailbox
	dispatcher actor.Dispatcher

	mu      sync.Mutex
	running bool
	queue   []envelope
}

type envelope struct {
	message any
	system  bool
}

func (m *callerMailbox) RegisterHandlers(invoker actor.MessageInvoker, dispatcher actor.Dispatcher) {
	m.invoker, m.dispatcher = invoker, dispatcher
}
func (m *callerMailbox) PostUserMessage(message any)   { m.post(envelope{message, false}) }
func (m *callerMailbox) PostSystemMessage(message any) { m.post(envelope{message, true}) }

func (m *callerMailbox) post(e envelope) {
	m.mu.Lock()
	if m.running {
		m.queue = append(m.queue, e)
		m.mu.Unlock()
		return
	}
	m.running = true
	m.mu.Unlock()

	m.invoke(e)
	for budget := maxBorrowed; ; {
		waiting := m.takeQueue()
		if waiting == nil {
			return
		}
		if budget -= len(waiting); budget < 0 {
			m.dispatcher.Schedule(func() { m.drain(waiting) })
			return
		}
		m.invoke(waiting...)
	}
}

func (m *callerMailbox) drain(waiting []envelope) {
	for ; waiting != nil; waiting = m.takeQueue() {
		m.invoke(waiting...)
	}
}

// takeQueue empties the queue, or else makes the mailbox idle.
func (m *callerMailbox) takeQueue() (waiting []envelope) {
	m.mu.Lock()
	defer m.mu.Unlock()
	waiting, m.queue, m.running = m.queue, nil, m.queue != nil
	return waiting
}

// invoke ends the process on a panic, which net/http would swallow and so leave the mailbox stuck.
// An activation's own panics never get this far.
func (m *callerMailbox) invoke(envelopes ...envelope) {
	defer func() {
		if cause := recover(); cause != nil {
			go panic(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
		}
	}()
	for _, e := range envelopes {
		if e.system {
			m.invoker.InvokeSystemMessage(e.message)
		} else {
			m.invoker.InvokeUserMessage(e.message)
		}
	}
}
