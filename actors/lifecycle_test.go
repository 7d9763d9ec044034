package actors

import (
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

func (r *rig) expectIDs(space string, want ...string) {
	r.t.Helper()
	if got := r.ids(space); !slices.Equal(got, want) {
		r.t.Fatalf("%s lists %v, want %v", space, got, want)
	}
}

func (r *rig) expectUnavailable(err error) {
	r.t.Helper()
	if err == nil || visit.AsError(err).Code != visit.Unavailable {
		r.t.Fatalf("got %v, want a refusal", err)
	}
}

func TestIdleSpacesLeaveMemoryAndComeBackWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.expect(visit.Recorded, numbered("idle", 1))
	r.clock.pass(10 * time.Minute)
	r.expect(visit.Recorded, numbered("busy", 1))
	r.clock.pass(6 * time.Minute)
	r.evictIdle()
	if status := r.Status(); status.Spaces != 1 || status.Evictions != 1 {
		t.Fatalf("%d spaces are active after %d evictions", status.Spaces, status.Evictions)
	}
	r.expectIDs("idle", "v1")
	r.evictAll()
	if status := r.Status(); status.Spaces != 0 || status.SpaceBytes != 0 {
		t.Fatalf("%d spaces and %d bytes are still counted", status.Spaces, status.SpaceBytes)
	}
}

func TestShortMemoryEvictsTheColdest(t *testing.T) {
	t.Parallel()
	const room = 60 * spaceOverhead
	r := newRig(t, func(c *Config) { c.MaxSpaceBytes = room })
	for i := range 300 {
		r.clock.pass(time.Millisecond)
		r.expect(visit.Recorded, numbered("hot", i))
		r.expect(visit.Recorded, numbered("cold"+strconv.Itoa(i), 1))
	}
	r.trim()
	if status := r.Status(); status.SpaceBytes > room || status.Spaces < 20 || status.Activations != 301 {
		t.Fatalf("%d spaces take %d bytes, after %d activations", status.Spaces, status.SpaceBytes, status.Activations)
	}
	r.expectIDs("cold0", "v1")
}

func TestOrderSurvivesAClockThatStepsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.record(false, numbered("bob", 1), numbered("bob", 2))
	r.clock.step(-time.Hour)
	r.crash()
	r.record(false, numbered("bob", 3), numbered("bob", 1))
	r.restart()
	r.expectIDs("bob", "v1", "v3", "v2")
}

func TestASpaceThatPanicsLosesNothing(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.expect(visit.Recorded, numbered("bob", 1))
	r.partitions[visit.KeyOfSpace("bob").Partition()].do(func(p *partition) {
		p.spaces[visit.KeyOfSpace("bob")].space.node = nil
	})
	if result := r.expect(visit.Failed, numbered("bob", 2)); result.Err.Code != visit.Unknown {
		t.Fatalf("got %+v", result.Err)
	}
	r.expect(visit.Recorded, numbered("bob", 3))
	r.expectIDs("bob", "v3", "v1")
}

func TestVisitsBeforeAPanicStillWaitForTheirSync(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	call := &Call{Op: OpRecord, Visits: []visit.Visit{numbered("bob", 1)}, Results: make([]visit.Result, 1)}
	b := newBatch(call)
	b.next[0] = 1 // a second visit, which is not there
	r.send(&b.turns[0])
	b.over.Wait()
	if turn := &b.turns[0]; turn.err == nil || call.Results[0].Outcome != visit.Recorded || turn.lsn == 0 {
		t.Fatalf("the turn ended with %v, %+v and lsn %d", turn.err, call.Results[0], turn.lsn)
	}
}

func TestActiveSpacesServeWhilePostgresIsDown(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	r.record(false, numbered("cold", 1))
	r.flush()
	r.evictAll()
	r.record(false, numbered("bob", 1))

	proxy.Cut()
	if r.tryRenew() == nil || r.log.Flush(t.Context()) == nil || !r.Ready() {
		t.Fatal("a renewal or a flush worked without Postgres, or the node is not ready")
	}
	r.clock.pass(time.Hour)
	r.evictIdle()
	r.expect(visit.Recorded, numbered("bob", 2))
	r.check(r.MarkSeen("bob", r.Now()))
	r.expectIDs("bob", "v2", "v1")
	r.expectUnavailable(r.expect(visit.Failed, numbered("cold", 2)).Err)
	r.expectUnavailable(r.Visitors(&visit.PageQuery{Space: "cold", Limit: 20}, &visit.Page{}))
	r.expectUnavailable(r.Visitors(&visit.PageQuery{Space: "bob", Limit: 20, Counts: true}, &visit.Page{}))
	r.expectUnavailable(r.Remove("bob", "v1"))

	proxy.Restore()
	r.renew()
	r.flush()
	if bytes := r.Status().Backlog.Bytes; bytes != 0 {
		t.Fatalf("%d bytes are still unflushed", bytes)
	}
	r.evictAll()
	r.expectIDs("bob", "v2", "v1")
	r.expectIDs("cold", "v1")
}

