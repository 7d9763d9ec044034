package chaos

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"text/tabwriter"
	"time"

	"footprints/internal/testkit/chaos/history"
)

var (
	isLong = flag.Bool("long", false, "inject at least 200 faults over at least 1,000,000 answered operations")
	seed   = flag.Uint64("seed", 1, "chooses the faults and the requests; the machine chooses how they interleave")
	only   = flag.String("fault", "", "inject only the faults whose names contain this")
)

// plan is the size of one run. It goes on until it has had both its faults and its operations.
type plan struct {
	nodes, clients, slots int
	pause                 time.Duration // between a client's requests
	faults                int
	operations            int64
	outage                time.Duration // of Postgres, once
}

func TestChaos(t *testing.T) {
	binary := buildBinary(t)
	t.Logf("-seed %d", *seed)
	lone := plan{nodes: 1, clients: 8, slots: 24, pause: 10 * time.Millisecond}
	trio := plan{nodes: 3, clients: 12, slots: 24, pause: 20 * time.Millisecond}
	if *isLong {
		lone = plan{nodes: 1, clients: 24, slots: 128, pause: 4 * time.Millisecond, faults: 110, operations: 650_000, outage: time.Minute}
		trio = plan{nodes: 3, clients: 48, slots: 128, pause: 4 * time.Millisecond, faults: 90, operations: 350_000}
	}
	for _, scenario := range []struct {
		name string
		run  func(*testing.T, string)
	}{{"one node", lone.run}, {"three nodes", trio.run}, {"restored database", restoreDatabase}} {
		t.Run(scenario.name, func(t *testing.T) {
			if !*isLong {
				t.Parallel()
			}
			scenario.run(t, binary)
		})
	}
}

func (p plan) kinds() []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		first := f.lone
		if p.nodes > 1 {
			first = f.trio
		}
		return first == none || first == long && !*isLong && *only == "" || !strings.Contains(f.name, *only)
	})
}

func (p plan) run(t *testing.T, binary string) {
	kinds := p.kinds()
	if len(kinds) == 0 {
		t.Fatalf("-fault %q names no fault of this run", *only)
	}
	r := newRun(t, binary, p.nodes, p.slots)
	stopWatching := r.watchFlushes()
	stopClients := r.startClients(p.clients, p.pause)
	var timeline strings.Builder
	struck, total := map[string]int{}, 0
	defer func() {
		if t.Failed() {
			t.Logf("the faults were:\n%s", &timeline)
		}
	}()
	inject := func(f fault) {
		r.awaitAnswers("visits to be recorded again", history.Visit, history.Done)
		time.Sleep(r.between(flushInterval/2, 2*flushInterval))
		n := r.nodes[r.random.IntN(p.nodes)]
		n.searchJournal()
		fmt.Fprintf(&timeline, "%10.3fs  %s  %s\n", r.traffic.now().Seconds(), n.name, f.name)
		if f.inject(r, n) {
			struck[f.name]++
			total++
		}
		r.awaitBalance(nil)
	}
	for round := 0; round == 0 || total < p.faults || r.traffic.answered() < p.operations; round++ {
		for _, i := range r.random.Perm(len(kinds)) {
			inject(kinds[i])
		}
		if round == 0 && p.outage > 0 && *only == "" {
			inject(fault{name: "Postgres is away for a minute", inject: func(r *run, _ *node) bool { return r.outage(p.outage) }})
		}
		if total == 0 {
			t.Fatal("no fault struck")
		}
	}
	stopClients()
	r.finish()
	stopWatching()
	t.Logf("%d faults over %d answered operations, in %d requests\n%s", total, r.traffic.answered(), r.traffic.requests.Load(), r.summary(struck))
	r.check()
	for _, f := range kinds {
		if *isLong && struck[f.name] == 0 {
			t.Errorf("%q never struck", f.name)
		}
	}
}

func (r *run) summary(struck map[string]int) string {
	var text strings.Builder
	for _, name := range slices.Sorted(maps.Keys(struck)) {
		fmt.Fprintf(&text, "%5d  %s\n", struck[name], name)
	}
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\n\t")
	for outcome := range history.Unknown + 1 {
		fmt.Fprintf(table, "%s\t", outcome)
	}
	for kind := range history.Counts + 1 {
		fmt.Fprintf(table, "\n%s\t", kind)
		for outcome := range history.Unknown + 1 {
			fmt.Fprintf(table, "%d\t", r.traffic.counts[kind][outcome].Load())
		}
	}
	fmt.Fprintln(table)
	must(r.t, table.Flush())
	return text.String()
}
