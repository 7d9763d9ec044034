package journal

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"footprints/internal/striped"
)

const (
	// A commit costs as much CPU as several requests. So when at least batchThreshold callers were
	// waiting at the last one, the next waits for as many, but no longer than maxBatchDelay.
	// After a wait in vain it settles for a quarter fewer. A lighter load pays no such delay.
	batchThreshold = 12
	maxBatchDelay  = 2 * time.Millisecond

	// These bound the buffers that are kept for the next frame. One busy key can fill much of a frame.
	maxSpareFrameBytes  = 1 << 20
	maxSpareStripeBytes = 256 << 10
)

// frame is one commit. The frames that are not yet durable form a list, which ends in the one that is filling.
type frame struct {
	lsn     LSN
	started atomic.Bool // it has something to commit
	waiters waitList

	// These are set when it is closed to further records, next last.
	segment int64
	bytes   []byte // room for a header, then the records
	last    bool   // it ends its segment
	next    atomic.Pointer[frame]
}

// groupCommit gathers records into frames, and passes them to write one at a time, in order.
// It is the part that both kinds of journal share.
//
// An append locks only its key's stripe, and a wait locks nothing. Closing a frame locks every
// stripe, so the frame holds exactly the records that were given its LSN. Nothing does I/O under a lock.
type groupCommit struct {
	write        func(*frame) error // an error ends the journal
	onClose      func()             // if set, it is called as each frame closes, with every stripe locked
	onFailure    func(error)
	stallTimeout time.Duration
	minInterval  time.Duration // from the start of one commit to the start of the next
	first        LSN           // lower LSNs belong to an earlier timeline

	work     chan struct{}
	wanted   atomic.Int64
	gathered chan struct{} // signals that wanted callers wait for the next frame
	stopped  chan struct{}

	// mu orders the changes to the fields below it. It is taken after stripes.
	mu      sync.Mutex
	durable atomic.Uint64         // the latest LSN that is committed
	oldest  atomic.Pointer[frame] // the one after that
	trouble atomic.Pointer[error] // ErrStalled while a stall lasts, or what ended the journal
	spare   []byte

	// Each stripe guards its own records of the filling frame. The other fields change under all of them.
	filling *frame
	segment int64
	stripes striped.Mutex
	records [striped.Stripes]struct {
		bytes []byte
		_     [40]byte // keeps each on a cache line of its own
	}
}

// start begins with a segment, and with the LSN that follows after.
func (g *groupCommit) start(segment int64, after LSN) {
	g.segment, g.first, g.filling = segment, after+1, &frame{lsn: after + 1}
	g.durable.Store(uint64(after))
	g.oldest.Store(g.filling)
	g.work, g.gathered, g.stopped = make(chan struct{}, 1), make(chan struct{}, 1), make(chan struct{})
	go g.commitFrames()
}

// add needs the key's stripe, under which the caller has found no trouble.
func (g *groupCommit) add(key uint8, record []byte) LSN {
	records := &g.records[key%striped.Stripes]
	records.bytes = append(records.bytes, record...)
	if !g.filling.started.Load() && !g.filling.started.Swap(true) {
		signal(g.work)
	}
	return g.filling.lsn
}

// closeFrame moves the stripes' records into the filling frame, and opens the next. It needs every stripe.
func (g *groupCommit) closeFrame(endsSegment bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	f := g.filling
	f.segment, f.last = g.segment, endsSegment
	f.bytes, g.spare = append(g.spare, zeros[:headerSize]...), nil
	for i := range g.records {
		records := &g.records[i]
		if len(records.bytes) > 0 {
			f.bytes = append(f.bytes, records.bytes...)
			records.bytes = emptied(records.bytes, maxSpareStripeBytes)
		}
	}
	if g.onClose != nil {
		g.onClose()
	}
	g.filling = &frame{lsn: f.lsn + 1}
	f.next.Store(g.filling)
	if !f.started.Swap(true) && !g.ended() {
		signal(g.work)
	}
}