func TestAFullJournalRefusesAndRecovers(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), func(c *Config) { c.MaxJournalBytes = 8 << 10 })
	long := visit.Visit{Space: "bob", Visitor: "ann", Name: strings.Repeat("n", visit.MaxName)}
	result, accepted := r.expect(visit.Recorded, long), int64(0)
	proxy.Cut()
	if r.tryRenew() == nil {
		t.Fatal("a renewal worked without Postgres")
	}
	for ; result.Outcome == visit.Recorded && accepted < 100; result = r.record(false, long)[0] {
		accepted++
	}
	r.expectUnavailable(result.Err)

	proxy.Restore()
	r.renew()
	r.check(r.flushAll(t.Context()))
	r.expect(visit.Recorded, long)
	if entries, _ := r.list(visit.PageQuery{Space: "bob", Limit: 1, Counts: true}); entries[0].Count != accepted+1 {
		t.Fatalf("%d visits were accepted and %d counted", accepted+1, entries[0].Count)
	}
}

func TestAFlushWhoseAnswerIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	expectCount := func(want int64) {
		t.Helper()
		if entries, _ := r.list(visit.PageQuery{Space: "bob", Limit: 1, Counts: true}); entries[0].Count != want {
			t.Fatalf("the visitor has %d visits, want %d", entries[0].Count, want)
		}
	}
	for i, finish := range []func(){r.flush, r.crash} {
		r.record(false, numbered("bob", 1), numbered("bob", 1))
		proxy.LoseNextCommitAnswer()
		if r.log.Flush(t.Context()) == nil {
			t.Fatal("the flush got its answer")
		}
		expectCount(int64(2*i + 2))
		finish()
		expectCount(int64(2*i + 2))
	}
}

func TestRetentionDeletesWhatItHides(t *testing.T) {
	t.Parallel()
	r := newRig(t, func(c *Config) { c.Retention = 90 * visit.Day })
	r.expect(visit.Recorded, visit.Visit{Space: "bob", Visitor: "long-gone", Idempotency: 1})
	r.clock.pass(60 * visit.Day)
	r.expect(visit.Recorded, visit.Visit{Space: "bob", Visitor: "recent"})
	r.flush()
	r.clock.pass(31 * visit.Day)
	r.expectIDs("bob", "recent")
	if !strings.Contains(pgtest.Dump(t, r.url), "long-gone") {
		t.Fatal("the entry left Postgres before it expired")
	}
	r.flush()
	if dump := pgtest.Dump(t, r.url); strings.Contains(dump, "long-gone") || !strings.Contains(dump, "recent") {
		t.Fatalf("the wrong entries were deleted:\n%s", dump)
	}
}

// A plan made from the statistics of an empty table would walk all of it for each row.
func TestFlushesLookRowsUpWhateverTheStatisticsSay(t *testing.T) {
	t.Parallel()
	const spaces = 500
	r := newRig(t, nil)
	pgtest.Exec(t, r.url, `VACUUM ANALYZE footprints.spaces, footprints.visitors`)
	for _, n := range []int{1, spaces, spaces} {
		visits := make([]visit.Visit, n)
		for i := range visits {
			visits[i] = numbered(strconv.Itoa(i), 1)
		}
		r.record(false, visits...)
		r.flush()
	}
	r.config.Store.Close() // a connection reports its counts when it ends
	proctest.Eventually(t, "a look-up for each revisit", func() bool {
		return pgtest.Exec(t, r.url, `SELECT FROM pg_stat_user_indexes WHERE indexrelname = 'visitors_pkey' AND idx_scan >= `+strconv.Itoa(spaces)) == 1
	})
}
