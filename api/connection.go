package api

import (
	"errors"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

// connection spares each request two things that net/http does for it, which together cost a tenth of a visit.
type connection struct {
	*net.TCPConn
	listener      *listener
	usedAt        atomic.Int64
	reads, writes deadline
	skipped       atomic.Bool // the latest Read
}

// Read passes over the one-byte read by which net/http watches for a client that leaves during a
// request. Handlers end by their own deadlines, and streams at their next write. Any other reader
// of one byte just tries again.
func (c *connection) Read(b []byte) (int, error) {
	if cap(b) == 1 && !c.skipped.Swap(true) {
		return 0, nil
	}
	c.skipped.Store(false)
	for {
		c.reads.begin()
		if n, err := c.TCPConn.Read(b); !c.reads.endedEarly(err) {
			return n, err
		}
	}
}

func (c *connection) Write(b []byte) (written int, err error) {
	c.usedAt.Store(c.listener.accepted.Load())
	for {
		c.writes.begin()
		n, err := c.TCPConn.Write(b[written:])
		if written += n; !c.writes.endedEarly(err) {
			return written, err
		}
	}
}

func (c *connection) SetReadDeadline(t time.Time) error  { return c.reads.set(t) }
func (c *connection) SetWriteDeadline(t time.Time) error { return c.writes.set(t) }
func (c *connection) SetDeadline(t time.Time) error {
	return errors.Join(c.reads.set(t), c.writes.set(t))
}

func (c *connection) Close() error {
	c.listener.remove(c)
	return c.TCPConn.Close()
}

// deadline is moved many times a request, nearly always to later. So the socket keeps an earlier
// one, and it is only moved on when that has passed. Zero is none.
type deadline struct {
	arm func(time.Time) error

	mu            sync.Mutex
	wanted, armed time.Time
	busy          int // calls under way
}

func (d *deadline) set(t time.Time) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.wanted = t; d.busy > 0 {
		return d.tighten()
	}
	return nil
}

func (d *deadline) begin() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busy++
	_ = d.tighten() // it only fails on a closed socket, as the call itself then does
}

func (d *deadline) tighten() error {
	if d.wanted.IsZero() || !d.armed.IsZero() && !d.wanted.Before(d.armed) {
		return nil
	}
	d.armed = d.wanted
	return d.arm(d.armed)
}

// endedEarly ends a call, and reports whether it met a deadline that has since been moved, and so must be repeated.
func (d *deadline) endedEarly(err error) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.busy--
	if err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || !d.wanted.IsZero() && time.Until(d.wanted) <= 0 {
		return false
	}
	d.armed = d.wanted
	return d.arm(d.armed) == nil
}
