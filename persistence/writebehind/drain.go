package writebehind

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	"footprints/persistence"
	"footprints/persistence/journal"
)

// newReplayer returns a Log that can only replay, for a process that is not serving.
func newReplayer(ctx context.Context, store *persistence.Store, dir *journal.Dir, logger *slog.Logger) (*Log, error) {
	now, err := store.ClusterTime(ctx)
	return newLog(Config{Store: store, Dir: dir, Logger: logger, ClusterTime: func() time.Duration { return now }}), err
}

// Drain replays the disk journal of a node that will not return, frees its leases and deletes the journal.
func Drain(ctx context.Context, store *persistence.Store, dir *journal.Dir, logger *slog.Logger) error {
	l, err := newReplayer(ctx, store, dir, logger)
	if err != nil {
		return err
	}
	latest, _, err := store.LatestStart(ctx, l.id)
	if err != nil {
		return err
	}
	// If the node has since started from a copy of this folder, it is that copy's to retire.
	succeeded := latest.Timeline != dir.Timeline() && latest.Location != "" && latest.Location != dir.Location()
	if !succeeded && latest.Location != dir.Location() {
		if err := l.awaitExpiry(ctx, copyAdvice); err != nil {
			return err
		}
	}
	if err := l.replayDisk(ctx); err != nil {
		return fmt.Errorf("replaying the journal: %w", err)
	}
	if !succeeded {
		if err := store.Retire(ctx, l.id); err != nil {
			return err
		}
	}
	return dir.Retire()
}

// RetireLost retires a node whose disk journal, if it had one, is gone for good.
func RetireLost(ctx context.Context, store *persistence.Store, node string, logger *slog.Logger) error {
	l, err := newReplayer(ctx, store, nil, logger)
	if err != nil {
		return err
	}
	l.id = node
	member, err := l.member(ctx)
	if err != nil {
		return err
	}
	if member.Journal == "" {
		return fmt.Errorf("no node %q is waiting to be drained: /status lists those that are", node)
	}
	if err := l.awaitExpiry(ctx, "stop it, which needs no drain"); err != nil {
		return err
	}
	if err := l.replayExpired(ctx); err != nil {
		return err
	}
	return store.Retire(ctx, node)
}

// ReplayAbandoned brings into the tables what dead nodes left in the Postgres journal, for a tool that
// cannot count on a server to do it. It writes nothing if they left nothing.
func ReplayAbandoned(ctx context.Context, store *persistence.Store, logger *slog.Logger) error {
	if found, err := store.HasAbandonedFrames(ctx); err != nil || !found {
		return err
	}
	l, err := newReplayer(ctx, store, nil, logger)
	if err != nil {
		return err
	}
	return l.replayExpired(ctx)
}

func (l *Log) replayExpired(ctx context.Context) error {
	if err := l.Store.FenceExpired(ctx); err != nil {
		return err
	}
	_, err := l.replayFenced(ctx)
	return err
}
