package journal

import (
	"context"
	"sync"
	"sync/atomic"
)

// waiter is one call of WaitDurable. Each has its own channel, since a channel that all shared would be a lock that all shared.
type waiter struct {
	next  *waiter
	woken chan struct{}
}

func (w *waiter) wait(ctx context.Context) error {
	if ctx.Done() == nil { // as for every visit, and a select costs more than the receive does
		<-w.woken
		return nil
	}
	select {
	case <-w.woken:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

var idleWaiters = sync.Pool{New: func() any { return &waiter{woken: make(chan struct{}, 1)} }}

// waitList is the callers who wait for one frame.
//
// A caller joins the list and then looks at the journal's state. The journal changes its state and
// then wakes the list. So one of the two always sees the other.
type waitList struct {
	head   atomic.Pointer[waiter]
	joined atomic.Int64
}

// join returns how many have joined so far.
func (l *waitList) join(w *waiter) int64 {
	for {
		w.next = l.head.Load()
		if l.head.CompareAndSwap(w.next, w) {
			return l.joined.Add(1)
		}
	}
}

func (l *waitList) wake() {
	for w := l.head.Swap(nil); w != nil; {
		next := w.next
		w.next = nil
		w.woken <- struct{}{} // after which w may be reused
		w = next
	}
}

// IsDurable implements Journal.
func (g *groupCommit) IsDurable(lsn LSN) bool {
	return lsn == 0 || g.first <= lsn && lsn <= LSN(g.durable.Load())
}

// WaitDurable implements Journal.
func (g *groupCommit) WaitDurable(ctx context.Context, lsn LSN) error {
	if known, err := g.outcome(lsn); known {
		return err
	}
	f := g.oldest.Load()
	for f.lsn < lsn {
		f = f.next.Load()
	}
	// A waiter that leaves without being woken is still on the list, so it is not reused.
	w := idleWaiters.Get().(*waiter)
	if f.waiters.join(w) == g.wanted.Load() {
		signal(g.gathered)
	}
	if known, err := g.outcome(lsn); known {
		return err
	}
	if err := w.wait(ctx); err != nil {
		return err
	}
	idleWaiters.Put(w)
	if known, err := g.outcome(lsn); known {
		return err
	}
	return ErrStalled // it was woken by a stall that has passed already
}

// outcome is what WaitDurable returns, unless it has to wait.
func (g *groupCommit) outcome(lsn LSN) (known bool, err error) {
	err = g.currentTrouble() // read first, so that a frame which committed before the trouble is seen to have
	switch {
	case g.IsDurable(lsn):
		return true, nil
	case lsn < g.first:
		return true, ErrFenced
	}
	return err != nil, err
}
