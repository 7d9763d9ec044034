package actors

import (
	"context"
	"time"

	"footprints/persistence"
)

const (
	loadTogether = 256
	// A query costs as much as a dozen spaces in it. So after one for a crowd, the loader lingers for the next crowd.
	loadCrowd  = 6
	loadLinger = time.Millisecond
)

// need is what a space wants from storage.
type need uint8

const (
	needNothing    need = iota
	needActivation      // it cannot answer without
	needReload          // someone else wrote its rows; it can make do
	needList            // removals left its list short; it can make do
)

// load is a request to the loader, and then the message that carries the answer to the partition.
type load struct {
	persistence.Activation
	resident *resident
	need     need
	queuedAt time.Time
	version  int64
	err      error
}

// loader reads many spaces in one query, outside any actor's turn.
type loader struct {
	node  *Node
	queue chan *load
	// patience bounds both the wait in the queue and the query.
	patience time.Duration
}

func (n *Node) startLoaders() {
	queued := min(max(n.config.MaxSpaceBytes/8/spaceOverhead, 2048), 65536)
	n.activations = &loader{node: n, queue: make(chan *load, queued), patience: n.config.RequestTimeout / 2}
	// A space that can make do must not keep its callers waiting long for a slow Postgres.
	n.refills = &loader{node: n, queue: make(chan *load, queued), patience: n.config.RequestTimeout / 5}
	n.background.Go(n.activations.work)
	n.background.Go(n.refills.work)
}

func (n *Node) enqueue(l *load) error {
	queue := n.refills.queue
	if l.need == needActivation {
		queue = n.activations.queue
	}
	if n.leases.Routes().PostgresDown {
		return errPostgres
	}
	l.queuedAt = time.Now()
	select {
	case queue <- l:
		return nil
	default:
		return errBusy
	}
}

func (w *loader) work() {
	var loads []*load
	for {
		if len(loads) >= loadCrowd && len(w.queue) < loadTogether {
			time.Sleep(loadLinger)
		}
		select {
		case <-w.node.life.Done():
			return
		case first := <-w.queue:
			loads = append(loads[:0], first)
		}
		for len(loads) < loadTogether && len(w.queue) > 0 {
			loads = append(loads, <-w.queue)
		}
		w.fetch(loads)
		for _, l := range loads {
			w.node.partitions[l.Key.Partition()].mailbox.PostUserMessage(l)
		}
		clear(loads)
		w.node.trim() // here, so that activations cannot outrun eviction
	}
}

func (w *loader) fetch(loads []*load) {
	now := time.Now()
	for len(loads) > 0 && now.Sub(loads[0].queuedAt) > w.patience {
		loads[0].err, loads = errBusy, loads[1:]
	}
	if len(loads) == 0 {
		return
	}
	spaces := make([]*persistence.Activation, len(loads))
	for i, l := range loads {
		spaces[i] = &l.Activation
	}
	var version int64
	err := w.node.queryNow(now.Add(w.patience), func(ctx context.Context) (err error) {
		version, err = w.node.log.Load(ctx, spaces)
		return err
	})
	for _, l := range loads {
		l.version, l.err = version, err
	}
}
