package events

import (
	"context"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
	"footprints/persistence/journal"
)

const (
	// pollWait is how long a poll waits for a notice.
	pollWait = 2 * time.Second
	// subscriptionTimeout is how long a subscription outlives its latest poll.
	subscriptionTimeout = 30 * time.Second
	// maxQueueBytes bounds the notices that wait for one node.
	maxQueueBytes = 16 << 20
	// maxBatchNotices keeps a batch near a megabyte, even if every event has a full profile.
	maxBatchNotices = 1024
	// noticeOverhead is about what a notice or an event takes in memory besides its text.
	noticeOverhead = 128
)

var errQueueFull = visit.Errorf(visit.Unavailable, "this node is too far behind with its event streams to start another")

// subscription is an owner's queue for one reading node. A notice stays until a later poll
// acknowledges it, so a poll whose reply was lost can be sent again.
type subscription struct {
	id     uint64
	reader string
	expiry *time.Timer
	grown  chan struct{}

	mu     sync.Mutex
	spaces map[visit.SpaceKey]uint64 // the cursor just after the latest stream on each began
	queue  []notice
	first  uint64 // the cursor of queue[0]
	bytes  int
}

// notice is a command.Notice that is still on the owner.
type notice struct {
	key   visit.SpaceKey
	event []byte // encoded, so that it keeps no request in memory and each poll gets its own copy
	lsn   journal.LSN
	began uint64
	ended bool
}

func (n *notice) size() int { return noticeOverhead + len(n.event) }

// beginStream marks the place of a new stream in its node's subscription, which it opens if need be.
func (h *Hub) beginStream(key visit.SpaceKey, c *command.Subscribe) (*subscription, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.subscriptions[c.Reader]
	if s == nil {
		s = &subscription{id: rand.Uint64(), reader: strings.Clone(c.Reader), grown: make(chan struct{}, 1), spaces: map[visit.SpaceKey]uint64{}}
		s.expiry = time.AfterFunc(subscriptionTimeout, func() { h.closeSubscription(s) })
		h.subscriptions[s.reader] = s
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes >= maxQueueBytes {
		return nil, errQueueFull
	}
	s.push(notice{key: key, began: c.Stream})
	s.spaces[key] = s.first + uint64(len(s.queue))
	return s, nil
}

// closeSubscription makes later polls find nothing, and then stops publishing to it.
func (h *Hub) closeSubscription(s *subscription) {
	h.mu.Lock()
	h.unlist(s)
	h.mu.Unlock()

	s.mu.Lock()
	keys := slices.Collect(maps.Keys(s.spaces))
	s.mu.Unlock()
	for _, key := range keys {
		h.unwatch(s, key, math.MaxUint64)
	}
}

// unlist needs h.mu.
func (h *Hub) unlist(s *subscription) {
	if h.subscriptions[s.reader] == s {
		delete(h.subscriptions, s.reader)
	}
	s.expiry.Stop()
}

// Poll waits briefly for notices after the command's cursor. It must not be called in an actor's turn.
func (h *Hub) Poll(ctx context.Context, deadline time.Time, c *command.PollEvents) command.Reply {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	closed := command.Reply{Result: &command.EventBatch{Closed: true}}
	h.mu.Lock()
	s := h.subscriptions[c.Reader]
	h.mu.Unlock()
	if s == nil || s.id != c.Subscription {
		return closed
	}
	s.expiry.Reset(subscriptionTimeout)
	for _, key := range c.Unwatch {
		h.unwatch(s, visit.SpaceKey(key), c.Cursor)
	}
	if !h.acknowledge(s, c.Cursor) {
		h.closeSubscription(s)
		return closed
	}

	notices, cursor := s.await(ctx, h.ctx.Done(), min(pollWait, time.Until(deadline)/2))
	var lsn journal.LSN
	for i := range notices {
		lsn = max(lsn, notices[i].lsn)
	}
	if h.ctx.Err() != nil || h.config.WaitDurable(ctx, lsn) != nil {
		h.closeSubscription(s)
		return closed
	}
	joined, err := h.join(ctx, notices)
	if err != nil {
		return command.Reply{Err: err}
	}
	return command.Reply{Result: &command.EventBatch{Notices: joined, Cursor: cursor}}
}

// join decodes notices, adds profiles to their events, and leaves out those of hidden members.
func (h *Hub) join(ctx context.Context, notices []notice) ([]*command.Notice, error) {
	var events []*command.Event
	for i := range notices {
		if notices[i].isEvent() {
			event := new(command.Event)
			if err := event.UnmarshalVTUnsafe(notices[i].event); err != nil {
				return nil, err
			}
			events = append(events, event)
		}
	}
	if len(events) > 0 {
		if err := h.config.Join(ctx, events); err != nil {
			return nil, err
		}
	}
	joined := make([]*command.Notice, 0, len(notices))
	for i := range notices {
		n := &notices[i]
		var event *command.Event
		if n.isEvent() {
			event, events = events[0], events[1:]
			if event == nil {
				continue
			}
		}
		joined = append(joined, &command.Notice{SpaceKey: n.key[:], Event: event, Began: n.began, Ended: n.ended})
	}
	return joined, nil
}

func (n *notice) isEvent() bool { return n.began == 0 && !n.ended }

// push needs s.mu.
func (s *subscription) push(n notice) {
	s.queue, s.bytes = append(s.queue, n), s.bytes+n.size()
	signal(s.grown)
}

// publish reports whether the space is still watched. When the queue is full, the space's streams end.
func (s *subscription) publish(key visit.SpaceKey, event []byte, lsn journal.LSN) bool {
	s.mu.Lock()
	fits := s.bytes < maxQueueBytes
	if fits {
		s.push(notice{key: key, event: event, lsn: lsn})
	}
	s.mu.Unlock()
	if !fits {
		s.end(key)
	}
	return fits
}

func (s *subscription) end(key visit.SpaceKey) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.spaces, key)
	s.push(notice{key: key, ended: true})
}

