package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"

	"footprints/internal/localpg"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// databaseFlags say where the data is. Every command but version has them.
type databaseFlags struct {
	DatabaseURL     string `env:"FOOTPRINTS_DATABASE_URL,DATABASE_URL" placeholder:"URL" group:"Data" help:"Postgres 15 or later. Without it, a private Postgres runs under the data directory."`
	DatabaseURLFile string `placeholder:"FILE" group:"Data" help:"Read --database-url from a file."`
	DataDir         string `placeholder:"DIR" group:"Data" help:"Holds the journal and the private Postgres. Default: footprints in your state directory."`
}

// database is an open Store, and all that had to be started or locked for it.
type database struct {
	*persistence.Store
	dir     string
	closers []func() error
}

// withStore runs a tool that leaves the journal alone, and so may run beside a server.
func (f *databaseFlags) withStore(ctx context.Context, logger *slog.Logger, fn func(*persistence.Store) error) error {
	return f.with(ctx, logger, false, func(db *database) error { return fn(db.Store) })
}

// with runs fn on the database. An exclusive user also has the data directory to itself.
func (f *databaseFlags) with(ctx context.Context, logger *slog.Logger, exclusive bool, fn func(*database) error) error {
	db := &database{}
	err := db.open(ctx, f, logger, exclusive)
	if err == nil {
		err = fn(db)
	}
	for _, closer := range slices.Backward(db.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (db *database) open(ctx context.Context, f *databaseFlags, logger *slog.Logger, exclusive bool) error {
	url, err := readSecret("database-url", f.DatabaseURLFile, f.DatabaseURL)
	if err != nil {
		return err
	}
	if exclusive || url == "" {
		if db.dir, err = f.dataDir(); err != nil {
			return err
		}
	}
	private := filepath.Join(db.dir, "postgres")
	if url == "" && !exclusive {
		url, _ = localpg.Attach(ctx, private)
	}
	if exclusive || url == "" {
		if err := db.lock(); err != nil {
			return fmt.Errorf("--data-dir: %w", err)
		}
	}
	if url == "" {
		server, err := localpg.Start(ctx, private, logger)
		if err != nil {
			return err
		}
		url, db.closers = server.URL(), append(db.closers, server.Stop)
	}
	if db.Store, err = persistence.Open(ctx, url); err != nil {
		return fmt.Errorf("--database-url: %w", err)
	}
	db.closers = append(db.closers, func() error { db.Close(); return nil })
	return nil
}

func (f *databaseFlags) dataDir() (string, error) {
	if f.DataDir != "" {
		return filepath.Abs(f.DataDir)
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "footprints"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("--data-dir is needed, since %w", err)
	}
	return filepath.Join(home, ".local", "state", "footprints"), nil
}

func (db *database) lock() error {
	if err := os.MkdirAll(db.dir, 0o700); err != nil {
		return err
	}
	lock := flock.New(filepath.Join(db.dir, "lock"))
	locked, err := lock.TryLock()
	if err == nil && !locked {
		return fmt.Errorf("%s is in use by another footprints process", db.dir)
	}
	db.closers = append(db.closers, lock.Unlock)
	return err
}

func journalPath(dataDir string) string { return filepath.Join(dataDir, "journal") }

func (db *database) openJournal(ctx context.Context) (*journal.Dir, error) {
	id, err := db.DatabaseID(ctx)
	if err != nil {
		return nil, err
	}
	return journal.OpenDir(journalPath(db.dir), id)
}

// prepareSchema applies the pending migrations, or only checks that there are none.
func prepareSchema(ctx context.Context, store *persistence.Store, migrate bool, logger *slog.Logger) error {
	if err := store.CheckSchema(ctx); err == nil || !migrate {
		return err
	}
	applied, err := store.MigrateUp(ctx)
	for _, name := range applied {
		logger.Info("applied a migration", "name", name)
	}
	return err
}
