package actors

import (
	"strconv"
	"sync"
	"testing"
	"time"

	"footprints/internal/visit"
)

func limitedTo(space, visitor int) func(*Config) {
	return func(c *Config) { c.SpaceLimit, c.VisitorLimit = space, visitor }
}

func numbered(space string, i int) visit.Visit {
	return visit.Visit{Space: space, Visitor: "v" + strconv.Itoa(i)}
}

func TestSimultaneousVisitsShareOneLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, limitedTo(5, 0))
	var (
		results [20]visit.Result
		senders sync.WaitGroup
	)
	for i := range results {
		senders.Go(func() { results[i] = r.record(false, numbered("bob", i))[0] })
	}
	senders.Wait()
	outcomes := map[visit.Outcome]int{}
	for _, result := range results {
		outcomes[result.Outcome]++
	}
	if outcomes[visit.Recorded] != 5 || outcomes[visit.SpaceLimited] != 15 || len(r.ids("bob")) != 5 {
		t.Fatalf("got outcomes %v and the list %v", outcomes, r.ids("bob"))
	}
}

func TestNothingButTimeGivesFreshAllowance(t *testing.T) {
	t.Parallel()
	erase := func(r *rig) { r.check(r.Remove("bob", "")) }
	for name, steps := range map[string][]func(*rig){
		"eviction":               {(*rig).evictAll},
		"flush and eviction":     {(*rig).flush, (*rig).evictAll},
		"restart":                {(*rig).restart},
		"crash":                  {(*rig).crash},
		"clock stepped forward":  {func(r *rig) { r.clock.step(time.Hour) }, (*rig).restart},
		"clock stepped back":     {func(r *rig) { r.clock.step(-time.Hour) }, (*rig).restart},
		"erasure before a flush": {erase, (*rig).restart},
		"erasure after a flush":  {(*rig).flush, erase, (*rig).restart},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, func(c *Config) { c.SpaceLimit, c.Window = 3, time.Hour })
			for i := range 3 {
				r.expect(visit.Recorded, numbered("bob", i))
			}
			for _, step := range steps {
				step(r)
			}
			wait := r.expect(visit.SpaceLimited, numbered("bob", 9)).RetryAfter
			r.clock.pass(wait - 1)
			r.expect(visit.SpaceLimited, numbered("bob", 9))
			r.clock.pass(1)
			r.expect(visit.Recorded, numbered("bob", 9))
		})
	}
}

func TestOneVisitorCannotUseUpTheSpace(t *testing.T) {
	t.Parallel()
	r := newRig(t, limitedTo(4, 2))
	ann, hidden := visit.Visit{Space: "bob", Visitor: "ann"}, visit.Visit{Space: "bob", Visitor: "ann", Anonymous: true}
	r.expect(visit.Recorded, ann)
	r.expect(visit.Recorded, hidden)
	r.expect(visit.VisitorLimited, hidden)
	refusal := r.expect(visit.VisitorLimited, ann)
	if refusal.Allowance.Remaining() != 2 {
		t.Fatalf("refusals used allowance: %+v", refusal.Allowance)
	}
	r.expect(visit.Recorded, visit.Visit{Space: "bob", Anonymous: true})
	r.expect(visit.Recorded, visit.Visit{Space: "eve", Visitor: "ann"})
	r.clock.pass(refusal.RetryAfter)
	r.expect(visit.Recorded, ann)
}

func TestOnlyRecordedLiveVisitsUseAllowance(t *testing.T) {
	t.Parallel()
	r := newRig(t, limitedTo(2, 0))
	r.check(r.Block("bob", "eve"))
	keyed := visit.Visit{Space: "bob", Visitor: "ann", Idempotency: 7}
	r.expect(visit.Recorded, keyed)
	r.expect(visit.Duplicate, keyed)
	r.expect(visit.Self, visit.Visit{Space: "bob", Visitor: "bob"})
	r.expect(visit.Blocked, visit.Visit{Space: "bob", Visitor: "eve"})
	for i, result := range r.record(true, numbered("bob", 1), numbered("bob", 2), numbered("bob", 3)) {
		if result.Outcome != visit.Recorded {
			t.Fatalf("backfill item %d: %s", i, result.Reason())
		}
	}
	r.restart()
	r.expect(visit.Recorded, numbered("bob", 4))
	r.expect(visit.SpaceLimited, numbered("bob", 5))
	r.expect(visit.Duplicate, keyed) // a retry learns its answer even while the space is full
}
