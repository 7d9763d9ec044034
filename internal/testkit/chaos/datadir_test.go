package chaos

import (
	"os"
	"slices"
	"syscall"
	"time"

	"footprints/internal/testkit/chaos/history"
	"footprints/internal/testkit/proctest"
)

// twin is another machine with the node's settings, and with a port and a data directory of its own.
func (n *node) twin() *node {
	twin := *n
	address := proctest.FreeAddr(n.t)
	twin.url, twin.dataDir, twin.serveFlags = "http://"+address, n.t.TempDir(), slices.Clone(n.serveFlags)
	twin.serveFlags[slices.Index(twin.serveFlags, "--listen")+1] = address
	return &twin
}

// copyDataDir takes a snapshot of a running node's directory, and lets the node answer more visits.
func (r *run) copyDataDir(n *node) *node {
	twin := n.twin()
	n.signal(syscall.SIGSTOP)
	proctest.Eventually(r.t, "a copy of the data directory", func() bool {
		must(r.t, os.RemoveAll(twin.dataDir))
		return os.CopyFS(twin.dataDir, os.DirFS(n.dataDir)) == nil // it fails if a file went before the node stopped
	})
	n.signal(syscall.SIGCONT)
	r.awaitAnswers("visits that the copy lacks", history.Visit, history.Done)
	return twin
}

func startCopyBeside(r *run, n *node) bool {
	twin := r.copyDataDir(n)
	twin.serve()
	defer twin.kill()
	for deadline := time.Now().Add(2 * lease); twin.running() && time.Now().Before(deadline); {
		time.Sleep(20 * time.Millisecond)
	}
	return true
}

// drainCopy gives a copy the first chance after a crash. Whether it flushes or refuses, the original's later visits must survive.
func drainCopy(r *run, n *node) bool {
	twin := r.copyDataDir(n)
	n.kill()
	twin.spawn("drain")
	twin.exitCode()
	n.start()
	return true
}

// revertToCopy starts on a journal whose visits have all been flushed already.
func revertToCopy(r *run, n *node) bool {
	twin := r.copyDataDir(n)
	n.stop()
	must(r.t, os.RemoveAll(n.dataDir))
	must(r.t, os.Rename(twin.dataDir, n.dataDir))
	n.start()
	return true
}

// deleteDataDir leaves the node's memory as the only copy of its latest visits. It must flush them, and then it may exit.
func deleteDataDir(r *run, n *node) bool {
	proctest.Eventually(r.t, "the data directory to be deleted", func() bool { return os.RemoveAll(n.dataDir) == nil })
	time.Sleep(3 * flushInterval)
	n.signal(syscall.SIGTERM)
	n.exitCode()
	n.start()
	return true
}

// drainLate puts aside a journal that holds only unanswered visits. Their callers send them again to a node
// on a fresh directory, and the journal is drained long after those visit_ids have been forgotten.
func drainLate(r *run, n *node) bool {
	r.traffic.paused.Store(true)
	time.Sleep(requestTimeout)
	n.awaitFlush()
	n.board.StallSync.On.Store(true)
	from, c := r.traffic.now(), &client{r.traffic, n.url}
	visits := make([]*request, 20)
	for i := range visits {
		s := c.pickSpace(r.random)
		visits[i] = &request{space: s, keyed: true, Write: c.writes.Add(1), Space: s.id, Visitor: s.crowd[renamable]}
	}
	c.sendVisits(visits)
	n.kill()
	n.board.StallSync.On.Store(false)
	until, old := r.traffic.now(), *n
	n.dataDir = r.t.TempDir()
	n.start()
	r.settle()
	r.traffic.paused.Store(false)
	time.Sleep(3 * dedupeWindow)
	old.drain()
	time.Sleep(lease) // the owner hears of a late replay when it next renews
	r.traffic.replayedLate(from, until)
	return true
}
