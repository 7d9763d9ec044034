package actors

import (
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/asynkron/protoactor-go/actor"
)

// A visit's cost in the actors is nearly all cache misses. So mailboxes live inside their actors'
// structs, local senders post to them without going by a PID, and no goroutine is started for a turn.

// childMailbox runs a space's turn inside its partition's. With one sender there is nothing to queue.
type childMailbox struct{ actor.MessageInvoker }

func (m *childMailbox) RegisterHandlers(invoker actor.MessageInvoker, _ actor.Dispatcher) {
	m.MessageInvoker = invoker
}
func (m *childMailbox) PostUserMessage(message any)   { m.InvokeUserMessage(message) }
func (m *childMailbox) PostSystemMessage(message any) { m.InvokeSystemMessage(message) }
func (*childMailbox) Start()                          {}
func (*childMailbox) UserMessageCount() int           { return 0 }

// sharedMailbox is a partition's. Whoever finds it idle runs their own message, and then those that
// came meanwhile. mu guards only the queue: no sender ever waits for a turn.
type sharedMailbox struct {
	childMailbox
	mu      sync.Mutex
	running bool
	queue   []letter
}

type letter struct {
	message any
	system  bool
}

func (m *sharedMailbox) PostUserMessage(message any)   { m.post(letter{message, false}) }
func (m *sharedMailbox) PostSystemMessage(message any) { m.post(letter{message, true}) }

func (m *sharedMailbox) post(l letter) {
	m.mu.Lock()
	busy := m.running
	if m.running = true; busy {
		m.queue = append(m.queue, l)
	}
	m.mu.Unlock()
	if busy {
		return
	}
	m.invoke(l)
	for letters := m.collect(); letters != nil; letters = m.collect() {
		for _, l := range letters {
			m.invoke(l)
		}
	}
}

// collect empties the queue, or else makes the mailbox idle.
func (m *sharedMailbox) collect() (letters []letter) {
	m.mu.Lock()
	defer m.mu.Unlock()
	letters, m.queue, m.running = m.queue, nil, m.queue != nil
	return letters
}

// invoke ends the process on a panic, which net/http would swallow and so leave the mailbox stuck. A space's own never get here.
func (m *sharedMailbox) invoke(l letter) {
	defer func() {
		if cause := recover(); cause != nil {
			go panic(fmt.Sprintf("%v\n%s", cause, debug.Stack()))
		}
	}()
	if l.system {
		m.InvokeSystemMessage(l.message)
	} else {
		m.InvokeUserMessage(l.message)
	}
}
