package main_test

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// The files in testdata/release1 were written by release 1, and must open whole for ever.
//
// A cluster node flushed its first segment, which is still in its folder as after a crash. It then
// took a seen mark, named and anonymous visits, and one whose visitor it erased, and was killed.
// A standalone node took over, accepted a retry of one of those visits and a new one, and was killed too.
func restoreRelease1(t *testing.T) (database, clusterDir, standaloneDir string) {
	t.Helper()
	dump, err := os.ReadFile("testdata/release1/database.sql")
	if err != nil {
		t.Fatal(err)
	}
	database = pgtest.URL(t)
	pgtest.Exec(t, database, string(dump))
	pgtest.Exec(t, database, `UPDATE footprints.nodes SET expires_at = 'epoch'`) // whatever this machine's clock says
	return database, copyDir(t, "testdata/release1/cluster"), copyDir(t, "testdata/release1/standalone")
}

func copyDir(t *testing.T, from string) string {
	t.Helper()
	to := filepath.Join(t.TempDir(), "copy")
	if err := os.CopyFS(to, os.DirFS(from)); err != nil {
		t.Fatal(err)
	}
	return to
}

func mustRun(t *testing.T, args ...string) (stdout string) {
	t.Helper()
	stdout, stderr, code := proctest.Run(t, "", args...)
	if code != 0 {
		t.Fatalf("%q exited %d with %q", args, code, stderr)
	}
	return stdout
}

// expectRelease1 checks for the answers that release 1 itself gave, once it had drained both journals.
func expectRelease1(t *testing.T, c apitest.Client) {
	t.Helper()
	lists := map[string][]apitest.Entry{
		"bob": {
			{ID: "cat", At: 1799069705525, Count: 1, New: true}, {ID: "ann", Name: "Ann Lee", At: 1799069703718, Count: 2, New: true},
			{ID: "zoë/李", Name: "Zoë 李", At: 1799069703589, Count: 1}, {ID: "old", At: 1580702706000, Count: 1},
		},
		"eve": {{ID: "dan", Name: "Dan", At: 1799069705536, Count: 1, New: true}, {ID: "ann", At: 1612325106000, Count: 1, New: true}},
	}
	for space, want := range lists {
		if got := c.Visitors(space, "include=visit_count"); !slices.Equal(got, want) {
			t.Errorf("%s lists %+v, want %+v", space, got, want)
		}
	}
	if s := c.Stats("bob"); s.Total != 6 || s.Anonymous != 1 || s.Unique != 4 || s.Unread != 2 || s.SeenAt != 1799069703706 {
		t.Errorf("bob's stats are %+v", s)
	}
	if s := c.Stats("eve"); s.Total != 3 || s.Unique != 2 {
		t.Errorf("eve's stats are %+v", s)
	}
	for path, want := range map[string]string{
		"/spaces/bob/blocks":   `{"visitor_id":"troll","blocked_at":1799069703596}`,
		"/visitors/ann/spaces": `"space_id":"eve"`,
		"/spaces/bob/counts?step=day&from=2020-02-03T00:00:00Z&to=2020-02-05T00:00:00Z": `{"start":1580688000000,"visits":1}`,
	} {
		if body := c.Must(http.StatusOK, "GET", path, "").Body; !strings.Contains(body, want) {
			t.Errorf("%s answers %s, without %s", path, body, want)
		}
	}
	var status fleetStatus
	proctest.Eventually(t, "no unclean journal", func() bool { c.Get("/status", &status); return len(status.Cluster.Unclean) == 0 })
}

func TestRelease1OpensWholeOnAStandaloneNode(t *testing.T) {
	t.Parallel()
	database, clusterDir, standaloneDir := restoreRelease1(t)
	spare := copyDir(t, clusterDir)
	mustRun(t, "migrate", "up", "--database-url", database)
	mustRun(t, "drain", "--data-dir", clusterDir, "--database-url", database)
	server := proctest.Start(t, "--data-dir", standaloneDir, "--database-url", database)
	mustRun(t, "drain", "--data-dir", spare, "--database-url", database) // which must add nothing
	expectRelease1(t, apitest.New(t, server.URL))

	identity, err := os.ReadFile(filepath.Join(standaloneDir, "journal", "identity.json"))
	if err != nil || !strings.Contains(string(identity), `"format":2`) {
		t.Errorf("release 1 would take the new journal for its own: %s, %v", identity, err)
	}
}

func TestRelease1OpensWholeInACluster(t *testing.T) {
	t.Parallel()
	database, clusterDir, standaloneDir := restoreRelease1(t)
	var server *proctest.Process
	for _, dir := range []string{standaloneDir, clusterDir} {
		server = proctest.Start(t, "--data-dir", dir, "--database-url", database,
			"--cluster-listen", proctest.FreeAddr(t), "--cluster-secret", fleetSecret, "--request-timeout", "30s")
		if left, _ := os.ReadDir(filepath.Join(dir, "journal")); len(left) > 0 {
			t.Errorf("a cluster node has kept %v", left)
		}
	}
	c := apitest.New(t, server.URL)
	proctest.Eventually(t, "the owner to hear of the replay", func() bool { return c.Stats("bob").Total == 6 && c.Stats("eve").Total == 3 })
	expectRelease1(t, c)
}
