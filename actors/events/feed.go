package events

import (
	"sync"
	"sync/atomic"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	// A feed ends its streams once this many polls in a row have failed.
	maxPollAttempts = 3
	pollRetryPause  = 200 * time.Millisecond
)

// readers is the reading side of a Hub. Its lock is taken before a stream's, and never by a visit.
type readers struct {
	backlog atomic.Int64 // the bytes of events that streams have yet to take

	mu       sync.Mutex
	serial   uint64
	starting map[uint64]*Stream // by number
	feeds    map[uint64]*feed   // by subscription
}

// feed polls one subscription. Its maps are guarded by readers.mu.
type feed struct {
	owner        string
	subscription uint64
	streams      map[visit.SpaceKey][]*Stream
	// unused has the spaces that the owner watches for this node although they have no stream.
	unused map[visit.SpaceKey]struct{}
}

// follow makes sure that the subscription in which a stream will begin is being polled.
func (h *Hub) follow(s *Stream, subscribed *command.Subscribed) {
	r := &h.readers
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.starting[s.number] == nil {
		return // the feed has already begun it
	}
	f := r.feeds[subscribed.Subscription]
	if f == nil {
		f = &feed{
			owner: subscribed.Owner, subscription: subscribed.Subscription,
			streams: map[visit.SpaceKey][]*Stream{}, unused: map[visit.SpaceKey]struct{}{},
		}
		r.feeds[f.subscription] = f
		go h.runFeed(f)
	}
	s.feed = f
}

func (h *Hub) runFeed(f *feed) {
	defer h.readers.endFeed(f)
	for cursor := uint64(0); h.ctx.Err() == nil; {
		batch := h.nextBatch(f.owner, &command.PollEvents{
			Reader: h.config.Node, Subscription: f.subscription, Cursor: cursor, Unwatch: h.readers.takeUnused(f),
		})
		if batch == nil || batch.Closed {
			return
		}
		h.readers.deliver(f, batch.Notices)
		cursor = batch.Cursor
	}
}

// nextBatch is nil if the owner cannot be polled.
func (h *Hub) nextBatch(owner string, poll *command.PollEvents) *command.EventBatch {
	for range maxPollAttempts {
		if batch, ok := h.ask(owner, poll).Result.(*command.EventBatch); ok {
			return batch
		}
		select {
		case <-time.After(pollRetryPause):
		case <-h.ctx.Done():
			return nil
		}
	}
	return nil
}

func (h *Hub) ask(owner string, poll *command.PollEvents) command.Reply {
	deadline := time.Now().Add(pollWait + h.config.Timeout)
	if owner == h.config.Node {
		return h.Poll(h.ctx, deadline, poll)
	}
	replies := make([]command.Reply, 1)
	if err := h.config.AskMember(h.ctx, deadline, owner, []command.Command{poll}, replies); err != nil {
		return command.Reply{Err: err}
	}
	return replies[0]
}

func (r *readers) takeUnused(f *feed) (keys [][]byte) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key := range f.unused {
		keys = append(keys, key[:])
	}
	clear(f.unused)
	return keys
}

// deliver gives each space's events to its streams as one chunk.
func (r *readers) deliver(f *feed, notices []*command.Notice) {
	r.mu.Lock()
	defer r.mu.Unlock()
	gathered := map[visit.SpaceKey][]*command.Event{}
	flush := func(key visit.SpaceKey) {
		if events := gathered[key]; len(events) > 0 {
			delete(gathered, key)
			shared := newChunk(events)
			for _, s := range f.streams[key] {
				s.push(shared)
			}
		}
	}
	for _, n := range notices {
		var key visit.SpaceKey
		copy(key[:], n.SpaceKey)
		switch {
		case n.Event != nil:
			gathered[key] = append(gathered[key], n.Event)
		case n.Began != 0:
			flush(key)
			r.begin(f, key, n.Began)
		case n.Ended:
			flush(key)
			f.end(key)
		}
	}
	for key := range gathered {
		flush(key)
	}
}

// begin attaches a starting stream. Its reader may have given up meanwhile.
func (r *readers) begin(f *feed, key visit.SpaceKey, number uint64) {
	if s := r.starting[number]; s != nil {
		delete(r.starting, number)
		s.feed, s.index = f, len(f.streams[key])
		f.streams[key] = append(f.streams[key], s)
		delete(f.unused, key)
		s.started <- true
	} else if len(f.streams[key]) == 0 {
		f.unused[key] = struct{}{}
	}
}

func (f *feed) end(key visit.SpaceKey) {
	for _, s := range f.streams[key] {
		s.feed = nil
		s.fail(errInterrupted)
	}
	delete(f.streams, key)
}

func (r *readers) endFeed(f *feed) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.feeds, f.subscription)
	for key := range f.streams {
		f.end(key)
	}
	for number, s := range r.starting {
		if s.feed == f {
			delete(r.starting, number)
			s.feed = nil
			s.started <- false
		}
	}
}

// detach removes a stream from wherever it is.
func (r *readers) detach(s *Stream) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f := s.feed
	s.feed = nil
	if r.starting[s.number] != nil || f == nil {
		delete(r.starting, s.number)
		return
	}
	streams := f.streams[s.key]
	last := len(streams) - 1
	streams[s.index] = streams[last]
	streams[s.index].index = s.index
	streams[last] = nil
	f.streams[s.key] = streams[:last]
	if last == 0 {
		delete(f.streams, s.key)
		f.unused[s.key] = struct{}{}
	}
}
