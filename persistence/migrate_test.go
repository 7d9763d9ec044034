package persistence

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/pressly/goose/v3"

	"footprints/internal/testkit/pgtest"
	"footprints/migrations"
)

// Each write of a server built for migration 2 has a statement like one of these.
const (
	oldRenewal = `INSERT INTO footprints.nodes (journal, run, address, cluster_key, state, started_at, renewed_at, expires_at, steady, flushed)
		VALUES ('old', 'run', '', '', 'serving', now(), now(), now() + interval '%s', 0, 0)
		ON CONFLICT (journal) DO UPDATE SET renewed_at = excluded.renewed_at, expires_at = excluded.expires_at`
	oldPartitionLock = `SELECT FROM footprints.partitions WHERE number = 7 FOR UPDATE`
	oldRetirement    = `UPDATE footprints.leases SET journal = NULL, run = NULL WHERE journal = 'old'`
	oldKeyExpiry     = `SELECT steady FROM footprints.nodes`
	oldPruning       = `UPDATE footprints.meta SET pruned_version = 1`
)

// databaseAtMigration2 is migrated as the servers of that time did it.
func databaseAtMigration2(t *testing.T) string {
	t.Helper()
	url := pgtest.URL(t)
	pgtest.Exec(t, url, `CREATE SCHEMA footprints`)
	config, err := pgx.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	db := stdlib.OpenDB(*config)
	defer db.Close()
	provider, err := goose.NewProvider(goose.DialectPostgres, db, migrations.Files, goose.WithTableName("footprints.migrations"))
	if err == nil {
		_, err = provider.UpTo(t.Context(), 2)
	}
	if err != nil {
		t.Fatal(err)
	}
	return url
}

func expectMigration(t *testing.T, url string, want int) {
	t.Helper()
	if pgtest.Exec(t, url, fmt.Sprint(`SELECT FROM footprints.migrations HAVING max(version_id) = `, want)) != 1 {
		t.Errorf("the database is not at migration %d", want)
	}
}

func TestMigratorsTakeTurnsBehindASmallPool(t *testing.T) {
	t.Parallel()
	for _, poolSize := range []int{3, 1} {
		url := pgtest.ThroughPgBouncerOf(t, pgtest.URL(t), poolSize)
		ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
		defer cancel()
		var (
			migrators sync.WaitGroup
			worked    atomic.Int64
		)
		for _, s := range []*Store{openStore(t, url), openStore(t, url), openStore(t, url)} {
			migrators.Go(func() {
				applied, err := s.MigrateUp(ctx)
				if err != nil {
					t.Errorf("with a pool of %d: %v", poolSize, err)
				}
				worked.Add(int64(min(len(applied), 1)))
			})
		}
		migrators.Wait()
		if err := openStore(t, url).CheckSchema(t.Context()); err != nil || worked.Load() != 1 {
			t.Fatalf("with a pool of %d, %d migrators did the work: %v", poolSize, worked.Load(), err)
		}
	}
}

func TestAFailedUpgradeChangesNothing(t *testing.T) {
	t.Parallel()
	url := databaseAtMigration2(t)
	pgtest.Exec(t, url, `CREATE TABLE footprints.partition_locks ()`)
	before := pgtest.Exec(t, url, `SELECT FROM information_schema.columns WHERE table_schema = 'footprints'`)
	if applied, err := openStore(t, url).MigrateUp(t.Context()); err == nil || len(applied) > 0 {
		t.Fatalf("applied %q, with the error %v", applied, err)
	}
	expectMigration(t, url, 2)
	if after := pgtest.Exec(t, url, `SELECT FROM information_schema.columns WHERE table_schema = 'footprints'`); after != before {
		t.Errorf("the schema went from %d columns to %d", before, after)
	}
}

func TestAnUpgradeIsRefusedWhileAnOldServerRenews(t *testing.T) {
	t.Parallel()
	url := databaseAtMigration2(t)
	s, renewal := openStore(t, url), fmt.Sprintf(oldRenewal, "1 hour")
	pgtest.Exec(t, url, renewal)
	result := make(chan error, 1)
	go func() {
		_, err := s.MigrateUp(t.Context())
		result <- err
	}()
	for len(result) == 0 {
		pgtest.Exec(t, url, renewal)
		time.Sleep(50 * time.Millisecond)
	}
	if err := <-result; err == nil || !strings.Contains(err.Error(), "node old runs an earlier version") {
		t.Errorf("got %v", err)
	}
	expectMigration(t, url, 2)
}

func TestAnUpgradeWaitsOutAFrozenOldServerAndFencesIt(t *testing.T) {
	t.Parallel()
	url := databaseAtMigration2(t)
	pgtest.Exec(t, url, fmt.Sprintf(oldRenewal, "1 second"))
	frozen, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer frozen.Close(t.Context())
	if _, err := frozen.Exec(t.Context(), `BEGIN; SET LOCAL application_name = 'footprints old run'; `+oldPartitionLock); err != nil {
		t.Fatal(err)
	}

	reader, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer reader.Close(t.Context())
	if _, err := reader.Exec(t.Context(), `BEGIN; TABLE footprints.leases`); err != nil {
		t.Fatal(err)
	}

	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if _, err := openStore(t, url).MigrateUp(ctx); err != nil {
		t.Fatal(err)
	}
	if pgtest.Exec(t, url, `SELECT FROM footprints.nodes WHERE expires_at < now()`) != 1 {
		t.Error("the upgrade did not wait for the lease")
	}
	if _, err := frozen.Exec(ctx, `COMMIT`); err == nil {
		t.Error("the write that was under way could commit")
	}
	thawed, err := pgx.Connect(ctx, url)
	if err != nil {
		t.Fatal(err)
	}
	defer thawed.Close(ctx)
	for _, sql := range []string{fmt.Sprintf(oldRenewal, "1 hour"), oldPartitionLock, oldRetirement, oldKeyExpiry, oldPruning} {
		if _, err := thawed.Exec(ctx, sql); err == nil || !strings.Contains(err.Error(), "does not exist") {
			t.Errorf("%s: %v", sql, err)
		}
	}
}

func TestMigrationsWaitForEachOtherPastTheDatabasesTimeouts(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	other, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := other.Exec(t.Context(), `SELECT pg_advisory_lock($1)`, migrationLock); err != nil {
		t.Fatal(err)
	}
	s := openStore(t, withShortTimeouts(t, url))
	time.AfterFunc(pastTheTimeouts, func() { _ = other.Close(context.Background()) })
	if _, err := s.MigrateUp(t.Context()); err != nil {
		t.Fatal(err)
	}
}

func TestMigratingDownAndUpGivesANewDatabase(t *testing.T) {
	t.Parallel()
	n := newTestNode(t, pgtest.URL(t), "a").join()
	before := n.renew(Renewal{}).Database
	if _, err := n.store.MigrateDown(t.Context()); err == nil {
		t.Fatal("the tables of a live server were dropped")
	}
	n.expire()
	if _, err := n.store.MigrateDown(t.Context()); err != nil {
		t.Fatal(err)
	}
	if left := pgtest.Exec(t, n.url, `SELECT FROM pg_tables WHERE schemaname = 'footprints' AND tablename <> 'migrations'`); left > 0 {
		t.Errorf("%d tables are left", left)
	}
	if _, err := n.store.MigrateUp(t.Context()); err != nil {
		t.Fatal(err)
	}
	if after := n.renew(Renewal{}).Database; after == before {
		t.Errorf("the new tables have the old id %s", after)
	}
}
