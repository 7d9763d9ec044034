package cluster

import (
	"errors"
	"slices"
	"sync"
	"testing"

	"google.golang.org/protobuf/proto"

	"footprints/actors/command"
	"footprints/internal/visit"
)

func TestEachCallerGetsItsOwnReplies(t *testing.T) {
	ask := theRig(t).askItself(t)
	var callers sync.WaitGroup
	for caller := range int64(64) {
		callers.Go(func() {
			for round := range int64(20) {
				at := caller*100 + round
				replies, err := ask(&command.RecordVisit{At: at}, &command.MarkSeen{}, &command.GetStats{}, &command.GetVisitor{})
				if err != nil || !proto.Equal(replies[0].Result, &command.VisitResult{At: at}) || replies[1] != (command.Reply{}) ||
					!errors.Is(replies[2].Err, command.ErrNotOwner) || visit.AsError(replies[3].Err).Code != visit.Invalid {
					t.Errorf("got %v, %v", replies, err)
					return
				}
			}
		})
	}
	callers.Wait()
}

func TestTheLargestBatchFits(t *testing.T) {
	ask := theRig(t).askItself(t)
	pages := slices.Repeat([]command.Command{&command.ListVisitors{Limit: 20}}, 1000)
	replies, err := ask(pages...)
	if err != nil {
		t.Fatal(err)
	}
	for _, reply := range replies {
		if entries := reply.Result.(*command.Page).AppendEntries(nil); len(entries) != 20 || entries[19] != longestEntry {
			t.Fatalf("a page has %d entries", len(entries))
		}
	}
}

func TestACallThatFailsOnTheOwnerSpoilsNoOther(t *testing.T) {
	ask := theRig(t).askItself(t)
	for c, want := range map[command.Command]error{&command.GetCounts{}: errPanicked, &command.ListVisitors{Limit: 30_000}: errBigAnswer} {
		if _, err := ask(c); err == nil || err.Error() != want.Error() {
			t.Errorf("%T got %v", c, err)
		}
		if _, err := ask(visits(1, "")...); err != nil {
			t.Errorf("the call after %T got %v", c, err)
		}
	}
}
