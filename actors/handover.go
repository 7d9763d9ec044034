package actors

import (
	"context"
	"slices"
	"time"

	"footprints/internal/visit"
	"footprints/persistence"
)

// quota is this node's even share of the partitions. The longest running members take the odd
// ones, so a join or a leave moves no more than it must.
func (k *keeper) quota() int {
	if k.me.State != persistence.Serving {
		return 0
	}
	if k.lone {
		return visit.Partitions
	}
	serving := slices.DeleteFunc(slices.Clone(k.next.view.Members), func(m persistence.Member) bool {
		return !m.Live || m.State != persistence.Serving
	})
	place := slices.IndexFunc(serving, func(m persistence.Member) bool { return m.Run == k.me.Run })
	if place < 0 {
		return 0
	}
	return (visit.Partitions + len(serving) - 1 - place) / len(serving)
}

// canTake reports whether the node is short of its quota while some partition has no owner.
func (k *keeper) canTake() bool {
	return k.count() < k.quota() && slices.ContainsFunc(k.next.view.Leases[:], func(l persistence.Lease) bool { return !l.Live })
}

// anyLeaving reports whether a member is about to stop, which it can nudge nobody about.
func (k *keeper) anyLeaving() bool {
	return slices.ContainsFunc(k.next.view.Members, func(m persistence.Member) bool { return m.Live && m.State == persistence.Leaving })
}

func (k *keeper) inState(state holdingState) (partitions []int) {
	for p, h := range k.held {
		if h.epoch != 0 && h.state == state {
			partitions = append(partitions, p)
		}
	}
	return partitions
}

// surplus lists the partitions that the node admits calls to beyond its quota.
func (k *keeper) surplus() []int {
	open := k.inState(admitting)
	return open[min(k.quota(), len(open)):]
}

// beginHandover starts one if there is a surplus. It runs: flush, so that little is left; stop admitting;
// flush the rest; release. Flushes run beside the keeper, which must go on renewing.
func (k *keeper) beginHandover() {
	if k.handingOver || k.next.down || k.ended || len(k.surplus()) == 0 {
		return
	}
	k.handingOver = true
	k.afterFlush(func(err error) {
		if err != nil {
			k.handingOver = false
			return
		}
		k.stopAdmitting(k.surplus())
		k.afterFlush(k.finishHandover)
	})
}

func (k *keeper) afterFlush(then func(error)) {
	k.node.background.Go(func() {
		err := k.node.log.Flush(k.node.life)
		k.do(func() { then(err) })
	})
}

func (k *keeper) stopAdmitting(partitions []int) {
	for _, p := range partitions {
		k.held[p].state = draining
	}
	k.publish()
	for _, p := range partitions {
		k.node.partitions[p].do((*partition).close)
	}
}

// finishHandover releases what was flushed. After a failed flush the node serves on, and tries again later.
func (k *keeper) finishHandover(err error) {
	k.handingOver = false
	if k.ended { // leave may have closed more since this flush began; Stop flushes and frees them all
		return
	}
	for _, p := range k.inState(draining) {
		if err == nil {
			k.held[p].state = releasing
		} else {
			k.held[p].state = admitting
			k.node.partitions[p].do((*partition).open)
		}
	}
}

// leave returns once the node admits no more calls. In a cluster it hands over first, if it can.
func (k *keeper) leave(ctx context.Context) {
	if !k.lone {
		k.do(func() { k.me.State = persistence.Leaving })
		k.awaitSuccessors(ctx)
	}
	done := make(chan struct{})
	k.do(func() {
		defer close(done)
		k.me.State, k.ended = persistence.Leaving, true
		k.stopAdmitting(k.inState(admitting))
	})
	<-done
}

// awaitSuccessors waits until the leases are released and every other member routes by that.
// Until then a peer may still send calls here, and has to be told to send them elsewhere.
func (k *keeper) awaitSuccessors(ctx context.Context) {
	released := func(view *persistence.View) bool {
		return !slices.ContainsFunc(view.Leases[:], func(l persistence.Lease) bool { return l.Run == k.me.Run }) &&
			slices.ContainsFunc(view.Members, func(m persistence.Member) bool { return m.Run == k.me.Run && m.State == persistence.Leaving })
	}
	// A renewal that is under way may miss the release. The next one sees it, and is in force once a third has begun.
	view := k.awaitView(ctx, released)
	for round := 0; round < 3 && view != nil; round++ {
		renewed := map[string]time.Time{}
		for _, m := range view.Members {
			renewed[m.Run] = m.RenewedAt
		}
		view = k.awaitView(ctx, func(view *persistence.View) bool {
			return !slices.ContainsFunc(view.Members, func(m persistence.Member) bool {
				return m.Live && m.Run != k.me.Run && m.RenewedAt.Equal(renewed[m.Run])
			})
		})
	}
}

// awaitView has all members renew until the view is as wanted. It is nil if the node has to give up.
func (k *keeper) awaitView(ctx context.Context, wanted func(*persistence.View) bool) *persistence.View {
	n := k.node
	for r := n.routes.Load(); !r.down && !k.hasQuit.Load() && !n.log.Backlog().Failing; r = n.routes.Load() {
		if wanted(r.view) {
			return r.view
		}
		k.do(n.config.Peers.Nudge)
		select {
		case <-r.replaced:
		case <-ctx.Done():
			return nil
		}
	}
	return nil
}
