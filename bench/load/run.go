package load

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

const (
	// maxDuration ends a run whose plan names no time of its own.
	maxDuration = 30 * time.Minute
	// failurePause keeps a refused connection from spinning on the cores of the server that refused it.
	failurePause = 20 * time.Millisecond
)

// Source fills in request number i. Calls are serialized and in order, so a seeded source
// gives the same requests however the connections are scheduled.
type Source func(i int, r *Request)

// Caller carries out requests for one goroutine. An error means that it can take no more.
type Caller interface {
	Call(*Request) (Outcome, error)
	Close()
}

// Dialer opens one of a run's connections.
type Dialer func(context.Context) (Caller, error)

// Outcome is how many of a request's operations were done, and why not all.
type Outcome struct {
	Done    int
	Refusal error
}

// Plan bounds a run in count and in time: it ends at whichever comes first.
type Plan struct {
	Conns    int
	Requests int
	Duration time.Duration
	// Rate, in requests a second, opens the loop: requests are due at even intervals whatever the
	// server does, and latency runs from the time due. At zero each connection sends when answered.
	Rate int
	// Tolerant carries on past refusals, which otherwise end the run with an error.
	Tolerant bool
	// Until, if set, ends the run when it is closed.
	Until <-chan struct{}
}

// Result is the tally of a run. An operation is done or failed, never both.
type Result struct {
	Done, Failed int
	FirstFailure error
	Elapsed      time.Duration
	Latencies    []time.Duration // of the requests that succeeded whole, sorted
}

// Rate is the operations done in a second.
func (r Result) Rate() float64 { return float64(r.Done) / r.Elapsed.Seconds() }

// Percentile is the latency that the share p of successful requests did not exceed.
func (r Result) Percentile(p float64) time.Duration {
	if len(r.Latencies) == 0 {
		return 0
	}
	return r.Latencies[max(0, int(math.Ceil(p*float64(len(r.Latencies))))-1)]
}

type run struct {
	plan   Plan
	source Source
	start  time.Time
	due    chan struct{} // in an open loop, one token for each request whose time has come
	over   atomic.Bool

	mu     sync.Mutex
	next   int
	result Result
}

// Run sends the plan's requests to the HTTP server at addr.
func Run(ctx context.Context, addr string, plan Plan, source Source) (Result, error) {
	return HTTP(addr).Run(ctx, plan, source)
}

// Run sends the plan's requests. Nothing is sent twice.
func (dial Dialer) Run(ctx context.Context, plan Plan, source Source) (Result, error) {
	conns := make([]Caller, plan.Conns)
	for i := range conns {
		conn, err := dial(ctx)
		if err != nil {
			return Result{}, err
		}
		defer conn.Close()
		conns[i] = conn
	}
	r := &run{plan: plan, source: source}
	r.result.Latencies = make([]time.Duration, 0, min(plan.Requests, 1<<20))

	bounded, cancel := context.WithTimeout(ctx, cmp.Or(plan.Duration, maxDuration))
	defer cancel()
	group, bounded := errgroup.WithContext(bounded)
	context.AfterFunc(bounded, func() { r.over.Store(true) })

	go func() {
		select {
		case <-plan.Until:
			cancel()
		case <-bounded.Done():
		}
	}()

	r.start = time.Now()
	if plan.Rate > 0 {
		r.due = make(chan struct{}, plan.Requests)
		group.Go(r.pace)
	}
	for _, conn := range conns {
		group.Go(func() error { return r.drive(conn) })
	}
	err := group.Wait()
	r.result.Elapsed = time.Since(r.start)
	slices.Sort(r.result.Latencies)
	if err == nil && plan.Duration == 0 && plan.Until == nil && r.next < plan.Requests {
		err = fmt.Errorf("only %d of %d requests were sent in %s", r.next, plan.Requests, r.result.Elapsed)
	}
	return r.result, cmp.Or(ctx.Err(), err)
}

func (r *run) drive(conn Caller) error {
	var request Request
	for {
		sent, ok := r.take(&request)
		if !ok {
			return nil
		}
		outcome, err := conn.Call(&request)
		if err != nil {
			return err
		}
		if err := r.tally(&request, outcome, time.Since(sent)); err != nil {
			if !r.plan.Tolerant {
				return err
			}
			time.Sleep(failurePause)
		}
	}
}

// take fills in the next request, and says from when its latency runs.
func (r *run) take(request *Request) (sent time.Time, ok bool) {
	if r.due != nil {
		if _, open := <-r.due; !open {
			return sent, false
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.next == r.plan.Requests || r.over.Load() {
		return sent, false
	}
	*request = Request{Path: request.Path[:0], Body: request.Body[:0], Markers: request.Markers[:0], Visits: request.Visits[:0], Ops: 1}
	r.source(r.next, request)
	r.next++
	if r.due != nil {
		return r.start.Add(time.Duration(r.next) * r.interval()), true
	}
	return time.Now(), true
}

func (r *run) tally(request *Request, outcome Outcome, latency time.Duration) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.result.Done += outcome.Done
	r.result.Failed += request.Ops - outcome.Done
	if outcome.Refusal == nil {
		r.result.Latencies = append(r.result.Latencies, latency)
	}
	r.result.FirstFailure = cmp.Or(r.result.FirstFailure, outcome.Refusal)
	return outcome.Refusal
}

// Fill records n items in batches of the given size.
func Fill(ctx context.Context, addr string, conns, n, size int, backfill bool, item func(b []byte, i int) []byte) (Result, error) {
	return Run(ctx, addr, Plan{Conns: conns, Requests: (n + size - 1) / size}, func(i int, r *Request) {
		first := i * size
		r.Batch(min(size, n-first), backfill, func(b []byte, k int) []byte { return item(b, first+k) })
	})
}
