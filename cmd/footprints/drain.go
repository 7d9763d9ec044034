package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"footprints/actors"
	"footprints/persistence/journal"
)

type drainCommand struct{ databaseFlags }

func (c *drainCommand) Run(ctx context.Context, logger *slog.Logger) error {
	if c.DataDir == "" {
		return errors.New("--data-dir must name the data directory to drain")
	}
	if !journal.Exists(journalPath(c.DataDir)) {
		return fmt.Errorf("--data-dir: %s holds no journal; it was never served, or is drained already", c.DataDir)
	}
	return c.with(ctx, logger, true, func(db *database) error {
		if err := db.CheckSchema(ctx); err != nil {
			return fmt.Errorf("--database-url must name the database that the node served: %w", err)
		}
		dir, err := db.openJournal(ctx)
		if err != nil {
			return err
		}
		if err := actors.Drain(ctx, db.Store, dir, logger); err != nil {
			return err
		}
		fmt.Printf("Node %s is drained and retired.\n", dir.ID())
		return nil
	})
}
