package api_test

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"footprints/actors"
	"footprints/actors/command"
	"footprints/api"
	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// noon is where the clock of a test server starts: 2026-03-08, when New York's day has 23 hours.
const noon = 1772971200000

// testServer is a whole standalone node in this process, whose clock only moves when told to.
type testServer struct {
	apitest.Client
	handler *api.Server
	node    *actors.Node
	elapsed atomic.Int64
}

type testConfig struct {
	node actors.Config
	api  api.Config
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newServer(t testing.TB, adjust func(*testConfig)) *testServer {
	t.Helper()
	ctx, s := t.Context(), &testServer{}
	store, err := persistence.Open(ctx, pgtest.URL(t))
	must(t, err)
	t.Cleanup(store.Close)
	_, err = store.MigrateUp(ctx)
	must(t, err)
	id, err := store.DatabaseID(ctx)
	must(t, err)
	dir, err := journal.OpenDir(t.TempDir(), id)
	must(t, err)

	logger := slog.New(slog.DiscardHandler)
	c := testConfig{api: api.Config{Logger: logger, MaxWorkBytes: 64 << 20, MaxSocketBytes: 1 << 30, MaxSockets: 10_000}, node: actors.Config{
		Store: store, Journal: dir, Logger: logger, SpaceLimit: 6000, VisitorLimit: 60, Window: time.Minute, Buckets: 10,
		DedupeWindow: 10 * time.Minute, FlushInterval: time.Hour, IdleTimeout: time.Hour, Lease: time.Minute,
		RequestTimeout: 30 * time.Second, MaxSpaceBytes: 1 << 30, MaxJournalBytes: 1 << 30,
		Clock: func() (visit.Time, time.Duration) {
			elapsed := time.Duration(s.elapsed.Load())
			return visit.Time(noon * 1000).Add(elapsed), elapsed
		},
	}}
	if adjust != nil {
		adjust(&c)
	}
	s.node, err = actors.Start(ctx, c.node)
	must(t, err)
	t.Cleanup(func() { must(t, s.node.Stop(context.Background())) }) // so whatever a test got accepted must also flush
	c.api.Service = s.node
	s.handler, s.Client = serve(t, c.api)
	return s
}

// serve runs the API on a loopback port until the test ends.
func serve(t testing.TB, config api.Config) (*api.Server, apitest.Client) {
	t.Helper()
	listener, err := api.Listen("127.0.0.1:0")
	must(t, err)
	server := api.New(config)
	_, shutdown := server.Serve(api.Ports{Main: listener}, 0)
	t.Cleanup(func() {
		server.BeginLeaving()
		shutdown()
	})
	return server, apitest.New(t, "http://"+listener.Addr().String())
}

func (s *testServer) flush() error {
	return s.node.Do(context.Background(), command.Caller{Roles: command.FullKey}, []command.Command{new(command.Flush)})[0].Err
}

func (s *testServer) pass(d time.Duration) { s.elapsed.Add(int64(d)) }

// expect checks a whole answer.
func (s *testServer) expect(status int, method, path, body, want string) apitest.Answer {
	s.T.Helper()
	answer := s.Must(status, method, path, body)
	if answer.Body != want {
		s.T.Errorf("%s %s %.200s:\n got %s\nwant %s", method, path, body, answer.Body, want)
	}
	return answer
}

func expectProblem(c apitest.Client, status int, code visit.Code, method, path, body, mention string) {
	c.T.Helper()
	answer := c.Do(method, path, body)
	var p struct {
		Status int
		Code   visit.Code
		Detail string
	}
	c.Decode(answer, &p)
	if answer.Status != status || p.Status != status || p.Code != code || !strings.Contains(p.Detail, mention) ||
		answer.Header.Get("Content-Type") != "application/problem+json" {
		c.T.Errorf("%s %.100s %.100q: got %d %s; want %d %s, mentioning %q", method, path, body, answer.Status, answer.Body, status, code, mention)
	}
}

// begin returns a response whose body is still to be read.
func begin(c apitest.Client, method, path, body string) *http.Response {
	c.T.Helper()
	request, err := http.NewRequestWithContext(c.T.Context(), method, c.URL+path, strings.NewReader(body))
	must(c.T, err)
	maps.Copy(request.Header, c.Header)
	response, err := cmp.Or(c.HTTP, http.DefaultClient).Do(request)
	must(c.T, err)
	return response
}

// dial opens a connection that lasts for the test, and sends text on it.
func dial(c apitest.Client, text string) net.Conn {
	c.T.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(c.URL, "http://"))
	must(c.T, err)
	c.T.Cleanup(func() { _ = conn.Close() })
	must(c.T, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	must(c.T, err)
	return conn
}
