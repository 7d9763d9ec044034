package actors

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// leastPause keeps a crowd of waiting calls from making the node renew without a break.
const leastPause = 25 * time.Millisecond

// holding is how a node stands towards one of its leases.
type holding struct {
	epoch int64 // zero when the lease is not held
	state holdingState
}

type holdingState uint8

const (
	admitting holdingState = iota
	draining               // closed, until its last writes are flushed
	releasing              // flushed, until Postgres confirms that it is free
)

// keeper renews the node's leases, and opens and closes partitions to match. One goroutine runs it.
type keeper struct {
	node *Node
	me   persistence.Member
	lone bool

	woken    chan struct{}
	orders   chan func()
	isCopied atomic.Bool // a later process serves a copy of this journal
	hasQuit  atomic.Bool // it dropped its partitions, and has nothing to hand over

	next         routes // what is published after each step
	held         [visit.Partitions]holding
	handingOver  bool
	healthySince time.Time // the start of the current run of renewals
	ended        bool      // it takes no leases any more
}

func newKeeper(n *Node) *keeper {
	k := &keeper{
		node: n, lone: n.config.Peers == nil, woken: make(chan struct{}, 1), orders: make(chan func()),
		me:   persistence.Member{Journal: n.config.Journal.ID(), Run: n.system.ID, State: persistence.Serving},
		next: routes{view: &persistence.View{}},
	}
	k.publish()
	return k
}

// Wake has the node look at the leases now.
func (n *Node) Wake() {
	select {
	case n.keeper.woken <- struct{}{}:
	default:
	}
}

func (k *keeper) supplanted() bool { return k.isCopied.Load() }

// join enters the node as a member. A lone node returns with every lease; one in a cluster with those that are free.
func (k *keeper) join(ctx context.Context) (err error) {
	n := k.node
	if !k.lone {
		if k.me.Address, k.me.ClusterKey, err = n.config.Peers.Start(n.system, n); err != nil {
			return err
		}
	}
	if err := n.config.Store.Join(ctx, &k.me, n.config.Lease, n.ClusterTime()); err != nil {
		return err
	}
	if n.log.WentBack() {
		k.reportRestore()
	}
	// The first renewal only learns how many nodes share the partitions.
	for deadline, first := time.Now().Add(2*n.config.Lease), true; ; first = false {
		if err := k.renew(ctx); err != nil {
			return err
		}
		switch {
		case k.count() == visit.Partitions:
			return nil
		case !k.lone && !first:
			n.config.Peers.Nudge()
			return nil
		case time.Now().After(deadline):
			return errors.New("another server holds leases on this database, or a long transaction has its partitions locked")
		case !first:
			time.Sleep(leastPause)
		}
	}
}

func (k *keeper) run() {
	n := k.node
	for {
		pause := n.config.Lease / 6
		if k.next.down || k.canTake() || k.anyLeaving() {
			pause /= 5
		}
		select {
		case <-n.life.Done():
			return
		case order := <-k.orders:
			order()
		case <-k.woken:
		case <-time.After(pause):
		}
		wasDown := k.next.down
		switch err := k.renew(n.life); {
		case n.life.Err() != nil:
		case err != nil && !wasDown:
			n.config.Logger.Error("cannot renew the leases, because Postgres is not answering", "error", err)
		case err == nil && wasDown:
			n.config.Logger.Info("Postgres is answering again")
		}
		k.beginHandover()
		time.Sleep(leastPause)
	}
}

// do runs fn on the keeper's goroutine, before its next renewal.
func (k *keeper) do(fn func()) {
	select {
	case k.orders <- fn:
	case <-k.node.life.Done():
	}
}

func (k *keeper) renew(ctx context.Context) error {
	n, lease := k.node, k.node.config.Lease
	defer k.publish()
	start := time.Now()
	if k.next.down || start.After(k.next.validUntil) && !k.next.validUntil.IsZero() {
		k.healthySince = start
	}
	ctx, cancel := context.WithTimeout(ctx, lease/2)
	defer cancel()

	version, applied := n.feed.Version(), n.log.Applied()
	renewal := k.renewal(start)
	view, err := n.config.Store.Renew(ctx, renewal)
	if err == nil {
		err = k.review(ctx, view, version, applied)
	}
	if k.next.down = err != nil; err != nil {
		// A lone node serves on without Postgres, but only on fresh evidence: after a freeze it asks first.
		if k.lone && !k.ended && time.Since(start) < lease {
			k.next.validUntil = time.Now().Add(lease)
		}
		return err
	}
	n.catchUpWith(view.ClusterTime)
	// The lease runs on Postgres's clock from some time after start. A tenth is left for drift.
	k.next.view, k.next.validUntil = view, start.Add(lease*9/10)
	losses := k.next.losses
	moved := k.follow(view)
	if !k.lone {
		if lost := k.next.losses - losses; lost > 0 {
			n.config.Logger.Warn("other nodes took over partitions while this one was silent; it is rejoining", "partitions", lost)
		}
		n.config.Peers.Update(view)
		if moved {
			n.config.Peers.Nudge()
		}
	}
	return nil
}

