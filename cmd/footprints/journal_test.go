package main_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// post records visits by so many new visitors to bob's space.
func (l *lone) post(prefix string, visits int) {
	l.T.Helper()
	for i := range visits {
		l.Visit("bob", fmt.Sprint(prefix, i))
	}
}

// expectOnceEach checks that bob has had so many visitors, with one visit each.
func (l *lone) expectOnceEach(visitors int) {
	l.T.Helper()
	entries, total := l.Visitors("bob", "limit=100&include=visit_count"), l.Stats("bob").Total
	if len(entries) != visitors || total != int64(visitors) {
		l.T.Fatalf("bob lists %d visitors and counts %d visits, want %d of each", len(entries), total, visitors)
	}
}

// onDir is a server like l, on another data directory. It has not been started.
func (l *lone) onDir(dir string) *lone {
	other := &lone{database: l.database, dir: dir, flags: l.flags}
	other.T = l.T
	return other
}

func TestACopyOfARunningServersDirectoryIsRefused(t *testing.T) {
	t.Parallel()
	original := startLone(t, pgtest.URL(t), "--lease", "3s")
	original.post("before", 5)
	duplicate := copyDir(t, original.dir)
	original.post("after", 20)
	expectRefusal(t, "copy", "drain", "--data-dir", duplicate, "--database-url", original.database)
	expectRefusal(t, "copy", "serve", "--listen", "127.0.0.1:0", "--data-dir", duplicate, "--database-url", original.database)
	original.post("later", 5)
	original.Kill()
	original.start()
	original.expectOnceEach(30)
}

func TestACopyNeverMarksTheOriginalsVisitsAsApplied(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		halt   syscall.Signal
		finish func(t *testing.T, original *lone)
	}{
		"the original was killed, and is drained": {syscall.SIGKILL, func(t *testing.T, original *lone) {
			mustRun(t, "drain", "--data-dir", original.dir, "--database-url", original.database)
		}},
		"the original was frozen, and wakes": {syscall.SIGSTOP, func(_ *testing.T, original *lone) {
			original.Signal(syscall.SIGCONT)
			original.Wait()
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			original := startLone(t, pgtest.URL(t), "--lease", "2s")
			original.post("before", 5)
			duplicate := original.onDir(copyDir(t, original.dir))
			original.post("after", 20)
			original.Signal(c.halt)
			duplicate.start()
			duplicate.post("copy", 3)
			duplicate.expectOnceEach(8)

			c.finish(t, original)
			proctest.Eventually(t, "the original's visits to be listed", func() bool { return strings.Contains(duplicate.IDs("bob"), "after19") })
			duplicate.post("last", 2)
			duplicate.expectOnceEach(30)
			duplicate.Kill()
			duplicate.start()
			duplicate.expectOnceEach(30)
		})
	}
}

func TestADeletedDataDirectoryLosesNoAnsweredVisit(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	server := startLone(t, proxy.URL())
	server.post("before", 10)
	proxy.Cut()
	if err := os.RemoveAll(server.dir); err != nil {
		t.Fatal(err)
	}
	server.Visit("bob", "unaware") // its sync is what finds the folder gone
	if answer := server.Must(http.StatusServiceUnavailable, "POST", "/spaces/bob/visits", `{"visitor_id": "refused"}`); !strings.Contains(answer.Body, "deleted") {
		t.Errorf("the refusal is %s", answer.Body)
	}
	proxy.Restore()
	if code := server.Wait(); code == 0 || !strings.Contains(server.Logs(), "every answered write has been flushed") {
		t.Errorf("the exit code was %d", code)
	}
	server.start()
	server.expectOnceEach(11)
}

func TestNoChangeOfJournalStrandsAVisit(t *testing.T) {
	t.Parallel()
	server := startLone(t, pgtest.URL(t), "--lease", "2s")
	server.post("first", 3)
	for i, journal := range []string{"postgres", "postgres", "disk"} {
		server.Kill()
		server.flags = []string{"--lease", "2s", "--journal", journal}
		server.start()
		server.expectOnceEach(3 * (i + 1))
		server.post(fmt.Sprint(journal, i), 3)
	}
	if frames := pgtest.Exec(t, server.database, `SELECT FROM footprints.journal_frames UNION ALL SELECT FROM footprints.journal_writers`); frames > 0 {
		t.Errorf("%d rows of the Postgres journal are left", frames)
	}
}

