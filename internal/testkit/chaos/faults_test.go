package chaos

import (
	"os"
	"path/filepath"
	"syscall"
	"time"

	"footprints/internal/testkit/chaos/history"
	"footprints/internal/testkit/chaos/switches"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// fault is one kind of trouble. inject also ends it, and reports whether it struck as its name says.
type fault struct {
	name   string
	inject func(r *run, n *node) (struck bool)
	// long is the deployments that it can strike, and short those that it strikes in the short run too.
	long, short deployment
	slow        bool // a long run has it only once
}

var faults = []fault{
	{name: "kill -9", inject: killAtRandom, long: everywhere, short: diskJournal},
	{name: "kill -9 in mid-flush", inject: killAt("flush"), long: everywhere, short: standalone},
	{name: "kill -9 in mid-sync", inject: killInSync, long: diskJournal},
	{name: "kill -9 in mid-append", inject: killAt("append"), long: inPostgres, short: inPostgres},
	{name: "kill -9 in mid-change", inject: killAt("change"), long: everywhere, short: postgresJournal},
	{name: "kill -9 in mid-handover", inject: killInHandover, long: cluster, short: cluster},
	{name: "kill -9 while Postgres is away", inject: killInOutage, long: everywhere, short: diskJournal},
	{name: "kill -9 while starting", inject: killWhileStarting, long: standalone},
	{name: "kill -9 in mid-takeover", inject: killInTakeover, long: cluster},
	{name: "kill -9, then drain", inject: killAndDrain, long: diskJournal, short: diskJournal},
	{name: "node destroyed for good", inject: destroy, long: cluster, short: cluster},
	{name: "clean restart", inject: restart, long: everywhere, short: everywhere},
	{name: "lost answer to a flush's commit", inject: loseAnswerAt("flush"), long: everywhere, short: diskJournal},
	{name: "lost answer to an append's commit", inject: loseAnswerAt("append"), long: inPostgres, short: postgresJournal},
	{name: "lost answer to a change's commit", inject: loseAnswerAt("change"), long: everywhere, short: diskJournal},
	{name: "lost answer to any commit", inject: loseAnyAnswer, long: everywhere},
	{name: "Postgres crashes", inject: crashPostgres, long: everywhere, short: standalone},
	{name: "Postgres fails over to a synchronous standby", inject: failOver, long: everywhere, short: cluster},
	{name: "Postgres is slow", inject: slowPostgres, long: everywhere, short: postgresJournal},
	{name: "Postgres is away", inject: outageOf(lease/2, 2*lease), long: everywhere, short: standalone},
	{name: "Postgres is away for three dedupe windows", inject: outageOf(3*dedupeWindow, 3*dedupeWindow+lease), long: diskJournal, slow: true},
	{name: "one node loses Postgres", inject: isolate, long: cluster, short: cluster},
	{name: "frozen node", inject: freeze, long: everywhere, short: inPostgres},
	{name: "cut peer link", inject: cutPeer, long: cluster, short: cluster},
	{name: "full journal disk", inject: fillDisk, long: diskJournal, short: diskJournal},
	{name: "stalled sync", inject: stallSync, long: diskJournal},
	{name: "failed sync", inject: failSync, long: diskJournal, short: diskJournal},
	{name: "power loss", inject: cutPower, long: diskJournal, short: diskJournal},
	{name: "data directory copied, and started beside it", inject: startCopyBeside, long: diskJournal, short: diskJournal},
	{name: "data directory copied, and drained", inject: drainCopy, long: diskJournal},
	{name: "data directory replaced by an old copy", inject: revertToCopy, long: diskJournal},
	{name: "data directory deleted", inject: deleteDataDir, long: diskJournal, short: diskJournal},
	{name: "journal drained after the dedupe window", inject: drainLate, long: diskJournal, slow: true},
	{name: "clock step", inject: stepClock, long: everywhere, short: everywhere},
	{name: "actor panic", inject: panicActors, long: everywhere, short: standalone},
}

func (r *run) between(shortest, longest time.Duration) time.Duration {
	return shortest + time.Duration(r.random.Int64N(int64(longest-shortest)))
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
	r.searchJournals()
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
	proctest.Eventually(r.t, "the process to reach a switch", func() bool { return s.Hits.Load() > before })
}

func killAtRandom(r *run, n *node) bool {
	n.kill()
	r.revive(n)
	return true
}

func killAt(gate string) func(*run, *node) bool {
	return func(r *run, n *node) bool {
		caught := r.atGate(gate, n, r.random.IntN(4) > 0, func() {}, n.kill)
		r.revive(n)
		return caught
	}
}

// killInSync leaves visits in the journal that were never answered, and that their callers send again to the next process.
func killInSync(r *run, n *node) bool {
	r.turnOn(&n.board.StallSync)
	time.Sleep(r.between(0, flushInterval))
	n.kill()
	n.board.StallSync.On.Store(false)
	r.revive(n)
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
	caught := r.atGate("flush", n, r.coin(), n.serve, n.kill)
	r.revive(n)
	return caught
}

// killInTakeover kills a second node as it replays the journal of the first.
func killInTakeover(r *run, n *node) bool {
	heir := r.others(n)[0]
	n.kill()
	time.Sleep(r.between(3*lease/4, 5*lease/4))
	caught := r.atGate("flush", heir, r.coin(), func() {}, heir.kill)
	heir.start()
	r.revive(n)
	return caught
}

func killAndDrain(_ *run, n *node) bool {
	n.kill()
	n.drain()
	n.start()
	return true
}

// destroy leaves nothing of a node. The one that replaces it has another address.
func destroy(r *run, n *node) bool {
	n.kill()
	must(r.t, os.RemoveAll(filepath.Join(n.dir, "home")))
	r.awaitTakeover(n)
	n.joinAtNewAddress()
	n.start()
	return true
}

func restart(_ *run, n *node) bool {
	n.stop()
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

// failOver moves the nodes' one address for Postgres to the standby, as a managed service does.
func failOver(r *run, _ *node) bool {
	standby := r.postgres.AddStandby()
	if r.coin() {
		standby.PauseReplay()
	}
	r.awaitAnswers("visits to be recorded beside a standby", history.Visit, history.Done)
	time.Sleep(r.between(flushInterval, 2*flushInterval))
	for _, n := range r.nodes {
		n.database.Redirect(r.t, standby.URL()) // new connections find it read-only at first
	}
	r.postgres.FailOver(standby)
	r.postgres = standby
	return true
}

// outageOf ends only once a node with a disk journal has shown that it still serves, and any other that it refuses.
func outageOf(shortest, longest time.Duration) func(*run, *node) bool {
	return func(r *run, _ *node) bool {
		r.traffic.keepSpaces.Store(true)
		defer r.traffic.keepSpaces.Store(false)
		for _, n := range r.nodes {
			r.sever(n.database)
			defer n.database.Restore()
		}
		time.Sleep(r.between(shortest, longest))
		if r.deployment != diskJournal {
			r.awaitAnswers("promise 6: a 503 for a visit that cannot be journalled", history.Visit, history.Refused)
			return true
		}
		r.awaitAnswers("promise 6: visits to be recorded without Postgres", history.Visit, history.Done)
		r.awaitAnswers("promise 6: visitors to be listed without Postgres", history.Page, history.Done)
		return true
	}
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
