package persistence

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/pressly/goose/v3"

	"footprints/migrations"
)

// Migration is one step of the schema.
type Migration struct {
	Name      string
	AppliedAt time.Time // zero while pending
}

// Migrations lists every migration that this version knows. It changes nothing, and fails on a
// schema that is newer than this version.
func (s *Store) Migrations(ctx context.Context) ([]Migration, error) {
	conn, err := s.control.acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer conn.Release()
	return listMigrations(ctx, conn.Conn())
}

func listMigrations(ctx context.Context, conn *pgx.Conn) ([]Migration, error) {
	appliedAt := map[int64]time.Time{}
	var exists bool
	if err := conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_tables WHERE schemaname = 'footprints' AND tablename = 'migrations')`).Scan(&exists); err != nil {
		return nil, err
	}
	if exists {
		var (
			version int64
			at      time.Time
		)
		rows, _ := conn.Query(ctx, `SELECT version_id, tstamp::timestamptz FROM footprints.migrations WHERE version_id > 0`)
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
