package events

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	// A stream is cut off when new events find it more than maxStreamBacklog bytes behind. While the
	// events that all streams have yet to take fill maxNodeBacklog, that shrinks to reducedStreamBacklog.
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
	chunks  []*chunk
	backlog int64 // their size
	err     error
}

// chunk is the events of one space from one poll. Its streams share it, and the node's backlog counts it once.
type chunk struct {
	events  []*command.Event
	size    int64
	holders atomic.Int32
}

// holderSize is what a stream's reference to a chunk adds to the node's backlog.
const holderSize = 16

func newChunk(events []*command.Event) *chunk {
	c := &chunk{events: events}
	for _, event := range events {
		c.size += int64(noticeOverhead + event.SizeVT())
	}
	return c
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
	if len(s.chunks) == 0 {
		return nil, s.err
	}
	events := slices.Clip(s.chunks[0].events) // so that an append copies
	for _, c := range s.chunks[1:] {
		events = append(events, c.events...)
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

func (s *Stream) push(c *chunk) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err != nil {
		return
	}
	signal(s.ready)
	if s.tooFarBehind() {
		s.discard()
		s.err = errSlowReader
		return
	}
	s.chunks, s.backlog = append(s.chunks, c), s.backlog+c.size
	s.readers.backlog.Add(holderSize)
	if c.holders.Add(1) == 1 {
		s.readers.backlog.Add(c.size)
	}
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
	freed := int64(holderSize * len(s.chunks))
	for _, c := range s.chunks {
		if c.holders.Add(-1) == 0 {
			freed += c.size
		}
	}
	s.readers.backlog.Add(-freed)
	s.chunks, s.backlog = nil, 0
}
