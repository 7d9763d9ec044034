package stack

import (
	"context"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// Database is one database of the lab's Postgres.
type Database struct {
	URL  string
	name string
	lab  *Lab
}

// NewDatabase creates a copy of template, which must be unused, or an empty database if that is nil.
func (l *Lab) NewDatabase(ctx context.Context, template *Database) (*Database, error) {
	l.databases++
	db, from := l.database(fmt.Sprint("bench", l.databases)), "template0"
	if template != nil {
		from = template.name
	}
	// A file copy ends with a checkpoint, so no stack inherits another's dirty pages.
	return db, l.admin().run(ctx, "CREATE DATABASE "+db.name+" STRATEGY file_copy TEMPLATE "+from)
}

func (l *Lab) admin() *Database { return l.database("postgres") }

func (l *Lab) database(name string) *Database {
	return &Database{URL: strings.Replace(l.postgres.URL(), "/postgres?", "/"+name+"?", 1), name: name, lab: l}
}

// PostgresVersion is as "15.4".
func (l *Lab) PostgresVersion(ctx context.Context) (version string, err error) {
	err = l.admin().run(ctx, "SELECT split_part(current_setting('server_version'), ' ', 1)", &version)
	return version, err
}

// WriteTransactions counts the transaction ids given out so far. Only a transaction that writes or locks rows takes one.
func (l *Lab) WriteTransactions(ctx context.Context) (n int64, err error) {
	err = l.admin().run(ctx, "SELECT pg_snapshot_xmax(pg_current_snapshot())::text::bigint", &n)
	return n, err
}

// Drop deletes the database. What it fails to delete goes with the lab.
func (d *Database) Drop(ctx context.Context) {
	_ = d.lab.admin().run(ctx, "DROP DATABASE "+d.name+" WITH (FORCE)")
}

// Vacuum does now what autovacuum would otherwise do in the middle of a measurement.
func (d *Database) Vacuum(ctx context.Context) error { return d.run(ctx, "VACUUM (ANALYZE)") }

// Entries counts the stored pairs of space and visitor, for Footprints or for a peer.
func (d *Database) Entries(ctx context.Context) (n int64, err error) {
	err = d.run(ctx, "SELECT count(*) FROM visitors", &n)
	return n, err
}

// EstimateEntries reads no table, so it may be asked under load. It lags by some seconds.
func (d *Database) EstimateEntries(ctx context.Context) (n int64, err error) {
	err = d.run(ctx, "SELECT n_tup_ins - n_tup_del FROM pg_stat_user_tables WHERE relid = 'visitors'::regclass", &n)
	return n, err
}

// JournalTableBytes is the size of the table, with its index, that holds the journal in Postgres.
func (d *Database) JournalTableBytes(ctx context.Context) (n int64, err error) {
	err = d.run(ctx, `SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables WHERE relname = 'journal_frames'`, &n)
	return n, err
}

// run connects for one statement, so that the benchmark keeps no backend among those that it meters.
func (d *Database) run(ctx context.Context, sql string, into ...any) error {
	conn, err := pgx.Connect(ctx, d.URL+"&search_path=footprints,public")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	if len(into) > 0 {
		err = conn.QueryRow(ctx, sql).Scan(into...)
	} else {
		_, err = conn.Exec(ctx, sql)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", sql, err)
	}
	return nil
}
