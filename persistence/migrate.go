package persistence

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"footprints/migrations"
)

const (
	// migrationLock is "footprin" in ASCII.
	migrationLock int64 = 0x666f6f747072696e
	// minSharedSchema is the earliest migration whose servers can run beside this version.
	minSharedSchema = 7
)

// MigrateUp applies all the pending migrations or none, and returns their names.
// It refuses while a server that could not work with the new schema is running.
func (s *Store) MigrateUp(ctx context.Context) (applied []string, err error) {
	err = WaitOutConflicts(ctx, func() (err error) {
		applied, err = s.migrate(ctx, func(conn *pgx.Conn, p *goose.Provider, version int64) ([]*goose.MigrationResult, error) {
			if version > 0 && version < minSharedSchema {
				if err := excludeOldServers(ctx, conn); err != nil {
					return nil, err
				}
			}
			return p.Up(ctx)
		})
		return err
	}, nil)
	return applied, err
}

// MigrateDown undoes every migration, which deletes all data, and returns their names.
func (s *Store) MigrateDown(ctx context.Context) (undone []string, err error) {
	return s.migrate(ctx, func(conn *pgx.Conn, p *goose.Provider, version int64) ([]*goose.MigrationResult, error) {
		if version == 0 {
			return nil, nil
		}
		live, err := lockLiveNodes(ctx, conn)
		if err != nil {
			return nil, err
		}
		if len(live) > 0 {
			return nil, fmt.Errorf("%d running server(s) use this database: stop them first", len(live))
		}
		return p.DownTo(ctx, 0)
	})
}

// lockLiveNodes keeps every node from joining or renewing until the transaction ends. It works on every version of the schema.
func lockLiveNodes(ctx context.Context, conn *pgx.Conn) ([]Node, error) {
	if _, err := conn.Exec(ctx, `LOCK footprints.nodes IN EXCLUSIVE MODE`); err != nil {
		return nil, err
	}
	rows, _ := conn.Query(ctx, `SELECT journal, state, renewed_at FROM footprints.nodes WHERE `+nodeIsLive+` ORDER BY journal`)
	return pgx.CollectRows(rows, pgx.RowToStructByNameLax[Node])
}

// excludeOldServers fails if one is running. One that is frozen or cut off may have left transactions open, whose locks
// would hold up the upgrade, so it ends those. Tools such as pg_dump give their own name, and are waited for.
func excludeOldServers(ctx context.Context, conn *pgx.Conn) error {
	live, err := lockLiveNodes(ctx, conn)
	if err != nil {
		return err
	}
	if len(live) > 0 {
		return &ConflictError{live[0], fmt.Sprintf("node %s runs an earlier version of Footprints, which cannot work with the new schema: "+
			"stop every server of that version (%d running), then try again; nothing was changed", live[0].Journal, len(live))}
	}
	_, err = conn.Exec(ctx, `DO $$ BEGIN
		PERFORM FROM (`+endWrites+`EXISTS (SELECT FROM footprints.nodes WHERE state <> 'stopped')
			AND (application_name = current_setting('application_name') OR starts_with(application_name, 'footprints '))
			AND pid IN (SELECT pid FROM pg_locks JOIN pg_class ON oid = relation WHERE relnamespace = 'footprints'::regnamespace)) AS ended;
		EXCEPTION WHEN insufficient_privilege THEN END $$`)
	return err
}

// migration runs goose, given the latest migration that is applied.
type migration func(conn *pgx.Conn, p *goose.Provider, version int64) ([]*goose.MigrationResult, error)

// migrate runs fn in one transaction on one connection, which also holds the lock that makes migrators take turns.
// An upgrade that fails so leaves the schema that the old version needs, and a pooler of any size will do.
func (s *Store) migrate(ctx context.Context, fn migration) (names []string, err error) {
	opened, err := stdlib.GetConnector(*s.control.Config().ConnConfig).Connect(ctx)
	if err != nil {
		return nil, err
	}
	defer opened.Close()
	conn := opened.(*stdlib.Conn)
	db := sql.OpenDB(openTransaction{conn, conn, conn})
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("footprints.migrations"))
	if err != nil {
		return nil, err
	}

	var results []*goose.MigrationResult
	err = pgx.BeginTxFunc(ctx, conn.Conn(), pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(pgx.Tx) error {
		if err := lockSchema(ctx, conn.Conn()); err != nil {
			return err
		}
		version, err := provider.GetDBVersion(ctx)
		if err == nil {
			results, err = fn(conn.Conn(), provider, version)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for _, r := range results {
		names = append(names, r.Source.Path)
	}
	return names, nil
}

// lockSchema waits for other migrators, checks that this version knows the schema, and creates it if there is none.
func lockSchema(ctx context.Context, conn *pgx.Conn) error {
	// IF NOT EXISTS would need the right to create schemas even when an administrator has made this one.
	_, err := conn.Exec(ctx, fmt.Sprintf(`SELECT %s; SELECT pg_advisory_xact_lock(%d); SET LOCAL lock_timeout = '1min';
		DO $$ BEGIN IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'footprints') THEN CREATE SCHEMA footprints; END IF; END $$`,
		noTimeouts, migrationLock))
	if err == nil {
		_, err = listMigrations(ctx, conn)
	}
	return err
}

// openTransaction is a database/sql connector whose one connection is already in a transaction.
// What goose takes for its own transactions, one for each migration, become parts of that one.
type openTransaction struct {
	driver.Conn
	driver.ExecerContext
	driver.QueryerContext
}

func (t openTransaction) Connect(context.Context) (driver.Conn, error) { return t, nil }
func (openTransaction) Driver() driver.Driver                          { return stdlib.GetDefaultDriver() }
func (t openTransaction) Begin() (driver.Tx, error)                    { return t, nil }
func (openTransaction) Commit() error                                  { return nil }
func (openTransaction) Rollback() error                                { return nil }
func (openTransaction) Close() error                                   { return nil }
