// Package striped has a lock that many cores can use at once without meeting.
package striped

import "sync"

// Stripes is how many parts a Mutex has. More would meet less often, and cost more to lock together.
const Stripes = 32

// Mutex is a lock in stripes. Work on one key takes that key's stripe, and work on the whole takes
// them all. So a value that changes only under the whole lock may be read under any one stripe.
// Whoever holds a stripe must not ask for another.
type Mutex struct {
	stripes [Stripes]struct {
		sync.Mutex
		_ [56]byte // keeps each on a cache line of its own
	}
}

// Of returns a key's stripe. Keys that are equal modulo Stripes share one.
func (m *Mutex) Of(key uint8) *sync.Mutex { return &m.stripes[key%Stripes].Mutex }

// Lock takes every stripe.
func (m *Mutex) Lock() {
	for i := range m.stripes {
		m.stripes[i].Lock()
	}
}

// Unlock frees every stripe.
func (m *Mutex) Unlock() {
	for i := range m.stripes {
		m.stripes[i].Unlock()
	}
}