// forget reports whether it removed the space. It keeps one with a stream that the reader had not heard of at the cursor.
func (s *subscription) forget(key visit.SpaceKey, cursor uint64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if began, watched := s.spaces[key]; !watched || began > cursor {
		return false
	}
	delete(s.spaces, key)
	return true
}

// acknowledge drops the notices before the cursor, and reports whether the subscription is still of use.
// It is not if the reader has lost its place, or if it has emptied, and then no stream can begin in it any more.
func (h *Hub) acknowledge(s *subscription, cursor uint64) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if cursor < s.first || cursor-s.first > uint64(len(s.queue)) {
		return false
	}
	done := s.queue[:cursor-s.first]
	for i := range done {
		s.bytes -= done[i].size()
	}
	clear(done)
	s.queue, s.first = s.queue[len(done):], cursor
	if len(s.queue) == 0 {
		s.queue = nil
	}
	if len(s.queue) == 0 && len(s.spaces) == 0 {
		h.unlist(s)
		return false
	}
	return true
}

// await returns a copy of the front of the queue, and the cursor after it, once it has a notice or the wait is over.
func (s *subscription) await(ctx context.Context, closing <-chan struct{}, wait time.Duration) (_ []notice, cursor uint64) {
	timer := time.NewTimer(wait)
	defer timer.Stop()
	for waiting := true; ; {
		s.mu.Lock()
		notices := slices.Clone(s.queue[:min(len(s.queue), maxBatchNotices)])
		cursor = s.first + uint64(len(notices))
		s.mu.Unlock()
		if len(notices) > 0 || !waiting {
			return notices, cursor
		}
		waiting = false
		select {
		case <-s.grown:
			waiting = true
		case <-timer.C:
		case <-ctx.Done():
		case <-closing:
		}
	}
}

// signal wakes the receiver of a channel that has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
