package client

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// maxBatchRows is the server's limit on the rows and buckets that one batch asks for.
	maxBatchRows = 20_000
	// maxBatchBytes keeps an automatic batch under the 1 MiB that proxies commonly allow, and so under the server's 4 MiB.
	maxBatchBytes = 768 << 10
	// maxBatchDelay is the longest that a call waits for those in flight, so that a slow one holds up no other.
	maxBatchDelay = 2 * time.Millisecond
)

// batcher lets concurrent calls share requests. With nothing in flight, a call is sent at once.
// Otherwise calls gather in a group, which is sent when an answer comes, when it is full, or after maxBatchDelay.
type batcher struct {
	client *Client

	mu        sync.Mutex
	inFlight  int
	gathering *group // nil whenever inFlight is zero
}

// group is the calls that share one POST /batch.
type group struct {
	// These fields are guarded by batcher.mu.
	calls       []*groupedCall
	rows, bytes int
	timer       *time.Timer
	cancel      context.CancelFunc // set once the group is sent
	waiting     int                // calls of a sent group whose context has not ended

	done chan struct{} // closed once every call has its outcome
}

type groupedCall struct {
	request
	answer []byte
	err    error
}

// errSendAlone is the outcome of a call that has not been sent, and is to be sent by its own goroutine.
var errSendAlone = errors.New("footprints: send the request alone")

// send makes one attempt, as Client.sendAlone does.
func (b *batcher) send(ctx context.Context, r request) ([]byte, error) {
	if ctx.Err() != nil {
		return nil, notSent(ctx)
	}
	b.mu.Lock()
	if b.inFlight > 0 {
		call := &groupedCall{request: r}
		g := b.join(call)
		b.mu.Unlock()
		select {
		case <-g.done:
		case <-ctx.Done():
			return nil, b.leave(ctx, g, call)
		}
		if !errors.Is(call.err, errSendAlone) {
			return call.answer, call.err
		}
		b.mu.Lock()
	}
	b.inFlight++
	b.mu.Unlock()
	defer b.finish()
	return b.client.sendAlone(ctx, r)
}

// join adds a call to the gathering group. The caller holds mu.
func (b *batcher) join(call *groupedCall) *group {
	size := len(call.path) + len(call.query) + len(call.body)
	if g := b.gathering; g != nil && (len(g.calls) == MaxBatch || g.rows+call.rows > maxBatchRows || g.bytes+size > maxBatchBytes) {
		b.flush()
	}
	if b.gathering == nil {
		g := &group{done: make(chan struct{})}
		g.timer = time.AfterFunc(maxBatchDelay, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			if b.gathering == g {
				b.flush()
			}
		})
		b.gathering = g
	}
	g := b.gathering
	g.calls, g.rows, g.bytes = append(g.calls, call), g.rows+call.rows, g.bytes+size
	return g
}

// leave takes out a call whose context has ended, and returns its error. The last to leave a sent group cancels its request.
func (b *batcher) leave(ctx context.Context, g *group, call *groupedCall) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if g.cancel == nil {
		g.calls = slices.DeleteFunc(g.calls, func(other *groupedCall) bool { return other == call })
		return notSent(ctx)
	}
	g.waiting--
	if g.waiting == 0 {
		g.cancel()
	}
	return connectionFailure(ctx.Err())
}

func notSent(ctx context.Context) *Error {
	return &Error{Code: ErrUnavailable.Code, Detail: "the call ended before it was sent", cause: ctx.Err()}
}

// flush sends the gathering group, if there is one. The caller holds mu.
func (b *batcher) flush() {
	g := b.gathering
	if g == nil {
		return
	}
	b.gathering = nil
	g.timer.Stop()
	if len(g.calls) < 2 {
		g.fail(errSendAlone)
		return
	}
	// The request belongs to no single call, so it takes neither the deadline nor the values of any one context.
	ctx, cancel := context.WithCancel(context.Background())
	g.cancel, g.waiting = cancel, len(g.calls)
	b.inFlight++
	go func() {
		defer b.finish()
		defer cancel()
		g.send(ctx, b.client)
	}()
}

// finish ends a request in flight.
func (b *batcher) finish() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	b.flush()
}

func (g *group) send(ctx context.Context, c *Client) {
	requests := make([]request, len(g.calls))
	for i, call := range g.calls {
		requests[i] = call.request
	}
	responses, err := c.sendBatch(ctx, requests)
	switch {
	case refusedAsBatch(err):
		g.fail(errSendAlone)
	case err != nil:
		g.fail(err)
	default:
		for i, call := range g.calls {
			call.answer, call.err = responses[i].outcome()
		}
		close(g.done)
	}
}

// fail gives each call its own copy of an Error, since a call adds the error of its context to it.
func (g *group) fail(err error) {
	for _, call := range g.calls {
		call.err = err
		if failure, ok := errors.AsType[*Error](err); ok {
			call.err = new(*failure)
		}
	}
	close(g.done)
}

// refusedAsBatch reports that nothing was done, and that each call may still pass alone:
// one of them spoiled the batch, or a proxy does not let batches through.
func refusedAsBatch(err error) bool {
	failure, ok := errors.AsType[*Error](err)
	return ok && slices.Contains([]int{
		http.StatusBadRequest, http.StatusForbidden, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusRequestEntityTooLarge,
	}, failure.Status)
}
