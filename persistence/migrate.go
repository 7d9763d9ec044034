package persistence

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"footprints/migrations"
)

// migrationLock is "footprin" in ASCII.
const migrationLock int64 = 0x666f6f747072696e

// Migration is one step of the schema.
type Migration struct {
	Name      string
	AppliedAt time.Time // zero while pending
}

// MigrateUp applies the pending migrations, and returns their names.
func (s *Store) MigrateUp(ctx context.Context) (applied []string, err error) {
	err = s.migrate(ctx, func(p *goose.Provider) error {
		results, err := p.Up(ctx)
		for _, r := range results {
			applied = append(applied, r.Source.Path)
		}
		return err
	})
	return applied, err
}

// MigrateDown undoes every migration, which deletes all data, and returns their names.
func (s *Store) MigrateDown(ctx context.Context) (undone []string, err error) {
	err = s.migrate(ctx, func(p *goose.Provider) error {
		if version, err := p.GetDBVersion(ctx); err != nil || version == 0 {
			return err
		}
		var live int
		if err := s.control.QueryRow(ctx, `SELECT count(*) FROM footprints.nodes WHERE `+nodeIsLive).Scan(&live); err != nil {
			return err
		}
		if live > 0 {
			return fmt.Errorf("%d running server(s) use this database: stop them first", live)
		}
		results, err := p.DownTo(ctx, 0)
		for _, r := range results {
			undone = append(undone, r.Source.Path)
		}
		return err
	})
	return undone, err
}

// Migrations lists every migration that this version knows. It changes nothing, and fails on a
// schema that is newer than this version.
func (s *Store) Migrations(ctx context.Context) ([]Migration, error) {
	appliedAt := map[int64]time.Time{}
	var exists bool
	if err := s.control.QueryRow(ctx, `SELECT to_regclass('footprints.migrations') IS NOT NULL`).Scan(&exists); err != nil {
		return nil, err
	}
	if exists {
		var (
			version int64
			at      time.Time
		)
		rows, _ := s.control.Query(ctx, `SELECT version_id, tstamp::timestamptz FROM footprints.migrations WHERE version_id > 0`)
		if _, err := pgx.ForEachRow(rows, []any{&version, &at}, func() error { appliedAt[version] = at; return nil }); err != nil {
			return nil, err
		}
	}
	files, err := migrations.Files.ReadDir(".")
	if err != nil {
		return nil, err
	}
	list := make([]Migration, len(files))
	for i, file := range files {
		version, err := goose.NumericComponent(file.Name())
		if err != nil {
			return nil, err
		}
		list[i] = Migration{Name: file.Name(), AppliedAt: appliedAt[version]}
		delete(appliedAt, version)
	}
	for version := range appliedAt {
		return nil, fmt.Errorf("the database has migration %d, which this version of Footprints is too old to know: upgrade it", version)
	}
	return list, nil
}

// CheckSchema fails unless the schema is the one that this version was built for.
func (s *Store) CheckSchema(ctx context.Context) error {
	list, err := s.Migrations(ctx)
	for _, m := range list {
		if m.AppliedAt.IsZero() {
			return fmt.Errorf("migration %s is pending: run `footprints migrate up`", m.Name)
		}
	}
	return err
}

// migrate runs fn while a transaction on another connection holds the lock. goose's own lock
// belongs to a session, which a pooler in transaction mode does not give us.
func (s *Store) migrate(ctx context.Context, fn func(*goose.Provider) error) error {
	return pgx.BeginFunc(ctx, s.bulk, func(lock pgx.Tx) error {
		_, err := lock.Exec(ctx, `SELECT set_config('idle_in_transaction_session_timeout', '0', true), pg_advisory_xact_lock($1)`, migrationLock)
		if err != nil {
			return err
		}
		if _, err := s.Migrations(ctx); err != nil {
			return err
		}
		// IF NOT EXISTS would need the right to create schemas even when an administrator has made this one.
		_, err = s.control.Exec(ctx, `DO $$ BEGIN IF to_regnamespace('footprints') IS NULL THEN CREATE SCHEMA footprints; END IF; END $$`)
		if err != nil {
			return err
		}
		db := stdlib.OpenDBFromPool(s.control)
		provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("footprints.migrations"))
		if err == nil {
			err = fn(provider)
		}
		return errors.Join(err, db.Close())
	})
}
