package chaos

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"text/tabwriter"
	"time"

	"footprints/internal/testkit/chaos/history"
	"footprints/internal/testkit/proctest"
)

var (
	isLong = flag.Bool("long", false, "inject at least 300 faults over at least 2,000,000 answered operations")
	scale  = flag.Float64("scale", 1, "multiplies the faults and operations of a long run")
	seed   = flag.Uint64("seed", 1, "chooses the faults and the requests; the machine chooses how they interleave")
	only   = flag.String("fault", "", "inject only the faults whose names contain this")
)

// plan is the size of one run. It goes on until it has had both its faults and its operations.
type plan struct {
	deployment     deployment
	clients, slots int
	pause          time.Duration // between a client's requests
	faults         int
	operations     int64
}

// TestChaos runs its deployments side by side, since each spends much of its time waiting out faults.
func TestChaos(t *testing.T) {
	binary := buildBinary(t)
	t.Logf("-seed %d", *seed)
	disk := plan{deployment: diskJournal, clients: 6, slots: 24, pause: 15 * time.Millisecond}
	postgres := plan{deployment: postgresJournal, clients: 6, slots: 24, pause: 25 * time.Millisecond}
	trio := plan{deployment: cluster, clients: 12, slots: 24, pause: 40 * time.Millisecond}
	if *isLong {
		disk = plan{deployment: diskJournal, clients: 12, slots: 256, pause: 2 * time.Millisecond, faults: 125, operations: 900_000}
		postgres = plan{deployment: postgresJournal, clients: 16, slots: 256, pause: 2 * time.Millisecond, faults: 105, operations: 600_000}
		trio = plan{deployment: cluster, clients: 24, slots: 256, pause: 6 * time.Millisecond, faults: 70, operations: 500_000}
	}
	if !slices.ContainsFunc(faults, func(f fault) bool { return strings.Contains(f.name, *only) }) {
		t.Fatalf("-fault %q names no fault", *only)
	}
	var running sync.WaitGroup
	for name, run := range map[string]func(*testing.T, string){
		"disk": disk.run, "postgres": postgres.run, "cluster": trio.run, "restored database": restoreDatabase,
	} {
		running.Go(func() { t.Run(name, func(t *testing.T) { run(t, binary) }) })
	}
	running.Wait()
}

func (p plan) kinds() []fault {
	return slices.DeleteFunc(slices.Clone(faults), func(f fault) bool {
		suits := f.short
		if *isLong || *only != "" {
			suits = f.long
		}
		return suits&p.deployment == 0 || !strings.Contains(f.name, *only)
	})
}

func (p plan) run(t *testing.T, binary string) {
	p.faults, p.operations = int(float64(p.faults)**scale), int64(float64(p.operations)**scale)
	kinds := p.kinds()
	if len(kinds) == 0 {
		t.Logf("-fault %q names no fault of this deployment", *only)
		return
	}
	p.faults = max(p.faults, len(kinds))
	r := newRun(t, binary, p.deployment, p.slots)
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
		// The operations are spread evenly over the faults.
		proctest.Eventually(t, "the operations before the next fault", func() bool {
			return r.traffic.answered() >= p.operations*int64(min(total+1, p.faults))/int64(p.faults)
		})
		n := r.nodes[r.random.IntN(len(r.nodes))]
		r.searchJournals()
		fmt.Fprintf(&timeline, "%10.3fs  %s  %s\n", r.traffic.now().Seconds(), n.name, f.name)
		if f.inject(r, n) {
			struck[f.name]++
			total++
		}
		r.awaitBalance(nil)
	}
	enough := func() bool { return !*isLong || total >= p.faults && r.traffic.answered() >= p.operations }
	for round := 0; round == 0 || !enough(); round++ {
		for _, i := range r.random.Perm(len(kinds)) {
			if round == 0 || !enough() && (!kinds[i].slow || *only != "") {
				inject(kinds[i])
			}
		}
		if total == 0 {
			t.Fatal("no fault struck")
		}
	}
	stopClients()
	t.Logf("the faults took %s", r.traffic.now().Round(time.Second))
	r.finish()
	t.Logf("%d faults over %d answered operations, in %d requests\n%s", total, r.traffic.answered(), r.traffic.requests.Load(), r.summary(struck))
	r.check()
	r.checkEntriesAreUnique()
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
