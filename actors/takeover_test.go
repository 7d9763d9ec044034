package actors

import (
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/actors/command"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
	"footprints/persistence/writebehind"
)

// takeOver has a node with a new journal take the leases of this one, which flushes nothing.
// The function that it returns drains the old journal.
func (r *rig) takeOver() (drain func()) {
	r.t.Helper()
	ctx := r.t.Context()
	r.renew()
	r.check(r.halt())
	conn, err := pgx.Connect(ctx, r.url)
	r.check(err)
	defer conn.Close(ctx)
	_, err = conn.Exec(ctx, `UPDATE footprints.nodes SET expires_at = 'epoch'`)
	r.check(err)
	old := r.dir
	r.dir = r.t.TempDir()
	r.start()
	return func() {
		r.t.Helper()
		store, err := persistence.Open(ctx, r.url)
		r.check(err)
		defer store.Close()
		dir, err := journal.OpenDir(old, r.config.Journal.Database())
		r.check(err)
		r.check(writebehind.Drain(ctx, store, dir, r.config.Logger))
		r.renew()
	}
}

func TestAVisitThatTwoOwnersAcceptedCountsOnce(t *testing.T) {
	t.Parallel()
	keyed := &command.RecordVisit{Space: "bob", Visitor: "ann", IdempotencyKey: 1}
	for name, c := range map[string]struct {
		wait   time.Duration // before it is sent again
		finish func(r *rig, drain func())
		want   int64
	}{
		"the retry is flushed first":  {time.Second, func(r *rig, drain func()) { r.flush(); drain() }, 1},
		"the retry is flushed second": {time.Second, func(_ *rig, drain func()) { drain() }, 1},
		"the drain comes a day later": {time.Second, func(r *rig, drain func()) { r.flush(); r.clock.pass(visit.Day); r.flush(); drain() }, 1},
		"the key had expired":         {11 * time.Minute, func(r *rig, drain func()) { r.flush(); drain() }, 2},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, nil)
			r.record(keyed)
			drain := r.takeOver()
			r.clock.pass(c.wait)
			again := r.record(keyed)
			c.finish(r, drain)
			for range 2 {
				if top, stats := r.top("bob"), r.stats("bob"); stats.Total != c.want || top.Count != c.want || int64(top.At) != again.At {
					t.Fatalf("got %v and a total of %d, want %d visits, the last at %d", top, stats.Total, c.want, again.At)
				}
				r.flush()
			}
			r.clock.pass(time.Hour)
			r.renew()
			r.flush()
			if dump := pgtest.Dump(t, r.url); !strings.Contains(dump, "orphaned) FROM stdin;\n\\.") {
				t.Fatalf("retry keys outlive the drain:\n%s", dump)
			}
		})
	}
}

func TestASpaceDoesNotAnswerWithoutALateReplay(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	r := newRigOn(t, proxy.URL(), nil)
	r.record(numbered("bob", 1))
	drain := r.takeOver()
	r.expectIDs("bob")
	drain()
	proxy.Cut()
	r.expectUnavailable(&command.ListVisitors{Space: "bob", Limit: 20})
	proxy.Restore()
	proctest.Eventually(t, "a renewal", func() bool { return r.tryRenew() == nil })
	r.expectIDs("bob", "v1")
}