func (k *keeper) renewal(now time.Time) *persistence.Renewal {
	lease := k.node.config.Lease
	r := &persistence.Renewal{Me: &k.me, Lease: lease, ClusterTime: k.node.ClusterTime(), Take: max(k.quota()-k.count(), 0)}
	k.me.Flushed = r.ClusterTime - k.node.log.Backlog().Age
	// After an outage every lease has expired. Their holders get time to come back before any is seized.
	r.Seize = r.Take > 0 && (k.lone || now.Sub(k.healthySince) > lease/2)
	for p, h := range k.held {
		if h.state == releasing {
			put(&r.Release, visit.Partition(p), h.epoch)
		}
	}
	return r
}

// review looks for what should never happen to a database, and then brings the feed up to the view.
// version and applied are what this node knew before it asked.
func (k *keeper) review(ctx context.Context, view *persistence.View, version int64, applied persistence.Checkpoint) error {
	n := k.node
	n.log.Compare(applied, view.Applied)
	restored := n.log.WentBack() || view.Version < version
	for p, h := range k.held {
		restored = restored || view.Leases[p].Epoch < h.epoch
	}
	switch excluded := view.Excludes(&k.me); {
	case view.Database != n.config.Journal.Database():
		k.quit(errors.New("the database's tables were replaced while this server ran"))
	case view.Supplants(&k.me):
		k.isCopied.Store(true)
		k.quit(errors.New("another server has started on a copy of this data directory"))
	case excluded != nil && !k.lone:
		k.quit(excluded)
	case restored:
		k.reportRestore()
		k.loseAll()
		return n.feed.Refetch(ctx)
	}
	return n.feed.Reach(ctx, view.Version)
}

func (k *keeper) reportRestore() {
	k.next.restoredAt = time.Now()
	k.node.config.Logger.Error("the database has gone back in time, as after a restore from a backup: " +
		"visits flushed since the backup are lost, and removals and erasures since then must be repeated")
}

// follow opens the partitions that the view gives this node and closes the rest. It reports whether any changed hands.
func (k *keeper) follow(view *persistence.View) (moved bool) {
	for p, lease := range view.Leases {
		h, epoch := &k.held[p], lease.Epoch
		if lease.Run != k.me.Run {
			epoch = 0
		}
		if h.epoch == epoch || k.ended {
			continue
		}
		moved = true
		if h.epoch != 0 && h.state != releasing {
			k.lose(p)
			if k.lone {
				k.quit(errors.New("another server took this one's leases while it could not reach Postgres"))
				return moved
			}
		}
		if *h = (holding{epoch: epoch}); epoch != 0 {
			k.node.partitions[p].do((*partition).open)
		}
	}
	return moved
}

// lose gives up a partition without a handover, so writes to it that are under way are in doubt.
func (k *keeper) lose(p int) {
	k.next.losses++
	k.held[p] = holding{}
	k.node.partitions[p].do((*partition).close)
}

func (k *keeper) loseAll() {
	for p := range k.held {
		k.lose(p)
	}
}

func (k *keeper) quit(why error) {
	k.ended, k.me.State = true, persistence.Leaving
	k.hasQuit.Store(true)
	k.loseAll()
	k.node.fail(why)
}

func (k *keeper) count() (held int) {
	for _, h := range k.held {
		if h.epoch != 0 {
			held++
		}
	}
	return held
}

func (k *keeper) publish() {
	r := k.next
	r.replaced = make(chan struct{})
	for p, lease := range r.view.Leases {
		r.local[p] = k.held[p].epoch != 0 && k.held[p].state == admitting
		if r.local[p] || lease.Live && lease.Run != k.me.Run {
			r.owners[p] = lease.Run
		}
	}
	if old := k.node.routes.Swap(&r); old != nil {
		close(old.replaced)
	}
}
