package main_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

const importHeader = "space_id,visitor_id,visited_at,visitor_name,anonymous\n"

// mustImport pipes text into the import command, and checks its summary.
func mustImport(t *testing.T, database, text string, mentions []string, flags ...string) {
	t.Helper()
	stdout, stderr, code := proctest.Run(t, text, append([]string{"import", "-", "--database-url", database}, flags...)...)
	if code != 0 || slices.ContainsFunc(mentions, func(m string) bool { return !strings.Contains(stdout, m) }) {
		t.Fatalf("import exited %d with\n%s%s\nwant %q", code, stdout, stderr, mentions)
	}
}

func writeTemp(t testing.TB, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "input")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

// portrait is all that the API shows of the spaces s0 to s4, from memory and from Postgres.
func (l *lone) portrait() string {
	l.T.Helper()
	var text strings.Builder
	for i := range 5 {
		space := fmt.Sprint("s", i)
		stats := l.Stats(space)
		fmt.Fprintln(&text, l.Visitors(space, "limit=100"), l.Visitors(space, "limit=100&include=visit_count"),
			stats.Total, stats.Anonymous, stats.Unique, stats.Unread, stats.SeenAt,
			l.Must(http.StatusOK, "GET", apitest.Space(space)+"/counts?step=minute&from=1700000000&to=1700030000", "").Body,
			l.Must(http.StatusOK, "GET", apitest.Space(space)+"/blocks", "").Body)
	}
	return text.String()
}

// tangledVisits have equal times, equal rows, changing names, self visits and anonymous visits.
func tangledVisits(count int) (rows []string, visits []map[string]any) {
	random := rand.New(rand.NewPCG(1, 2))
	for range count {
		space, visitor := fmt.Sprint("s", random.IntN(5)), fmt.Sprint("s", random.IntN(1+random.IntN(300)))
		at, name, anonymous := 1700000000+100*random.IntN(1+random.IntN(300)), fmt.Sprint("Name ", random.IntN(3)), random.IntN(10) == 0
		for range 1 + random.IntN(5)/4 {
			rows = append(rows, fmt.Sprintf("%s,%s,%d,%s,%t\n", space, visitor, at, name, anonymous))
			visits = append(visits, map[string]any{"space_id": space, "visitor_id": visitor, "visited_at": at, "visitor_name": name, "anonymous": anonymous})
		}
	}
	return rows, visits
}

func (l *lone) backfill(visits []map[string]any) {
	l.T.Helper()
	for batch := range slices.Chunk(visits, 1000) {
		l.Must(http.StatusOK, "POST", "/visits", apitest.JSON(map[string]any{"visits": batch, "backfill": true}))
	}
}

func TestImportingTwiceBesideAServerEqualsPostingOnce(t *testing.T) {
	t.Parallel()
	rows, visits := tangledVisits(4000)
	posted, imported := startLone(t, pgtest.URL(t)), startLone(t, pgtest.URL(t))
	for _, l := range []*lone{posted, imported} {
		l.Must(http.StatusCreated, "POST", "/spaces/s0/visits", `{"visitor_id": "s1", "visited_at": 1700000050}`)
		l.portrait() // makes the spaces active
	}
	posted.backfill(visits)
	mustImport(t, imported.database, importHeader+strings.Join(rows[:len(rows)/2], ""), []string{"skipped: self visit"})
	mustImport(t, imported.database, importHeader+strings.Join(rows, ""), []string{"imported before"})
	slices.Reverse(rows)
	mustImport(t, imported.database, strings.ReplaceAll(importHeader+strings.Join(rows, ""), ",", ";"), []string{" 0 imported"})
	want := posted.portrait()
	proctest.Eventually(t, "the server to show the import", func() bool { return imported.portrait() == want })
}

func TestImportHonoursRemovalsAndHidesAnonymousVisitors(t *testing.T) {
	t.Parallel()
	l := startLone(t, pgtest.URL(t))
	l.Must(http.StatusNoContent, "PUT", "/spaces/bob/blocks/pest", "")
	for _, path := range []string{"/spaces/bob/visitors/returned", "/visitors/forgotten", "/spaces/closed"} {
		l.Must(http.StatusNoContent, "DELETE", path, "")
	}
	later := time.Now().Add(time.Second).UnixMilli()
	text := importHeader + fmt.Sprintf("bob,pest,%d,,\nbob,returned,%[1]d,,\n", later) + `bob,pest,1700000000,,true
bob,returned,1700000000,,
bob,forgotten,1700000000,,
closed,,1700000000,,
bob,bob,1700000000,,true
bob,masked,1700000000,Masked,true
bob,regrets,1700000000,,
eve,pest,1700000000,,
`
	mustImport(t, l.database, text, []string{"4 imported, as 4 visits (1 anonymous)", "2 skipped: blocked", "3 skipped: removed", "1 skipped: self"}, "--mark-seen")
	l.Must(http.StatusNoContent, "DELETE", "/visitors/regrets", "")
	mustImport(t, l.database, text, []string{" 0 imported"})
	l.expectIDs("bob", "returned")
	l.expectIDs("eve", "pest")
	if stats := l.Stats("bob"); stats.Total != 3 || stats.Unread != 0 {
		t.Errorf("got %+v, want 3 visits and none unread", stats)
	}
	l.expectStored(false, "masked", "Masked", "forgotten", "regrets", "closed")
}