func TestThePostgresJournalNeedsNoDirectoryAndExportReadsIt(t *testing.T) {
	t.Parallel()
	database, state := pgtest.URL(t), t.TempDir()
	server := proctest.Env{"XDG_STATE_HOME=" + state}.Start(t,
		"--database-url", pgtest.ThroughPgBouncer(t, database), "--journal", "postgres", "--flush-interval", "1h", "--lease", "2s")
	apitest.New(t, server.URL).Visit("bob", "unflushed")
	server.Kill()
	if made, _ := os.ReadDir(state); len(made) > 0 {
		t.Errorf("the server made %v", made)
	}
	if export := mustRun(t, "export", "--database-url", database); !strings.Contains(export, `"unflushed"`) {
		t.Errorf("the export lacks the dead node's visit:\n%s", export)
	}
}

func TestDrainRetiresALostNode(t *testing.T) {
	t.Parallel()
	lost := startLone(t, pgtest.URL(t), "--lease", "2s")
	var status fleetStatus
	lost.Get("/status", &status)
	drain := []string{"drain", "--database-url", lost.database, "--lost", status.Node.ID}
	expectRefusal(t, "still running", drain...)
	expectRefusal(t, "no node", "drain", "--database-url", lost.database, "--lost", "nobody")
	lost.Kill()
	mustRun(t, drain...)
	startLone(t, lost.database).Get("/status", &status)
	if len(status.Cluster.Unclean) > 0 {
		t.Errorf("the unclean journals are %+v", status.Cluster.Unclean)
	}
}

func TestAForgottenURLCreatesNoPrivateDatabase(t *testing.T) {
	t.Parallel()
	server := startLone(t, pgtest.URL(t))
	server.Visit("bob", "ann")
	server.Stop()
	visits := filepath.Join(t.TempDir(), "visits.csv")
	if err := os.WriteFile(visits, []byte("space_id,visitor_id,visited_at\nbob,cat,1700000000\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, dir := range []string{server.dir, copyDir(t, "testdata/release1/standalone")} {
		for _, command := range [][]string{{"export"}, {"migrate", "up"}, {"import", visits}, {"drain"}, {"serve", "--listen", "127.0.0.1:0"}} {
			expectRefusal(t, "outside Postgres", append(command, "--data-dir", dir)...)
			if _, err := os.Stat(filepath.Join(dir, "postgres")); err == nil {
				t.Fatalf("%v made a private Postgres", command)
			}
		}
	}
	expectRefusal(t, "no private Postgres", "export", "--data-dir", t.TempDir())
}

func TestAFlushGetsPastConnectionsThatHang(t *testing.T) {
	t.Parallel()
	for _, journal := range []string{"disk", "postgres"} {
		t.Run(journal, func(t *testing.T) {
			t.Parallel()
			database := pgtest.URL(t)
			proxy := pgtest.NewProxy(t, database)
			// So short an interval leaves the connections no idle time, after which the pool would test them.
			server := startLone(t, proxy.URL(), "--journal", journal, "--flush-interval", "20ms", "--request-timeout", "30s")
			flushed := func(visitors int64) func() bool {
				return func() bool { return pgtest.Exec(t, database, `SELECT FROM footprints.visitors`) == visitors }
			}
			server.post("before", 3)
			proctest.Eventually(t, "a flush", flushed(3))
			proxy.HangExisting()
			proctest.Eventually(t, "a visit to be recorded", func() bool {
				return server.Do("POST", "/spaces/bob/visits", `{"visitor_id": "after", "visit_id": "once"}`).Status < 300
			})
			proctest.Eventually(t, "a flush on a new connection", flushed(4))
		})
	}
}
