package actors

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
	"footprints/persistence/journal"
)

const (
	// A watcher is cut off once it is this many events, or about this many sweeps, behind.
	streamEvents = 2048
	streamSweeps = 10
	mostStreams  = 1000
)

var (
	errStreamBroken   = visit.Errorf(visit.Unavailable, "the stream missed events, because the space moved or the reader was slow")
	errTooManyStreams = visit.Errorf(visit.Unavailable, "this node is streaming as many spaces as it can")
)

// Watch passes a space's events to fn until ctx ends or an error does. fn is called without any
// once the watch has begun, and again every few seconds while nothing happens.
func (n *Node) Watch(ctx context.Context, space string, fn func([]visit.Event) error) error {
	for cursor := uint64(0); ctx.Err() == nil; {
		call := n.newCall(OpEvents, space)
		call.Cursor = cursor
		if err := n.route(call); err != nil {
			return err
		}
		if err := fn(call.Events); err != nil {
			return err
		}
		cursor = call.Cursor
	}
	return nil
}

// pollEvents waits a while for events after the call's cursor. The zero cursor starts a stream.
func (n *Node) pollEvents(key visit.SpaceKey, call *Call) error {
	quiet := time.After(min(time.Until(call.Deadline)/2, time.Second))
	for starting := call.Cursor == 0; ; {
		// The turn keeps the space active, and has it notice removals.
		changed := n.feed.Grown()
		if err := n.turnOf(key, call).err; err != nil {
			return err
		}
		lsn, published, err := n.events.read(key, call)
		if err != nil || starting {
			return err
		}
		if len(call.Events) > 0 {
			if n.log.WaitDurable(n.life, lsn) != nil {
				return errDisk
			}
			return nil
		}
		select {
		case <-published:
		case <-changed:
		case <-quiet:
			return nil
		}
	}
}

// hub keeps the latest events of the spaces that someone is watching.
type hub struct {
	watched atomic.Int32
	mu      sync.Mutex
	streams map[visit.SpaceKey]*stream
}

type stream struct {
	events    []visit.Event // only appended to and cut from the front, so readers can share it
	end       uint64        // the cursor after the last event; it starts at random, so no other stream takes it
	lsn       journal.LSN
	published chan struct{} // nil while nobody waits
	sweeps    int
	read      bool   // since the last cut
	cutAt     uint64 // the end at the last cut
}

func (h *hub) publish(key visit.SpaceKey, event visit.Event, lsn journal.LSN) {
	if h.watched.Load() == 0 {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.streams[key]; s != nil {
		s.events = append(s.events[max(len(s.events)+1-streamEvents, 0):], event.Clone())
		s.end++
		s.lsn = lsn
		s.wake()
	}
}

func (s *stream) wake() {
	if s.published != nil {
		close(s.published)
		s.published = nil
	}
}

// read fills in the call's events and moves its cursor past them. They are on disk once the lsn is.
func (h *hub) read(key visit.SpaceKey, call *Call) (_ journal.LSN, published <-chan struct{}, _ error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.streams[key]
	if call.Cursor == 0 {
		if s == nil && len(h.streams) == mostStreams {
			return 0, nil, errTooManyStreams
		}
		if s == nil {
			s = &stream{end: rand.Uint64()>>1 + 1}
			put(&h.streams, key, s)
			h.watched.Add(1)
		}
		call.Cursor = s.end
	}
	if s == nil || s.end-call.Cursor > uint64(len(s.events)) {
		return 0, nil, errStreamBroken
	}
	if s.published == nil {
		s.published = make(chan struct{})
	}
	call.Events, call.Cursor, s.read = s.after(call.Cursor), s.end, true
	return s.lsn, s.published, nil
}

func (s *stream) after(cursor uint64) []visit.Event {
	return s.events[len(s.events)-int(min(s.end-cursor, uint64(len(s.events)))):]
}

// sweep forgets old events, and the streams that nobody reads.
func (h *hub) sweep() {
	h.mu.Lock()
	defer h.mu.Unlock()
	for key, s := range h.streams {
		if s.sweeps++; s.sweeps%streamSweeps != 0 {
			continue
		}
		if !s.read {
			h.remove(key)
		}
		s.events = append([]visit.Event(nil), s.after(s.cutAt)...)
		s.cutAt, s.read = s.end, false
	}
}

func (h *hub) drop(key visit.SpaceKey) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.remove(key)
}

func (h *hub) remove(key visit.SpaceKey) {
	if s := h.streams[key]; s != nil {
		s.wake()
		delete(h.streams, key)
		h.watched.Add(-1)
	}
}
