package api

import (
	"container/heap"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
)

const (
	// These are what a connection and an event stream count against MaxSocketBytes.
	connectionBytes = 24 << 10
	streamBytes     = 12 << 10

	// maxMemberStreams keeps one browser from taking every stream of a node.
	maxMemberStreams = 100
)

var (
	errTooManyStreams       = visit.Errorf(visit.Unavailable, "this node has as many event streams as its memory or its open-file limit allows")
	errTooManyMemberStreams = visit.Errorf(visit.Unavailable, "this member already has %d event streams on this node", maxMemberStreams)
)

// sockets bounds a port's connections and event streams together. When it is full, a new connection closes the one
// that has gone longest without an answer, so that idle and slow clients cannot keep others out.
type sockets struct {
	maxBytes, maxCount int64
	// maxStreams leaves a part of both bounds to ordinary requests.
	maxStreams int64

	// An answer takes no lock: it only finds its connection, and stamps it with the next tick.
	connections sync.Map // from net.Conn to *connection
	ticks       atomic.Int64

	mu            sync.Mutex
	byLastAnswer  connectionHeap
	streams       int64
	memberStreams map[string]int
}

// connection is a socket that net/http is serving. Its methods do nothing on nil, which stands for one of another http.Server.
type connection struct {
	sockets    *sockets
	conn       net.Conn
	lastAnswer atomic.Int64

	// sockets.mu guards the rest.
	sortedAs int64 // what lastAnswer was when the heap last looked
	index    int   // in the heap
}

// connectionHeap is a heap.Interface, ordered by sortedAs.
type connectionHeap []*connection

func (h *connectionHeap) Len() int           { return len(*h) }
func (h *connectionHeap) Less(i, j int) bool { return (*h)[i].sortedAs < (*h)[j].sortedAs }

func (h *connectionHeap) Swap(i, j int) {
	all := *h
	all[i], all[j] = all[j], all[i]
	all[i].index, all[j].index = i, j
}

func (h *connectionHeap) Push(c any) {
	c.(*connection).index = len(*h)
	*h = append(*h, c.(*connection))
}

func (h *connectionHeap) Pop() any {
	last := len(*h) - 1
	c := (*h)[last]
	*h = slices.Delete(*h, last, last+1)
	return c
}

// stalest re-sorts the connections that have answered since the heap last looked, until one is on top that has not.
// It looks at most once for each connection, so that busy ones cannot keep it going.
func (h *connectionHeap) stalest() *connection {
	for range *h {
		top := (*h)[0]
		lastAnswer := top.lastAnswer.Load()
		if lastAnswer <= top.sortedAs {
			break
		}
		top.sortedAs = lastAnswer
		heap.Fix(h, 0)
	}
	return (*h)[0]
}

type connectionKey struct{}

func newSockets(maxBytes, maxCount int64) *sockets {
	return &sockets{
		maxBytes: maxBytes, maxCount: maxCount, maxStreams: min(maxBytes/streamBytes, maxCount) * 15 / 16,
		memberStreams: map[string]int{},
	}
}

// accept is an http.Server's ConnContext.
func (s *sockets) accept(ctx context.Context, conn net.Conn) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.isFull() && len(s.byLastAnswer) > 0 {
		stalest := s.byLastAnswer.stalest()
		s.forget(stalest.conn)
		_ = underTLS(stalest.conn).Close() // closing the TLS layer could wait for the client to read
	}
	c := &connection{sockets: s, conn: conn, sortedAs: s.ticks.Add(1)}
	heap.Push(&s.byLastAnswer, c)
	s.connections.Store(conn, c)
	return context.WithValue(ctx, connectionKey{}, c)
}

func (s *sockets) isFull() bool {
	open := int64(len(s.byLastAnswer))
	return open+s.streams >= s.maxCount || open*connectionBytes+s.streams*streamBytes >= s.maxBytes
}

// track is an http.Server's ConnState.
func (s *sockets) track(conn net.Conn, state http.ConnState) {
	switch state {
	case http.StateIdle:
		if c, open := s.connections.Load(conn); open {
			c.(*connection).lastAnswer.Store(s.ticks.Add(1))
		}
	case http.StateHijacked, http.StateClosed:
		s.mu.Lock()
		defer s.mu.Unlock()
		s.forget(conn)
	}
}

// forget needs mu. The connection may have been forgotten already, when it was closed to make room.
func (s *sockets) forget(conn net.Conn) {
	if c, open := s.connections.LoadAndDelete(conn); open {
		heap.Remove(&s.byLastAnswer, c.(*connection).index)
	}
}

// openStream takes a stream's slot. member is empty for a caller with a key.
func (s *sockets) openStream(member string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.streams >= s.maxStreams:
		return errTooManyStreams
	case member != "" && s.memberStreams[member] >= maxMemberStreams:
		return errTooManyMemberStreams
	}
	s.streams++
	s.memberStreams[member]++
	return nil
}

func (s *sockets) closeStream(member string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.streams--
	if s.memberStreams[member]--; s.memberStreams[member] == 0 {
		delete(s.memberStreams, member)
	}
}

func (s *sockets) streamCount() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.streams
}

func connectionOf(r *http.Request) *connection {
	c, _ := r.Context().Value(connectionKey{}).(*connection)
	return c
}

func underTLS(conn net.Conn) net.Conn {
	if secure, ok := conn.(*tls.Conn); ok {
		return secure.NetConn()
	}
	return conn
}

func (c *connection) socket() socket {
	if c == nil {
		return nil
	}
	if lean, ok := underTLS(c.conn).(*leanConn); ok {
		return lean.socket
	}
	plain, _ := underTLS(c.conn).(socket)
	return plain
}

// resetOnClose makes closing the socket drop what the kernel has yet to send, and tell the client that it failed.
func (c *connection) resetOnClose() {
	if tcp, isTCP := c.socket().(*net.TCPConn); isTCP {
		_ = tcp.SetLinger(0) // fails only on a socket that is already closed
	}
}

// limitSendQueue stops the kernel from growing the socket's queue, which is memory outside the process's limit.
func (c *connection) limitSendQueue(bytes int) {
	if socket := c.socket(); socket != nil {
		_ = socket.SetWriteBuffer(bytes) // fails only on a socket that is already closed
	}
}

// writePart sends the next part of a long answer, which keeps its connection from counting as stale.
func writePart(w http.ResponseWriter, r *http.Request, part []byte, timeout time.Duration) error {
	if c := connectionOf(r); c != nil {
		c.sockets.track(c.conn, http.StateIdle)
	}
	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Now().Add(timeout)) // a writer without deadlines has none to move
	if _, err := w.Write(part); err != nil {
		return err
	}
	err := controller.Flush()
	if r.ProtoMajor == 2 {
		_ = controller.SetWriteDeadline(time.Time{}) // HTTP/2 would end the answer at the deadline even between writes
	}
	return err
}
