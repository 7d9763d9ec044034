package localpg

import (
	"context"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/proctest"
)

var quiet = slog.New(slog.DiscardHandler)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func startServer(t *testing.T, dir string, log *slog.Logger) *Server {
	t.Helper()
	s, err := Start(t.Context(), dir, log)
	must(t, err)
	t.Cleanup(func() { must(t, s.Stop()) })
	return s
}

// query returns the first value of the last statement.
func query(url, sql string) (string, error) {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, url)
	if err != nil {
		return "", err
	}
	defer conn.Close(ctx)
	results, err := conn.PgConn().Exec(ctx, sql).ReadAll()
	if err != nil {
		return "", err
	}
	return string(results[len(results)-1].Rows[0][0]), nil
}

func expect(t *testing.T, url, sql, want string) {
	t.Helper()
	if got, err := query(url, sql); err != nil || got != want {
		t.Fatalf("%s = %q, %v; want %q", sql, got, err, want)
	}
}

const (
	writeRow = "CREATE TABLE kept AS SELECT 'row' AS v; " + readRow
	readRow  = "SELECT v FROM kept"
)

func postmasterPid(t *testing.T, dir string) int {
	t.Helper()
	pid, ready := (&home{dir: dir}).postmaster()
	if !ready {
		t.Fatal("Postgres is not ready")
	}
	return pid
}

func TestKeepsDataPrivatelyInAnAwkwardPlace(t *testing.T) {
	t.Parallel()
	closed := filepath.Join(t.TempDir(), "closed")
	must(t, os.Mkdir(closed, 0o700))
	dir := filepath.Join(closed, "it's, a \"long\" $path "+strings.Repeat("x", 120), "postgres")
	if _, ok := Attach(t.Context(), dir); ok {
		t.Error("attached before the start")
	}

	s := startServer(t, dir, quiet)
	expect(t, s.URL(), writeRow, "row")
	expect(t, s.URL(), "SHOW listen_addresses", "")
	expect(t, s.URL(), "SHOW fsync", "on")
	expect(t, s.URL(), "SHOW server_encoding", "UTF8")
	for _, path := range []string{closed, dir, filepath.Join(dir, dataFolder, socketName(defaultPort))} {
		info, err := os.Stat(path)
		must(t, err)
		if info.Mode().Perm() != 0o700 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
	attached, ok := Attach(t.Context(), dir)
	if !ok {
		t.Fatal("cannot attach")
	}
	expect(t, attached, readRow, "row")

	must(t, s.Stop())
	if _, ok := Attach(t.Context(), dir); ok {
		t.Error("attached after the stop")
	}
	// A copy made by root belongs to root.
	copied := filepath.Join(t.TempDir(), "copy")
	must(t, exec.Command("cp", "-R", dir, copied).Run())
	expect(t, startServer(t, copied, quiet).URL(), readRow, "row")
}

func TestURLSuitsLibpqAndLogHoldsNoValues(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "a b&c")
	must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	var logged strings.Builder
	s := startServer(t, dir, slog.New(slog.NewTextHandler(&logged, &slog.HandlerOptions{Level: slog.LevelDebug})))

	psql, err := Program("psql")
	must(t, err)
	if out, _ := exec.Command(psql, "-X", "-c", "SELECT 'ann'::int", s.URL()).CombinedOutput(); !strings.Contains(string(out), `"ann"`) {
		t.Fatalf("want an error that quotes the value, got %s", out)
	}
	must(t, s.Stop())
	if text := logged.String(); !strings.Contains(text, "ready to accept") || strings.Contains(text, "invalid input") {
		t.Errorf("the log must hold Postgres's notices and not the failed statement:\n%s", text)
	}
}

func TestStartsPostgresAgainWhenItDies(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	s := startServer(t, dir, quiet)
	expect(t, s.URL(), writeRow, "row")
	pid := postmasterPid(t, dir)
	kill(t, pid)
	proctest.Eventually(t, "a new Postgres to serve the row", func() bool {
		got, _ := query(s.URL(), readRow)
		return got == "row" && postmasterPid(t, dir) != pid
	})
}

func TestLeavesDataItCannotRunAlone(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ file, text, want string }{
		{"PG_VERSION", "99\n", "postgresql@99"},
		{"PG_VERSION", "9.6\n", "not a supported Postgres version"},
		{"other", "bytes", "left as it is"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, dataFolder, c.file)
		must(t, os.Mkdir(filepath.Dir(path), 0o700))
		must(t, os.WriteFile(path, []byte(c.text), 0o600))
		if _, err := Start(t.Context(), dir, quiet); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s holding %q: got %v, want %q", c.file, c.text, err, c.want)
		}
		if text, _ := os.ReadFile(path); string(text) != c.text {
			t.Errorf("%s was changed to %q", c.file, text)
		}
	}
}
