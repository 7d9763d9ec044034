package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"time"

	"footprints/internal/archive"
	"footprints/persistence"
)

type exportCommand struct {
	File string   `arg:"" optional:"" default:"-" help:"Where to write. Default: standard output."`
	Wait duration `env:"-" default:"7s" help:"If servers are running, give them this long to flush first. Keep it above their --flush-interval."`
	databaseFlags
}

func (c *exportCommand) Run(ctx context.Context, logger *slog.Logger) error {
	return c.withStore(ctx, logger, func(store *persistence.Store) error {
		if err := prepareSchema(ctx, store, false, logger); err != nil {
			return err
		}
		var contents archive.Contents
		err := writeWhole(c.File, func(w io.Writer) (err error) {
			if err = c.awaitFlushes(ctx, store, logger); err == nil {
				contents, err = archive.Write(ctx, store, w, time.Now())
			}
			return err
		})
		if err == nil {
			fmt.Fprintf(os.Stderr, "Exported %s.\n", describe(contents))
		}
		return err
	})
}

// awaitFlushes goes by the clock, since Postgres cannot tell a server with nothing to flush from one that has yet to.
func (c *exportCommand) awaitFlushes(ctx context.Context, store *persistence.Store, logger *slog.Logger) error {
	members, err := store.UnstoppedMembers(ctx)
	if err != nil || len(members) == 0 {
		return err
	}
	if c.Wait.Duration > 0 && slices.ContainsFunc(members, func(m persistence.Member) bool { return m.Live }) {
		logger.Info("waiting for the running servers to flush", "wait", c.Wait.Duration)
		select {
		case <-time.After(c.Wait.Duration):
		case <-ctx.Done():
		}
		members, err = store.UnstoppedMembers(ctx)
	}
	for _, m := range members {
		if !m.Live {
			logger.Warn("a server did not stop cleanly; the export lacks what is in its journal until that is served or drained", "node", m.Journal)
		}
	}
	return err
}

// writeWhole replaces a file only once the new one is complete and on disk, so a failed backup spares the last good one.
func writeWhole(path string, write func(io.Writer) error) error {
	if path == "-" {
		return write(os.Stdout)
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file; to write to it, redirect standard output", path)
	}
	file, err := os.CreateTemp(filepath.Dir(path), filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	if err = errors.Join(write(file), file.Sync(), file.Close()); err == nil {
		err = os.Rename(file.Name(), path)
	}
	if err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	return nil
}
