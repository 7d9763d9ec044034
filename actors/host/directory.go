package host

import (
	"hash/maphash"
	"runtime"

	"github.com/asynkron/protoactor-go/actor"
)

// directory finds a partition's activations by key. The zero value is empty.
//
// Most of a turn is spent waiting for memory. A Go map and then the activation's own pointers would be seven
// waits in a row. This table, with open addressing and linear probing, makes them two.
type directory struct {
	slots []slot // a power of two of them, at most three quarters in use
	used  int
}

type slot struct {
	hash       uint64
	activation *activation // nil in a free slot
	// These repeat where the activation leads, so that all three can be fetched at once.
	context actor.Context
	actor   Actor
}

// seed keeps callers from choosing ids that crowd one part of the table.
var seed = maphash.MakeSeed()

func (d *directory) home(hash uint64) int { return int(hash & uint64(len(d.slots)-1)) }

func (d *directory) after(i int) int { return (i + 1) & (len(d.slots) - 1) }

// find returns nil if the actor is not active.
func (d *directory) find(key Key) *activation {
	if d.used == 0 {
		return nil
	}
	hash := maphash.Comparable(seed, key)
	for i := d.home(hash); d.slots[i].activation != nil; i = d.after(i) {
		if s := &d.slots[i]; s.hash == hash {
			s.prefetch()
			if s.activation.key == key {
				return s.activation
			}
		}
	}
	return nil
}

// prefetch reads from all that a turn is about to.
func (s *slot) prefetch() {
	runtime.KeepAlive(s.context.Self())
	runtime.KeepAlive(s.actor.Bytes())
}

// add takes an activation whose key is not in the directory.
func (d *directory) add(a *activation, context actor.Context) {
	if d.used++; d.used*4 > len(d.slots)*3 {
		d.resize(max(2*len(d.slots), minSlots))
	}
	d.place(slot{maphash.Comparable(seed, a.key), a, context, a.actor})
}

const minSlots = 8

func (d *directory) place(s slot) {
	i := d.home(s.hash)
	for d.slots[i].activation != nil {
		i = d.after(i)
	}
	d.slots[i] = s
}

func (d *directory) resize(size int) {
	old := d.slots
	d.slots = make([]slot, size)
	for _, s := range old {
		if s.activation != nil {
			d.place(s)
		}
	}
}

// remove takes an activation that is in the directory.
func (d *directory) remove(a *activation) {
	i := d.home(maphash.Comparable(seed, a.key))
	for d.slots[i].activation != a {
		i = d.after(i)
	}
	d.slots[i] = slot{}
	// A search ends at a free slot, so those that follow the gap are placed again.
	for i = d.after(i); d.slots[i].activation != nil; i = d.after(i) {
		moved := d.slots[i]
		d.slots[i] = slot{}
		d.place(moved)
	}
	if d.used--; d.used*8 < len(d.slots) && len(d.slots) > minSlots {
		d.resize(len(d.slots) / 2)
	}
}

// all returns a copy, so that the caller may stop activations as it goes.
func (d *directory) all() []*activation {
	all := make([]*activation, 0, d.used)
	for i := range d.slots {
		if a := d.slots[i].activation; a != nil {
			all = append(all, a)
		}
	}
	return all
}