// emptied keeps a buffer for reuse, unless a burst has made it large.
func emptied(buffer []byte, maxBytes int) []byte {
	if cap(buffer) > maxBytes {
		return nil
	}
	return buffer[:0]
}

// latest is the LSN of the newest frame that has something to commit. It needs every stripe.
func (g *groupCommit) latest() LSN {
	if g.filling.started.Load() {
		return g.filling.lsn
	}
	return g.filling.lsn - 1
}

func (g *groupCommit) lastLSN() LSN {
	g.stripes.Lock()
	defer g.stripes.Unlock()
	return g.latest()
}

func (g *groupCommit) currentTrouble() error {
	if trouble := g.trouble.Load(); trouble != nil {
		return *trouble
	}
	return nil
}

// ended reports whether the journal has stopped for good.
func (g *groupCommit) ended() bool {
	trouble := g.currentTrouble()
	return trouble != nil && !errors.Is(trouble, ErrStalled)
}

// commitFrames is the only goroutine that writes frames.
func (g *groupCommit) commitFrames() {
	defer close(g.stopped)
	var (
		callers int64
		began   time.Time
		inVain  bool
	)
	delay := time.NewTimer(maxBatchDelay)
	for range g.work {
		f := g.oldest.Load()
		if !f.started.Load() {
			continue
		}
		if callers >= batchThreshold {
			if inVain {
				callers -= callers / 4
			}
			inVain = g.gather(f, callers, delay)
		} else {
			runtime.Gosched() // callers that are ready to run join this commit; with none it costs nothing
		}
		if g.minInterval > 0 {
			time.Sleep(g.minInterval - time.Since(began))
			began = time.Now()
		}
		g.stripes.Lock()
		if f == g.filling {
			g.closeFrame(false)
		}
		g.stripes.Unlock()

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

// gather returns once that many callers wait for f, or after maxBatchDelay. A frame that is closed does not wait.
func (g *groupCommit) gather(f *frame, callers int64, delay *time.Timer) (timedOut bool) {
	g.wanted.Store(callers)
	select {
	case <-g.gathered: // left over from an earlier frame
	default:
	}
	if f.next.Load() != nil || f.waiters.joined.Load() >= callers {
		return false
	}
	delay.Reset(maxBatchDelay)
	select {
	case <-g.gathered:
		return false
	case <-delay.C:
		return true
	}
}

// release wakes those who wait for f, and returns how many callers there are, those for later frames included.
func (g *groupCommit) release(f *frame) (callers int64) {
	defer f.waiters.wake()
	g.mu.Lock()
	defer g.mu.Unlock()
	for queued := f; queued != nil; queued = queued.next.Load() {
		callers += queued.waiters.joined.Load()
	}
	next := f.next.Load()
	g.durable.Store(uint64(f.lsn))
	g.oldest.Store(next)
	g.spare = emptied(f.bytes, maxSpareFrameBytes)
	if g.ended() {
		return callers
	}
	g.trouble.Store(nil)
	if next.started.Load() {
		signal(g.work)
	}
	return callers
}

// stall refuses new records, and stops the waiting for old ones, until f is durable.
func (g *groupCommit) stall(f *frame) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.currentTrouble() == nil && !g.IsDurable(f.lsn) {
		g.setTrouble(ErrStalled)
	}
}

// end refuses all further records. The first reason given stays.
func (g *groupCommit) end(why error) {
	g.stripes.Lock() // so that no append is between its check and its signal
	defer g.stripes.Unlock()
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.ended() {
		g.setTrouble(why)
		close(g.work)
	}
}

// setTrouble needs mu.
func (g *groupCommit) setTrouble(trouble error) {
	g.trouble.Store(&trouble)
	for f := g.oldest.Load(); f != nil; f = f.next.Load() {
		f.waiters.wake()
	}
}

// finish waits for what was appended, and ends the journal.
func (g *groupCommit) finish() error {
	last := g.lastLSN()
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
