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
	role    = "app"
	timeout = 2 * time.Minute
)

// Server is a Postgres that one test has to itself, and may crash. Its methods
// are for one goroutine at a time.
type Server struct {
	t       testing.TB
	cluster *cluster
	url     string
}

// NewServer starts a Postgres that is removed when the test ends. It needs no Main.
func NewServer(t testing.TB) *Server {
	t.Helper()
	c, err := newCluster()
	must(t, err)
	t.Cleanup(c.remove)
	name, err := c.createDatabase()
	must(t, err)
	return &Server{t: t, cluster: c, url: c.url(name)}
}

// URL is the server's one database, of the kind that the function URL gives. It survives restarts.
func (s *Server) URL() string { return s.url }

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

func newCluster() (*cluster, error) {
	port, err := freeport.Next()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "pgtest")
	if err != nil {
		return nil, err
	}
	c := &cluster{dir: dir, port: port, password: rand.Text()}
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
	return c.admin(fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s'", role, c.password))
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
func (c *cluster) admin(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	conn, err := pgconn.Connect(ctx, c.process.URL())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	return conn.Exec(ctx, sql).Close()
}
