package chaos

import (
	"syscall"
	"time"

	"footprints/internal/testkit/chaos/history"
	"footprints/internal/testkit/chaos/switches"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// fault is one kind of trouble. inject also ends it, and reports whether it struck as its name says.
type fault struct {
	name       string
	inject     func(r *run, n *node) (struck bool)
	lone, trio form // the shortest run of one node, and of three, that has it
}

type form uint8

const (
	short form = iota
	long
	none
)

var faults = []fault{
	{"kill -9", killAtRandom, short, long},
	{"kill -9 in mid-flush", killInFlush, short, long},
	{"kill -9 in mid-sync", killInSync, long, short},
	{"kill -9 in mid-handover", killInHandover, none, short},
	{"kill -9 while Postgres is away", killInOutage, short, long},
	{"kill -9 while starting", killWhileStarting, long, long},
	{"kill -9, then drain", killAndDrain, short, short},
	{"clean restart", restart, short, short},
	{"lost answer to a flush's commit", loseAnswerAt("flush"), short, long},
	{"lost answer to a change's commit", loseAnswerAt("change"), short, long},
	{"lost answer to any commit", loseAnyAnswer, long, long},
	{"Postgres crashes", crashPostgres, short, long},
	{"Postgres is slow", slowPostgres, short, long},
	{"Postgres is away", func(r *run, _ *node) bool { return r.outage(r.between(lease/2, 2*lease)) }, short, long},
	{"one node loses Postgres", isolate, none, short},
	{"frozen node", freeze, short, short},
	{"cut peer link", cutPeer, none, short},
	{"full journal disk", fillDisk, short, long},
	{"stalled sync", stallSync, long, long},
	{"failed sync", failSync, short, long},
	{"power loss", cutPower, short, long},
	{"clock step", stepClock, short, short},
	{"actor panic", panicActors, short, long},
}

func (r *run) between(least, most time.Duration) time.Duration {
	return least + time.Duration(r.random.Int64N(int64(most-least)))
}

func (r *run) coin() bool { return r.random.IntN(2) == 0 }

// awaitTakeover returns once the others have served for a while without n.
func (r *run) awaitTakeover(n *node) {
	if len(r.nodes) > 1 {
		r.awaitBalance(n)
		time.Sleep(r.between(lease/4, lease))
	}
}

// revive starts a dead node: at once, or after its partitions have gone to others.
func (r *run) revive(n *node) {
	n.searchJournal()
	if r.coin() {
		r.awaitTakeover(n)
	}
	n.start()
}

// turnOn returns once the process has run into the switch.
func (r *run) turnOn(s *switches.Switch) {
	r.t.Helper()
	before := s.Hits.Load()
	s.On.Store(true)
	proctest.Eventually(r.t, "the process to reach a wrapper in testdata", func() bool { return s.Hits.Load() > before })
}

func killAtRandom(r *run, n *node) bool {
	n.kill()
	r.revive(n)
	return true
}

func killInFlush(r *run, n *node) bool {
	caught := r.atGate("flush", n, r.random.IntN(4) > 0, func() {}, n.kill)
	r.revive(n)
	return caught
}

// killInSync leaves visits in the journal that were never answered, and that their callers send again to the next owner.
func killInSync(r *run, n *node) bool {
	r.turnOn(&n.board.StallSync)
	time.Sleep(r.between(0, flushInterval))
	n.kill()
	n.board.StallSync.On.Store(false)
	r.awaitTakeover(n)
	n.start()
	return true
}

// killInHandover kills a node as it gives up partitions: because it is leaving, or because another has joined.
func killInHandover(r *run, n *node) bool {
	provoke := func() { n.signal(syscall.SIGTERM) }
	gate := []string{"flush", "release"}[r.random.IntN(2)]
	if r.coin() {
		other := r.others(n)[0]
		other.stop()
		r.awaitBalance(other)
		provoke, gate = other.start, "release"
	}
	caught := r.atGate(gate, n, r.coin(), provoke, n.kill)
	r.revive(n)
	return caught
}

func killInOutage(r *run, n *node) bool {
	n.database.Cut()
	time.Sleep(r.between(flushInterval, 3*flushInterval))
	n.kill()
	n.database.Restore()
	r.revive(n)
	return true
}

// killWhileStarting kills the next process too, as it replays the journal.
func killWhileStarting(r *run, n *node) bool {
	n.kill()
	caught := r.atGate("flush", n, r.coin(), func() { n.spawn("serve", n.serveFlags...) }, n.kill)
	r.revive(n)
	return caught
}

func killAndDrain(r *run, n *node) bool {
	n.kill()
	r.awaitTakeover(n)
	n.spawn("drain")
	if code := n.exitCode(); code != 0 {
		r.t.Fatalf("drain exited with %d", code)
	}
	r.noteProgress(n.id, r.traffic.now())
	n.start()
	return true
}

func restart(r *run, n *node) bool {
	n.stop()
	r.noteProgress(n.id, r.traffic.now())
	n.start()
	return true
}

func loseAnswerAt(gate string) func(*run, *node) bool {
	return func(r *run, n *node) bool {
		defer n.database.Restore()
		return r.atGate(gate, n, true, func() {}, n.database.Cut)
	}
}

func loseAnyAnswer(_ *run, n *node) bool {
	for range 10 {
		select {
		case <-n.database.LoseNextCommitAnswer():
		case <-time.After(10 * time.Second):
			return false
		}
	}
	return true
}

func crashPostgres(r *run, _ *node) bool {
	r.postgres.Crash()
	time.Sleep(r.between(0, lease))
	r.postgres.Start()
	return true
}

func slowPostgres(r *run, _ *node) bool {
	for _, n := range r.nodes {
		n.database.Delay(r.between(10*time.Millisecond, lease/4))
		defer n.database.Restore()
	}
	time.Sleep(r.between(lease, 2*lease))
	return true
}

// outage ends only once a lone node has shown that it still serves, and a cluster that it refuses.
func (r *run) outage(length time.Duration) bool {
	r.traffic.keepSpaces.Store(true)
	defer r.traffic.keepSpaces.Store(false)
	for _, n := range r.nodes {
		r.sever(n.database)
		defer n.database.Restore()
	}
	time.Sleep(length)
	if len(r.nodes) == 1 {
		r.awaitAnswers("promise 6: a lone node to record visits without Postgres", history.Visit, history.Done)
		r.awaitAnswers("promise 6: a lone node to list visitors without Postgres", history.Page, history.Done)
	}
	r.awaitAnswers("promise 6: a 503 for what needs Postgres", history.Stats, history.Refused)
	return true
}

// sever resets a link's connections, or lets them go silent.
func (r *run) sever(link *pgtest.Proxy) {
	if r.coin() {
		link.Cut()
	} else {
		link.Hang()
	}
}

func isolate(r *run, n *node) bool {
	r.sever(n.database)
	defer n.database.Restore()
	r.awaitTakeover(n)
	if s, err := n.status(); err == nil && s.Node.Ready {
		r.t.Errorf("%s is ready, though others have taken its leases", n.name)
	}
	return true
}

func freeze(r *run, n *node) bool {
	n.signal(syscall.SIGSTOP)
	defer n.signal(syscall.SIGCONT)
	time.Sleep(r.between(0, 3*lease/2))
	if r.random.IntN(4) > 0 {
		r.awaitTakeover(n)
	}
	return true
}

func cutPeer(r *run, n *node) bool {
	r.sever(n.peer)
	defer n.peer.Restore()
	time.Sleep(r.between(lease/2, 2*lease))
	return true
}

func fillDisk(r *run, n *node) bool {
	r.turnOn(&n.board.DiskFull)
	defer n.board.DiskFull.On.Store(false)
	r.awaitAnswers("promise 5: a 503 from a full disk", history.Visit, history.Refused)
	time.Sleep(r.between(0, 2*flushInterval))
	return true
}

func stallSync(r *run, n *node) bool {
	r.turnOn(&n.board.StallSync)
	defer n.board.StallSync.On.Store(false)
	time.Sleep(r.between(requestTimeout/2, 2*requestTimeout))
	return true
}

// failSync also loses what the sync was for, as the kernel may.
func failSync(r *run, n *node) bool {
	r.turnOn(&n.board.FailSync)
	if n.exitCode() == 0 {
		r.t.Errorf("%s exited with 0 after a failed sync", n.name)
	}
	n.board.FailSync.On.Store(false)
	n.loseUnsynced(r.random)
	r.revive(n)
	return true
}

// cutPower holds the sync first, so that there is something to lose, and time to answer it by mistake.
func cutPower(r *run, n *node) bool {
	n.board.StallSync.On.Store(true)
	time.Sleep(r.between(20*time.Millisecond, flushInterval/2))
	n.kill()
	n.board.StallSync.On.Store(false)
	exposed := n.loseUnsynced(r.random)
	r.revive(n)
	return exposed > 0
}

// stepClock leaves the clock wrong, so that the nodes are skewed during the faults that follow.
func stepClock(r *run, n *node) bool {
	n.board.Skew.Store(r.between(-2*time.Minute, 2*time.Minute).Microseconds())
	return true
}

func panicActors(r *run, n *node) bool {
	for range 5 {
		r.turnOn(&n.board.PanicInTurn)
	}
	return true
}

func (r *run) awaitAnswers(what string, kind history.Kind, outcome history.Outcome) {
	r.t.Helper()
	count := &r.traffic.counts[kind][outcome]
	enough := count.Load() + 3
	proctest.Eventually(r.t, what, func() bool { return count.Load() >= enough })
}
