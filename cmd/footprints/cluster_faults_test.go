package main_test

import (
	"maps"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// With no regular flush, a node's journal shows which visits it recorded.
var shortLease = []string{"--lease", "2s", "--request-timeout", "2s", "--flush-interval", "1h"}

// outage is a cluster whose first node is about to fail. That node reaches Postgres through link.
type outage struct {
	*fleet
	victim *fleetNode
	link   *pgtest.Proxy
}

func (o *outage) kill() {
	o.victim.Kill()
	o.withdraw(o.victim)
}

func (o *outage) drain() {
	if _, stderr, code := proctest.Run(o.t, "", "drain", "--data-dir", o.victim.dir, "--database-url", o.victim.database); code != 0 {
		o.t.Fatalf("drain: %s", stderr)
	}
}

func TestClusterLosesANode(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		begin, end func(*outage)
		refuses    bool // the node runs on, and must say that it cannot serve
	}{
		"killed and served again": {begin: (*outage).kill, end: func(o *outage) { o.start(o.victim) }},
		"killed and drained":      {begin: (*outage).kill, end: (*outage).drain},
		"frozen": {
			begin: func(o *outage) { o.victim.Signal(syscall.SIGSTOP) }, end: func(o *outage) { o.victim.Signal(syscall.SIGCONT) },
		},
		"cut off from Postgres":    {begin: func(o *outage) { o.link.Cut() }, end: func(o *outage) { o.link.Restore() }, refuses: true},
		"not answered by Postgres": {begin: func(o *outage) { o.link.Hang() }, end: func(o *outage) { o.link.Restore() }, refuses: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			database := pgtest.URL(t)
			o := &outage{link: pgtest.NewProxy(t, database)}
			o.fleet = newFleet(t, shortLease, o.link.URL(), database, database)
			o.victim = o.nodes[0]
			survivor, placed := o.nodes[1], o.settle()
			home := placed.spaceOn(o.victim, "home")
			const retried = `{"visitor_id": "retried", "visit_id": "once"}`
			survivor.Visit(home, "kept")
			survivor.Must(http.StatusCreated, "POST", apitest.Space(home)+"/visits", retried)
			survivor.Visit(home, "forget-me")
			traffic := o.startTraffic()

			fault.begin(o)
			o.settle(o.nodes[1:]...)
			if unclean := survivor.status().Cluster.Unclean; len(unclean) != 1 || unclean[0].ID != o.victim.id {
				t.Errorf("the unclean journals are %+v, want only %s", unclean, o.victim.id)
			}
			survivor.Must(http.StatusNoContent, "DELETE", "/visitors/forget-me", "")
			survivor.Must(http.StatusCreated, "POST", apitest.Space(home)+"/visits", retried) // its key is in the victim's journal
			traffic.flow()
			if fault.refuses {
				o.victim.mustRefuse(home)
			}
			byVictim := map[string]bool{}
			o.victim.noteJournal(byVictim)

			fault.end(o)
			o.settle()
			traffic.flow()
			traffic.stop()
			o.victim.noteJournal(byVictim)
			traffic.finish(byVictim)

			// The victim may lose a space and get it back, but never take turns with another owner.
			turns := slices.Collect(maps.Values(traffic.turns(byVictim)))
			if slices.ContainsFunc(turns, func(s string) bool { return len(s) > 2 && s != "VoV" }) ||
				!slices.ContainsFunc(turns, func(s string) bool { return strings.HasPrefix(s, "Vo") }) {
				t.Errorf("the owners of the spaces took these turns: %v", turns)
			}
			for _, n := range o.rotation {
				proctest.Eventually(t, "the late visit to show", func() bool { return n.IDs(home) == "retried kept" })
				if total := n.Stats(home).Total; total != 3 {
					t.Errorf("three visits and a retry count as %d", total)
				}
				if unclean := n.status().Cluster.Unclean; len(unclean) > 0 {
					t.Errorf("the unclean journals are still %+v", unclean)
				}
			}
			if strings.Contains(pgtest.Dump(t, database), "forget-me") {
				t.Error("an erased visitor came back")
			}
		})
	}
}

func (n *fleetNode) mustRefuse(space string) {
	n.T.Helper()
	n.Must(http.StatusServiceUnavailable, "GET", "/readyz", "")
	n.Must(http.StatusServiceUnavailable, "GET", apitest.Space(space)+"/visitors", "")
	n.Must(http.StatusServiceUnavailable, "POST", apitest.Space(space)+"/visits", `{"visitor_id": "refused"}`)
}

func TestClusterOutlastsAPostgresOutage(t *testing.T) {
	t.Parallel()
	postgres := pgtest.NewServer(t)
	f := newFleet(t, shortLease, postgres.URL(), postgres.URL(), postgres.URL())
	placed := f.settle()
	traffic := f.startTraffic()

	postgres.Crash()
	stranded := map[string]bool{}
	for _, n := range f.nodes {
		proctest.Eventually(t, "the lease to run out", func() bool { return !n.status().Node.Ready })
		n.mustRefuse(placed.spaceOn(n, "home"))
		n.noteJournal(stranded)
	}
	postgres.Start()
	f.settle()
	traffic.flow()
	traffic.finish(stranded)
}

func TestClusterNodeTakesItsPartitionsBackAtOnceAfterAKill(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	f := newFleet(t, []string{"--lease", "1h", "--request-timeout", "30s"}, database, database, database)
	victim, placed := f.nodes[0], f.settle()
	home := placed.spaceOn(victim, "home")
	f.nodes[1].Visit(home, "ann")

	victim.Kill()
	f.withdraw(victim)
	// A visit that cannot have reached the dead node waits for the next one on its address.
	proctest.Eventually(t, "a complaint about the dead node", func() bool {
		go f.nodes[1].Try("GET", apitest.Space(home)+"/visitors", "") //nolint:errcheck // it only has to dial
		return strings.Contains(f.nodes[1].Logs(), "cannot reach another node")
	})
	waited := make(chan apitest.Answer)
	go func() {
		answer, _ := f.nodes[1].Try("POST", apitest.Space(home)+"/visits", `{"visitor_id": "bob"}`)
		waited <- answer
	}()
	f.start(victim)
	if answer := <-waited; answer.Status != http.StatusCreated {
		t.Errorf("a visit during the restart got %d %s", answer.Status, answer.Body)
	}
	for _, space := range []string{home, "any", "other"} {
		f.nodes[2].Visit(space, "cy")
	}
	f.settle()
	if got := f.nodes[2].IDs(home); got != "cy bob ann" {
		t.Errorf("the list is %q", got)
	}
}
