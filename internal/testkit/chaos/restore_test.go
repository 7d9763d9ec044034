package chaos

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

const restoreMessage = "gone back in time"

// restoreDatabase loses answered visits by its nature, so it has no history to check. The node must say so, and serve on.
func restoreDatabase(t *testing.T, binary string) {
	r := newRun(t, binary, diskJournal, hotSlots)
	n := r.nodes[0]
	c := &client{r.traffic, n.url}
	s := c.spaces[0]
	// Visits alone, since a removal would give the restore away by other means.
	record := func() {
		t.Helper()
		proctest.Eventually(t, "a visit to be recorded", func() bool {
			return c.send(&request{space: s, Write: c.writes.Add(1), Space: s.id, Visitor: s.crowd[c.writes.Load()%100]})
		})
	}
	record()
	n.awaitFlush()
	backup := pgtest.Dump(t, r.postgres.URL())

	for _, scenario := range []struct {
		name            string
		before, restart func()
	}{
		{"a running node", n.database.Cut, n.database.Restore},
		{"a running node with visits to flush", func() { n.database.Cut(); record() }, func() { r.flushBeforeRenewal(n) }},
		{"a node that starts after a clean stop", n.stop, n.start},
		{"a node that starts after kill -9", func() { record(); n.kill() }, n.start},
	} {
		record()
		n.awaitFlush()
		record()
		n.awaitFlush()
		said, since := strings.Count(n.log(), restoreMessage), time.Now().UnixMilli()
		scenario.before()
		psql := exec.Command(pgtest.Program(t, "psql"), "--no-psqlrc", "--quiet", "--set=ON_ERROR_STOP=1", "--single-transaction", "--file=-", "--dbname", r.postgres.URL())
		psql.Stdin = strings.NewReader("DROP SCHEMA footprints CASCADE; DROP FUNCTION public.gate;\n" + backup)
		if out, err := psql.CombinedOutput(); err != nil {
			t.Fatalf("restoring the backup: %v\n%s", err, out)
		}
		scenario.restart()
		proctest.Eventually(t, scenario.name+" to report the restore in /status and in its log", func() bool {
			status, err := n.status()
			return err == nil && status.Database.RestoredAt >= since && strings.Count(n.log(), restoreMessage) > said
		})
		r.awaitBalance(nil)
	}
	record()
}

// flushBeforeRenewal gives Postgres back to a node, but keeps its renewals waiting until it has tried to flush.
func (r *run) flushBeforeRenewal(n *node) {
	r.withDatabase(func(conn *pgx.Conn) {
		r.exec(conn, `BEGIN; SELECT FROM footprints.nodes FOR UPDATE`)
		n.database.Restore()
		time.Sleep(4 * flushInterval)
	})
}
