package cluster

import (
	"context"
	"net/url"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"footprints/actors/cluster/wire"
	"footprints/actors/command"
	"footprints/internal/visit"
)

const (
	// A link refuses to queue more calls than maxQueuedCalls bytes, and to serve its peer's while
	// answers of more than maxQueuedAnswers bytes wait for that peer.
	maxQueuedCalls   = 16 << 20
	maxQueuedAnswers = 64 << 20
	// maxAnswer has room for the largest batch: 20,000 rows, each with the longest id, name and data.
	maxAnswer = 40 << 20
	// An envelope is closed once it holds fullEnvelope bytes, so one more item cannot take it past maxMessage.
	fullEnvelope = 1 << 20
	maxMessage   = 2*fullEnvelope + maxAnswer

	// An envelope costs as much as several calls in it. So a link with busyCalls in progress waits
	// for batchDelay before it writes, unless it already has batchItems or batchBytes.
	busyCalls  = 16
	batchDelay = 300 * time.Microsecond
	batchItems = 32
	batchBytes = 64 << 10

	// answerGrace is how long a call outlives its connection, since its answer comes by another.
	answerGrace = 250 * time.Millisecond
)

var errBacklog = visit.Errorf(visit.Unavailable, "too many requests are waiting for the node that serves this space")

// link is the way to one other process: a queue of calls and answers, and the callers that wait.
type link struct {
	peers      *Peers
	address    string
	inProgress atomic.Int32 // calls, in either direction

	mu          sync.Mutex
	conn        *connection // nil until there is something to send
	sending     bool        // conn has yet to find the queue empty
	queue       []item
	callBytes   int
	answerBytes int
	nudge       bool
	waiting     map[uint64]*waiter // by the id of the call
}

// item is a call or an answer.
type item struct {
	call   *wire.Call
	answer *wire.Answer
	size   int
}

// waiter belongs to its link for as long as it is in link.waiting.
type waiter struct {
	sent     bool
	deadline time.Time
	timer    *time.Timer
	answer   chan *wire.Answer
}

var waiters = sync.Pool{New: func() any { return &waiter{timer: time.NewTimer(time.Hour), answer: make(chan *wire.Answer, 1)} }}

// ask sends a call at most once, and waits for its answer.
func (l *link) ask(ctx context.Context, deadline time.Time, call *wire.Call) (*wire.Answer, error) {
	l.inProgress.Add(1)
	defer l.inProgress.Add(-1)
	w := waiters.Get().(*waiter)
	defer waiters.Put(w)
	w.sent, w.deadline = false, deadline
	w.timer.Reset(time.Until(deadline))
	defer w.timer.Stop()
	if !l.queueCall(call, w) {
		return nil, errBacklog
	}
	select {
	case answer := <-w.answer:
		return answer, nil
	case <-w.timer.C:
	case <-ctx.Done():
	}
	return l.abandon(call, w)
}

// abandon withdraws a call if it has not been sent. Its answer may have come after all.
func (l *link) abandon(call *wire.Call, w *waiter) (*wire.Answer, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.waiting[call.Id] == nil {
		return <-w.answer, nil
	}
	delete(l.waiting, call.Id)
	if w.sent {
		return nil, command.ErrNoAnswer
	}
	if i := slices.IndexFunc(l.queue, func(queued item) bool { return queued.call == call }); i >= 0 {
		l.callBytes -= l.queue[i].size
		l.queue = slices.Delete(l.queue, i, i+1)
	}
	return nil, command.ErrNotOwner
}

// queueCall reports whether the queue had room.
func (l *link) queueCall(call *wire.Call, w *waiter) bool {
	size := sizeOf(call.Requests)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.callBytes+size > maxQueuedCalls {
		return false
	}
	l.queue, l.callBytes = append(l.queue, item{call: call, size: size}), l.callBytes+size
	l.waiting[call.Id] = w
	l.startSending()
	return true
}

func (l *link) queueAnswer(answer *wire.Answer) {
	size := sizeOf(answer.Responses)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.queue, l.answerBytes = append(l.queue, item{answer: answer, size: size}), l.answerBytes+size
	l.startSending()
}

func (l *link) queueNudge() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.nudge = true
	l.startSending()
}

// startSending needs l.mu.
func (l *link) startSending() {
	if l.conn == nil {
		l.conn = l.connect()
	}
	if !l.sending {
		l.sending = true
		signal(l.conn.queued)
	}
}

// pack takes the front of the queue for the connection to write. It is nil if there is nothing to take.
func (l *link) pack(connection context.Context) *wire.Envelope {
	l.awaitBatch()
	l.mu.Lock()
	defer l.mu.Unlock()
	if connection.Err() != nil {
		return nil
	}
	if len(l.queue) == 0 && !l.nudge {
		l.sending = false
		return nil
	}
	envelope := &wire.Envelope{From: l.peers.address, Nudge: l.nudge}
	taken := 0
	for size := 0; taken < len(l.queue) && size < fullEnvelope; taken++ {
		next := l.queue[taken]
		size += next.size
		if next.call != nil {
			l.waiting[next.call.Id].sent = true
			envelope.Calls, l.callBytes = append(envelope.Calls, next.call), l.callBytes-next.size
		} else {
			envelope.Answers, l.answerBytes = append(envelope.Answers, next.answer), l.answerBytes-next.size
		}
	}
	l.queue, l.nudge = slices.Delete(l.queue, 0, taken), false
	return envelope
}

// awaitBatch lets more items join a queue that holds only a small part of the link's traffic.
func (l *link) awaitBatch() {
	inProgress := int(l.inProgress.Load())
	l.mu.Lock()
	items, size := len(l.queue), l.callBytes+l.answerBytes
	l.mu.Unlock()
	switch {
	case items == 0 || items >= batchItems || size >= batchBytes:
	case inProgress >= busyCalls && items < inProgress/2:
		time.Sleep(batchDelay)
	default:
		runtime.Gosched() // callers that are ready to run join this write; with none it costs nothing
	}
}

// receive hands answers to the callers that still wait, and reports whether there is room to answer more calls.
func (l *link) receive(answers []*wire.Answer) (hasRoom bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, answer := range answers {
		if w := l.waiting[answer.Id]; w != nil && w.sent {
			delete(l.waiting, answer.Id)
			w.answer <- answer
		}
	}
	return l.answerBytes <= maxQueuedAnswers
}

// disconnected empties the queue, and cuts short the wait of every caller.
func (l *link) disconnected(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.queue) > 0 && l.peers.ctx.Err() == nil {
		l.peers.rateLimitedLog.Do(func() {
			target, _ := url.Parse(l.address)
			l.peers.config.Logger.Warn("cannot reach another node", "address", target.Path[1:], "error", cause)
		})
	}
	l.conn, l.sending, l.queue, l.callBytes, l.answerBytes, l.nudge = nil, false, nil, 0, 0, false
	for _, w := range l.waiting {
		wait := time.Duration(0)
		if w.sent {
			wait = min(answerGrace, time.Until(w.deadline))
		}
		w.deadline = time.Now().Add(wait)
		w.timer.Reset(wait)
	}
}

// hangUp ends the connection, if there is one. The next item makes another.
func (l *link) hangUp(cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		l.conn.end(cause)
	}
}

// state reports whether anything waits to be sent, and whether the link is of no use to anyone.
func (l *link) state() (sending, unused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sending, l.conn == nil && l.inProgress.Load() == 0
}
