package persistence

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"footprints/internal/visit"
)

// ErrInDoubt marks a commit that was sent and not answered: it may or may not have happened.
var ErrInDoubt = errors.New("Postgres did not confirm the transaction") //nolint:staticcheck // a proper noun

// ErrBusy marks work that never began, because all the connections for its kind stayed in use until its deadline.
var ErrBusy = errors.New("every connection to Postgres is in use")

// Every statement is written for one plan: a loop over index look-ups. Statistics lag far behind
// a table that grows by a million rows a minute, so the planner is not left to choose. Settings
// are made for each transaction, which is all that a pooler allows.
const pinPlans = `SELECT set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('jit', 'off', true), set_config('plan_cache_mode', 'force_generic_plan', true)`

// A writer is durable whatever the database's default, and cannot hold its locks for long if it hangs.
// It plans its joins afresh: a plan kept from when a table was nearly empty walks all of it for each key.
// Readers keep their plans, and so write their joins as LATERAL look-ups.
const writerSettings = `SELECT set_config('application_name', $1, true), set_config('statement_timeout', '0', true),
	set_config('lock_timeout', '0', true), set_config('idle_in_transaction_session_timeout', '30s', true),
	set_config('plan_cache_mode', 'force_custom_plan', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// tx is a transaction that sends its statements in as few round trips as it can: they wait in
// a queue until one's result is needed.
type tx struct {
	conn   *pgxpool.Conn
	queued *pgx.Batch
}

func (t *tx) queue(sql string, args ...any) *pgx.QueuedQuery { return t.queued.Queue(sql, args...) }

// scan queues a query whose one row goes to dest.
func (t *tx) scan(dest []any, sql string, args ...any) {
	t.queue(sql, args...).QueryRow(func(row pgx.Row) error { return row.Scan(dest...) })
}

// each queues a query that calls fn after each row has gone to dest.
func (t *tx) each(dest []any, fn func() error, sql string, args ...any) {
	t.queue(sql, args...).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, dest, fn)
		return err
	})
}

// send runs what is queued.
func (t *tx) send(ctx context.Context) error {
	batch := t.queued
	if batch.Len() == 0 {
		return nil
	}
	t.queued = &pgx.Batch{}
	return t.conn.SendBatch(ctx, batch).Close()
}

// acquire tells a wait behind other work from a wait for Postgres to accept a new connection.
func acquire(ctx context.Context, pool *pgxpool.Pool) (*pgxpool.Conn, error) {
	conn, err := pool.Acquire(ctx)
	if errors.Is(err, context.DeadlineExceeded) {
		if stat := pool.Stat(); stat.ConstructingConns() == 0 && stat.AcquiredConns() > 0 {
			return nil, fmt.Errorf("%w: %w", ErrBusy, err)
		}
	}
	return conn, err
}

// transact runs fn between begin and a commit that goes out with whatever fn leaves queued.
func transact(ctx context.Context, pool *pgxpool.Pool, begin string, fn func(*tx) error) error {
	conn, err := acquire(ctx, pool)
	if err != nil {
		return err
	}
	defer conn.Release() // which drops a connection that is still in a transaction
	t := &tx{conn: conn, queued: &pgx.Batch{}}
	t.queue(begin)
	t.queue(pinPlans)
	if err = fn(t); err == nil {
		t.queue("COMMIT")
		if err = t.send(ctx); err != nil {
			err = fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
	}
	if conn.Conn().IsClosed() && ctx.Err() == nil {
		pool.Reset() // Postgres went away, so the other connections are dead too
	}
	return err
}

// read runs fn on one snapshot.
func read(ctx context.Context, pool *pgxpool.Pool, fn func(*tx) error) error {
	return transact(ctx, pool, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", fn)
}

// write runs fn so that each statement sees all that was committed before it, locks waited for included.
func (s *Store) write(ctx context.Context, pool *pgxpool.Pool, fn func(*tx) error) error {
	err := transact(ctx, pool, "BEGIN ISOLATION LEVEL READ COMMITTED", func(t *tx) error {
		t.queue(writerSettings, s.writer)
		return fn(t)
	})
	// Renewals are the first to notice an outage. No connection from before it should fail a request after it.
	if err != nil && pool == s.control {
		for _, pool := range s.pools() {
			pool.Reset()
		}
	}
	return err
}

// lock keeps every other writer out of the partitions until the transaction ends.
func (t *tx) lock(partitions []visit.Partition) {
	t.queue(`SELECT count(*) FROM (SELECT FROM footprints.partition_locks WHERE number = ANY($1) ORDER BY number FOR UPDATE) AS locked`,
		smallints(partitions))
}

func smallints(partitions []visit.Partition) []int16 {
	numbers := make([]int16, len(partitions))
	for i, p := range partitions {
		numbers[i] = int16(p)
	}
	return numbers
}

// Identify names this process on its write transactions. Call it before the first of them.
func (s *Store) Identify(journal, incarnation string) { s.writer = writerName(journal, incarnation) }

func writerName(journal, incarnation string) string {
	return "footprints " + journal + " " + incarnation
}

// EndAbandonedWrites ends the transactions that the journal's writers have open. One whose
// connection broke, or whose machine died, would otherwise keep its locks until TCP gives up.
func (s *Store) EndAbandonedWrites(ctx context.Context, journal string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return s.endWritesWhere(ctx, `starts_with(application_name, $1)`, writerName(journal, ""))
}

// endWritesWhere ends this role's other sessions that meet a condition on pg_stat_activity.
func (s *Store) endWritesWhere(ctx context.Context, condition string, args ...any) error {
	_, err := s.control.Exec(ctx, endWrites+condition, args...)
	return err
}

const endWrites = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
	WHERE datname = current_database() AND usename = current_user AND pid <> pg_backend_pid() AND `
