package chaos

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/chaos/history"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

// run is one deployment under traffic. Faults are injected from the test's goroutine, one at a time.
type run struct {
	t        *testing.T
	random   *rand.Rand
	postgres *pgtest.Server
	nodes    []*node
	traffic  *traffic

	mu       sync.Mutex
	progress map[string][]progress // by journal
}

func newRun(t *testing.T, binary string, nodes, slots int) *run {
	r := &run{
		t: t, random: rand.New(rand.NewPCG(*seed, uint64(nodes))), postgres: pgtest.NewServer(t),
		traffic: newTraffic(t, slots), progress: map[string][]progress{},
	}
	for i := range nodes {
		n := newNode(t, "node "+string(rune('A'+i)), binary, r.postgres.URL(), nodes > 1)
		r.nodes = append(r.nodes, n)
		if n.start(); i == 0 {
			r.withDatabase(func(conn *pgx.Conn) { r.exec(conn, triggers) })
		}
	}
	r.awaitBalance(nil)
	return r
}

func (r *run) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(r.nodes), func(other *node) bool { return other == n })
}

// repeat calls fn in the background, with the pause that it returns, until the returned function is called or the test ends.
func (r *run) repeat(fns ...func() time.Duration) (stop func()) {
	ctx, cancel := context.WithCancel(r.t.Context())
	var running sync.WaitGroup
	for _, fn := range fns {
		running.Go(func() {
			for ctx.Err() == nil {
				time.Sleep(fn())
			}
		})
	}
	stop = func() { cancel(); running.Wait() }
	r.t.Cleanup(stop)
	return stop
}

// startClients gives each node clients of its own, so that one which hangs does not hold up the rest.
func (r *run) startClients(count int, pause time.Duration) (stop func()) {
	clients := make([]func() time.Duration, count)
	for i := range clients {
		c, random := &client{r.traffic, r.nodes[i%len(r.nodes)].url}, rand.New(rand.NewPCG(r.random.Uint64(), 0))
		clients[i] = func() time.Duration {
			if !c.step(random) {
				return 20 * time.Millisecond
			}
			return pause
		}
	}
	return r.repeat(clients...)
}

// watchFlushes notes how far each node has flushed.
func (r *run) watchFlushes() (stop func()) {
	var watchers []func() time.Duration
	for _, n := range r.nodes {
		watchers = append(watchers, func() time.Duration {
			asked := r.traffic.now()
			if s, err := n.status(); err == nil {
				r.noteProgress(s.Node.ID, asked-time.Duration(s.Journal.Oldest*float64(time.Second)))
			}
			return 50 * time.Millisecond
		})
	}
	return r.repeat(watchers...)
}

// awaitBalance returns once every node but one is well, and they share all the partitions evenly.
func (r *run) awaitBalance(without *node) {
	r.t.Helper()
	nodes := r.others(without)
	proctest.Eventually(r.t, "the nodes to be ready and share the partitions", func() bool {
		for _, n := range nodes {
			if !n.running() {
				r.t.Fatalf("%s exited by itself: %s", n.name, n.cmd.ProcessState)
			}
			s, err := n.status()
			if err != nil || !s.Node.Ready || !s.Database.Up || s.Journal.Failing || s.Cluster.Unowned > 0 || len(s.Cluster.Members) != len(nodes) {
				return false
			}
			for _, m := range s.Cluster.Members {
				if len(m.Partitions) < visit.Partitions/len(nodes) {
					return false
				}
			}
		}
		return true
	})
}

// audit settles the writes in doubt, and reads all of every space.
func (r *run) audit() {
	c := &client{r.traffic, r.nodes[0].url}
	proctest.Eventually(r.t, "the writes in doubt to be answered", func() bool {
		for range len(c.again) {
			c.send(<-c.again)
		}
		return len(c.again) == 0
	})
	for i, s := range c.spaces {
		c.url = r.nodes[i%len(r.nodes)].url
		proctest.Eventually(r.t, s.id+" to be read", func() bool {
			return c.readPages(s, 100, 1, false) && c.readPages(s, 100, math.MaxInt, true) &&
				c.readTotals(history.Stats, s) && c.readTotals(history.Counts, s)
		})
	}
}

// finish audits twice: what the running nodes show, and what new ones find in Postgres alone.
func (r *run) finish() {
	r.audit()
	for _, n := range r.nodes {
		n.stop()
		r.noteProgress(n.id, r.traffic.now())
	}
	for _, n := range r.nodes {
		n.start()
	}
	r.awaitBalance(nil)
	r.audit()

	dump := pgtest.Dump(r.t, r.postgres.URL())
	if !strings.Contains(dump, visitorPrefix) {
		r.t.Error("pg_dump shows no visitor at all, so searching it proves nothing")
	}
	searchForAnonymous(r.t, "pg_dump", []byte(dump))
	for _, n := range r.nodes {
		log := n.log()
		searchForAnonymous(r.t, "the log of "+n.name, []byte(log))
		for _, unwanted := range []string{visitorPrefix, namePrefix, restoreMessage} {
			if strings.Contains(log, unwanted) {
				r.t.Errorf("the log of %s holds %q", n.name, unwanted)
			}
		}
	}
}

func (r *run) check() {
	h := &history.History{
		Ops: r.traffic.ops, Gaps: r.gaps(), SpaceLimit: spaceLimit, Window: limitWindow, SubWindow: limitWindow / limitBuckets,
		InFlight: requestTimeout, ClockError: lease / 2,
	}
	if len(r.nodes) == 1 && len(h.Gaps) > 0 {
		r.t.Fatal("a lone node lost a lease to another")
	}
	for _, n := range r.nodes {
		n.kill()
	}
	verdict := h.Check()
	r.t.Logf("checked %d spaces; %d partitions were taken from a silent node; %d entries were linearized, and %d left undecided",
		len(r.traffic.spaces), len(h.Gaps), verdict.Linearized, verdict.Undecided)
	found := map[history.Breach]int{}
	for _, v := range verdict.Violations {
		if found[v.Breach]++; found[v.Breach] <= 5 {
			r.t.Error(v)
		}
	}
	for breach, count := range found {
		r.t.Errorf("%d times: %s", count, breach)
	}
}
