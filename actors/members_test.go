package actors

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/actors/command"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
	"footprints/persistence"
)

// rows returns the result of a query, as one line of text for each row.
func (r *rig) rows(sql string) []string {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.url)
	r.check(err)
	defer conn.Close(r.t.Context())
	rows, _ := conn.Query(r.t.Context(), `SELECT found::text FROM (`+sql+`) AS found`)
	lines, err := pgx.CollectRows(rows, pgx.RowTo[string])
	r.check(err)
	return lines
}

func (r *rig) expectRows(sql string, want ...string) {
	r.t.Helper()
	if got := r.rows(sql); !slices.Equal(got, want) {
		r.t.Fatalf("%s:\n got %q\nwant %q", sql, got, want)
	}
}

// lockPartition holds a space's partition, as a flush that hangs does, until the returned function is called.
func (r *rig) lockPartition(space string) (unlock func()) {
	r.t.Helper()
	conn, err := pgx.Connect(r.t.Context(), r.url)
	r.check(err)
	_, err = conn.Exec(r.t.Context(), fmt.Sprintf(`BEGIN; SELECT FROM footprints.partition_locks WHERE number = %d FOR UPDATE`, visit.KeyOfSpace(space).Partition()))
	r.check(err)
	return func() { r.check(conn.Close(r.t.Context())) }
}

func TestAnUnnamedVisitorsHashNeverReachesPostgres(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	r.must(&command.RemoveEntry{Space: "eve", Visitor: "joe"}, setState("shy", "hidden"))
	r.forgetChanges()
	past := int64(r.Now().Add(-time.Hour))
	for visitor, named := range map[string]bool{"ghost": false, "shy": false, "ann": true} {
		sent := proxy.Capture()
		r.record(&command.RecordVisit{Space: "bob", Visitor: visitor, At: past, Anonymous: visitor == "ghost"})
		r.flush()
		hash := binary.BigEndian.AppendUint64(nil, uint64(visit.KeyOfVisitor(visitor)))
		if found := bytes.Contains(sent(), hash); found != named {
			t.Errorf("was the hash of %s sent to Postgres? %v", visitor, found)
		}
	}
}

func TestChangesLeaveOtherSpacesAlone(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	r.fill("bob", 3)
	erasures := make([]command.Command, 1000)
	for i := range erasures {
		erasures[i] = &command.EraseVisitor{Visitor: "nobody" + strconv.Itoa(i)}
	}
	r.must(erasures...)
	r.must(&command.EraseVisitor{Visitor: "v1"}, setState("v2", "hidden"))
	r.check(r.config.Store.PruneChanges(t.Context(), 0, 0))
	r.must(&command.UpdateMember{Visitor: "v0", Name: new("Zero")})
	r.cut(proxy)
	if list := r.list(&command.ListVisitors{Space: "bob", Limit: 20}); len(list) != 1 || list[0].Name != "Zero" || r.Status().Activations != 1 {
		t.Fatalf("got %v after %d activations", list, r.Status().Activations)
	}
}

func TestASweepGoesRoundALockedPartitionAndIsFinishedByTheNextNode(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(visitBy("ann", "bob"), visitBy("ann", "eve"))
	r.flush()
	r.must(visitBy("ann", "bob"))
	unlock := r.lockPartition("bob")
	ctx, cancel := context.WithCancel(t.Context())
	answer := make(chan error)
	go func() {
		answer <- r.Do(ctx, command.Caller{Roles: command.FullKey}, []command.Command{&command.EraseVisitor{Visitor: "ann"}})[0].Err
	}()
	proctest.Eventually(t, "the erasure in the free partitions", func() bool { r.renew(); return len(r.ids("eve")) == 0 })
	r.must(&command.Block{Space: "eve", Visitor: "joe"}, &command.UpdateMember{Visitor: "joe", Name: new("Joe")})
	// Where the sweep has not been, memory and storage agree that nothing has happened yet.
	if r.expectIDs("bob", "ann"); r.top("bob").Count != 2 {
		t.Fatalf("storage shows %v", r.top("bob"))
	}
	cancel()
	if err := <-answer; err == nil || visit.AsError(err).Code != visit.Unknown {
		t.Fatalf("the unfinished erasure got %v", err)
	}
	r.check(r.halt())
	unlock()
	r.start()
	proctest.Eventually(t, "the rest of the erasure", func() bool { r.renew(); return len(r.ids("bob")) == 0 })
	r.flush()
	r.expectRows(`SELECT visitor_id FROM footprints.visitors UNION ALL SELECT 'a sweep' FROM footprints.sweeps`)
}

