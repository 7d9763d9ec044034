package actors

import (
	"context"
	"log/slog"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"footprints/actors/cluster"
	"footprints/actors/command"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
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

// rig is a standalone node on a database of its own, that flushes only when told to.
type rig struct {
	*Node
	t      testing.TB
	url    string
	dir    string
	clock  *testClock
	config Config
}

func newRig(t testing.TB, adjust func(*Config)) *rig { return newRigOn(t, pgtest.URL(t), adjust) }

func newRigOn(t testing.TB, url string, adjust func(*Config)) *rig {
	t.Helper()
	r := &rig{t: t, url: url, dir: t.TempDir(), clock: &testClock{}}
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
	if r.config.Peers != nil {
		r.config.Peers = newPeers(r.config.Logger)
	} else {
		r.config.Journal, err = journal.OpenDir(r.dir, id)
		r.check(err)
	}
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

// renew reports the cluster monotonic clock, which time passed in by a test would otherwise outrun.
func (r *rig) renew() {
	r.t.Helper()
	r.check(r.tryRenew())
}

func (r *rig) tryRenew() error { return r.leases.Renew(r.ctx) }

func newPeers(logger *slog.Logger) *cluster.Peers {
	return cluster.New(cluster.Config{Listen: "127.0.0.1:0", Secrets: []string{"the secret of a test cluster"}, Logger: logger})
}

func (r *rig) awaitShare() {
	proctest.Eventually(r.t, "half of the partitions", func() bool {
		r.renew()
		routes := r.leases.Routes()
		return len(slices.DeleteFunc(slices.Clone(routes.Local[:]), func(local bool) bool { return !local })) == visit.Partitions/2
	})
}

func (r *rig) flush() {
	r.t.Helper()
	r.check(r.upkeep.flush(context.Background()))
	r.check(r.upkeep.expire(context.Background()))
}

func (r *rig) evictAll() { r.owner.Reset(r.owner.Feed.Version()) }

func (r *rig) do(commands ...command.Command) []command.Reply {
	return r.Do(context.Background(), command.Caller{Roles: command.FullKey}, commands)
}

func (r *rig) try(c command.Command) error { return r.do(c)[0].Err }

// must runs commands as one batch, and returns the result of the last.
func (r *rig) must(commands ...command.Command) any {
	r.t.Helper()
	replies := r.do(commands...)
	for i, reply := range replies {
		if reply.Err != nil {
			r.t.Fatalf("%T %v: %v", commands[i], commands[i], reply.Err)
		}
	}
	return replies[len(replies)-1].Result
}

func visitBy(visitor, space string) *command.RecordVisit {
	return &command.RecordVisit{Space: space, Visitor: visitor}
}

func numbered(space string, i int) *command.RecordVisit { return visitBy("v"+strconv.Itoa(i), space) }

// fill has v0, v1 and so on visit a space.
func (r *rig) fill(space string, visitors int) {
	r.t.Helper()
	commands := make([]command.Command, visitors)
	for i := range commands {
		commands[i] = numbered(space, i)
	}
	r.must(commands...)
}

func setState(visitor, state string) *command.UpdateMember {
	return &command.UpdateMember{Visitor: visitor, State: &state}
}

func (r *rig) expect(want command.Outcome, v *command.RecordVisit) *command.VisitResult {
	r.t.Helper()
	result := r.must(v).(*command.VisitResult)
	if result.Outcome != want {
		r.t.Fatalf("%v: got %v, want %v", v, result, want)
	}
	return result
}

func (r *rig) record(v *command.RecordVisit) *command.VisitResult {
	r.t.Helper()
	return r.expect(command.Outcome_RECORDED, v)
}

// list pages through a whole list.
func (r *rig) list(c *command.ListVisitors) (all []command.Entry) {
	r.t.Helper()
	for {
		page := r.must(c).(*command.Page)
		entries := page.AppendEntries(nil)
		if page.More && len(entries) != int(c.Limit) || c.AfterAt != 0 && len(entries) == 0 {
			r.t.Fatalf("a page of %d after %d, with limit %d, says more = %v", len(entries), len(all), c.Limit, page.More)
		}
		if all = append(all, entries...); !page.More {
			return all
		}
		last := all[len(all)-1].Position()
		c.AfterAt, c.AfterKey = int64(last.At), int64(last.Key)
	}
}

func (r *rig) ids(space string) (ids []string) {
	r.t.Helper()
	for _, e := range r.list(&command.ListVisitors{Space: space, Limit: visit.ListSize}) {
		ids = append(ids, e.Visitor)
	}
	return ids
}

func (r *rig) expectIDs(space string, want ...string) {
	r.t.Helper()
	if got := r.ids(space); !slices.Equal(got, want) {
		r.t.Fatalf("%s lists %v, want %v", space, got, want)
	}
}

// top is the newest entry of a space, with its count.
func (r *rig) top(space string) *command.Entry {
	r.t.Helper()
	return &r.must(&command.ListVisitors{Space: space, Limit: 1, WithCounts: true}).(*command.Page).AppendEntries(nil)[0]
}

func (r *rig) stats(space string) *command.Stats {
	r.t.Helper()
	return r.must(&command.GetStats{Space: space, WithUnique: true}).(*command.Stats)
}

func (r *rig) expectUnavailable(c command.Command) {
	r.t.Helper()
	if err := r.try(c); err == nil || visit.AsError(err).Code != visit.Unavailable {
		r.t.Fatalf("%T %v: got %v, want a refusal", c, c, err)
	}
}

// cut takes Postgres away, and has the node notice.
func (r *rig) cut(proxy *pgtest.Proxy) {
	r.t.Helper()
	proxy.Cut()
	if r.tryRenew() == nil {
		r.t.Fatal("a renewal worked without Postgres")
	}
}
