package journal

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A commit costs as much CPU as several requests. So when at least batchThreshold callers were
	// waiting at the last one, the next waits for most of that many, but no longer than maxBatchDelay.
	// A lighter load pays no such delay.
	batchThreshold = 12
	maxBatchDelay  = 1500 * time.Microsecond

	maxSpareBytes = 1 << 20
)

// frame collects the records of one commit.
type frame struct {
	lsn     LSN
	segment int64
	bytes   []byte // room for a header, then the records
	last    bool   // it ends its segment
	waiters int
	done    chan struct{} // closed once it is durable
}

// groupCommit gathers records into frames, and passes them to write one at a time, in order.
// It is the part that both kinds of journal share. Nothing does I/O while it holds mu.
type groupCommit struct {
	write        func(*frame) error // an error ends the journal
	onFailure    func(error)
	stallTimeout time.Duration
	minInterval  time.Duration // from the start of one commit to the start of the next
	first        LSN           // lower LSNs belong to an earlier timeline

	durable  atomic.Uint64 // the latest LSN that is committed
	work     chan struct{}
	gathered chan struct{} // signals that wanted callers wait for the next frame
	stopped  chan struct{}

	mu       sync.Mutex
	segment  int64
	queue    []*frame // not yet durable, oldest first
	filling  *frame   // the end of queue, while it still takes records
	spare    []byte
	wanted   int
	trouble  error         // ErrStalled while a stall lasts, or what ended the journal
	troubled chan struct{} // closed while there is trouble
}

// start begins with a segment, and with the LSN that follows after.
func (g *groupCommit) start(segment int64, after LSN) {
	g.segment, g.first = segment, after+1
	g.durable.Store(uint64(after))
	g.work, g.gathered = make(chan struct{}, 1), make(chan struct{}, 1)
	g.stopped, g.troubled = make(chan struct{}), make(chan struct{})
	go g.commitFrames()
}

// add needs mu. An empty record only makes sure that a frame is filling.
func (g *groupCommit) add(record []byte) LSN {
	if g.filling == nil {
		g.filling = &frame{lsn: g.latest() + 1, segment: g.segment, bytes: append(g.spare, zeros[:headerSize]...), done: make(chan struct{})}
		g.queue, g.spare = append(g.queue, g.filling), nil
		if !g.ended() {
			signal(g.work)
		}
	}
	g.filling.bytes = append(g.filling.bytes, record...)
	return g.filling.lsn
}

// latest is the LSN of the newest frame. It needs mu.
func (g *groupCommit) latest() LSN { return LSN(g.durable.Load()) + LSN(len(g.queue)) }

// ended reports whether the journal has stopped for good. It needs mu.
func (g *groupCommit) ended() bool { return g.trouble != nil && !errors.Is(g.trouble, ErrStalled) }

// IsDurable implements Journal.
func (g *groupCommit) IsDurable(lsn LSN) bool {
	return lsn == 0 || g.first <= lsn && lsn <= LSN(g.durable.Load())
}

// WaitDurable implements Journal.
func (g *groupCommit) WaitDurable(ctx context.Context, lsn LSN) error {
	if g.IsDurable(lsn) {
		return nil
	}
	if lsn < g.first {
		return ErrFenced
	}
	f, troubled := g.join(lsn)
	if f == nil {
		return nil
	}
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-troubled:
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case lsn <= LSN(g.durable.Load()):
		return nil
	case g.trouble == nil: // the stall has passed already
		return ErrStalled
	}
	return g.trouble
}

// join counts the caller among those who wait for a frame. The frame is nil if it is durable by now.
func (g *groupCommit) join(lsn LSN) (*frame, <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	durable := LSN(g.durable.Load())
	if lsn <= durable {
		return nil, nil
	}
	f := g.queue[lsn-durable-1]
	if f.waiters++; f.waiters == g.wanted {
		signal(g.gathered)
	}
	return f, g.troubled
}

// commitFrames is the only goroutine that writes frames.
func (g *groupCommit) commitFrames() {
	defer close(g.stopped)
	var (
		callers int
		began   time.Time
	)
	delay := time.NewTimer(maxBatchDelay)
	for range g.work {
		if callers >= batchThreshold {
			g.gather(callers-callers/8, delay)
		} else {
			runtime.Gosched() // callers that are ready to run join this commit; with none it costs nothing
		}
		if g.minInterval > 0 {
			time.Sleep(g.minInterval - time.Since(began))
			began = time.Now()
		}
		f := g.nextFrame()
		if f == nil {
			continue
		}
		stall := time.AfterFunc(g.stallTimeout, func() { g.stall(f) })
		err := g.write(f)
		stall.Stop()
		if err != nil {
			g.end(err)
			g.onFailure(err)
			return
		}
		callers = g.release(f)
	}
}

// gather returns once that many callers wait for the next frame, or after maxBatchDelay.
func (g *groupCommit) gather(callers int, delay *time.Timer) {
	g.mu.Lock()
	enough := len(g.queue) != 1 || g.queue[0].waiters >= callers
	g.wanted = callers
	select {
	case <-g.gathered: // left over from an earlier frame
	default:
	}
	g.mu.Unlock()
	if enough {
		return
	}
	delay.Reset(maxBatchDelay)
	select {
	case <-g.gathered:
	case <-delay.C:
	}
}

// nextFrame closes the oldest frame to further records, and returns it.
func (g *groupCommit) nextFrame() *frame {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.queue) == 0 {
		return nil
	}
	if g.queue[0] == g.filling {
		g.filling = nil
	}
	return g.queue[0]
}

// release wakes those who wait for f, and returns how many callers there are, those for later frames included.
func (g *groupCommit) release(f *frame) (callers int) {
	defer close(f.done)
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, queued := range g.queue {
		callers += queued.waiters
	}
	g.queue = slices.Delete(g.queue, 0, 1)
	g.durable.Store(uint64(f.lsn))
	if errors.Is(g.trouble, ErrStalled) {
		g.trouble, g.troubled = nil, make(chan struct{})
	}
	if cap(f.bytes) <= maxSpareBytes {
		g.spare = f.bytes[:0]
	}
	if !g.ended() && len(g.queue) > 0 {
		signal(g.work)
	}
	return callers
}

// stall refuses new records, and stops the waiting for old ones, until f is durable.
func (g *groupCommit) stall(f *frame) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.trouble == nil && f.lsn > LSN(g.durable.Load()) {
		g.trouble = ErrStalled
		close(g.troubled)
	}
}

// end refuses all further records. The first reason given stays.
func (g *groupCommit) end(why error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ended() {
		return
	}
	if g.trouble == nil {
		close(g.troubled)
	}
	g.trouble = why
	close(g.work)
}

// finish waits for what was appended, and ends the journal.
func (g *groupCommit) finish() error {
	g.mu.Lock()
	last := g.latest()
	g.mu.Unlock()
	defer g.end(ErrClosed)
	if last < g.first {
		return nil
	}
	return g.WaitDurable(context.Background(), last)
}

// signal wakes the receiver of a channel with room for one, unless a wake-up is already due.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
