package events

import (
	"context"
	"errors"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"footprints/actors/command"
	"footprints/internal/visit"
)

func TestAStreamHasTheEventsOfItsSpaceSinceItBegan(t *testing.T) {
	onEachNode(t, func(r *rig, reader *Hub) {
		r.visit("bob", "early")
		first, elsewhere := r.watch(reader, "bob"), r.watch(reader, "cy")
		r.visit("bob", "ann", "hidden")
		second := r.watch(reader, "bob")
		r.visit("bob", "di", "ed")
		r.expect(first, "ann di ed")
		r.expect(second, "di ed")
		if len(elsewhere.Ready()) > 0 {
			r.t.Error("a stream on another space was woken")
		}

		first.Close()
		time.Sleep(time.Hour)
		r.visit("bob", "fay")
		r.expect(second, "fay")
		second.Close()
		elsewhere.Close()
		time.Sleep(2 * pollWait)
		r.expectNothingKept()
	})
}

func TestEachNodeGetsItsOwnCopyOfAnEventOnceItIsDurable(t *testing.T) {
	run(t, func(r *rig) {
		streams := []*Stream{r.watch(r.owner, "bob"), r.watch(r.other, "bob")}
		event := &command.Event{Visitor: "ann", Name: "Ann"}
		r.owner.Publish(visit.KeyOfSpace("bob"), event, unsyncedLSN)
		event.Name = "reused"
		for _, s := range streams {
			r.expect(s, "")
		}
		close(r.synced)
		for _, s := range streams {
			<-s.Ready()
			if events, _ := s.Take(); len(events) != 1 || events[0].Name != "Ann!" {
				r.t.Errorf("got %v", events)
			}
		}
	})
}

func TestStreamsEnd(t *testing.T) {
	key := visit.KeyOfSpace("bob")
	for name, c := range map[string]struct {
		cause     func(*rig)
		bystander string
	}{
		"dropped":           {cause: func(r *rig) { r.owner.Drop(key) }},
		"partition dropped": {cause: func(r *rig) { r.owner.DropPartition(key.Partition()) }},
		"never durable":     {func(r *rig) { r.owner.Publish(key, &command.Event{Visitor: "lost"}, unsyncedLSN) }, "END"},
		"lease lost":        {func(r *rig) { r.leaseLost.Store(true) }, "END"},
		"owner closed":      {func(r *rig) { r.owner.Close() }, "END"},
		"reader closed":     {func(r *rig) { r.other.Close() }, "END"},
		"owner unreachable": {func(r *rig) { r.unreachable.Store(true) }, "END"},
	} {
		t.Run(name, func(t *testing.T) {
			run(t, func(r *rig) {
				s, bystander := r.watch(r.other, "bob"), r.watch(r.other, "cy")
				r.visit("bob", "ann")
				synctest.Wait()
				c.cause(r)
				time.Sleep(10 * time.Second)
				r.expect(s, "ann END")
				r.expect(bystander, c.bystander)
				bystander.Close()
				time.Sleep(subscriptionTimeout)
				r.expectNothingKept()
			})
		})
	}
}

func TestALostReplyLosesAndRepeatsNothing(t *testing.T) {
	run(t, func(r *rig) {
		s := r.watch(r.other, "bob")
		r.lostReplies.Store(maxPollAttempts - 1)
		r.visit("bob", "ann", "cy")
		time.Sleep(time.Second)
		r.expect(s, "ann cy")
	})
}

func TestAStreamCanBeginAfterItsNodeLostItsPlace(t *testing.T) {
	run(t, func(r *rig) {
		old := r.watch(r.other, "bob")
		synctest.Wait()
		r.unreachable.Store(true)
		time.Sleep(2 * pollWait)
		r.expect(old, "END")
		r.unreachable.Store(false)
		s := r.watch(r.other, "cy")
		r.visit("cy", "ann")
		r.expect(s, "ann")
		if r.watched("bob") {
			r.t.Error("the space of the ended stream is still watched")
		}
	})
}

func TestALateUnwatchSparesANewStream(t *testing.T) {
	run(t, func(r *rig) {
		old := r.watch(r.other, "bob")
		synctest.Wait()
		old.Close()
		r.stall(true)
		time.Sleep(pollWait + time.Second) // the poll that unwatches the space is now on its way
		time.AfterFunc(time.Second, func() { r.stall(false) })
		s := r.watch(r.other, "bob")
		time.Sleep(time.Minute)
		r.visit("bob", "ann")
		r.expect(s, "ann")
	})
}

