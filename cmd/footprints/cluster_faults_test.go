package main_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

// With no regular flush, only a node's journal has the visits that it recorded.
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

func TestClusterLosesANode(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		begin, end func(*outage)
		refuses    bool // the node runs on, and must say that it cannot serve
	}{
		"killed and served again": {begin: (*outage).kill, end: func(o *outage) { o.start(o.victim) }},
		"killed for good":         {begin: (*outage).kill, end: func(*outage) {}},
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
			if got := survivor.IDs(home); got != "forget-me retried kept" {
				t.Errorf("straight after the takeover the list is %q", got)
			}
			survivor.Must(http.StatusOK, "POST", apitest.Space(home)+"/visits", retried) // a duplicate
			survivor.Must(http.StatusNoContent, "DELETE", "/visitors/forget-me", "")
			traffic.flow()
			if fault.refuses {
				o.victim.mustRefuse(home)
			}

			fault.end(o)
			o.settle()
			traffic.flow()
			traffic.finish()

			for _, n := range o.rotation {
				if got := n.IDs(home); got != "retried kept" {
					t.Errorf("the list is %q", got)
				}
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
	for _, n := range f.nodes {
		proctest.Eventually(t, "the lease to run out", func() bool { return !n.status().Node.Ready })
		n.mustRefuse(placed.spaceOn(n, "home"))
	}
	postgres.Start()
	f.settle()
	traffic.flow()
	traffic.finish()
}

func TestClusterLosesEveryNodeAtOnce(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	f := newFleet(t, shortLease, database, database, database)
	traffic := f.startTraffic()
	traffic.stop()
	for _, n := range f.nodes {
		n.Kill()
		f.withdraw(n)
	}
	f.add(database)
	f.settle()
	traffic.finish()
}
