package main_test

import (
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// lone is a data directory and a database, and the process that now serves them.
type lone struct {
	*proctest.Process
	apitest.Client
	database, dir string
	flags         []string
}

// startLone starts a server that only flushes when it stops, unless flags say otherwise.
func startLone(t *testing.T, database string, flags ...string) *lone {
	t.Helper()
	l := &lone{database: database, dir: t.TempDir(), flags: flags}
	l.T = t
	l.start()
	return l
}

func (l *lone) start() {
	l.T.Helper()
	flags := []string{"--database-url", l.database, "--data-dir", l.dir, "--flush-interval", "1h"}
	l.Process = proctest.Start(l.T, append(flags, l.flags...)...)
	l.Client.URL = l.Process.URL
}

func (l *lone) expectIDs(space, want string) {
	l.T.Helper()
	if got := l.IDs(space); got != want {
		l.T.Fatalf("%s lists %q, want %q", space, got, want)
	}
}

func expectRefusal(t *testing.T, mention string, args ...string) {
	t.Helper()
	_, stderr, code := proctest.Run(t, "", args...)
	if code == 0 || !strings.Contains(stderr, mention) || strings.Count(stderr, "\n")-strings.Count(stderr, "level=INFO") != 1 {
		t.Errorf("%q exited %d with %q; want one line that mentions %s", args, code, stderr, mention)
	}
}

func TestThePrivatePostgresKeepsVisitsThroughAnyStop(t *testing.T) {
	t.Parallel()
	dir, want := t.TempDir(), ""
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL, syscall.SIGTERM} {
		server := proctest.Start(t, "--data-dir", dir)
		c := apitest.New(t, server.URL)
		c.Visit("bob", signal.String())
		if want = strings.TrimSpace(signal.String() + " " + want); c.IDs("bob") != want {
			t.Fatalf("got %q, want %q", c.IDs("bob"), want)
		}
		if stdout, stderr, _ := proctest.Run(t, "", "migrate", "status", "--data-dir", dir); !strings.Contains(stdout, "applied") {
			t.Fatalf("a tool beside the server said %q %q", stdout, stderr)
		}
		expectRefusal(t, "--data-dir", "serve", "--data-dir", dir, "--listen", "127.0.0.1:0")
		server.Signal(signal)
		if code := server.Wait(); code != 0 && signal != syscall.SIGKILL {
			t.Fatalf("%v gave the exit code %d", signal, code)
		}
	}
}

func TestBadSettingsNameTheirFlag(t *testing.T) {
	t.Parallel()
	for flag, value := range map[string]string{
		"--listen": ":0", "--metrics-listen": "nowhere", "--debug-listen": ":0", "--flush-interval": "5", "--retention": "90 days",
		"--max-memory": "512", "--space-limit": "-1", "--limit-buckets": "0", "--limit-window": "0s", "--tls-cert": "cert.pem",
		"--api-key": " ", "--read-key-file": "missing", "--database-url": "postgres://u:hunter2@[", "--no-such-flag": "1",
	} {
		expectRefusal(t, flag, "serve", "--listen", "127.0.0.1:0", flag+"="+value)
	}
	expectRefusal(t, "--yes", "migrate", "down")
	expectRefusal(t, "--data-dir", "drain", "--data-dir", t.TempDir())
}

func TestMigrations(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	migrate := func(want string, args ...string) {
		t.Helper()
		stdout, stderr, code := proctest.Env{"DATABASE_URL=" + database}.Run(t, "", append([]string{"migrate"}, args...)...)
		if code != 0 || !strings.Contains(stdout, want) {
			t.Fatalf("migrate %v exited %d with %q %q, want %q", args, code, stdout, stderr, want)
		}
	}
	migrate("00001_visits.sql pending", "status")
	expectRefusal(t, "migrate up", "serve", "--no-migrate", "--listen", "127.0.0.1:0", "--database-url", database)
	migrate("00001_visits.sql applied", "up")
	migrate("Nothing to do", "up")
	server := startLone(t, database, "--no-migrate")
	server.Visit("bob", "ann")
	expectRefusal(t, "running server", "migrate", "down", "--yes", "--database-url", database)
	server.Stop()
	migrate("00001_visits.sql undone", "down", "--yes")
	migrate("00001_visits.sql applied", "up")
	server.start()
	server.expectIDs("bob", "")
	server.Stop()

	pgtest.Exec(t, database, `INSERT INTO footprints.migrations (version_id, is_applied) VALUES (9999, true)`)
	expectRefusal(t, "too old", "serve", "--listen", "127.0.0.1:0", "--database-url", database)
}