func TestAStartThatFailsLeavesNothingBehind(t *testing.T) {
	run(t, func(r *rig) {
		if _, err := r.other.Watch(r.t.Context(), ""); visit.AsError(err).Code != visit.Invalid {
			r.t.Errorf("an empty id got %v", err)
		}
		r.stall(true)
		ctx, cancel := context.WithTimeout(r.t.Context(), time.Second)
		defer cancel()
		if _, err := r.other.Watch(ctx, "bob"); !errors.Is(err, errInterrupted) {
			r.t.Errorf("a start that was given up got %v", err)
		}
		r.stall(false)
		r.expectNothingKept()
	})
}

func TestOnlySlowReadersAreCutOff(t *testing.T) {
	onEachNode(t, func(r *rig, reader *Hub) {
		long := strings.Repeat("v", 64<<10)
		fast, slow := r.watch(reader, "bob"), r.watch(reader, "bob")
		for range maxStreamBacklog/len(long) + 2 {
			r.visit("bob", long)
			r.expect(fast, long)
		}
		r.expect(slow, "END")
	})
}

func TestManySlowReadersHoldBoundedMemory(t *testing.T) {
	run(t, func(r *rig) {
		const spaces = 100
		long := strings.Repeat("v", 128<<10)
		for i := range spaces {
			r.watch(r.owner, strconv.Itoa(i))
		}
		for i := range spaces * maxStreamBacklog / len(long) {
			r.visit(strconv.Itoa(i%spaces), long)
			synctest.Wait()
			if held := r.owner.readers.backlog.Load(); held > int64(maxNodeBacklog+2*len(long)) {
				t.Fatalf("the streams hold %d bytes", held)
			}
		}
	})
}

func TestABurstDoesNotCutOffTheManyReadersOfOneSpace(t *testing.T) {
	run(t, func(r *rig) {
		long, streams := strings.Repeat("v", 64<<10), make([]*Stream, 1000)
		for i := range streams {
			streams[i] = r.watch(r.owner, "bob")
		}
		r.visit("bob", long)
		synctest.Wait()
		r.visit("bob", "ann")
		for _, s := range streams {
			r.expect(s, long+" ann")
		}
	})
}

func TestTheQueueForAStalledNodeIsBounded(t *testing.T) {
	run(t, func(r *rig) {
		busy, quiet := r.watch(r.other, "bob"), r.watch(r.other, "cy")
		r.stall(true)
		long := strings.Repeat("v", 1<<20)
		for range maxQueueBytes/len(long) + 3 {
			r.visit("bob", long)
			synctest.Wait()
		}
		if _, err := r.other.Watch(r.t.Context(), "di"); r.watched("bob") || !errors.Is(err, errQueueFull) {
			r.t.Errorf("a full queue took more; a new stream got %v", err)
		}
		r.stall(false)
		r.expect(busy, "END")
		r.visit("cy", "ann")
		r.expect(quiet, "ann")
	})
}

func TestIdleStreamsShareOnePoll(t *testing.T) {
	run(t, func(r *rig) {
		goroutines := runtime.NumGoroutine()
		for i := range 5000 {
			r.watch(r.other, strconv.Itoa(i))
		}
		synctest.Wait()
		r.polls.Store(0)
		time.Sleep(10*pollWait + time.Millisecond)
		if polls, more := r.polls.Load(), runtime.NumGoroutine()-goroutines; polls != 10 || more > 1 {
			t.Errorf("idle streams took %d polls and %d goroutines", polls, more)
		}
	})
}

func TestPublishingToAnUnwatchedSpaceAllocatesNothing(t *testing.T) {
	h, key := New(Config{}), visit.KeyOfSpace("bob")
	if allocations := testing.AllocsPerRun(10, func() { h.Publish(key, &command.Event{Visitor: "ann"}, 1) }); allocations > 0 {
		t.Errorf("it allocates %v times", allocations)
	}
}

func TestStreamsThatComeAndGoEachGetTheirEvent(t *testing.T) {
	onEachNode(t, func(r *rig, reader *Hub) {
		var readers sync.WaitGroup
		for i := range 8 {
			readers.Go(func() {
				space, me := strconv.Itoa(i%3), strconv.Itoa(i)
				for round := range 300 {
					s := r.watch(reader, space)
					r.visit(space, me+"."+strconv.Itoa(round))
					r.awaitVisitor(s, me+"."+strconv.Itoa(round))
					s.Close()
				}
			})
		}
		readers.Wait()
		time.Sleep(2 * pollWait)
		r.expectNothingKept()
	})
}

func (r *rig) awaitVisitor(s *Stream, visitor string) {
	for range s.Ready() {
		events, err := s.Take()
		if err != nil {
			r.t.Errorf("waiting for %s: %v", visitor, err)
			return
		}
		for _, event := range events {
			if event.Visitor == visitor {
				return
			}
		}
	}
}
