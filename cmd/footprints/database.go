package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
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
	DataDir         string `placeholder:"DIR" group:"Data" help:"Holds the disk journal and the private Postgres. Default: footprints in your state directory."`
}

// database is an open Store, and all that had to be started or locked for it.
type database struct {
	*persistence.Store
	flags   *databaseFlags
	dir     string // the data directory, if it is in use
	locked  bool
	private bool // its Postgres runs under dir
	closers []func() error
}

// access is what a command may do with the data directory.
type access int

const (
	existingOnly access = iota // it may run beside a server, and has no use for a new, empty database
	mayCreate                  // it may run beside a server, and may create the private Postgres
	exclusive                  // it is the directory's only user, if it needs the directory at all
)

// withStore runs a tool that leaves the disk journal alone.
func (f *databaseFlags) withStore(ctx context.Context, logger *slog.Logger, fn func(*persistence.Store) error) error {
	return f.with(ctx, logger, mayCreate, func(db *database) error { return fn(db.Store) })
}

// withExistingStore is withStore for a tool that would only mislead if it ran on a new database.
func (f *databaseFlags) withExistingStore(ctx context.Context, logger *slog.Logger, fn func(*persistence.Store) error) error {
	return f.with(ctx, logger, existingOnly, func(db *database) error { return fn(db.Store) })
}

// with runs fn on the database.
func (f *databaseFlags) with(ctx context.Context, logger *slog.Logger, access access, fn func(*database) error) error {
	db := &database{flags: f}
	err := db.open(ctx, logger, access)
	if err == nil {
		err = fn(db)
	}
	for _, closer := range slices.Backward(db.closers) {
		err = errors.Join(err, closer())
	}
	return err
}

func (db *database) open(ctx context.Context, logger *slog.Logger, access access) error {
	url, err := readSecret("database-url", db.flags.DatabaseURLFile, db.flags.DatabaseURL)
	if err != nil {
		return err
	}
	if db.private = url == ""; db.private {
		if url, err = db.reachPrivate(ctx, logger, access); err != nil {
			return err
		}
	}
	if db.Store, err = persistence.Open(ctx, url); err != nil {
		return fmt.Errorf("--database-url: %w", err)
	}
	db.closers = append(db.closers, func() error { db.Close(); return nil })
	return nil
}

// reachPrivate returns the URL of the data directory's own Postgres, which it starts if need be.
func (db *database) reachPrivate(ctx context.Context, logger *slog.Logger, access access) (url string, err error) {
	if db.dir, err = db.flags.dataDir(); err != nil {
		return "", err
	}
	home := filepath.Join(db.dir, "postgres")
	hasPrivate, servedOutside := exists(home), exists(filepath.Join(db.dir, outsideMarker))
	switch {
	// A server may go back to a private Postgres that it had before. A tool cannot know which of the two is meant.
	case !hasPrivate && (servedOutside || journal.Exists(journalPath(db.dir))), servedOutside && access != exclusive:
		return "", fmt.Errorf("--database-url is needed, since %s belongs to a server that keeps its data in an outside Postgres; "+
			"for a private Postgres, use another --data-dir", db.dir)
	case !hasPrivate && access == existingOnly:
		return "", fmt.Errorf("--database-url is needed, since there is no private Postgres in %s", db.dir)
	}
	if access != exclusive {
		if url, _ = localpg.Attach(ctx, home); url != "" {
			return url, nil
		}
	}
	if err := db.lock(); err != nil {
		return "", err
	}
	server, err := localpg.Start(ctx, home, logger)
	if err != nil {
		return "", err
	}
	db.closers = append(db.closers, server.Stop)
	return server.URL(), nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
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

// lock takes the data directory for this process alone, and creates it if need be.
func (db *database) lock() (err error) {
	if db.locked {
		return nil
	}
	if db.dir, err = db.flags.dataDir(); err != nil {
		return err
	}
	if err := os.MkdirAll(db.dir, 0o700); err != nil {
		return fmt.Errorf("--data-dir: %w", err)
	}
	lock := flock.New(filepath.Join(db.dir, "lock"))
	if db.locked, err = lock.TryLock(); err != nil {
		return fmt.Errorf("--data-dir: %w", err)
	}
	if !db.locked {
		return fmt.Errorf("--data-dir: %s is in use by another footprints process", db.dir)
	}
	db.closers = append(db.closers, lock.Unlock)
	return nil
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
