package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"footprints/persistence"
	"footprints/persistence/journal"
	"footprints/persistence/writebehind"
)

type drainCommand struct {
	Lost string `env:"-" placeholder:"NODE" help:"Retire this node, whose data directory is gone for good, with whatever it had not flushed."`
	databaseFlags
}

func (c *drainCommand) Run(ctx context.Context, logger *slog.Logger) error {
	if c.Lost != "" {
		return c.withExistingStore(ctx, logger, func(store *persistence.Store) error { return c.retireLost(ctx, store, logger) })
	}
	if c.DataDir == "" {
		return errors.New("--data-dir must name the data directory to drain, or --lost a node that has lost its own")
	}
	if !journal.Exists(journalPath(c.DataDir)) {
		return fmt.Errorf("--data-dir: %s holds no journal; it was never served, or is drained already", c.DataDir)
	}
	return c.with(ctx, logger, exclusive, func(db *database) error {
		if err := db.CheckSchema(ctx); err != nil {
			return fmt.Errorf("--database-url must name the database that the node served: %w", err)
		}
		node, err := db.drainJournal(ctx, logger)
		if err == nil {
			fmt.Printf("Node %s is drained and retired.\n", node)
		}
		return err
	})
}

func (c *drainCommand) retireLost(ctx context.Context, store *persistence.Store, logger *slog.Logger) error {
	if err := store.CheckSchema(ctx); err != nil {
		return fmt.Errorf("--database-url must name the database that the node served: %w", err)
	}
	if err := writebehind.RetireLost(ctx, store, c.Lost, logger); err != nil {
		return fmt.Errorf("--lost: %w", err)
	}
	fmt.Printf("Node %s is retired. Anything that only its disk held is lost.\n", c.Lost)
	return nil
}
