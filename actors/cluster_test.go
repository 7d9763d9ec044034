//go:build !race

// Proto.Remote sets one of gRPC's globals each time that it starts, which the race detector reports
// once a process has two nodes. So `make test` runs this package a second time, without it.

package actors

import (
	"fmt"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"footprints/actors/command"
	"footprints/persistence"
)

func clustered(c *Config) { c.Peers = newPeers(c.Logger) }

// addNode starts a second member of the rig's cluster, and waits until it has its share.
func (r *rig) addNode() *rig {
	r.t.Helper()
	other := &rig{t: r.t, url: r.url, clock: r.clock, config: r.config}
	store, err := persistence.Open(r.t.Context(), r.url)
	r.check(err)
	r.t.Cleanup(store.Close)
	other.config.Store = store
	other.start()
	r.t.Cleanup(func() { r.check(other.halt()) })
	other.awaitShare()
	return other
}

func TestEveryReadEqualsTheModelOnTwoNodes(t *testing.T) {
	for seed := range *modelSeeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			d := newDriver(t, 1000+seed, clustered)
			d.nodes = append(d.nodes, d.nodes[0].addNode())
			d.run()
		})
	}
}

func TestAVisitorHasOneLimitAcrossAllSpacesOnTwoNodes(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *Config) { clustered(c); c.VisitorTotalLimit = 5 })
	nodes := []*rig{r, r.addNode()}
	r.must(&command.Block{Space: "fort", Visitor: "ann"})
	// The ignored visits hold every place at first, and must give them back to the rest of their batch.
	var batch []command.Command
	for range 6 {
		batch = append(batch, visitBy("ann", "fort"))
	}
	if last := r.must(append(batch, visitBy("ann", "s"))...).(*command.VisitResult); last.Outcome != command.Outcome_RECORDED {
		t.Fatalf("after ignored visits: %v", last)
	}
	var (
		recorded atomic.Int32
		senders  sync.WaitGroup
	)
	for i := range 20 {
		senders.Go(func() {
			result, _ := nodes[i%2].do(visitBy("ann", "s"+strconv.Itoa(i)))[0].Result.(*command.VisitResult)
			if result.GetOutcome() == command.Outcome_RECORDED {
				recorded.Add(1)
			}
		})
	}
	senders.Wait()
	if recorded.Load() != 4 {
		t.Fatalf("%d more visits were recorded, want 4", recorded.Load())
	}
	refusal := r.expect(command.Outcome_VISITOR_TOTAL_LIMITED, visitBy("ann", "bob"))
	r.expect(command.Outcome_BLOCKED, visitBy("ann", "fort"))
	r.record(visitBy("eve", "bob"))
	r.record(&command.RecordVisit{Space: "bob", Visitor: "ann", Backfill: true})
	r.clock.pass(time.Duration(refusal.RetryAfter))
	r.record(visitBy("ann", "bob"))
}
