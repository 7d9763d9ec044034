package actors

import (
	"context"
	"errors"
	"time"

	"footprints/internal/visit"
)

func (n *Node) flushRegularly() {
	ticker := time.NewTicker(n.config.FlushInterval)
	defer ticker.Stop()
	// Deleting has a goroutine of its own, so that a connection that hangs there holds up no flush.
	flushedAt := make(chan visit.Time, 1)
	defer close(flushedAt)
	n.background.Go(func() {
		for horizon := range flushedAt {
			if err := n.deleteExpired(n.life, horizon); err != nil && n.life.Err() == nil {
				n.complain.Do(func() { n.config.Logger.Warn("could not delete what has expired", "error", err) })
			}
		}
	})
	for failing := false; ; {
		crowded := n.log.Crowded()
		if failing {
			crowded = nil // or a full journal would retry without a pause
		}
		select {
		case <-n.life.Done():
			return
		case <-ticker.C:
		case <-crowded:
		}
		// Taken before the flush, so that a visit accepted while its entry still counted finds that entry.
		horizon := n.horizon(n.Now())
		err := n.log.Flush(n.life)
		if err == nil && len(flushedAt) == 0 {
			flushedAt <- horizon
		}
		switch {
		case n.life.Err() != nil:
		case err != nil && !failing:
			n.config.Logger.Error("a flush failed; visits wait in the journal, and it will be tried again", "error", err)
		case err == nil && failing:
			n.config.Logger.Info("flushes are working again")
		}
		failing = err != nil
	}
}

// deleteExpired spends part of the time until the next flush deleting what has expired.
func (n *Node) deleteExpired(ctx context.Context, horizon visit.Time) error {
	var owned []visit.Partition
	for p, local := range n.leases.Routes().Local {
		if local {
			owned = append(owned, visit.Partition(p))
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	store := n.config.Store
	return errors.Join(
		n.repeat(func() (bool, error) {
			return store.DeleteExpiredIdempotencyKeys(ctx, n.ClusterTime(), n.config.DedupeWindow)
		}),
		n.repeat(func() (bool, error) {
			if horizon == 0 {
				return false, nil
			}
			return store.DeleteExpiredEntries(ctx, owned, horizon)
		}),
		n.feed.Prune(ctx),
	)
}

func (n *Node) repeat(step func() (more bool, err error)) error {
	until := time.Now().Add(min(n.config.FlushInterval/3, 10*time.Second))
	for {
		if more, err := step(); err != nil || !more || time.Now().After(until) {
			return err
		}
	}
}

// refusalByJournal explains why the journal did not take a record.
func (n *Node) refusalByJournal(err error) error {
	n.complain.Do(func() { n.config.Logger.Error("the journal is refusing visits", "error", err) })
	return visit.Errorf(visit.Unavailable, "%s", err)
}
