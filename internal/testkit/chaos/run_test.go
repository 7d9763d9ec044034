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
	t          *testing.T
	random     *rand.Rand
	postgres   *pgtest.Server
	nodes      []*node
	traffic    *traffic
	deployment deployment
}

// deployment is a bit, so that a fault can name several.
type deployment uint8

const (
	diskJournal deployment = 1 << iota
	postgresJournal
	cluster

	standalone = diskJournal | postgresJournal
	inPostgres = postgresJournal | cluster
	everywhere = standalone | cluster
)

func newRun(t *testing.T, binary string, d deployment, slots int) *run {
	r := &run{t: t, deployment: d, random: rand.New(rand.NewPCG(*seed, uint64(d))), postgres: pgtest.NewServer(t), traffic: newTraffic(t, slots)}
	names := []string{"A"}
	if d == cluster {
		names = append(names, "B", "C")
	}
	for i, name := range names {
		n := newNode(t, "node-"+name, binary, r.postgres.URL(), d)
		r.nodes = append(r.nodes, n)
		if n.start(); i == 0 {
			r.withDatabase(func(conn *pgx.Conn) { r.exec(conn, triggers) })
		}
	}
	r.awaitBalance(nil)
	r.setState(history.Hide, alwaysHidden)
	return r
}

// setState returns once a member's state is changed, and no write is in doubt.
func (r *run) setState(kind history.Kind, visitor string) {
	c := &client{r.traffic, r.nodes[0].url}
	proctest.Eventually(r.t, "a member's state to change", func() bool {
		return c.send(&request{Kind: kind, Write: c.writes.Add(1), Visitor: visitor})
	})
	r.settle()
}

// settle sends the writes in doubt again, until they are answered.
func (r *run) settle() {
	c := &client{r.traffic, r.nodes[0].url}
	proctest.Eventually(r.t, "the writes in doubt to be answered", func() bool {
		for range len(c.retries) {
			if retry := c.nextRetry(); retry != nil {
				c.send(retry)
			}
		}
		return len(c.retries) == 0
	})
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
			if c.paused.Load() || !c.step(random) {
				return 20 * time.Millisecond
			}
			return pause
		}
	}
	return r.repeat(clients...)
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

// audit reads all of every space.
func (r *run) audit() {
	c := &client{traffic: r.traffic}
	for i, s := range c.spaces {
		c.url = r.nodes[i%len(r.nodes)].url
		proctest.Eventually(r.t, s.id+" to be read", func() bool {
			return c.readPages(s, 100, 1, false) && c.readPages(s, 100, math.MaxInt, true) &&
				c.send(readOf(history.Stats, s)) && c.send(readOf(history.Counts, s))
		})
	}
}

// finish audits twice: what the running nodes show, and what new ones find in Postgres alone.
// In between, everyone returns to visible, which would expose a visit made while hidden that had kept its identity.
func (r *run) finish() {
	r.settle()
	r.audit()
	for i := 0; i < len(r.traffic.spaces); i += spacesPerCrowd {
		for _, visitor := range r.traffic.spaces[i].crowd[:hideable] {
			r.setState(history.Show, visitor)
		}
	}
	for _, n := range r.nodes {
		n.stop()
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
		for _, unwanted := range []string{visitorPrefix, namePrefix, alwaysHidden, restoreMessage} {
			if strings.Contains(log, unwanted) {
				r.t.Errorf("the log of %s holds %q", n.name, unwanted)
			}
		}
	}
}

func (r *run) check() {
	h := &history.History{
		Ops: r.traffic.ops, SpaceLimit: spaceLimit, Window: limitWindow, SubWindow: limitWindow / limitBuckets,
		DedupeWindow: dedupeWindow, InFlight: requestTimeout, ClockError: lease / 2,
	}
	for _, n := range r.nodes {
		n.kill()
	}
	verdict := h.Check()
	r.t.Logf("checked %d spaces; %d entries were linearized, and %d left undecided",
		len(r.traffic.spaces), verdict.Linearized, verdict.Undecided)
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
