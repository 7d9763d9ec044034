package api

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Listen opens a TCP port or a Unix socket for an http.Server. Its connections spare each request two things that
// net/http does for it, which together cost about a tenth of a visit or a read: a probing read, and moving four timers.
// On Linux they also make cheaper system calls.
func Listen(address string) (listener net.Listener, err error) {
	if path, isSocket := SocketPath(address); isSocket {
		listener, err = listenOnSocket(path)
	} else {
		listener, err = net.Listen("tcp", address)
	}
	if err != nil {
		return nil, err
	}
	return leanListener{listener}, nil
}

// socket is a *net.TCPConn or a *net.UnixConn.
type socket interface {
	net.Conn
	syscall.Conn
	CloseWrite() error
	SetWriteBuffer(bytes int) error
}

type leanListener struct{ net.Listener }

func (l leanListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	inner := conn.(socket)
	c := &leanConn{socket: inner, io: socketIO(inner)}
	c.reads.arm, c.writes.arm = inner.SetReadDeadline, inner.SetWriteDeadline
	return c, nil
}

type leanConn struct {
	socket
	io            io.ReadWriter
	reads, writes deadline
	skipped       atomic.Bool // the latest Read
}

// Read passes over the one-byte read by which net/http watches for a client that leaves during a
// request. Handlers end by their own deadlines, and a stream watches its socket itself.
// Any other reader of one byte just tries again.
func (c *leanConn) Read(b []byte) (int, error) {
	if cap(b) == 1 && !c.skipped.Swap(true) {
		return 0, nil
	}
	c.skipped.Store(false)
	for {
		c.reads.begin()
		if n, err := c.io.Read(b); !c.reads.endedEarly(err) {
			return n, err
		}
	}
}

func (c *leanConn) Write(b []byte) (written int, err error) {
	for {
		c.writes.begin()
		n, err := c.io.Write(b[written:])
		if written += n; !c.writes.endedEarly(err) {
			return written, err
		}
	}
}

func (c *leanConn) SetReadDeadline(t time.Time) error  { return c.reads.set(t) }
func (c *leanConn) SetWriteDeadline(t time.Time) error { return c.writes.set(t) }
func (c *leanConn) SetDeadline(t time.Time) error {
	return errors.Join(c.reads.set(t), c.writes.set(t))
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
