package main_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

var importID = regexp.MustCompile(`(?m)^import id: (\S+)$`)

// runImport runs the import command, which must succeed, and returns its output and the id in it.
func runImport(t *testing.T, database, stdin string, args ...string) (stdout, id string) {
	t.Helper()
	stdout, stderr, code := proctest.Run(t, stdin, append([]string{"import", "--database-url", database}, args...)...)
	if code != 0 {
		t.Fatalf("import %q exited %d with\n%s%s", args, code, stdout, stderr)
	}
	if match := importID.FindStringSubmatch(stdout); match != nil {
		id = match[1]
	}
	return stdout, id
}

func TestAnImportInTheWrongZoneIsUndoneBesideAServer(t *testing.T) {
	t.Parallel()
	l := startLone(t, pgtest.URL(t))
	const text = importHeader + "bob,ann,2024-01-31 20:00:00,Ann,\n"
	expect := func(want string) {
		t.Helper()
		proctest.Eventually(t, "the server to show "+want, func() bool {
			stats := l.Stats("bob")
			return fmt.Sprint(l.Visitors("bob", "include=visit_count"), stats.Total, stats.Unread, stats.SeenAt) == want
		})
	}
	// This visit stays in the journal, and is dated before the mark that the import sets.
	l.Must(http.StatusCreated, "POST", "/spaces/bob/visits", `{"visitor_id": "cy", "visited_at": 1700000000}`)
	_, wrong := runImport(t, l.database, text, "-", "--timezone", "UTC", "--mark-seen")
	expect("[{ann Ann 1706731200000 1 false} {cy  1700000000000 1 true}] 2 1 1706731200000")

	for _, want := range []string{"is undone", "already undone"} {
		if out, _ := runImport(t, l.database, "", "--undo", wrong); !strings.Contains(out, want) {
			t.Errorf("--undo said %q, want %q", out, want)
		}
	}
	expect("[{cy  1700000000000 1 true}] 1 1 0")
	_, right := runImport(t, l.database, text, "-", "--timezone", "Asia/Shanghai")
	expect("[{ann Ann 1706702400000 1 true} {cy  1700000000000 1 true}] 2 2 0")

	list, _ := runImport(t, l.database, "", "--list")
	if !regexp.MustCompile(wrong + ` .* visits +1 +undone .*\n` + right + ` .* finished `).MatchString(list) {
		t.Errorf("--list gave\n%s", list)
	}
	expectRefusal(t, "--list", "import", "--undo", "unknown", "--database-url", l.database)
	expectRefusal(t, "stand alone", "import", "--undo", right, "--dry-run")
}

func TestAServerFollowsImportedBlocksMarksAndProfilesAndTheirUndo(t *testing.T) {
	t.Parallel()
	l := startLone(t, pgtest.URL(t))
	runImport(t, l.database, importHeader+"s0,ann,1700000001,Ann,\ns0,pest,1700000002,,\ns0,shy,1700000003,,\n", "-")
	before := l.portrait()
	var ids []string
	for kind, text := range map[string]string{
		"blocks":   "space_id,visitor_id\ns0,pest",
		"seen":     "space_id,seen_at\ns0,1700000001",
		"profiles": "visitor_id,name,state\nann,Ann Lee,\nshy,,hidden",
	} {
		_, id := runImport(t, l.database, text, "-", "--kind", kind)
		ids = append(ids, id)
	}
	proctest.Eventually(t, "the server to show all three", func() bool {
		return fmt.Sprint(l.Visitors("s0", "include=visit_count")) == "[{ann Ann Lee 1700000001000 1 false}]"
	})
	if answer := l.Must(http.StatusOK, "POST", "/spaces/s0/visits", `{"visitor_id": "pest"}`); !strings.Contains(answer.Body, "blocked") {
		t.Errorf("a blocked visitor got %s", answer.Body)
	}
	for _, id := range ids {
		runImport(t, l.database, "", "--undo", id)
	}
	proctest.Eventually(t, "the server to show the undos", func() bool { return l.portrait() == before })
	l.Must(http.StatusCreated, "POST", "/spaces/s0/visits", `{"visitor_id": "pest", "visited_at": 1700000004}`)
}
