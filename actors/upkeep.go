package actors

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"footprints/internal/visit"
)

const (
	expiryRoundTimeout = time.Minute
	// tombstoneInterval is how often retention looks for tombstones to delete.
	tombstoneInterval = 10 * time.Minute
)

// upkeep is a node's regular work on the database.
type upkeep struct {
	node *Node
	// flushedCutoff is the retention cutoff from before the latest flush. Deleting only up to it lets a visit
	// that was accepted while its visitor's entry still counted find that entry.
	flushedCutoff        atomic.Int64
	toExpire, toPreload  chan struct{}
	tombstonesCheckedFor visit.Time
}

func newUpkeep(n *Node) *upkeep {
	return &upkeep{node: n, toExpire: make(chan struct{}, 1), toPreload: make(chan struct{}, 1)}
}

func (u *upkeep) flushRegularly(ctx context.Context) {
	n := u.node
	ticker := time.NewTicker(n.config.FlushInterval)
	defer ticker.Stop()
	for failing := false; ; {
		crowded := n.log.Crowded()
		if failing {
			crowded = nil // or a full journal would retry without a pause
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		case <-crowded:
		}
		err := u.flush(ctx)
		switch {
		case ctx.Err() != nil:
		case err != nil && !failing:
			n.config.Logger.Error("a flush failed; visits wait in the journal, and it will be tried again", "error", err)
		case err == nil && failing:
			n.config.Logger.Info("flushes are working again")
		}
		if failing = err != nil; !failing {
			signal(u.toExpire)
			signal(u.toPreload)
		}
	}
}

func (u *upkeep) flush(ctx context.Context) error {
	cutoff := u.node.spaces.RetentionCutoff(u.node.Now())
	if err := u.node.log.Flush(ctx); err != nil {
		return err
	}
	u.flushedCutoff.Store(int64(cutoff))
	return nil
}

// expireAfterFlushes runs beside the flushes, and without a pause while there is more, so that it keeps up with any rate that they do.
func (u *upkeep) expireAfterFlushes(ctx context.Context) {
	if err := u.node.sweeper.resume(ctx); err != nil {
		signal(u.toExpire)
	}
	u.onEach(ctx, u.toExpire, "could not delete what has expired; it will be tried again", u.expire)
}

// preloadProfiles fills the cache at the start, and again whenever it has been emptied.
func (u *upkeep) preloadProfiles(ctx context.Context) {
	signal(u.toPreload)
	u.onEach(ctx, u.toPreload, "could not load the members' profiles; it will be tried again", u.node.owner.Feed.Members.Preload)
}

func (u *upkeep) onEach(ctx context.Context, signals <-chan struct{}, failure string, work func(context.Context) error) {
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-signals:
		}
		err := work(ctx)
		if err != nil && !failing && ctx.Err() == nil && !u.node.leases.Routes().PostgresDown {
			u.node.config.Logger.Warn(failure, "error", err)
		}
		failing = err != nil
	}
}

// expire deletes all that has expired.
func (u *upkeep) expire(ctx context.Context) error {
	for {
		limited, cancel := context.WithTimeout(ctx, expiryRoundTimeout)
		more, err := u.expireSome(limited)
		cancel()
		if err != nil || !more {
			return err
		}
	}
}

func (u *upkeep) expireSome(ctx context.Context) (more bool, err error) {
	n, store := u.node, u.node.config.Store
	note := func(stepMore bool, stepErr error) { more, err = more || stepMore, errors.Join(err, stepErr) }
	note(store.DeleteExpiredIdempotencyKeys(ctx, n.clock.ClusterTime(), n.config.DedupeWindow))
	note(false, n.owner.Feed.Prune(ctx))
	note(false, n.sweeper.resume(ctx))
	cutoff := visit.Time(u.flushedCutoff.Load())
	note(store.ExpireImports(ctx, n.Now(), cutoff))
	if cutoff == 0 {
		return more, err
	}
	var owned []visit.Partition
	for p, local := range n.leases.Routes().Local {
		if local {
			owned = append(owned, visit.Partition(p))
		}
	}
	note(store.DeleteExpiredEntries(ctx, owned, cutoff))
	if cutoff > u.tombstonesCheckedFor.Add(min(tombstoneInterval, n.config.Retention/4)) {
		moreTombstones, tombstonesErr := store.DeleteExpiredTombstones(ctx, cutoff)
		if note(moreTombstones, tombstonesErr); !moreTombstones {
			u.tombstonesCheckedFor = cutoff
		}
	}
	return more, err
}
