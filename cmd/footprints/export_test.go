package main_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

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
		if json.Unmarshal([]byte(text), &line) != nil || slices.Contains([]string{"visitor", "block", "cutoff"}, line.Type) {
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
		sameMillisecond = append(sameMillisecond, map[string]any{"space_id": "s1", "visitor_id": fmt.Sprint("live", i), "visitor_name": `"Zoë" <b>`})
	}
	source.backfill(sameMillisecond)
	source.Must(http.StatusNoContent, "PUT", "/spaces/s2/seen", `{"until": 1700010000}`)
	source.Must(http.StatusNoContent, "PUT", "/spaces/s0/blocks/s7", "")
	for _, path := range []string{"/visitors/s8", "/spaces/s3", "/spaces/s4", "/spaces/s1/visitors/s9"} {
		source.Must(http.StatusNoContent, "DELETE", path, "")
	}
	source.Must(http.StatusNoContent, "PUT", "/spaces/s4/blocks/s7", "")
	source.flush()
	export, want := mustExport(t, source.database), source.portrait()

	target.portrait() // makes the spaces active
	mustImport(t, target.database, export, []string{"Restored 4 spaces", "2 blocks"})
	mustImport(t, target.database, strings.ReplaceAll(export, "\n", "\r\n"), []string{"restored before"})
	mustImport(t, target.database, history, []string{" 0 imported", "removed or erased"})
	proctest.Eventually(t, "the server to show the restored data", func() bool { return target.portrait() == want })
	if !slices.Equal(lastingLines(mustExport(t, target.database)), lastingLines(export)) {
		t.Error("the restored database exports other data")
	}
	for _, c := range [][3]string{{"s0", "s7", "blocked"}, {"s2", "s8", "erased"}, {"s3", "ann", "erased"}, {"s1", "s9", "erased"}} {
		answer := target.Must(http.StatusOK, "POST", "/spaces/"+c[0]+"/visits", `{"visitor_id": "`+c[1]+`", "visited_at": 1700000000}`)
		if !strings.Contains(answer.Body, c[2]) {
			t.Errorf("%q: got %s", c, answer.Body)
		}
	}
	expectRefusal(t, "empty database", "import", writeTemp(t, export), "--database-url", source.database)

	// An erasure that is newer than the export holds.
	target = startLone(t, pgtest.URL(t))
	target.Must(http.StatusNoContent, "DELETE", "/visitors/live49", "")
	mustImport(t, target.database, export, []string{"Left out 1 line"})
	target.expectStored(false, "live49")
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
		"too old to read": strings.Replace(export, `"footprints_export":1`, `"footprints_export":2`, 1),
		"U+0000":          strings.Replace(export, `"ann"`, `"a\u0000"`, 1),
		"out of range":    strings.Replace(export, `"visits":1`, `"visits":-1`, 1),
	} {
		expectRefusal(t, mention, "import", writeTemp(t, damaged), "--database-url", l.database)
	}
}
