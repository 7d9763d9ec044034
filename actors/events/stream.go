package events

import (
	"context"
	"slices"
	"sync"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	// A stream is cut off when new events find it more than maxStreamBacklog bytes behind. While all the
	// streams together are more than maxNodeBacklog behind, that shrinks to reducedStreamBacklog.
	maxStreamBacklog     = 1 << 20
	maxNodeBacklog       = 32 << 20
	reducedStreamBacklog = 4 << 10
	// A start is tried again if its subscription closes just then.
	maxStartAttempts = 3
)

var (
	errInterrupted = visit.Errorf(visit.Unavailable, "the stream was interrupted, because its space moved or its owner did not answer")
	errSlowReader  = visit.Errorf(visit.Unavailable, "the stream was cut off, because its reader fell behind")
	errClosed      = visit.Errorf(visit.Unavailable, "the stream is closed")
)

// Stream is one reader's view of a space. It has every event since it began, in order, or else it fails.
type Stream struct {
	readers *readers
	key     visit.SpaceKey
	number  uint64
	started chan bool // receives whether the stream began
	ready   chan struct{}

	// These are guarded by readers.mu.
	feed  *feed
	index int // in feed.streams[key]

	mu      sync.Mutex
	events  []*command.Event
	backlog int64 // their size
	err     error
}

// Watch returns once the stream has begun, and ctx covers only that. The caller must close the stream.
func (h *Hub) Watch(ctx context.Context, space string) (*Stream, error) {
	ctx, cancel := context.WithTimeout(ctx, h.config.Timeout)
	defer cancel()
	for attempt := 0; attempt < maxStartAttempts && ctx.Err() == nil; attempt++ {
		s := h.readers.newStream(visit.KeyOfSpace(space))
		reply := h.config.Do(ctx, &command.Subscribe{Space: space, Reader: h.config.Node, Stream: s.number})
		subscribed, ok := reply.Result.(*command.Subscribed)
		if !ok {
			s.Close()
			return nil, visit.AsError(reply.Err)
		}
		h.follow(s, subscribed)
		select {
		case began := <-s.started:
			if began {
				return s, nil
			}
		case <-ctx.Done():
		}
		s.Close()
	}
	return nil, errInterrupted
}

func (r *readers) newStream(key visit.SpaceKey) *Stream {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serial++
	s := &Stream{readers: r, key: key, number: r.serial, started: make(chan bool, 1), ready: make(chan struct{}, 1)}
	r.starting[s.number] = s
	return s
}

// Ready receives when Take may have something new to return.
func (s *Stream) Ready() <-chan struct{} { return s.ready }

// Take returns the events so far without blocking, or once they are all taken, why the stream has ended.
// Other streams share the slice and its events, so the caller must change neither.
func (s *Stream) Take() ([]*command.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	events := s.events
	if len(events) == 0 {
		return nil, s.err
	}
	s.discard()
	if s.err != nil {
		signal(s.ready)
	}
	return events, nil
}

// Close frees the stream at once. It may be called again.
func (s *Stream) Close() {
	s.readers.detach(s)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.discard()
	s.err = errClosed
	signal(s.ready)
}

func (s *Stream) push(events []*command.Event, size int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case s.err != nil:
		return
	case s.tooFarBehind():
		s.discard()
		s.err = errSlowReader
		signal(s.ready)
		return
	case s.events == nil:
		s.events = slices.Clip(events) // so that a later append copies
	default:
		s.events = append(s.events, events...)
	}
	s.backlog += size
	s.readers.backlog.Add(size)
	signal(s.ready)
}

func (s *Stream) tooFarBehind() bool {
	return s.backlog > maxStreamBacklog || s.backlog > reducedStreamBacklog && s.readers.backlog.Load() > maxNodeBacklog
}

// fail ends the stream after the events that it holds.
func (s *Stream) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
	}
	signal(s.ready)
}

// discard needs s.mu.
func (s *Stream) discard() {
	s.readers.backlog.Add(-s.backlog)
	s.events, s.backlog = nil, 0
}

func sizeOf(events []*command.Event) (size int64) {
	for _, event := range events {
		size += int64(noticeOverhead + event.SizeVT())
	}
	return size
}
