package actors

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

// testClock only moves when told to.
type testClock struct{ wall, monotonic atomic.Int64 }

func (c *testClock) read() (visit.Time, time.Duration) {
	return visit.Time(c.wall.Load()), time.Duration(c.monotonic.Load())
}

func (c *testClock) pass(d time.Duration) {
	c.step(d)
	c.monotonic.Add(int64(d))
}

// step moves the wall clock alone.
func (c *testClock) step(d time.Duration) { c.wall.Add(d.Microseconds()) }

// rig is a lone node on a database of its own, that flushes only when told to.
type rig struct {
	*Node
	t      testing.TB
	url    string
	dir    string
	clock  testClock
	config Config
}

func newRig(t testing.TB, adjust func(*Config)) *rig { return newRigOn(t, pgtest.URL(t), adjust) }

func newRigOn(t testing.TB, url string, adjust func(*Config)) *rig {
	t.Helper()
	r := &rig{t: t, url: url, dir: t.TempDir()}
	r.clock.wall.Store(time.Date(2026, 3, 7, 22, 0, 0, 0, time.UTC).UnixMicro())
	store, err := persistence.Open(t.Context(), url)
	r.check(err)
	t.Cleanup(store.Close)
	_, err = store.MigrateUp(t.Context())
	r.check(err)
	r.config = Config{
		Store: store, Clock: r.clock.read, Logger: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		Window: time.Minute, Buckets: 10, DedupeWindow: 10 * time.Minute, FlushInterval: time.Hour, IdleTimeout: 15 * time.Minute,
		Lease: 10 * time.Minute, RequestTimeout: time.Minute, MaxSpaceBytes: 1 << 30, MaxJournalBytes: 1 << 30,
	}
	if adjust != nil {
		adjust(&r.config)
	}
	r.start()
	t.Cleanup(func() { r.check(r.halt()) })
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) start() {
	r.t.Helper()
	ctx := context.Background()
	id, err := r.config.Store.DatabaseID(ctx)
	r.check(err)
	r.config.Journal, err = journal.OpenDir(r.dir, id)
	r.check(err)
	r.Node, err = Start(ctx, r.config)
	r.check(err)
}

// crash starts again without flushing, so that the journal is replayed.
func (r *rig) crash() {
	r.t.Helper()
	r.renew()
	r.check(r.halt())
	r.start()
}

func (r *rig) restart() {
	r.t.Helper()
	r.renew()
	r.check(r.Stop(context.Background()))
	r.start()
}

// renew reports the steady clock, which time passed in by a test would otherwise outrun.
func (r *rig) renew() {
	r.t.Helper()
	r.check(r.tryRenew())
}

func (r *rig) tryRenew() error { return r.leases.Renew(r.life) }

func (r *rig) flush() {
	r.t.Helper()
	horizon := r.horizon(r.Now())
	r.check(r.log.Flush(context.Background()))
	r.check(r.deleteExpired(context.Background(), horizon))
}

func (r *rig) evictAll() {
	for _, p := range r.partitions {
		p.do(func(p *partition) {
			for range len(p.spaces) {
				p.evictColdest()
			}
		})
	}
}

func (r *rig) record(backfill bool, visits ...visit.Visit) []visit.Result {
	results := make([]visit.Result, len(visits))
	r.Record(visits, results, backfill)
	return results
}

func (r *rig) expect(want visit.Outcome, v visit.Visit) visit.Result {
	r.t.Helper()
	result := r.record(false, v)[0]
	if result.Outcome != want {
		r.t.Fatalf("%+v: got %s (%+v), want outcome %d", v, result.Reason(), result, want)
	}
	return result
}

// list pages through a whole list.
func (r *rig) list(q visit.PageQuery) (all []visit.Entry, seenAt visit.Time) {
	r.t.Helper()
	for {
		var page visit.Page
		r.check(r.Visitors(&q, &page))
		if page.More && len(page.Entries) != q.Limit || q.After.At != 0 && len(page.Entries) == 0 {
			r.t.Fatalf("a page of %d after %d, with limit %d, says more = %v", len(page.Entries), len(all), q.Limit, page.More)
		}
		if all = append(all, page.Entries...); !page.More {
			return all, page.SeenAt
		}
		q.After = all[len(all)-1].Position
	}
}

func (r *rig) ids(space string) (ids []string) {
	r.t.Helper()
	entries, _ := r.list(visit.PageQuery{Space: space, Limit: visit.ListSize})
	for _, e := range entries {
		ids = append(ids, e.Visitor)
	}
	return ids
}
