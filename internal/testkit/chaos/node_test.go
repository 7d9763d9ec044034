package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"footprints/internal/localpg/child"
	"footprints/internal/testkit/chaos/switches"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// Everything that takes time is short, so that many faults fit in a run.
const (
	lease          = time.Second
	requestTimeout = time.Second
	flushInterval  = 300 * time.Millisecond
	spaceLimit     = 120
	limitWindow    = 3 * time.Second
	limitBuckets   = 10
)

// node is one machine: its addresses, its disk and its switches outlive each process on it.
type node struct {
	t              *testing.T
	name, url, dir string
	binary         string
	serveFlags     []string
	database, peer *pgtest.Proxy // a lone node has no peer
	board          *switches.Board

	cmd    *exec.Cmd
	exited <-chan struct{}
	id     string // of its journal
}

func newNode(t *testing.T, name, binary, databaseURL string, clustered bool) *node {
	address := proctest.FreeAddr(t)
	n := &node{t: t, name: name, url: "http://" + address, dir: t.TempDir(), binary: binary, database: pgtest.NewProxy(t, databaseURL)}
	n.serveFlags = []string{
		"--listen", address, "--lease", lease.String(), "--request-timeout", requestTimeout.String(), "--flush-interval", flushInterval.String(),
		"--space-limit", strconv.Itoa(spaceLimit), "--limit-window", limitWindow.String(), "--limit-buckets", strconv.Itoa(limitBuckets),
		"--visitor-limit", "40", "--idle-timeout", "2s", "--dedupe-window", "2h",
	}
	if clustered {
		address := proctest.FreeAddr(t)
		n.peer = pgtest.NewProxy(t, address)
		n.serveFlags = append(n.serveFlags, "--cluster-listen", address, "--cluster-advertise", n.peer.Addr(), "--cluster-secret", "a secret for the chaos test")
	}
	var err error
	n.board, err = switches.Open(filepath.Join(n.dir, "switches"))
	must(t, err)
	t.Cleanup(func() {
		if n.cmd != nil {
			n.kill()
		}
		if log := n.log(); t.Failed() {
			t.Logf("the log of %s ends:\n%s", name, log[max(0, len(log)-(4<<10)):])
		}
	})
	return n
}

func (n *node) spawn(command string, flags ...string) {
	log, err := os.OpenFile(filepath.Join(n.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(n.t, err)
	defer log.Close()
	n.forgetSyncsOfDeletedSegments()
	n.cmd = exec.Command(n.binary, append([]string{command, "--data-dir", n.dir, "--database-url", n.database.URL()}, flags...)...)
	n.cmd.Env = []string{switches.Variable + "=" + filepath.Join(n.dir, "switches")}
	n.cmd.Stdout, n.cmd.Stderr = log, log
	n.exited, err = child.Start(n.cmd, syscall.SIGKILL)
	must(n.t, err)
}

// start acts as a supervisor would: on a busy machine a start can miss so short a lease, and exit.
func (n *node) start() {
	n.t.Helper()
	for range 5 {
		n.spawn("serve", n.serveFlags...)
		proctest.Eventually(n.t, n.name+" to start", func() bool {
			s, err := n.status()
			n.id = s.Node.ID
			return err == nil || !n.running()
		})
		if n.running() {
			return
		}
	}
	n.t.Fatalf("%s does not start", n.name)
}

func (n *node) running() bool {
	select {
	case <-n.exited:
		return false
	default:
		return true
	}
}

func (n *node) signal(sig syscall.Signal) { _ = n.cmd.Process.Signal(sig) }

func (n *node) kill() {
	n.signal(syscall.SIGKILL)
	<-n.exited
}

func (n *node) exitCode() int {
	n.t.Helper()
	proctest.Eventually(n.t, n.name+" to exit", func() bool { return !n.running() })
	return n.cmd.ProcessState.ExitCode()
}

func (n *node) stop() {
	n.t.Helper()
	n.signal(syscall.SIGTERM)
	if code := n.exitCode(); code != 0 {
		n.t.Fatalf("%s exited with %d after SIGTERM", n.name, code)
	}
}

func (n *node) log() string {
	text, _ := os.ReadFile(filepath.Join(n.dir, "log")) // there is none before the first start
	return string(text)
}

// status is the part of GET /status that the test goes by.
type status struct {
	Node struct {
		ID    string
		Ready bool
	}
	Database struct {
		Up         bool
		RestoredAt int64 `json:"restore_noticed_at"`
	}
	Journal struct {
		Oldest  float64 `json:"oldest_unflushed_seconds"`
		Failing bool    `json:"flush_failing"`
	}
	Cluster struct {
		Members []struct{ Partitions []int }
		Unowned int `json:"unowned_partitions"`
	}
}

var statusClient = &http.Client{Timeout: time.Second}

func (n *node) status() (s status, err error) {
	resp, err := statusClient.Get(n.url + "/status")
	if err != nil {
		return s, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return s, fmt.Errorf("GET /status: %s", resp.Status)
	}
	err = json.NewDecoder(resp.Body).Decode(&s)
	return s, err
}
