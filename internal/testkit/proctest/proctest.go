// Package proctest runs the real footprints binary for tests. It needs no TestMain.
package proctest

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/proctest/freeport"
)

// patience bounds every wait. It is long because tests share a busy machine.
const patience = 60 * time.Second

// Env is extra "NAME=value" variables for a child, as in Env{"A=b"}.Start(t).
// Children never inherit FOOTPRINTS_* or DATABASE_URL from the test.
type Env []string

// Run runs `footprints args...` to its end.
func Run(t testing.TB, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	return Env{}.Run(t, stdin, args...)
}

// Run is the function Run with these variables.
func (e Env) Run(t testing.TB, stdin string, args ...string) (stdout, stderr string, code int) {
	t.Helper()
	cmd := e.Command(t, args...)
	cmd.Stdin = strings.NewReader(stdin)
	p := spawn(t, cmd)
	code = p.Wait()
	return p.stdout.String(), p.stderr.String(), code
}

// Command prepares `footprints args...` without starting it. Its default data
// directory is a new one, never the developer's own.
func (e Env) Command(t testing.TB, args ...string) *exec.Cmd {
	t.Helper()
	inherited := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "FOOTPRINTS_") || strings.HasPrefix(v, "DATABASE_URL=")
	})
	home := t.TempDir()
	cmd := exec.Command(Binary(t), args...)
	cmd.Env = slices.Concat(inherited, []string{"HOME=" + home, "XDG_STATE_HOME=" + filepath.Join(home, "state")}, e)
	return cmd
}

func spawn(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{t: t, cmd: cmd}
	cmd.Stdout, cmd.Stderr = &p.stdout, &p.stderr
	var err error
	if p.exited, err = child.Start(cmd, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.cleanUp)
	return p
}

// FreeAddr returns a loopback host:port that stays free while its server is down.
func FreeAddr(t testing.TB) string {
	t.Helper()
	port, err := freeport.Next()
	if err != nil {
		t.Fatal(err)
	}
	return "127.0.0.1:" + strconv.Itoa(port)
}

// Eventually polls until done reports true, and fails the test after a minute.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for: %s", what)
		}
	}
}

// buffer collects a child's output while the test reads it.
type buffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *buffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *buffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
