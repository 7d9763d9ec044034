package actors

import (
	"bytes"
	"log/slog"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"footprints/actors/command"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

func TestIdleSpacesLeaveMemoryAndComeBackWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.record(numbered("idle", 1))
	r.clock.pass(10 * time.Minute)
	r.record(numbered("busy", 1))
	r.clock.pass(6 * time.Minute)
	r.owner.Evict()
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
	const room = 60 << 10
	r := newRig(t, func(c *Config) { c.MaxSpaceBytes = room })
	for i := range 300 {
		r.clock.pass(time.Millisecond)
		r.record(numbered("hot", i))
		r.record(numbered("cold"+strconv.Itoa(i), 1))
	}
	r.owner.Evict()
	if status := r.Status(); status.SpaceBytes > room || status.Spaces < 20 || status.Activations != 301 {
		t.Fatalf("%d spaces take %d bytes, after %d activations", status.Spaces, status.SpaceBytes, status.Activations)
	}
	r.expectIDs("cold0", "v1")
}

func TestOrderSurvivesAClockThatStepsBack(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(numbered("bob", 1), numbered("bob", 2))
	r.clock.step(-time.Hour)
	r.crash()
	r.must(numbered("bob", 3), numbered("bob", 1))
	r.restart()
	r.expectIDs("bob", "v1", "v3", "v2")
}

func TestOrderSurvivesAClockThatStepsBackWhileTheLatestVisitorIsHidden(t *testing.T) {
	t.Parallel()
	r := newRig(t, nil)
	r.must(numbered("bob", 1), setState("v1", "hidden"))
	r.clock.step(-time.Hour)
	r.restart()
	r.must(numbered("bob", 2), setState("v1", "visible"))
	r.expectIDs("bob", "v2", "v1")
}

func TestAFlushWhoseAnswerIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	expectCount := func(want int64) {
		t.Helper()
		if top := r.top("bob"); top.Count != want {
			t.Fatalf("the visitor has %d visits, want %d", top.Count, want)
		}
	}
	for i, finish := range []func(){r.flush, r.crash} {
		r.must(numbered("bob", 1), numbered("bob", 1))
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
	r.record(&command.RecordVisit{Space: "bob", Visitor: "long-gone", IdempotencyKey: 1})
	r.clock.pass(60 * visit.Day)
	r.record(&command.RecordVisit{Space: "bob", Visitor: "recent"})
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
		visits := make([]command.Command, n)
		for i := range visits {
			visits[i] = numbered(strconv.Itoa(i), 1)
		}
		r.must(visits...)
		r.flush()
	}
	r.config.Store.Close() // a connection reports its counts when it ends
	proctest.Eventually(t, "a look-up for each revisit", func() bool {
		return pgtest.Exec(t, r.url, `SELECT FROM pg_stat_user_indexes WHERE indexrelname = 'visitors_by_slot' AND idx_scan >= `+strconv.Itoa(spaces)) == 1
	})
}

func TestASpaceThatPanicsLosesNothing(t *testing.T) {
	t.Parallel()
	var armed atomic.Bool
	r := newRig(t, func(c *Config) {
		clock := c.Clock
		c.Logger = slog.New(slog.DiscardHandler)
		c.Clock = func() (visit.Time, time.Duration) {
			// A counts command reads the clock in the middle of a turn.
			if armed.Load() && bytes.Contains(debug.Stack(), []byte("handToStorage")) && armed.Swap(false) {
				panic("injected")
			}
			return clock()
		}
	})
	r.record(numbered("bob", 1))
	armed.Store(true)
	replies := r.do(numbered("bob", 2), &command.GetCounts{Space: "bob", Edges: []int64{0, 60e6}}, numbered("bob", 3))
	if replies[0].Err != nil || replies[2].Err == nil || visit.AsError(replies[2].Err).Code != visit.Unknown {
		t.Fatalf("got %+v", replies)
	}
	r.record(numbered("bob", 4))
	r.expectIDs("bob", "v4", "v2", "v1")
	r.crash()
	r.expectIDs("bob", "v4", "v2", "v1")
}

func TestActiveSpacesServeWhilePostgresIsDown(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), func(c *Config) { c.RevisitInterval = 2 * time.Hour })
	r.must(numbered("cold", 1))
	r.fill("big", 300)
	r.flush()
	r.evictAll()
	r.must(numbered("bob", 1), &command.GetStats{Space: "big"})

	r.cut(proxy)
	if r.upkeep.flush(t.Context()) == nil || !r.Ready() {
		t.Fatal("a flush worked without Postgres, or the node is not ready")
	}
	r.clock.pass(time.Hour)
	r.owner.Evict()
	r.must(&command.MarkSeen{Space: "bob", Until: int64(r.Now())})
	r.record(numbered("bob", 2))
	r.expectIDs("bob", "v2", "v1")
	if stats := r.stats("bob"); stats.Total != 2 || stats.Unique != 2 || stats.Unread != 1 {
		t.Fatalf("got %v", stats)
	}
	r.expect(command.Outcome_REPEAT, numbered("big", 7))
	r.record(numbered("big", 300))
	r.expectUnavailable(numbered("cold", 2))
	r.expectUnavailable(&command.ListVisitors{Space: "cold", Limit: 20})
	r.expectUnavailable(&command.ListVisitors{Space: "bob", Limit: 20, WithCounts: true})
	r.expectUnavailable(&command.RemoveEntry{Space: "bob", Visitor: "v1"})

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
	long := &command.RecordVisit{Space: "bob", Visitor: "ann", Name: strings.Repeat("n", visit.MaxName)}
	r.record(long)
	r.cut(proxy)
	accepted := int64(1)
	for accepted < 100 && r.try(long) == nil {
		accepted++
	}
	r.expectUnavailable(long)

	proxy.Restore()
	r.renew()
	r.check(r.flushAll(t.Context()))
	r.record(long)
	if top := r.top("bob"); top.Count != accepted+1 {
		t.Fatalf("%d visits were accepted and %d counted", accepted+1, top.Count)
	}
}
