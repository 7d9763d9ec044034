// Package pgtest gives tests real, throw-away Postgres servers, and a proxy
// that breaks the link to them.
//
// A package that calls URL needs:
//
//	func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }
//
// FOOTPRINTS_TEST_PG_BIN names the bin folder of a Postgres to use in place of
// the newest one installed.
package pgtest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"

	"footprints/internal/localpg"
)

// shared is the test binary's one Postgres, started by the first test that needs it.
var shared func() (*cluster, error)

// Main runs the tests, removes the Postgres that they shared, and returns the exit code.
func Main(m *testing.M) int {
	var started *cluster
	shared = sync.OnceValues(func() (c *cluster, err error) {
		started, err = newCluster()
		return started, err
	})
	code := m.Run()
	if started != nil {
		started.remove()
	}
	return code
}

// URL returns a new, empty database on loopback TCP, dropped when the test ends.
// Its owner is no superuser, and it sorts text by English rules as most real
// databases do, so SQL that needs byte order has to ask for it.
func URL(t testing.TB) string {
	t.Helper()
	if shared == nil {
		t.Fatal("pgtest.URL needs a TestMain that calls pgtest.Main")
	}
	c, err := shared()
	must(t, err)
	name, err := c.createDatabase()
	must(t, err)
	t.Cleanup(func() { must(t, c.admin("DROP DATABASE "+name+" WITH (FORCE)")) })
	return c.url(name)
}

// Dump returns the database as pg_dump's SQL text. Note that bytea appears in hex.
func Dump(t testing.TB, url string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command(Program(t, "pg_dump"), "--dbname", url)
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("pg_dump: %v: %s", err, &stderr)
	}
	return string(out)
}

// Program returns the path of a program, such as psql, of the Postgres under test.
func Program(t testing.TB, name string) string {
	t.Helper()
	if bin := chosenBin(); bin != "" {
		return filepath.Join(bin, name)
	}
	path, err := localpg.Program(name)
	must(t, err)
	return path
}

func chosenBin() string { return os.Getenv("FOOTPRINTS_TEST_PG_BIN") }

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
