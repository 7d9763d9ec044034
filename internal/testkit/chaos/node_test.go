package chaos

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	dedupeWindow   = 5 * time.Second
)

// node is one machine: its addresses, its disk and its switches outlive each process on it.
type node struct {
	t              *testing.T
	name, url, dir string
	binary         string
	dataDir        string // empty if its journal is in Postgres
	serveFlags     []string
	clusterFlags   []string
	database, peer *pgtest.Proxy // a standalone node has no peer
	board          *switches.Board

	cmd    *exec.Cmd
	exited <-chan struct{}
}

func newNode(t *testing.T, name, binary, databaseURL string, d deployment) *node {
	address := proctest.FreeAddr(t)
	n := &node{t: t, name: name, url: "http://" + address, dir: t.TempDir(), binary: binary, database: pgtest.NewProxy(t, databaseURL)}
	n.serveFlags = []string{
		"--listen", address, "--lease", lease.String(), "--request-timeout", requestTimeout.String(), "--flush-interval", flushInterval.String(),
		"--space-limit", strconv.Itoa(spaceLimit), "--limit-window", limitWindow.String(), "--limit-buckets", strconv.Itoa(limitBuckets),
		"--visitor-limit", "40", "--idle-timeout", "2s", "--dedupe-window", dedupeWindow.String(),
	}
	switch d {
	case diskJournal:
		n.dataDir = filepath.Join(n.dir, "data")
	case postgresJournal:
		n.serveFlags = append(n.serveFlags, "--journal", "postgres")
	case cluster:
		n.joinAtNewAddress()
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

// joinAtNewAddress takes effect at the next start.
func (n *node) joinAtNewAddress() {
	address := proctest.FreeAddr(n.t)
	n.peer = pgtest.NewProxy(n.t, address)
	n.clusterFlags = []string{"--cluster-listen", address, "--cluster-advertise", n.peer.Addr(), "--cluster-secret", "a secret for the chaos test"}
}

func (n *node) spawn(command string, flags ...string) {
	log, err := os.OpenFile(filepath.Join(n.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	must(n.t, err)
	defer log.Close()
	n.forgetSyncsOfDeletedSegments()
	args := []string{command, "--database-url", n.database.URL() + "&chaos.node=" + n.name}
	if n.dataDir != "" {
		args = append(args, "--data-dir", n.dataDir)
	}
	n.cmd = exec.Command(n.binary, slices.Concat(args, flags)...)
	n.cmd.Env = []string{switches.Variable + "=" + filepath.Join(n.dir, "switches"), "HOME=" + filepath.Join(n.dir, "home")}
	n.cmd.Stdout, n.cmd.Stderr = log, log
	n.exited, err = child.Start(n.cmd, syscall.SIGKILL)
	must(n.t, err)
}

func (n *node) serve() { n.spawn("serve", slices.Concat(n.serveFlags, n.clusterFlags)...) }

// start acts as a supervisor would: on a busy machine a start can miss so short a lease, and exit.
func (n *node) start() {
	n.t.Helper()
	for range 5 {
		n.serve()
		proctest.Eventually(n.t, n.name+" to start", func() bool {
			_, err := n.status()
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

func (n *node) awaitFlush() {
	n.t.Helper()
	proctest.Eventually(n.t, n.name+" to have flushed everything", func() bool {
		status, err := n.status()
		return err == nil && status.Journal.Oldest == 0
	})
}

func (n *node) drain() {
	n.t.Helper()
	n.spawn("drain")
	if code := n.exitCode(); code != 0 {
		n.t.Fatalf("drain exited with %d", code)
	}
}

func (n *node) log() string {
	text, _ := os.ReadFile(filepath.Join(n.dir, "log")) // there is none before the first start
	return string(text)
}

// status is the part of GET /status that the test goes by.
type status struct {
	Node struct {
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
