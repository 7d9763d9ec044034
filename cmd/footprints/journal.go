package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"footprints/persistence/journal"
	"footprints/persistence/writebehind"
)

// outsideMarker is the file by which a data directory remembers that it was last used with --database-url.
const outsideMarker = "uses-outside-postgres"

// journalFlags choose where a server keeps its journal.
type journalFlags struct {
	Journal string `placeholder:"disk|postgres" group:"Data" help:"Where a write is made durable before it is answered. Default: disk, or postgres in a cluster."`
}

// inPostgres checks the flag, and reports whether the journal is in Postgres.
func (f *journalFlags) inPostgres(clustered bool) (bool, error) {
	switch {
	case f.Journal != "" && f.Journal != "disk" && f.Journal != "postgres":
		return false, errors.New("--journal must be disk or postgres")
	case f.Journal == "disk" && clustered:
		return false, errors.New("--journal disk cannot go with --cluster-listen: a node's successor must be able to read its journal")
	}
	return clustered || f.Journal == "postgres", nil
}

func journalPath(dataDir string) string { return filepath.Join(dataDir, "journal") }

// journalForServing returns the disk journal. For the Postgres journal it returns nil, once it has drained any disk journal that was left.
func (db *database) journalForServing(ctx context.Context, inPostgres bool, logger *slog.Logger) (*journal.Dir, error) {
	if !inPostgres {
		return db.openJournal(ctx)
	}
	left, err := db.hasDiskJournal(ctx)
	if err != nil || !left {
		return nil, err
	}
	node, err := db.drainJournal(ctx, logger)
	if err == nil {
		logger.Info("drained the disk journal, since the journal is now in Postgres", "node", node, "data_dir", db.dir)
	}
	return nil, err
}

// hasDiskJournal leaves alone a journal for another database in the default directory, which nobody asked this server to use.
func (db *database) hasDiskJournal(ctx context.Context) (bool, error) {
	dir, err := db.flags.dataDir()
	if db.flags.DataDir != "" {
		return err == nil && journal.Exists(journalPath(dir)), err
	}
	if err != nil {
		return false, nil //nolint:nilerr // without a home there is no default directory, and so no journal in it
	}
	id, err := db.DatabaseID(ctx)
	return err == nil && journal.BelongsTo(journalPath(dir), id), err
}

// drainJournal replays and deletes the disk journal, and returns its node's id.
func (db *database) drainJournal(ctx context.Context, logger *slog.Logger) (node string, err error) {
	dir, err := db.openJournal(ctx)
	if err != nil {
		return "", err
	}
	return dir.ID(), writebehind.Drain(ctx, db.Store, dir, logger)
}

func (db *database) openJournal(ctx context.Context) (*journal.Dir, error) {
	if err := db.lock(); err != nil {
		return nil, err
	}
	id, err := db.DatabaseID(ctx)
	if err != nil {
		return nil, err
	}
	dir, err := journal.OpenDir(journalPath(db.dir), id)
	if err != nil {
		return nil, err
	}
	dir.FS = machine.fs
	marker := filepath.Join(db.dir, outsideMarker)
	if db.private {
		return dir, os.RemoveAll(marker)
	}
	return dir, os.WriteFile(marker, nil, 0o600)
}
