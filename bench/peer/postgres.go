package peer

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// poolSize is enough connections for commits to share a sync, and few enough for a small machine.
const poolSize = 16

const (
	schema = `
		CREATE TABLE IF NOT EXISTS visitors (
			visited_at bigint NOT NULL,
			visits     bigint NOT NULL,
			visitor    text COLLATE "C" NOT NULL,
			space      text COLLATE "C" NOT NULL,
			name       text NOT NULL,
			PRIMARY KEY (visitor, space)
		);
		CREATE INDEX IF NOT EXISTS visitors_by_space ON visitors (space, visited_at)`

	insert     = `INSERT INTO visitors AS v (visitor, space, name, visited_at, visits) `
	onConflict = ` ON CONFLICT (visitor, space) DO UPDATE SET
		name = CASE WHEN excluded.visited_at > v.visited_at THEN excluded.name ELSE v.name END,
		visited_at = greatest(v.visited_at, excluded.visited_at),
		visits = v.visits + excluded.visits`
	upsertOne  = insert + `VALUES ($1, $2, $3, $4, 1)` + onConflict
	upsertMany = insert + `SELECT * FROM unnest($1::text[], $2::text[], $3::text[], $4::bigint[], $5::bigint[])` + onConflict

	selectRecent = `SELECT visitor, name, visited_at FROM visitors WHERE space = $1 ORDER BY visited_at DESC LIMIT $2`
)

// Postgres is the peer with no cache and no limiter: one statement a request.
type Postgres struct{ pool *pgxpool.Pool }

// OpenPostgres connects, and creates the table if it is missing.
func OpenPostgres(ctx context.Context, url string) (*Postgres, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, err
	}
	config.MaxConns = poolSize
	// Otherwise a LIMIT that is a parameter has Postgres plan every read anew.
	config.ConnConfig.RuntimeParams["plan_cache_mode"] = "force_generic_plan"
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err := pool.Exec(ctx, schema); err != nil {
		pool.Close()
		return nil, err
	}
	return &Postgres{pool: pool}, nil
}

// Close closes the connections.
func (p *Postgres) Close() { p.pool.Close() }

// Unflushed is always zero: nothing is deferred.
func (p *Postgres) Unflushed() int64 { return 0 }

// Record upserts the visits in one statement.
func (p *Postgres) Record(ctx context.Context, visits []Visit) error {
	if len(visits) == 1 {
		v := &visits[0]
		_, err := p.pool.Exec(ctx, upsertOne, v.Visitor, v.Space, v.Name, v.at)
		return err
	}
	folded := make(rows, len(visits))
	for i := range visits {
		folded.add(&visits[i])
	}
	return p.upsert(ctx, folded)
}

// Recent reads a list by the (space, time) index.
func (p *Postgres) Recent(ctx context.Context, space string, limit int) ([]Entry, error) {
	found, _ := p.pool.Query(ctx, selectRecent, space, limit) // scanEntries reports the error
	return scanEntries(found)
}

func scanEntries(found pgx.Rows) ([]Entry, error) {
	entries := make([]Entry, 0, pageSize)
	var entry Entry
	_, err := pgx.ForEachRow(found, []any{&entry.Visitor, &entry.Name, &entry.At}, func() error {
		entries = append(entries, entry)
		return nil
	})
	return entries, err
}

// RecentOfEach reads lists in one round trip.
func (p *Postgres) RecentOfEach(ctx context.Context, reads []Read) ([][]Entry, error) {
	var batch pgx.Batch
	lists := make([][]Entry, len(reads))
	for i, read := range reads {
		batch.Queue(selectRecent, read.Space, read.Limit).Query(func(found pgx.Rows) (err error) {
			lists[i], err = scanEntries(found)
			return err
		})
	}
	return lists, p.pool.SendBatch(ctx, &batch).Close()
}

type pair struct{ visitor, space string }

type row struct {
	name       string
	at, visits int64
}

// rows is visits folded to one row for each visitor and space.
type rows map[pair]row

func (r rows) add(v *Visit) {
	key := pair{v.Visitor, v.Space}
	folded := r[key]
	if v.at > folded.at {
		folded.at, folded.name = v.at, v.Name
	}
	folded.visits++
	r[key] = folded
}

// upsert sends column arrays in key order, which is kind to the index and keeps batches from deadlocking.
func (p *Postgres) upsert(ctx context.Context, folded rows) error {
	n := len(folded)
	keys := slices.AppendSeq(make([]pair, 0, n), maps.Keys(folded))
	slices.SortFunc(keys, func(a, b pair) int {
		return cmp.Or(strings.Compare(a.visitor, b.visitor), strings.Compare(a.space, b.space))
	})
	visitors, spaces, names := make([]string, n), make([]string, n), make([]string, n)
	times, visits := make([]int64, n), make([]int64, n)
	for i, key := range keys {
		r := folded[key]
		visitors[i], spaces[i], names[i], times[i], visits[i] = key.visitor, key.space, r.name, r.at, r.visits
	}
	_, err := p.pool.Exec(ctx, upsertMany, visitors, spaces, names, times, visits)
	return err
}
