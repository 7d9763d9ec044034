package api

import (
	"container/list"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"sync"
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

	mu            sync.Mutex
	connections   map[net.Conn]*connection
	byLastAnswer  list.List // of *connection, stalest first
	streams       int64
	memberStreams map[string]int
}

// connection is a socket that net/http is serving. Its methods do nothing on nil, which stands for one of another http.Server.
type connection struct {
	sockets *sockets
	conn    net.Conn
	place   *list.Element
}

type connectionKey struct{}

func newSockets(maxBytes, maxCount int64) *sockets {
	return &sockets{
		maxBytes: maxBytes, maxCount: maxCount, maxStreams: min(maxBytes/streamBytes, maxCount) * 15 / 16,
		connections: map[net.Conn]*connection{}, memberStreams: map[string]int{},
	}
}

// accept is an http.Server's ConnContext.
func (s *sockets) accept(ctx context.Context, conn net.Conn) context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.isFull() && len(s.connections) > 0 {
		stalest := s.byLastAnswer.Front().Value.(*connection)
		s.forget(stalest)
		_ = underTLS(stalest.conn).Close() // closing the TLS layer could wait for the client to read
	}
	c := &connection{sockets: s, conn: conn}
	c.place, s.connections[conn] = s.byLastAnswer.PushBack(c), c
	return context.WithValue(ctx, connectionKey{}, c)
}

func (s *sockets) isFull() bool {
	open := int64(len(s.connections))
	return open+s.streams >= s.maxCount || open*connectionBytes+s.streams*streamBytes >= s.maxBytes
}

// track is an http.Server's ConnState.
func (s *sockets) track(conn net.Conn, state http.ConnState) {
	if state == http.StateNew || state == http.StateActive {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	switch c := s.connections[conn]; {
	case c == nil: // closed to make room
	case state == http.StateIdle:
		s.byLastAnswer.MoveToBack(c.place)
	default:
		s.forget(c)
	}
}

func (s *sockets) forget(c *connection) {
	s.byLastAnswer.Remove(c.place)
	delete(s.connections, c.conn)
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

func (c *connection) tcp() *net.TCPConn {
	if c == nil {
		return nil
	}
	tcp, _ := underTLS(c.conn).(*net.TCPConn)
	return tcp
}

// resetOnClose makes closing the socket drop what the kernel has yet to send, and tell the client that it failed.
func (c *connection) resetOnClose() {
	if tcp := c.tcp(); tcp != nil {
		_ = tcp.SetLinger(0) // fails only on a socket that is already closed
	}
}

// limitSendQueue stops the kernel from growing the socket's queue, which is memory outside the process's limit.
func (c *connection) limitSendQueue(bytes int) {
	if tcp := c.tcp(); tcp != nil {
		_ = tcp.SetWriteBuffer(bytes) // fails only on a socket that is already closed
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
