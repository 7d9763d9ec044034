package api

import (
	"context"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"footprints/actors/command"
	"footprints/actors/events"
	"footprints/internal/visit"
)

const (
	// heartbeat keeps proxies from closing a quiet stream, and lets its reader tell it from a dead one.
	heartbeat        = 5 * time.Second
	heartbeatComment = ": watching\n\n"
	// writePause is the least time between a stream's writes of events, so that a busy space costs few system calls.
	writePause = 100 * time.Millisecond
	// A reader is cut off once sendQueueBytes are waiting for it and it takes nothing for streamWriteTimeout.
	sendQueueBytes     = 16 << 10
	streamWriteTimeout = 5 * time.Second
)

var (
	errLeaving = visit.Errorf(visit.Unavailable, "the node is shutting down")

	// eventEncoders are borrowed for each write, so that an idle stream holds no buffer.
	eventEncoders = sync.Pool{New: func() any { return new(encoder) }}
)

// stream sends one space's events to one reader.
type stream struct {
	identity
	server *Server
	// keyring is the generation of keys that last accepted the reader.
	keyring *keyring
	events  *events.Stream
	write   func([]byte) error
}

func serveEvents(c *call, route *route) error {
	r, err := c.wholeRequest(route)
	if err != nil {
		return err
	}
	s, err := c.server.openStream(c.r.Context(), c.identity, strings.Clone(r.id))
	if err != nil {
		return err
	}
	w, httpRequest, connection := &c.w, c.r, connectionOf(c.r)
	connection.limitSendQueue(sendQueueBytes)
	header := w.Header()
	header["Content-Type"], header["Cache-Control"] = []string{"text/event-stream"}, noStore
	header.Set("X-Accel-Buffering", "no")
	if httpRequest.ProtoMajor == 1 {
		header.Set("Transfer-Encoding", "identity") // the stream ends when its connection does
	}
	s.write = func(part []byte) error { return writePart(w, httpRequest, part, streamWriteTimeout) }
	if s.write([]byte(heartbeatComment)) != nil {
		s.close()
		return nil // a stream that has begun can only close
	}

	// Taking the socket over frees net/http's buffers and deep stack, which are most of an idle stream's memory.
	if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
		go s.runOn(conn, connection)
		return nil
	}
	// HTTP/2 shares its socket, so the stream stays in its handler. It no longer counts as work in flight.
	_ = c.charge(-int(c.charged))
	s.run(httpRequest.Context().Done())
	return nil
}

func (s *Server) openStream(ctx context.Context, reader identity, space string) (*stream, error) {
	if s.isLeaving() {
		return nil, errLeaving
	}
	if err := s.sockets.openStream(reader.caller.Member); err != nil {
		return nil, err
	}
	watch, err := s.Service.Watch(ctx, reader.caller, space)
	if err != nil {
		s.sockets.closeStream(reader.caller.Member)
		return nil, err
	}
	return &stream{identity: reader, server: s, events: watch}, nil
}

func (s *stream) close() {
	s.events.Close()
	s.server.sockets.closeStream(s.caller.Member)
}

// runOn runs the stream on a socket of its own.
func (s *stream) runOn(conn net.Conn, connection *connection) {
	defer conn.Close()
	_ = conn.SetReadDeadline(time.Time{}) // fails only on a closed socket, as the read then does
	gone := make(chan struct{})
	go func() {
		// A reader has nothing more to say, so a read returns only when it leaves.
		_, _ = conn.Read(make([]byte, 2)) // leanConn passes over a read of one byte
		close(gone)
	}()
	s.write = func(part []byte) error {
		_ = conn.SetWriteDeadline(time.Now().Add(streamWriteTimeout))
		_, err := conn.Write(part)
		if err != nil {
			connection.resetOnClose()
		}
		return err
	}
	s.run(gone)
}

// run returns once the reader has gone, fallen behind or lost its right to read, or the space or the node has left.
func (s *stream) run(gone <-chan struct{}) {
	defer s.close()
	timer := time.NewTimer(s.untilHeartbeat())
	defer timer.Stop()
	// ready is nil during the pause after a write of events.
	ready := s.events.Ready()
	for {
		var err error
		select {
		case <-gone:
			return
		case <-s.server.staying.Done():
			return
		case <-ready:
			err = s.sendEvents()
			ready = nil
			timer.Reset(writePause)
		case <-timer.C:
			if ready != nil {
				err = s.send([]byte(heartbeatComment))
			}
			ready = s.events.Ready()
			timer.Reset(s.untilHeartbeat())
		}
		if err != nil {
			return
		}
	}
}

// untilHeartbeat is cut short by the token's expiry, so that the stream ends on time.
func (s *stream) untilHeartbeat() time.Duration {
	if !s.hasToken() {
		return heartbeat
	}
	return min(heartbeat, s.expiry.Std().Sub(s.server.Service.Now().Std()))
}

// send writes only to a reader whose key or token still holds.
func (s *stream) send(part []byte) error {
	if s.hasToken() && s.server.Service.Now() >= s.expiry {
		return badToken("has expired")
	}
	if ring := s.server.keyring.Load(); ring != s.keyring && s.bearer != "" {
		if current, err := ring.identify(s.bearer, s.server.Service); err != nil || current.caller != s.caller {
			return errWrongKey
		}
		s.keyring = ring
	}
	return s.write(part)
}

func (s *stream) sendEvents() error {
	taken, ended := s.events.Take()
	e := eventEncoders.Get().(*encoder)
	defer eventEncoders.Put(e)
	e.out = e.out[:0]
	for i, event := range taken {
		e.appendEvent(event)
		if len(e.out) >= sendQueueBytes || i == len(taken)-1 {
			if err := s.send(e.out); err != nil {
				return err
			}
			e.out = e.out[:0]
		}
	}
	return ended
}

func (e *encoder) appendEvent(event *command.Event) {
	switch {
	case event.Removed:
		e.text("event: removed\ndata: {\"visitor_id\":", event.Visitor)
	case event.Visitor == "":
		e.raw("event: visit\ndata: {\"anonymous\":true")
		e.out = appendVisitDetails(e.out, "", "", event.Source, event.At)
	default:
		e.text("event: visit\ndata: {\"visitor_id\":", event.Visitor)
		e.out = appendVisitDetails(e.out, event.Name, event.Data, event.Source, event.At)
	}
	e.raw("}\n\n")
}