// beginSweep sends a change to ann, and returns once it has reached eve's space while bob's partition is locked.
func (r *rig) beginSweep(change command.Command, eveLists ...string) (finish func()) {
	r.t.Helper()
	unlock := r.lockPartition("bob")
	answer := make(chan error)
	go func() { answer <- r.try(change) }()
	proctest.Eventually(r.t, "the change in the free partitions", func() bool { r.renew(); return slices.Equal(r.ids("eve"), eveLists) })
	return func() {
		unlock()
		r.check(<-answer)
	}
}

func TestAVisitDuringAnErasureFallsOnOneSideOfItsStep(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(visitBy("ann", "bob"), visitBy("ann", "eve"))
	r.flush()
	finish := r.beginSweep(&command.EraseVisitor{Visitor: "ann"})
	r.must(visitBy("ann", "bob"), visitBy("ann", "eve"))
	if before, after := r.top("bob").Count, r.top("eve").Count; before != 2 || after != 1 {
		t.Fatalf("%d visits ahead of the sweep, and %d behind it", before, after)
	}
	finish()
	for range 2 {
		r.expectIDs("bob")
		r.expectIDs("eve", "ann")
		r.crash()
		r.start()
	}
	r.expectRows(`SELECT visitor_id, visit_count FROM footprints.visitors`, "(ann,1)")
}

func TestAMemberKeepsTheirStateUntilAllTheirEntriesAreBack(t *testing.T) {
	t.Parallel()
	for state, outcome := range map[string]command.Outcome{"hidden": command.Outcome_RECORDED, "banned": command.Outcome_BANNED} {
		r := newRig(t, nil)
		first := r.record(visitBy("ann", "bob"))
		r.must(visitBy("ann", "eve"), setState("ann", state))
		r.flush()
		finish := r.beginSweep(setState("ann", "visible"), "ann")
		for range 2 {
			r.expect(outcome, &command.RecordVisit{Space: "bob", Visitor: "ann", At: first.At - 1000})
			r.expectIDs("bob")
			r.check(r.owner.Feed.Refetch(t.Context()))
		}
		finish()
		if e := r.top("bob"); int64(e.At) != first.At || e.Count != 1 {
			t.Fatalf("after being %s, got %v", state, e)
		}
		if r.record(visitBy("ann", "bob")); r.top("bob").Count != 2 {
			t.Fatalf("after being %s, a visit left %v", state, r.top("bob"))
		}
	}
}

func TestAMemberOfManySpacesIsSweptInSteps(t *testing.T) {
	t.Parallel()
	const spaces = 2500
	r := newRig(t, nil)
	visits := make([]command.Command, spaces)
	for i := range visits {
		visits[i] = visitBy("ann", "s"+strconv.Itoa(i))
	}
	r.must(visits...)
	r.flush()
	const counts = `SELECT (SELECT sum(visitors) FROM footprints.spaces), (SELECT count(*) FROM footprints.visitors)`
	r.must(setState("ann", "hidden"))
	r.expectRows(counts, "(0,2500)")
	r.expectRows(fmt.Sprintf(`SELECT count(*) >= 3 FROM footprints.changes WHERE kind = %d`, persistence.SweptHidden), "(t)")
	r.expectIDs("s7")
	r.must(setState("ann", "visible"))
	r.expectRows(counts, "(2500,2500)")
	r.expectIDs("s7", "ann")
	r.must(&command.EraseVisitor{Visitor: "ann"})
	r.expectRows(counts, "(0,0)")
}

func TestRemovalsSpareAnotherIDWithTheSameShortKey(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(visitBy("ann", "bob"))
	r.flush()
	pgtest.Exec(t, r.url, `UPDATE footprints.visitors SET visitor_id = 'twin'`)
	r.evictAll()
	r.expectIDs("bob", "twin")
	r.must(&command.UpdateMember{Visitor: "ann", Name: new("Ann")}, setState("ann", "banned"))
	if top := r.top("bob"); top.Name != "" {
		t.Fatalf("got %v", top)
	}
	r.must(&command.RemoveEntry{Space: "bob", Visitor: "ann"}, &command.EraseVisitor{Visitor: "ann"})
	r.expectIDs("bob", "twin")
	r.evictAll()
	r.expectIDs("bob", "twin")
}

func TestErasureDeletesAProfileAndKeepsTheState(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(visitBy("wanda", "bob"), &command.UpdateMember{Visitor: "wanda", Name: new("Wanda Lee"), Data: new(`{"city":"Oslo"}`), State: new("banned")})
	r.must(&command.EraseVisitor{Visitor: "wanda"})
	r.restart()
	r.expect(command.Outcome_BANNED, visitBy("wanda", "bob"))
	if dump := pgtest.Dump(t, r.url); strings.Contains(strings.ToLower(dump), "wanda") || strings.Contains(dump, "Oslo") {
		t.Fatalf("the erased member is still there:\n%s", dump)
	}
}

