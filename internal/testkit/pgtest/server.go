package pgtest

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"footprints/internal/localpg"
	"footprints/internal/testkit/proctest/freeport"
)

const (
	role            = "app"
	replicationRole = "replicator"
	timeout         = 2 * time.Minute
)

// Server is a Postgres that one test has to itself, and may crash. Its methods
// are for one goroutine at a time.
type Server struct {
	t        testing.TB
	cluster  *cluster
	database string
}

// NewServer starts a Postgres that is removed when the test ends. It needs no Main.
func NewServer(t testing.TB) *Server {
	t.Helper()
	c, err := newCluster()
	must(t, err)
	t.Cleanup(c.remove)
	name, err := c.createDatabase()
	must(t, err)
	return &Server{t: t, cluster: c, database: name}
}

// URL is the server's one database, of the kind that the function URL gives. It survives restarts.
func (s *Server) URL() string { return s.cluster.url(s.database) }

// Admin runs one statement in the server's database as the superuser.
func (s *Server) Admin(sql string) {
	s.t.Helper()
	must(s.t, s.cluster.adminIn(s.database, sql))
}

// Configure changes a setting of the running server, and returns once new sessions have it.
func (s *Server) Configure(name, value string) {
	s.t.Helper()
	s.Admin(fmt.Sprintf("ALTER SYSTEM SET %s = '%s'", name, value))
	s.Admin(`SELECT pg_reload_conf()`)
	s.await(fmt.Sprintf("current_setting('%s') = '%s'", name, value))
}

// Crash ends the server with no checkpoint, so that Start has to recover it.
func (s *Server) Crash() { s.cluster.crash() }

// Stop shuts the server down cleanly.
func (s *Server) Stop() {
	s.t.Helper()
	if process := s.cluster.process; process != nil {
		s.cluster.process = nil
		must(s.t, process.Stop())
	}
}

// Start brings the server back, if it is down, and waits until it accepts connections.
func (s *Server) Start() {
	s.t.Helper()
	if s.cluster.process == nil {
		must(s.t, s.cluster.start())
	}
}

type cluster struct {
	dir       string
	port      int
	password  string
	process   *localpg.Process // nil while down
	databases atomic.Int64
}

// reserveCluster picks a port and a folder, and starts nothing.
func reserveCluster() (*cluster, error) {
	port, err := freeport.Next()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "pgtest")
	if err != nil {
		return nil, err
	}
	return &cluster{dir: dir, port: port, password: rand.Text()}, nil
}

func newCluster() (*cluster, error) {
	c, err := reserveCluster()
	if err != nil {
		return nil, err
	}
	if err := c.setUp(); err != nil {
		c.remove()
		return nil, err
	}
	return c, nil
}

func (c *cluster) setUp() error {
	if err := c.start(); err != nil {
		return err
	}
	return c.admin(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'; CREATE ROLE %s LOGIN REPLICATION PASSWORD '%[2]s'",
		role, c.password, replicationRole))
}

func (c *cluster) start() (err error) {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	c.process, err = localpg.Launch(ctx, localpg.Config{
		Dir:       c.dir,
		Bin:       chosenBin(),
		Port:      c.port,
		Throwaway: true,
		// Commits still reach the kernel before they are answered, so they survive Crash.
		Settings: []string{"fsync=off", "full_page_writes=off", "jit=off", "max_connections=300"},
		Log:      slog.New(slog.DiscardHandler),
	})
	return err
}

func (c *cluster) crash() {
	if c.process != nil {
		c.process.Crash()
		c.process = nil
	}
}

func (c *cluster) remove() {
	c.crash()
	_ = os.RemoveAll(c.dir)
}

func (c *cluster) createDatabase() (string, error) {
	name := "test" + strconv.FormatInt(c.databases.Add(1), 10)
	return name, c.admin("CREATE DATABASE " + name + " OWNER " + role + " TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en-US'")
}

func (c *cluster) url(database string) string {
	return fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d/%s?sslmode=disable", role, c.password, c.port, database)
}

// admin runs one statement as the superuser, who can log in only through the socket.
func (c *cluster) admin(sql string) error { return c.adminIn("postgres", sql) }

func (c *cluster) adminIn(database, sql string) error {
	config, err := pgconn.ParseConfig(c.process.URL())
	if err != nil {
		return err
	}
	config.Database = database
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgconn.ConnectConfig(ctx, config)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, sql).Close()
}