func TestShutdownFailsReadinessFirst(t *testing.T) {
	t.Parallel()
	server := startLone(t, pgtest.URL(t), "--shutdown-delay", "1h")
	server.Signal(syscall.SIGTERM)
	proctest.Eventually(t, "readiness to fail", func() bool { return server.Do("GET", "/readyz", "").Status == http.StatusServiceUnavailable })
	server.Visit("bob", "ann")
	server.Must(http.StatusOK, "GET", "/healthz", "")
}

func TestAStopThatCannotFlushSaysSoAndLosesNothing(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	server := startLone(t, proxy.URL())
	server.Visit("bob", "ann")
	proxy.Cut()
	if code := server.Stop(); code == 0 || !strings.Contains(server.Logs(), "still in the journal") {
		t.Fatalf("the exit code was %d", code)
	}
	proxy.Restore()

	other := pgtest.URL(t)
	proctest.Run(t, "", "migrate", "up", "--database-url", other)
	expectRefusal(t, "another database", "drain", "--data-dir", server.dir, "--database-url", other)
	if stdout, stderr, code := proctest.Run(t, "", "drain", "--data-dir", server.dir, "--database-url", proxy.URL()); code != 0 {
		t.Fatalf("drain exited %d with %q %q", code, stdout, stderr)
	}
	startLone(t, proxy.URL()).expectIDs("bob", "ann")
}

func TestOnlyOneLoneServerHasADatabase(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	proxy := pgtest.NewProxy(t, database)
	first := startLone(t, proxy.URL(), "--lease", "2s")
	first.Visit("bob", "ann")
	expectRefusal(t, "another server", "serve", "--listen", "127.0.0.1:0", "--database-url", database)

	proxy.Cut()
	proctest.Eventually(t, "the leases to run out", func() bool {
		return pgtest.Exec(t, database, `SELECT FROM footprints.nodes WHERE expires_at > now()`) == 0
	})
	first.Visit("bob", "cat")
	second := startLone(t, database)
	second.Visit("bob", "dan")
	proxy.Restore()
	if code := first.Wait(); code == 0 || !strings.Contains(first.Logs(), "took this one's leases") {
		t.Fatalf("the displaced server exited %d", code)
	}
	proctest.Eventually(t, "the displaced server's visits to show", func() bool { return second.IDs("bob") == "dan cat ann" })
}

func TestTLSKeysFromFilesAndTheMetricsPort(t *testing.T) {
	t.Parallel()
	borrowed := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer borrowed.Close()
	key, err := x509.MarshalPKCS8PrivateKey(borrowed.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}
	save := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "file")
		if err := os.WriteFile(path, content, 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	metrics := proctest.FreeAddr(t)
	server := proctest.Start(t, "--database-url-file", save([]byte(pgtest.URL(t)+"\n")), "--metrics-listen", metrics,
		"--tls-cert", save(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: borrowed.Certificate().Raw})),
		"--tls-key", save(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		"--api-key-file", save([]byte("\uFEFFold-key\r\n\r\nnew-key\r\n")))

	c := apitest.New(t, server.URL)
	c.HTTP = borrowed.Client()
	c.Must(http.StatusUnauthorized, "GET", "/metrics", "")
	c.With("Authorization", "Bearer old-key").Visit("bob", "ann")
	c.With("Authorization", "Bearer new-key").Visit("bob", "ann")
	side := apitest.New(t, "http://"+metrics)
	side.Must(http.StatusNotFound, "GET", "/spaces/bob/visitors", "")
	if text := side.Must(http.StatusOK, "GET", "/metrics", "").Body; !strings.Contains(text, "footprints_visits_recorded_total 2\n") {
		t.Fatal(text)
	}
}
