package persistence

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"footprints/internal/visit"
)

// ErrInDoubt marks a commit that was sent and not answered: it may or may not have happened.
var ErrInDoubt = errors.New("Postgres did not confirm the transaction") //nolint:staticcheck // a proper noun

// ErrBehind marks a read that reached a server which lacks changes that this process has already seen.
var ErrBehind = errors.New("the Postgres server is behind: it is a standby, or has lost its latest commits")

// Every statement is written for one plan: a loop over index look-ups. Statistics lag far behind
// a table that grows by a million rows a minute, so the planner is not left to choose. Settings
// are made for each transaction, which is all that a pooler allows.
const pinPlans = `set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('enable_hashjoin', 'off', true), set_config('enable_mergejoin', 'off', true),
	set_config('jit', 'off', true)`

// noTimeouts exempts the rest of a transaction from the timeouts that the database gives its sessions.
// Only Postgres 17 and later have transaction_timeout.
const noTimeouts = `set_config('statement_timeout', '0', true), set_config('lock_timeout', '0', true),
	set_config('idle_in_transaction_session_timeout', '0', true),
	CASE WHEN current_setting('transaction_timeout', true) <> '0' THEN set_config('transaction_timeout', '0', true) END`

// A writer is durable whatever the database's default, and cannot hold its locks for long if it hangs.
// It plans its joins afresh: a plan kept from when a table was nearly empty walks all of it for each key.
// Readers keep their plans, and so write their joins as LATERAL look-ups.
const writerSettings = `SELECT ` + pinPlans + `, ` + noTimeouts + `,
	set_config('application_name', $1, true), set_config('idle_in_transaction_session_timeout', '30s', true),
	set_config('plan_cache_mode', 'force_custom_plan', true),
	CASE current_setting('synchronous_commit') WHEN 'off' THEN set_config('synchronous_commit', 'on', true) END`

// tx is a transaction that sends its statements in as few round trips as it can: they wait in
// a queue until one's result is needed.
type tx struct {
	conn    *pgxpool.Conn
	queued  *pgx.Batch
	version int64 // of the latest change, once a read has sent anything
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

// liftTimeouts is for a read that goes at its caller's pace. It takes no locks that a writer waits for.
func (t *tx) liftTimeouts() { t.queue(`SELECT ` + noTimeouts) }

// send runs what is queued.
func (t *tx) send(ctx context.Context) error {
	batch := t.queued
	if batch.Len() == 0 {
		return nil
	}
	t.queued = &pgx.Batch{}
	return t.conn.SendBatch(ctx, batch).Close()
}

// transact runs fn between begin and a commit that goes out with whatever fn leaves queued. fn must start with pinPlans.
func transact(ctx context.Context, pool *pool, begin string, fn func(*tx) error) error {
	conn, err := pool.acquire(ctx)
	if err != nil {
		return err
	}
	defer conn.Release() // which drops a connection that is still in a transaction
	t := &tx{conn: conn, queued: &pgx.Batch{}}
	t.queue(begin)
	if err = fn(t); err == nil {
		t.queue("COMMIT")
		if err = t.send(ctx); err != nil {
			err = fmt.Errorf("%w: %w", ErrInDoubt, err)
		}
	}
	if conn.Conn().IsClosed() && ctx.Err() == nil {
		pool.dropIdle() // Postgres went away, so the other connections are dead too
	}
	return err
}

// read runs fn on one snapshot, which is never older than one that this process has read before.
// Otherwise a failover or a load balancer could bring back a visitor who was erased.
func read(ctx context.Context, pool *pool, fn func(*tx) error) error {
	newest := pool.newestVersion.Load()
	return transact(ctx, pool, "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", func(t *tx) error {
		var standby bool
		t.each([]any{&t.version, &standby, nil}, func() error {
			if standby || t.version < newest {
				return ErrBehind
			}
			for seen := newest; seen < t.version && !pool.newestVersion.CompareAndSwap(seen, t.version); {
				seen = pool.newestVersion.Load()
			}
			return nil
		}, `SELECT version, pg_is_in_recovery(), concat(`+pinPlans+`, set_config('plan_cache_mode', 'force_generic_plan', true))
			FROM footprints.meta`)
		return fn(t)
	})
}

// write runs fn so that each statement sees all that was committed before it, locks waited for included.
func (s *Store) write(ctx context.Context, pool *pool, fn func(*tx) error) error {
	return transact(ctx, pool, "BEGIN ISOLATION LEVEL READ COMMITTED", func(t *tx) error {
		t.queue(writerSettings, s.writer)
		return fn(t)
	})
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
