package main_test

import (
	"errors"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"footprints/client"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// socketFile is not under t.TempDir, whose name may be longer than a socket's can be.
func socketFile(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "socket") //nolint:usetesting // see above
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return filepath.Join(dir, "footprints.sock")
}

func TestAServerOnASocketKeepsItToItselfAndTakesItBackAfterAKill(t *testing.T) {
	t.Parallel()
	path, database, dir := socketFile(t), pgtest.URL(t), t.TempDir()
	start := func() *proctest.Process {
		p := proctest.Env{}.Spawn(t, "serve", "--listen", "unix:"+path, "--database-url", database, "--data-dir", dir)
		proctest.Eventually(t, "the greeting", func() bool { return strings.Contains(p.Logs(), "curl --unix-socket") })
		return p
	}
	c, err := client.New("unix:" + path)
	if err != nil {
		t.Fatal(err)
	}

	server := start()
	if info, err := os.Stat(path); err != nil || info.Mode().Perm() != 0o660 {
		t.Errorf("the socket is %v, %v; want it open to its user and group only", info, err)
	}
	expectRefusal(t, "in use", "serve", "--listen", "unix:"+path, "--database-url", pgtest.URL(t))
	if _, err := c.Record(t.Context(), client.Visit{SpaceID: "bob", VisitorID: "ann"}); err != nil {
		t.Fatal(err)
	}
	server.Kill()

	server = start()
	if page, err := c.Visitors(t.Context(), "bob", client.VisitorQuery{}); err != nil || len(page.Visitors) != 1 {
		t.Fatalf("after the restart the list is %+v, %v", page, err)
	}
	if code := server.Stop(); code != 0 {
		t.Errorf("it exited with %d", code)
	}
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a clean stop left the socket behind: %v", err)
	}
}

func TestABadSocketIsRefusedAndNoFileIsLost(t *testing.T) {
	t.Parallel()
	path := socketFile(t)
	expectRefusal(t, "--tls-cert", "serve", "--listen", "unix:"+path, "--tls-cert", "cert.pem", "--tls-key", "key.pem")
	expectRefusal(t, "path of a file", "serve", "--listen", "unix:")
	expectRefusal(t, "path of a file", "serve", "--listen", "unix:@footprints")
	expectRefusal(t, "limit is", "serve", "--listen", "unix:"+path+strings.Repeat("x", 200))

	expectRefusal(t, "--database-url", "serve", "--listen", "unix:"+path, "--database-url", "postgres://u@[")
	if _, err := os.Lstat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a failed start left the socket behind: %v", err)
	}

	if err := os.WriteFile(path, []byte("notes"), 0o600); err != nil {
		t.Fatal(err)
	}
	expectRefusal(t, "in use", "serve", "--listen", "unix:"+path)
	if text, err := os.ReadFile(path); string(text) != "notes" {
		t.Errorf("the file that was in the way now holds %q, %v", text, err)
	}

	if _, err := client.New("unix:"+path, client.WithHTTPClient(http.DefaultClient)); err == nil {
		t.Error("the client took an http.Client that would call localhost, and not the socket")
	}
}
