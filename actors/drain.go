package actors

import (
	"context"
	"log/slog"
	"time"

	"footprints/persistence"
	"footprints/persistence/journal"
	"footprints/persistence/writebehind"
)

// Drain flushes the journal of a node that will not return, frees its leases and deletes the journal.
func Drain(ctx context.Context, store *persistence.Store, dir *journal.Dir, logger *slog.Logger) error {
	store.Identify(dir.ID(), "drain")
	steady, err := store.ClusterTime(ctx)
	if err != nil {
		return err
	}
	log, err := writebehind.Open(ctx, writebehind.Config{
		Store: store, Dir: dir, Logger: logger, Patience: time.Minute,
		ClusterTime: func() time.Duration { return steady }, OnFailure: func(error) {},
	})
	if err != nil {
		return err
	}
	if err := log.Close(); err != nil {
		return err
	}
	if err := store.Retire(ctx, dir.ID()); err != nil {
		return err
	}
	return dir.Retire()
}