func TestImportReportsBadRowsAndADryRunWritesNothing(t *testing.T) {
	t.Parallel()
	database, rejects := pgtest.URL(t), filepath.Join(t.TempDir(), "rejects.csv")
	input := writeTemp(t, importHeader+"bob,ann,1700000000,,\nbob,cy,soon,,\n")
	for _, c := range []struct{ flag, summary string }{{"--dry-run", "1 good"}, {"--rejects=" + rejects, "1 imported"}} {
		if strings.Contains(pgtest.Dump(t, database), "footprints.") {
			t.Error("the dry run made tables")
		}
		stdout, stderr, code := proctest.Run(t, "", "import", input, "--database-url", database, c.flag)
		if code != 1 || !strings.Contains(stdout, c.summary) || !strings.Contains(stderr, "line 3: visited_at") {
			t.Errorf("%s exited %d with\n%s%s", c.flag, code, stdout, stderr)
		}
	}
	listed, err := os.ReadFile(rejects)
	if err != nil {
		t.Fatal(err)
	}
	mustImport(t, database, strings.Replace(string(listed), "soon", "1700000001", 1), []string{"1 imported"})
	expectRefusal(t, "would overwrite", "import", rejects, "--rejects", rejects, "--dry-run")
}

// killMidway kills an import after some of its transactions. A trigger holds up the one that reaches the last partitions.
func killMidway(t *testing.T, database, input string) {
	t.Helper()
	if _, stderr, code := proctest.Run(t, "", "migrate", "up", "--database-url", database); code != 0 {
		t.Fatal(stderr)
	}
	conn, err := pgx.Connect(t.Context(), database)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	_, err = conn.Exec(t.Context(), `SELECT pg_advisory_lock(1);
		CREATE FUNCTION footprints.stall() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NEW; END';
		CREATE TRIGGER stall BEFORE INSERT ON footprints.spaces FOR EACH ROW WHEN (NEW.key::text > 'f') EXECUTE FUNCTION footprints.stall()`)
	if err != nil {
		t.Fatal(err)
	}
	temp := t.TempDir()
	p := proctest.Env{"TMPDIR=" + temp}.Spawn(t, "import", input, "--database-url", database)
	proctest.Eventually(t, "one transaction to commit and another to stall", func() (midway bool) {
		err := conn.QueryRow(t.Context(), `SELECT EXISTS (SELECT FROM footprints.spaces) AND EXISTS (
			SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory')`).Scan(&midway)
		return err == nil && midway
	})
	p.Kill()
	if left, _ := os.ReadDir(temp); len(left) > 0 {
		t.Errorf("the kill left %v behind", left)
	}
}

func TestImportAndRestoreFinishAfterAKill(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	text.WriteString(importHeader)
	for i := range 30_000 {
		fmt.Fprintf(&text, "s%d,v%d,%d,,\n", i%100, i%17_000, 1700000000+i)
	}
	whole, killed, restored := pgtest.URL(t), pgtest.URL(t), pgtest.URL(t)
	mustImport(t, whole, text.String(), []string{"30,000 imported"})
	export := mustExport(t, whole)

	for database, input := range map[string]string{killed: text.String(), restored: export} {
		killMidway(t, database, writeTemp(t, input))
		mustImport(t, database, input, nil)
		if !slices.Equal(lastingLines(mustExport(t, database)), lastingLines(export)) {
			t.Errorf("after a kill, %.40q gave other data than in one run", input)
		}
	}
	// Both runs are one import, so one undo takes back all of it.
	list, _ := runImport(t, killed, "", "--list")
	_, only, _ := strings.Cut(list, "\n")
	runImport(t, killed, "", "--undo", strings.Fields(only)[0])
	if left := lastingLines(mustExport(t, killed)); len(left) > 0 {
		t.Errorf("the undo of\n%sleft %d lines", list, len(left))
	}
}
