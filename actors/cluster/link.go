package cluster

import (
	"context"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"footprints/actors"
	"footprints/actors/cluster/wire"
	"footprints/internal/visit"
)

const (
	// An envelope is closed once it weighs fullEnvelope, so one more item cannot take it past maxMessage.
	fullEnvelope = 1 << 20
	maxMessage   = fullEnvelope + 2*wire.MaxItemBytes
	// maxQueued bounds the weight that waits for one peer.
	maxQueued = 16 << 20
	// A link with busyCalls in progress waits a moment for company, unless it has enough for an envelope.
	busyCalls    = 16
	enoughCalls  = 32
	enoughWeight = 64 << 10
	// replyGrace is how long a call outlives its connection, since its reply comes by another.
	replyGrace = 250 * time.Millisecond
)

var errBacklog = visit.Errorf(visit.Unavailable, "too many requests are waiting for the node that serves this space")

// link is the way to one other process: a queue of requests and replies, and the calls that await an answer.
type link struct {
	peers   *Peers
	address string
	asking  atomic.Int32 // calls in progress, but for the long polls of event streams

	mu      sync.Mutex
	conn    *connection // nil until there is something to send
	posted  bool        // conn has been asked for a turn to write
	queue   []parcel
	queued  int // its weight
	nudge   bool
	waiting map[uint64]*waiter
}

// parcel is a request or a reply, and the grain that it concerns.
type parcel struct {
	request *wire.Request
	reply   *wire.Reply
	grain   string
	weight  int
}

// waiter belongs to its link for as long as it is in link.waiting.
type waiter struct {
	sent     bool
	deadline time.Time
	timer    *time.Timer
	answer   chan *wire.Reply
}

var waiters = sync.Pool{New: func() any { return &waiter{timer: time.NewTimer(time.Hour), answer: make(chan *wire.Reply, 1)} }}

// ask sends a request at most once, and waits for its reply.
func (l *link) ask(grain string, request *wire.Request, deadline time.Time) (*wire.Reply, error) {
	if actors.Op(request.Op) != actors.OpEvents {
		l.asking.Add(1)
		defer l.asking.Add(-1)
	}
	w := waiters.Get().(*waiter)
	defer waiters.Put(w)
	w.sent, w.deadline = false, deadline
	w.timer.Reset(time.Until(deadline))
	defer w.timer.Stop()
	if !l.send(parcel{request: request, grain: grain, weight: request.Weight()}, w) {
		return nil, errBacklog
	}
	select {
	case reply := <-w.answer:
		return reply, nil
	case <-w.timer.C:
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting[request.Id] == nil {
		return <-w.answer, nil
	}
	delete(l.waiting, request.Id)
	if w.sent {
		return nil, actors.ErrNoAnswer
	}
	if i := slices.IndexFunc(l.queue, func(p parcel) bool { return p.request == request }); i >= 0 {
		l.queued -= l.queue[i].weight
		l.queue = slices.Delete(l.queue, i, i+1)
	}
	return nil, actors.ErrNotOwner
}

// send reports whether the queue had room. A request comes with its waiter, and an empty parcel is a nudge.
func (l *link) send(p parcel, w *waiter) bool {
	l.mu.Lock()
	switch {
	case p.weight == 0:
		l.nudge = true
	case l.queued+p.weight > maxQueued:
		l.mu.Unlock()
		return false
	default:
		l.queue, l.queued = append(l.queue, p), l.queued+p.weight
	}
	if w != nil {
		l.waiting[p.request.Id] = w
	}
	if l.conn == nil {
		l.conn = l.peers.newConnection(l)
	}
	conn, posted := l.conn, l.posted
	l.posted = true
	l.mu.Unlock()
	if !posted {
		conn.post(p.grain)
	}
	return true
}

// expectsMore reports whether the link is busy, and the queue holds only a small part of its traffic.
func (l *link) expectsMore() bool {
	asking := int(l.asking.Load())
	l.mu.Lock()
	defer l.mu.Unlock()
	return asking >= busyCalls && len(l.queue) < min(asking/2, enoughCalls) && l.queued < enoughWeight
}

// pack takes the front of the queue for a connection to write.
func (l *link) pack(c *connection) (*wire.Envelope, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if c.life.Err() != nil {
		return nil, errEnded
	}
	envelope := &wire.Envelope{From: l.peers.address, Nudge: l.nudge}
	taken, weight := 0, 0
	for ; taken < len(l.queue) && weight < fullEnvelope; taken++ {
		p := &l.queue[taken]
		if weight += p.weight; p.request != nil {
			l.waiting[p.request.Id].sent = true
			envelope.Requests = append(envelope.Requests, p.request)
		} else {
			envelope.Replies = append(envelope.Replies, p.reply)
		}
	}
	l.queue, l.queued, l.nudge = slices.Delete(l.queue, 0, taken), l.queued-weight, false
	if l.posted = len(l.queue) > 0; l.posted {
		go c.post(l.queue[0].grain)
	}
	if taken == 0 && !envelope.Nudge {
		return nil, errNothingToSend
	}
	return envelope, nil
}

// deliver hands replies to the calls that still wait for them.
func (l *link) deliver(replies []*wire.Reply) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, reply := range replies {
		if w := l.waiting[reply.Id]; w != nil && w.sent {
			delete(l.waiting, reply.Id)
			w.answer <- reply
		}
	}
}

// disconnected empties the queue, and cuts short the wait of every call.
func (l *link) disconnected(c *connection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) > 0 {
		l.peers.complain.Do(func() {
			target, _ := url.Parse(l.address)
			l.peers.config.Logger.Warn("cannot reach another node", "address", target.Path[1:], "error", context.Cause(c.life))
		})
	}
	l.conn, l.posted, l.queue, l.queued, l.nudge = nil, false, nil, 0, false
	for _, w := range l.waiting {
		wait := time.Duration(0)
		if w.sent {
			wait = min(replyGrace, time.Until(w.deadline))
		}
		w.deadline = time.Now().Add(wait)
		w.timer.Reset(wait)
	}
}

// hangUp ends the connection, if there is one. The next parcel makes another.
func (l *link) hangUp(why error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		l.conn.end(why)
	}
}

// state reports whether anything waits to be sent, and whether the link is of no use to anyone.
func (l *link) state() (sending, unused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.posted, l.conn == nil && len(l.waiting) == 0
}
