package proctest

import (
	"crypto/tls"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"
)

const shownLogBytes = 32 << 10

var listening = regexp.MustCompile(`Footprints is listening on (https?://\S+)\n`)

// probe asks only whether the child is ready, so any certificate will do.
var probe = &http.Client{
	Timeout: 5 * time.Second,
	Transport: &http.Transport{
		DisableKeepAlives: true,
		TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // see above
	},
}

// Process is a running footprints command. It ends with its test, and its logs
// are printed if the test failed.
type Process struct {
	// URL is the server's base, as in http://127.0.0.1:4711.
	URL string

	t              testing.TB
	cmd            *exec.Cmd
	exited         <-chan struct{}
	stdout, stderr buffer
}

// Start runs `footprints serve args...` and waits until it is ready. It listens
// on a free port unless args say otherwise.
func Start(t testing.TB, args ...string) *Process {
	t.Helper()
	return Env{}.Start(t, args...)
}

// Start is the function Start with these variables.
func (e Env) Start(t testing.TB, args ...string) *Process {
	t.Helper()
	p := e.Spawn(t, slices.Concat([]string{"serve", "--listen", "127.0.0.1:0"}, args)...)
	p.WaitReady()
	return p
}

// Spawn starts `footprints args...` and waits for nothing.
func (e Env) Spawn(t testing.TB, args ...string) *Process {
	t.Helper()
	return spawn(t, e.Command(t, args...))
}

// WaitReady sets URL, and returns once GET /readyz answers 200.
func (p *Process) WaitReady() {
	p.t.Helper()
	Eventually(p.t, "the server to be ready", func() bool {
		if p.Exited() {
			p.t.Fatalf("the server ended with %s before it was ready", p.cmd.ProcessState)
		}
		match := listening.FindStringSubmatch(p.stdout.String())
		if match == nil {
			return false
		}
		p.URL = match[1]
		resp, err := probe.Get(p.URL + "/readyz")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		return resp.StatusCode == http.StatusOK
	})
}

// Pid is the process id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Logs is the standard output so far, then the standard error.
func (p *Process) Logs() string { return p.stdout.String() + p.stderr.String() }

// Signal sends sig, unless the process has exited.
func (p *Process) Signal(sig os.Signal) { _ = p.cmd.Process.Signal(sig) }

// Kill sends SIGKILL and waits.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	<-p.exited
}

// Stop sends SIGTERM, waits, and returns the exit code.
func (p *Process) Stop() int {
	p.t.Helper()
	p.Signal(syscall.SIGTERM)
	return p.Wait()
}

// Wait returns the exit code, or -1 if a signal ended the process. One that
// takes over a minute fails the test, with its stacks in the logs.
func (p *Process) Wait() int {
	p.t.Helper()
	if !p.exitsWithin(patience) {
		p.t.Errorf("process %d did not exit", p.Pid())
		p.Signal(syscall.SIGQUIT)
		p.exitsWithin(time.Second)
		p.Kill()
	}
	return p.cmd.ProcessState.ExitCode()
}

// Exited reports whether the process has ended.
func (p *Process) Exited() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *Process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// cleanUp tries a clean stop first, so that a private Postgres is gone before
// the test's folders are removed.
func (p *Process) cleanUp() {
	logs := p.Logs()
	p.Signal(syscall.SIGCONT)
	p.Signal(syscall.SIGTERM)
	p.exitsWithin(3 * time.Second)
	p.Kill()
	if p.t.Failed() {
		p.t.Logf("footprints %s (pid %d):\n%s", strings.Join(p.cmd.Args[1:], " "), p.Pid(), logs[max(0, len(logs)-shownLogBytes):])
	}
}
