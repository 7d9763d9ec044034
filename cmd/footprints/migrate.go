package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"footprints/persistence"
)

type migrateCommand struct {
	Up     migrateUpCommand     `cmd:"" help:"Apply the pending migrations."`
	Status migrateStatusCommand `cmd:"" help:"List the migrations, applied and pending."`
	Down   migrateDownCommand   `cmd:"" help:"Undo every migration, which deletes all data."`
}

type migrateUpCommand struct{ databaseFlags }

func (c *migrateUpCommand) Run(ctx context.Context, logger *slog.Logger) error {
	return c.withStore(ctx, logger, func(store *persistence.Store) error {
		applied, err := store.MigrateUp(ctx)
		return reportMigrations("applied", applied, err)
	})
}

type migrateStatusCommand struct{ databaseFlags }

func (c *migrateStatusCommand) Run(ctx context.Context, logger *slog.Logger) error {
	return c.withStore(ctx, logger, func(store *persistence.Store) error {
		list, err := store.Migrations(ctx)
		for _, m := range list {
			if m.AppliedAt.IsZero() {
				fmt.Println(m.Name, "pending")
			} else {
				fmt.Println(m.Name, "applied", m.AppliedAt.UTC().Format(time.RFC3339))
			}
		}
		return err
	})
}

type migrateDownCommand struct {
	databaseFlags
	Yes bool `env:"-" help:"Confirm that all data is to be deleted."`
}

func (c *migrateDownCommand) Run(ctx context.Context, logger *slog.Logger) error {
	if !c.Yes {
		return errors.New("migrate down deletes all visits; add --yes to confirm")
	}
	return c.withStore(ctx, logger, func(store *persistence.Store) error {
		undone, err := store.MigrateDown(ctx)
		return reportMigrations("undone", undone, err)
	})
}

func reportMigrations(verb string, names []string, err error) error {
	for _, name := range names {
		fmt.Println(name, verb)
	}
	if len(names) == 0 && err == nil {
		fmt.Println("Nothing to do.")
	}
	return err
}
