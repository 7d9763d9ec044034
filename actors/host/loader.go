package host

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// A Fetch takes more loads until it has this many.
	loadsPerFetch = 256
	// A query's fixed cost equals that of about 12 spaces, so under load the loader waits briefly to fill each batch.
	batchThreshold = 6
	loadLinger     = time.Millisecond
	// maxQueuedLoads bounds each loader's queue.
	maxQueuedLoads = 16 << 10
)

// ErrBusy is the error of a load that found the queue full, or waited in it for too long.
var ErrBusy = errors.New("too many actors are waiting to be loaded")

// Load is what an actor wants from storage.
type Load struct {
	Body any
	// Required says that the actor cannot do without. If such a load fails, the actor is stopped and its messages are refused.
	Required bool
	Err      error

	activation *activation
	queuedAt   time.Time
}

// loader fetches for many actors at once, outside any turn.
type loader struct {
	host    *Host
	timeout time.Duration
	queue   chan []*Load
	queued  atomic.Int64
	stopped atomic.Bool
}

func newLoader(h *Host, timeout time.Duration) *loader {
	return &loader{host: h, timeout: timeout, queue: make(chan []*Load, maxQueuedLoads)}
}

// submit never waits.
func (h *Host) submit(loads []*Load) {
	var required, optional []*Load
	now := time.Now()
	for _, l := range loads {
		if l.queuedAt = now; l.Required {
			required = append(required, l)
		} else {
			optional = append(optional, l)
		}
	}
	h.required.submit(required)
	h.optional.submit(optional)
}

func (w *loader) submit(loads []*Load) {
	count := int64(len(loads))
	if count == 0 {
		return
	}
	if w.queued.Add(count) > maxQueuedLoads || w.stopped.Load() {
		w.queued.Add(-count)
		w.finish(loads, ErrBusy)
		return
	}
	w.queue <- loads
}

func (w *loader) finish(loads []*Load, err error) {
	for _, l := range loads {
		l.Err = err
		w.host.send(l.activation.key.Partition(), l)
	}
}

func (w *loader) run(ctx context.Context) {
	defer w.stopped.Store(true)
	var loads []*Load
	for {
		if len(loads) >= batchThreshold && w.queued.Load() < loadsPerFetch {
			time.Sleep(loadLinger)
		}
		select {
		case <-ctx.Done():
			return
		case first := <-w.queue:
			loads = append(loads[:0], first...)
		}
		for len(loads) < loadsPerFetch && len(w.queue) > 0 {
			loads = append(loads, <-w.queue...)
		}
		w.queued.Add(-int64(len(loads)))
		w.fetch(ctx, loads)
		clear(loads)
		w.host.Trim() // here, so that activations cannot outrun eviction
	}
}

func (w *loader) fetch(ctx context.Context, loads []*Load) {
	now, expired := time.Now(), 0
	for expired < len(loads) && now.Sub(loads[expired].queuedAt) > w.timeout {
		expired++
	}
	w.finish(loads[:expired], ErrBusy)
	if loads = loads[expired:]; len(loads) > 0 {
		w.finish(loads, w.host.config.Fetch(ctx, now.Add(w.timeout), loads))
	}
}
