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
	"footprints/persistence/writebehind"
)

type exportCommand struct {
	File string   `arg:"" optional:"" default:"-" help:"Where to write. Default: standard output."`
	Wait duration `env:"-" default:"2m" help:"Fail if the running servers have not flushed by then. 0s does not wait for them."`
	databaseFlags
}

func (c *exportCommand) Run(ctx context.Context, logger *slog.Logger) error {
	return c.withExistingStore(ctx, logger, func(store *persistence.Store) error {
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

// awaitFlushes returns once the running servers have flushed all that they had answered when it began,
// and what dead ones left in the Postgres journal has been replayed.
func (c *exportCommand) awaitFlushes(ctx context.Context, store *persistence.Store, logger *slog.Logger) error {
	began, err := store.ClusterTime(ctx)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(c.Wait.Duration); ; time.Sleep(100 * time.Millisecond) {
		members, err := store.UnstoppedNodes(ctx)
		if err != nil {
			return err
		}
		behind := slices.IndexFunc(members, func(m persistence.Node) bool { return m.Live && m.Flushed < began })
		if behind >= 0 && c.Wait.Duration > 0 {
			if time.Now().After(deadline) {
				return fmt.Errorf("node %s has not flushed within --wait %v; --wait 0s exports without its latest visits", members[behind].Journal, c.Wait)
			}
			continue
		}
		for _, m := range members {
			if !m.Live && !m.JournalInPostgres {
				logger.Warn("a server did not stop cleanly; the export lacks what is in its journal until that is served or drained", "node", m.Journal)
			}
		}
		return writebehind.ReplayAbandoned(ctx, store, logger)
	}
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
