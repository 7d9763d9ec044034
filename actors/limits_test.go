package actors

import (
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"footprints/actors/command"
)

func limitedTo(space, visitor int) func(*Config) {
	return func(c *Config) { c.SpaceLimit, c.VisitorLimit = space, visitor }
}

func TestSimultaneousVisitsShareOneLimit(t *testing.T) {
	t.Parallel()
	r := newRig(t, limitedTo(5, 0))
	var (
		results [20]command.Reply
		senders sync.WaitGroup
	)
	for i := range results {
		senders.Go(func() { results[i] = r.do(numbered("bob", i))[0] })
	}
	senders.Wait()
	outcomes := map[command.Outcome]int{}
	for _, result := range results {
		r.check(result.Err)
		outcomes[result.Result.(*command.VisitResult).Outcome]++
	}
	if outcomes[command.Outcome_RECORDED] != 5 || outcomes[command.Outcome_SPACE_LIMITED] != 15 || len(r.ids("bob")) != 5 {
		t.Fatalf("got outcomes %v and the list %v", outcomes, r.ids("bob"))
	}
}

func TestNothingButTimeGivesFreshQuota(t *testing.T) {
	t.Parallel()
	erase := func(r *rig) { r.must(&command.EraseSpace{Space: "bob"}) }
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
				r.record(numbered("bob", i))
			}
			for _, step := range steps {
				step(r)
			}
			wait := time.Duration(r.expect(command.Outcome_SPACE_LIMITED, numbered("bob", 9)).RetryAfter)
			r.clock.pass(wait - 1)
			r.expect(command.Outcome_SPACE_LIMITED, numbered("bob", 9))
			r.clock.pass(1)
			r.record(numbered("bob", 9))
		})
	}
}

func TestOneVisitorCannotUseUpTheSpace(t *testing.T) {
	t.Parallel()
	r := newRig(t, limitedTo(4, 2))
	ann, hidden := &command.RecordVisit{Space: "bob", Visitor: "ann"}, &command.RecordVisit{Space: "bob", Visitor: "ann", Anonymous: true}
	r.record(ann)
	r.record(hidden)
	r.expect(command.Outcome_VISITOR_LIMITED, hidden)
	refusal := r.expect(command.Outcome_VISITOR_LIMITED, ann)
	if refusal.Used != 2 {
		t.Fatalf("refusals used quota: %v", refusal)
	}
	r.record(&command.RecordVisit{Space: "bob", Anonymous: true})
	r.record(&command.RecordVisit{Space: "eve", Visitor: "ann"})
	r.clock.pass(time.Duration(refusal.RetryAfter))
	r.record(ann)
}

func TestOnlyRecordedLiveVisitsUseQuota(t *testing.T) {
	t.Parallel()
	r := newRig(t, limitedTo(2, 0))
	r.must(&command.Block{Space: "bob", Visitor: "eve"})
	keyed := &command.RecordVisit{Space: "bob", Visitor: "ann", IdempotencyKey: 7}
	r.record(keyed)
	r.expect(command.Outcome_DUPLICATE, keyed)
	r.expect(command.Outcome_SELF, &command.RecordVisit{Space: "bob", Visitor: "bob"})
	r.expect(command.Outcome_BLOCKED, &command.RecordVisit{Space: "bob", Visitor: "eve"})
	for i := range 3 {
		r.record(&command.RecordVisit{Space: "bob", Visitor: "v" + strconv.Itoa(i), Backfill: true})
	}
	r.restart()
	r.record(numbered("bob", 4))
	r.expect(command.Outcome_SPACE_LIMITED, numbered("bob", 5))
	r.expect(command.Outcome_DUPLICATE, keyed) // a retry learns its answer even while the space is full
}

func TestAPlaceThatABatchGivesBackGoesToItsLaterVisits(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *Config) { c.VisitorTotalLimit = 2 })
	r.must(&command.Block{Space: "eve", Visitor: "ann"})
	var outcomes []command.Outcome
	for _, reply := range r.do(visitBy("ann", "eve"), visitBy("ann", "eve"), visitBy("ann", "bob"), visitBy("ann", "cal"), visitBy("ann", "dan")) {
		r.check(reply.Err)
		outcomes = append(outcomes, reply.Result.(*command.VisitResult).Outcome)
	}
	if got, want := fmt.Sprint(outcomes), "[BLOCKED BLOCKED RECORDED RECORDED VISITOR_TOTAL_LIMITED]"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}
