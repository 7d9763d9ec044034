package actors

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"
	"time"

	"footprints/actors/command"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

// readsDuring counts the read transactions that the node begins while fn runs.
func readsDuring(proxy *pgtest.Proxy, fn func()) int {
	answered := proxy.CaptureAnswers()
	fn()
	return bytes.Count(answered(), []byte("COMMIT\x00"))
}

func TestABatchOfReadsMakesAtMostOneQuery(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	batchOf := func(each func(space string) command.Command) (commands []command.Command) {
		for i := range 30 {
			commands = append(commands, each("s"+strconv.Itoa(i)))
		}
		return commands
	}
	visits := batchOf(func(space string) command.Command { return visitBy("ann", space) })
	lookups := batchOf(func(space string) command.Command { return &command.GetVisitor{Space: space, Visitor: "ann"} })
	badges := batchOf(func(space string) command.Command { return &command.GetStats{Space: space, WithUnique: true} })
	r.must(visits...)
	r.flush()
	r.must(visits...)
	r.evictAll()
	for _, step := range []struct {
		name     string
		commands []command.Command
		want     int
	}{{"look-ups", lookups, 1}, {"badges of cold spaces", badges, 1}, {"visits", visits, 0}, {"badges of active spaces", badges, 0}} {
		if got := readsDuring(proxy, func() { r.must(step.commands...) }); got != step.want {
			t.Errorf("30 %s made %d queries, want %d", step.name, got, step.want)
		}
	}
}

func TestBatchesTakeAsFewStagesAsTheirOrderAllows(t *testing.T) {
	commands := []command.Command{
		visitBy("ann", "bob"), &command.Block{Space: "bob", Visitor: "ann"}, visitBy("ann", "eve"), &command.Block{Space: "joe", Visitor: "ann"},
		visitBy("ann", "bob"), setState("ann", "hidden"), &command.EraseVisitor{Visitor: "joe"}, visitBy("ann", "kim"), visitBy("", "kim"),
	}
	replies := make([]command.Reply, len(commands))
	replies[8].Err = visit.Invalidf("no visitor")
	var got [][]int
	for _, stage := range stagesOf(commands, replies) {
		got = append(got, stage.items)
	}
	if want := "[[0 2] [1 3] [4] [5 6] [7]]"; fmt.Sprint(got) != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

func TestMutualSeesTheWritesBeforeItInItsBatch(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(visitBy("ann", "bob"), visitBy("bob", "ann"))
	list := &command.ListVisitors{Space: "bob", Limit: 1, WithMutual: true}
	if page := r.must(&command.GetStats{Space: "eve"}, &command.RemoveEntry{Space: "ann", Visitor: "bob"}, list).(*command.Page); page.AppendEntries(nil)[0].Mutual {
		t.Fatalf("got %v", page)
	}
}

func TestALostWriteIsNotSentAgainPastALaterOne(t *testing.T) {
	commands := []command.Command{
		&command.MarkSeen{Space: "bob"}, &command.GetStats{Space: "bob"}, visitBy("ann", "bob"), &command.MarkSeen{Space: "eve"}, &command.MarkSeen{Space: "bob"},
	}
	replies := make([]command.Reply, len(commands))
	command.Fail(replies, command.ErrNoAnswer)
	if got, want := fmt.Sprint(safeToRepeat(commands, replies)), "[1 3 4]"; got != want {
		t.Fatalf("got %s, want %s", got, want)
	}
}

func TestALargeSpaceLoadsItsRosterWithNoCallerWaitingForIt(t *testing.T) {
	t.Parallel()
	const visitors = 21_000
	r := newRig(t, nil)
	r.fill("bob", visitors)
	r.flush()
	r.evictAll()
	r.must(numbered("bob", 0), numbered("bob", visitors))
	proctest.Eventually(t, "the roster", func() bool {
		if unique := r.stats("bob").Unique; unique != visitors+1 {
			t.Fatalf("there are %d visitors", unique)
		}
		return r.Status().SpaceBytes > 30*visitors
	})
	if r.must(numbered("bob", 1), numbered("bob", visitors+1)); r.stats("bob").Unique != visitors+2 {
		t.Fatalf("got %v", r.stats("bob"))
	}
}

func TestRevisitsAreJudgedInASpaceTooBusyToRememberEveryone(t *testing.T) {
	t.Parallel()
	const visitors = 12_000
	r := newRig(t, func(c *Config) { c.RevisitInterval = time.Hour })
	r.fill("bob", visitors)
	r.flush()
	r.evictAll()
	r.expect(command.Outcome_REPEAT, numbered("bob", visitors-200))
	if bytes := r.Status().SpaceBytes; bytes > 32*visitors {
		t.Fatalf("the space took %d bytes, which is its whole roster", bytes)
	}
	for i, reply := range r.do(numbered("bob", 0), numbered("bob", visitors), numbered("bob", 1), numbered("bob", visitors)) {
		if result, _ := reply.Result.(*command.VisitResult); (result.GetOutcome() == command.Outcome_REPEAT) == (i == 1) {
			t.Errorf("visit %d: %+v", i, reply)
		}
	}
}
