package main_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func mustExport(t *testing.T, database string) string {
	t.Helper()
	stdout, stderr, code := proctest.Run(t, "", "export", "--database-url", database, "--wait", "0s")
	if code != 0 {
		t.Fatal(stderr)
	}
	return stdout
}

// lastingLines is an export without what depends on where transactions ended.
func lastingLines(export string) (lines []string) {
	minutes := map[string]int64{}
	for text := range strings.Lines(export) {
		var line struct {
			Type           string
			Space          string `json:"space_id"`
			Visits, Micros int64
			Minutes        [][2]int64
		}
		if json.Unmarshal([]byte(text), &line) != nil || slices.Contains([]string{"visitor", "block", "cutoff", "member"}, line.Type) {
			lines = append(lines, text)
		} else if line.Type == "space" {
			lines = append(lines, fmt.Sprint(line.Space, line.Visits, line.Micros))
		}
		for _, m := range line.Minutes {
			minutes[fmt.Sprint(line.Space, " ", m[0])] += m[1]
		}
	}
	for minute, visits := range minutes {
		lines = append(lines, fmt.Sprint(minute, " ", visits))
	}
	slices.Sort(lines)
	return lines
}

func TestAnExportRestoresEverything(t *testing.T) {
	t.Parallel()
	source, target := startLone(t, pgtest.URL(t)), startLone(t, pgtest.URL(t))
	rows, _ := tangledVisits(3000)
	history := importHeader + strings.Join(rows, "")
	mustImport(t, source.database, history, nil)
	var sameMillisecond []map[string]any
	for i := range 50 {
		sameMillisecond = append(sameMillisecond, map[string]any{"space_id": "s1", "visitor_id": fmt.Sprint("live", i), "visitor_name": `"Zoë" <b>`, "source": "search"})
	}
	source.backfill(sameMillisecond)
	source.Must(http.StatusNoContent, "PUT", "/spaces/s2/seen", `{"until": 1700010000}`)
	source.Must(http.StatusCreated, "POST", "/spaces/s2/visits", `{"visitor_id": "late", "visited_at": 1700009000}`)
	source.Must(http.StatusNoContent, "PATCH", "/visitors/s5", `{"name": "Five", "data": {"avatar": "5.jpg"}}`)
	source.Must(http.StatusNoContent, "PATCH", "/visitors/s6", `{"name": "Six", "state": "hidden"}`)
	source.Must(http.StatusNoContent, "PATCH", "/visitors/s8", `{"name": "Eight", "state": "banned"}`)
	source.Must(http.StatusNoContent, "PATCH", "/visitors/live49", `{"name": "Last One"}`)
	source.Must(http.StatusNoContent, "PUT", "/spaces/s0/blocks/s7", "")
	for _, path := range []string{"/visitors/s8", "/spaces/s3", "/spaces/s4", "/spaces/s1/visitors/s9"} {
		source.Must(http.StatusNoContent, "DELETE", path, "")
	}
	source.Must(http.StatusNoContent, "PUT", "/spaces/s4/blocks/s7", "")
	source.flush()
	export, want := mustExport(t, source.database), source.portrait()
	for _, part := range []string{`"source":"search"`, `"quarters":`, `"late":true`, `5.jpg`, `"state":"hidden"`, `"state":"banned"`} {
		if !strings.Contains(export, part) || strings.Contains(export, "Eight") {
			t.Errorf("the export lacks %s, or has an erased name", part)
		}
	}

	target.portrait() // makes the spaces active
	mustImport(t, target.database, export, []string{"Restored 4 spaces", "2 blocks"})
	mustImport(t, target.database, strings.ReplaceAll(export, "\n", "\r\n"), []string{"restored before"})
	mustImport(t, target.database, history, []string{" 0 imported", "removed or erased"})
	proctest.Eventually(t, "the server to show the restored data", func() bool { return target.portrait() == want })
	if !slices.Equal(lastingLines(mustExport(t, target.database)), lastingLines(export)) {
		t.Error("the restored database exports other data")
	}
	for _, c := range [][3]string{{"s0", "s7", "blocked"}, {"s2", "s8", "banned"}, {"s3", "ann", "erased"}, {"s1", "s9", "erased"}} {
		answer := target.Must(http.StatusOK, "POST", "/spaces/"+c[0]+"/visits", `{"visitor_id": "`+c[1]+`", "visited_at": 1700000000}`)
		if !strings.Contains(answer.Body, c[2]) {
			t.Errorf("%q: got %s", c, answer.Body)
		}
	}
	expectRefusal(t, "empty database", "import", writeTemp(t, export), "--database-url", source.database)

	// An erasure that is newer than the export holds.
	target = startLone(t, pgtest.URL(t))
	target.Must(http.StatusNoContent, "DELETE", "/visitors/live49", "")
	mustImport(t, target.database, export, []string{"Left out 2 lines"})
	target.expectStored(false, "live49", "Last One")
}

