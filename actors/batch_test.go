package actors

import (
	"bytes"
	"fmt"
	"strconv"
	"testing"

	"footprints/actors/command"
	"footprints/internal/testkit/pgtest"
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