func TestProfilesThatDoNotFitInMemoryAreReadOnDemand(t *testing.T) {
	t.Parallel()
	const members, room = 2000, 2 << 20
	r := newRig(t, func(c *Config) { c.MaxSpaceBytes = room })
	r.fill("bob", members)
	updates := make([]command.Command, members)
	for i := range updates {
		id := "v" + strconv.Itoa(i)
		updates[i] = &command.UpdateMember{Visitor: id, Name: new("Name of " + id), Data: new(`{"bio":"` + strings.Repeat("x", 1000) + `"}`)}
	}
	r.must(updates...)
	for range 2 {
		for _, e := range r.list(&command.ListVisitors{Space: "bob", Limit: 100}) {
			if e.Name != "Name of "+e.Visitor || len(e.Data) < 1000 {
				t.Fatalf("got %.80v", e)
			}
		}
		proctest.Eventually(t, "the cache to fit its share", func() bool { return r.owner.Feed.Members.Bytes() <= room/2 })
		r.restart()
	}
}

func TestTheViewsShowWhatOwnersSee(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	start := r.Now()
	// So many different minutes do not fit in the space's own row.
	var visits []command.Command
	for i := range 200 {
		visits = append(visits, &command.RecordVisit{Space: "bob", Anonymous: true, At: int64(start.Add(-time.Duration(i) * 9 * time.Minute))})
	}
	r.must(visits...)
	r.flush()
	r.must(&command.RecordVisit{Space: "bob", Visitor: "ann", Name: "Old", At: int64(start) - 1}, visitBy("shy", "bob"))
	r.must(&command.RecordVisit{Space: "bob", Visitor: "joe", At: int64(start) - 2e6}, visitBy("ann", "gone"))
	r.flush()
	r.must(&command.UpdateMember{Visitor: "ann", Name: new("Ann")}, setState("shy", "hidden"), &command.EraseSpace{Space: "gone"})
	r.expectRows(`SELECT space_id, visitor_id, visitor_name, to_char(visited_at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US'), visit_count
		FROM footprints.visitor_entries ORDER BY visited_at DESC`, "(bob,ann,Ann,2026-03-07T21:59:59.999999,1)", "(bob,joe,,2026-03-07T21:59:58.000000,1)")
	r.expectRows(`SELECT * FROM footprints.daily_visits ORDER BY day`, "(bob,2026-03-06,53)", "(bob,2026-03-07,150)")
}

func TestRetentionDeletesTombstonesThatCanNoLongerMatter(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *Config) { c.Retention = 30 * visit.Day })
	r.must(&command.EraseVisitor{Visitor: "ann"}, &command.RemoveEntry{Space: "bob", Visitor: "joe"})
	r.must(&command.Block{Space: "bob", Visitor: "eve"}, &command.EraseSpace{Space: "old"})
	for _, step := range []struct {
		days int
		left string
	}{{20, "(4)"}, {20, "(2)"}} {
		r.clock.pass(time.Duration(step.days) * visit.Day)
		r.renew()
		r.flush()
		r.expectRows(`SELECT count(*) FROM footprints.cutoffs`, step.left)
	}
	r.expect(command.Outcome_BLOCKED, visitBy("eve", "bob"))
}

func TestABatchOfChangesToOneProfileKeepsIt(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(visitBy("ann", "bob"), &command.UpdateMember{Visitor: "ann", Name: new("Ann")}, &command.UpdateMember{Visitor: "ann", Data: new("")})
	if top := r.top("bob"); top.Name != "Ann" {
		t.Fatalf("got %v", top)
	}
}

func TestChangesToMembersDoNotWaitBehindBlocks(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	unlock := r.lockPartition("bob")
	var blocks sync.WaitGroup
	for i := range 4 {
		blocks.Go(func() { r.do(&command.Block{Space: "bob", Visitor: strconv.Itoa(i)}) })
	}
	proctest.Eventually(t, "the blocks to wait", func() bool {
		return len(r.rows(`SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)) >= 2
	})
	r.must(&command.UpdateMember{Visitor: "ann", Name: new("Ann")})
	unlock()
	blocks.Wait()
}

func TestASpaceThatAChangeTouchedServesThroughALaterOutage(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	r.fill("big", 150)
	r.must(visitBy("shy", "bob"), setState("shy", "hidden"), setState("v149", "hidden"), &command.GetStats{Space: "bob"}, setState("shy", "visible"))
	r.owner.Refresh(t.Context())
	r.cut(proxy)
	r.expectIDs("bob", "shy")
	if stats := r.stats("big"); stats.Unread != visit.ListSize || stats.Unique != 149 {
		t.Fatalf("got %v", stats)
	}
}