func TestExportFailsRatherThanMissUnflushedVisits(t *testing.T) {
	t.Parallel()
	l := startLone(t, pgtest.URL(t))
	l.Visit("bob", "ann")
	expectRefusal(t, "has not flushed", "export", "--database-url", l.database, "--wait", "1500ms")
}

func TestExportWaitsForTheFlushAndADamagedOneIsRefused(t *testing.T) {
	t.Parallel()
	l := startLone(t, pgtest.URL(t), "--flush-interval", "300ms")
	path := filepath.Join(t.TempDir(), "backup.jsonl")
	l.Visit("bob", "ann")
	if _, stderr, code := proctest.Run(t, "", "export", path, "--database-url", l.database); code != 0 {
		t.Fatal(stderr)
	}
	text, err := os.ReadFile(path)
	export, lines := string(text), slices.Collect(strings.Lines(string(text)))
	if err != nil || len(lines) != 4 || !strings.Contains(export, `"ann"`) {
		t.Fatalf("got %s, %v", export, err)
	}
	for mention, damaged := range map[string]string{
		"no end marker":   strings.Join(lines[:3], ""),
		"cut short or":    export[:len(export)-5],
		"counts 2 items":  lines[0] + lines[1] + lines[3],
		"after the end":   export + export,
		"too old to read": strings.Replace(export, `"footprints_export":2`, `"footprints_export":3`, 1),
		"U+0000":          strings.Replace(export, `"ann"`, `"a\u0000"`, 1),
		"out of range":    strings.Replace(export, `"visits":1`, `"visits":-1`, 1),
	} {
		expectRefusal(t, mention, "import", writeTemp(t, damaged), "--database-url", l.database)
	}
}

// The release that wrote this export still took ids with dot segments.
func TestAnExportOfFormat1RestoresWhole(t *testing.T) {
	t.Parallel()
	old, err := os.ReadFile("testdata/export-format-1.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	database := pgtest.URL(t)
	mustImport(t, database, string(old), []string{"Restored 2 spaces, 3 list entries, 1 block"})
	_, want, _ := strings.Cut(string(old), "\n")
	if _, got, _ := strings.Cut(mustExport(t, database), "\n"); got != want {
		t.Errorf("the restored database exports\n%s\nwant\n%s", got, want)
	}
}

func TestASlowlyReadExportOutlastsTheDatabasesTimeouts(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	var text strings.Builder
	text.WriteString(importHeader)
	for i := range 2000 { // enough to fill the export's buffer and its pipe
		fmt.Fprintf(&text, "bob,v%d,1700000000,%s,\n", i, strings.Repeat("n", 250))
	}
	mustImport(t, database, text.String(), nil)
	pgtest.Exec(t, database, `DO $$ DECLARE setting text; BEGIN
		FOR setting IN SELECT name FROM pg_settings WHERE name IN ('statement_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout') LOOP
			EXECUTE format('ALTER DATABASE %I SET %I = 1000', current_database(), setting);
		END LOOP; END $$`)
	cmd := proctest.Env{}.Command(t, "export", "--database-url", database)
	cmd.Stderr = t.Output()
	out, err := cmd.StdoutPipe()
	if err = cmp.Or(err, cmd.Start()); err != nil {
		t.Fatal(err)
	}
	_, _ = out.Read(make([]byte, 1))
	time.Sleep(1500 * time.Millisecond) // the timeouts run on Postgres's own clock
	rest, _ := io.ReadAll(out)
	if err := cmd.Wait(); err != nil || !strings.Contains(string(rest), `"type":"end"`) {
		t.Errorf("the export ended with %v after %d bytes", err, len(rest))
	}
}
