// Package persistence holds all of the SQL.
package persistence

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

const (
	oldestPostgres = 150000
	connectTimeout = 5 * time.Second
	keepAlive      = 5 * time.Second
)

// Store is one process's access to the database.
type Store struct {
	// Each kind of work has its own connections, so that none can starve another:
	// above all, nothing may hold up the renewal of leases.
	control  *pool // leases and the change feed
	bulk     *pool // flushes, imports and expiry
	appends  *pool // the Postgres journal
	removals *pool // changes to spaces, which wait for their partitions
	members  *pool // changes to members and their sweeps, which never do
	loads    *pool // what a visit waits for, such as the load of its space
	reads    *pool // users' queries and exports
	// writer names this process on its write transactions, so that others can end them if it hangs.
	writer string

	newestVersion  atomic.Int64 // the latest change that any read has seen
	renewalFailing atomic.Bool
}

// Open connects, and checks that the server can hold everything that Footprints accepts.
func Open(ctx context.Context, url string) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("not a valid Postgres URL") // pgx's message could show a password
	}
	if err := configure(ctx, config.ConnConfig); err != nil {
		return nil, err
	}
	config.PingTimeout, config.AfterConnect = time.Second, registerKeyArrays
	// pgx waits up to 15 s for a goodbye on a connection that it has given up, which meanwhile keeps its place in the pool.
	config.BeforeClose = func(conn *pgx.Conn) {
		if conn.IsClosed() {
			_ = conn.PgConn().Conn().Close()
		}
	}
	s := &Store{writer: "footprints"}
	for p, size := range map[**pool]int32{&s.control: 3, &s.bulk: 4, &s.appends: 2, &s.removals: 2, &s.members: 2, &s.loads: 3, &s.reads: 8} {
		sized := config.Copy()
		sized.MaxConns = size
		if p == &s.control || p == &s.appends {
			sized.MaxConnLifetime = 0 // replacing a connection that works could take longer than a renewal or a visit may wait
		}
		*p = &pool{newestVersion: &s.newestVersion}
		if (*p).Pool, err = pgxpool.NewWithConfig(context.WithoutCancel(ctx), sized); err != nil {
			return nil, err
		}
	}
	return s, nil
}

func configure(ctx context.Context, config *pgx.ConnConfig) error {
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.DialFunc = (&net.Dialer{KeepAlive: keepAlive, Timeout: config.ConnectTimeout}).DialContext
	config.ValidateConnect = requireWritable
	config.RuntimeParams["client_encoding"] = "UTF8"
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe

	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	var (
		version  int
		encoding string
		pid      uint32
	)
	err = conn.QueryRow(ctx, `SELECT current_setting('server_version_num')::int, current_setting('server_encoding'), pg_backend_pid()`).
		Scan(&version, &encoding, &pid)
	switch {
	case err != nil:
		return err
	case version < oldestPostgres:
		return fmt.Errorf("this is Postgres %d, and Footprints needs %d or later", version/10000, oldestPostgres/10000)
	case encoding != "UTF8" && encoding != "SQL_ASCII":
		return fmt.Errorf("the database's encoding is %s, which cannot hold every name: create it with ENCODING 'UTF8'", encoding)
	}
	// A pooler makes up the process id that it greets us with. Only without one can statements stay prepared.
	if pid == conn.PgConn().PID() {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheStatement
	}
	return nil
}

// requireWritable makes pgx pass over a standby, whatever the URL asks for, and try its next host.
func requireWritable(ctx context.Context, conn *pgconn.PgConn) error {
	if err := pgconn.ValidateConnectTargetSessionAttrsReadWrite(ctx, conn); err != nil {
		return fmt.Errorf("need a writable server, not a standby or a read-only one: %w", err)
	}
	return nil
}

func (s *Store) pools() []*pool {
	return []*pool{s.control, s.bulk, s.appends, s.removals, s.members, s.loads, s.reads}
}

// Close drops all connections.
func (s *Store) Close() {
	for _, pool := range s.pools() {
		pool.Close()
	}
}

// DatabaseID names this set of tables. A backup keeps it; a new schema gets a new one.
func (s *Store) DatabaseID(ctx context.Context) (id string, err error) {
	err = s.control.QueryRow(ctx, `SELECT database_id FROM footprints.meta`).Scan(&id)
	return id, err
}
