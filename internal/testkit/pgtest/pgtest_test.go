package pgtest_test

import (
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/pgtest"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

func connect(t *testing.T, url string) *pgx.Conn {
	t.Helper()
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.Background()) })
	return conn
}

func run(t *testing.T, conn *pgx.Conn, sql string) {
	t.Helper()
	if _, err := conn.Exec(t.Context(), sql); err != nil {
		t.Fatal(err)
	}
}

func expect(t *testing.T, url, query, want string) {
	t.Helper()
	var got string
	if err := connect(t, url).QueryRow(t.Context(), "SELECT ("+query+")::text").Scan(&got); err != nil || got != want {
		t.Fatalf("%s = %q, %v; want %q", query, got, err, want)
	}
}

func TestDatabasesAreSeparateAndUnprivileged(t *testing.T) {
	first, second := pgtest.URL(t), pgtest.URL(t)
	run(t, connect(t, first), "CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 'marker' AS v")
	expect(t, first, "current_setting('is_superuser')", "off")
	expect(t, first, "'a' < 'B'", "true")
	if !strings.Contains(pgtest.Dump(t, first), "marker") || strings.Contains(pgtest.Dump(t, second), "marker") {
		t.Error("the row must be in the first database's dump only")
	}
}

func TestServerKeepsCommitsAcrossCrashAndStop(t *testing.T) {
	server := pgtest.NewServer(t)
	run(t, connect(t, server.URL()), "CREATE TABLE t AS SELECT 7 AS v")
	for _, halt := range []func(){server.Crash, server.Stop} {
		halt()
		if _, err := pgx.Connect(t.Context(), server.URL()); err == nil {
			t.Fatal("connected to a server that is down")
		}
		server.Start()
		expect(t, server.URL(), "SELECT v FROM t", "7")
	}
}

func TestProxyCut(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	conn := connect(t, proxy.URL())
	proxy.Cut()
	if conn.Ping(t.Context()) == nil {
		t.Error("a connection survived the cut")
	}
	if _, err := pgx.Connect(t.Context(), proxy.URL()); err == nil {
		t.Error("connected through the cut")
	}
	proxy.Restore()
	expect(t, proxy.URL(), "1", "1")
}

func TestProxyHoldsTrafficBack(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	conn := connect(t, proxy.URL())
	for name, fault := range map[string]func(){"hang": proxy.Hang, "delay": func() { proxy.Delay(500 * time.Millisecond) }} {
		fault()
		answer := make(chan error, 1)
		go func() { answer <- conn.Ping(t.Context()) }()
		select {
		case err := <-answer:
			t.Fatalf("%s: answered at once: %v", name, err)
		case <-time.After(50 * time.Millisecond):
		}
		proxy.Restore()
		if err := <-answer; err != nil {
			t.Fatalf("%s: after Restore: %v", name, err)
		}
	}
}

func TestProxyLosesOneCommitAnswer(t *testing.T) {
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	run(t, connect(t, proxy.URL()), "CREATE TABLE t (v int)")
	insert := func() error {
		return pgx.BeginFunc(t.Context(), connect(t, proxy.URL()), func(tx pgx.Tx) error {
			_, err := tx.Exec(t.Context(), "INSERT INTO t VALUES (1)")
			return err
		})
	}
	lost := proxy.LoseNextCommitAnswer()
	if insert() == nil {
		t.Fatal("the commit was answered")
	}
	<-lost
	if err := insert(); err != nil {
		t.Fatal(err)
	}
	expect(t, proxy.URL(), "SELECT count(*) FROM t", "2")
}
