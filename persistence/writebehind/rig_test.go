package writebehind

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
	"footprints/persistence"
	"footprints/persistence/journal"
)

func TestMain(m *testing.M) { os.Exit(pgtest.Main(m)) }

const dedupeWindow = 10 * time.Minute

// site is a database, and the cluster clock of its nodes.
type site struct {
	t   testing.TB
	url string
	now atomic.Int64
}

func newSite(t testing.TB) *site { return newSiteOn(t, pgtest.URL(t)) }

func newSiteOn(t testing.TB, url string) *site {
	s := &site{t: t, url: url}
	s.now.Store(int64(time.Hour))
	_, err := s.store(s.url).MigrateUp(t.Context())
	s.check(err)
	return s
}

func (s *site) check(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) store(url string) *persistence.Store {
	store, err := persistence.Open(s.t.Context(), url)
	s.check(err)
	s.t.Cleanup(store.Close)
	return store
}

func (s *site) clusterTime() time.Duration { return time.Duration(s.now.Load()) }

func (s *site) number(sql string) (n int64) {
	s.t.Helper()
	conn, err := pgx.Connect(s.t.Context(), s.url)
	s.check(err)
	defer conn.Close(s.t.Context())
	s.check(conn.QueryRow(s.t.Context(), sql).Scan(&n))
	return n
}

func (s *site) expect(what, sql string, want int64) {
	s.t.Helper()
	if got := s.number(sql); got != want {
		s.t.Fatalf("%s: got %d, want %d", what, got, want)
	}
}

func (s *site) expectStored(visits int64) {
	s.t.Helper()
	s.expect("visits in the tables", `SELECT coalesce(sum(total), 0) FROM footprints.spaces`, visits)
}

func (s *site) expectNoFrames() {
	s.t.Helper()
	s.expect("frames", `SELECT count(*) FROM footprints.journal_frames`, 0)
}

// rig is a Log with no actors, which renews its leases and flushes only when told to.
type rig struct {
	*Log
	*site
	link    *pgtest.Proxy
	me      persistence.Node
	folder  string
	stopped bool
}

// inPostgres, as the folder of a journal, puts it in Postgres.
const inPostgres = ""

// eachJournal runs a test with the folder of a disk journal, and with inPostgres.
func eachJournal(t *testing.T, test func(s *site, folder string)) {
	t.Parallel()
	for name, folder := range map[string]string{"disk": t.TempDir(), "postgres": inPostgres} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newSite(t), folder)
		})
	}
}

// open starts a node that holds no leases yet.
func (s *site) open(folder string) *rig {
	s.t.Helper()
	r := &rig{site: s, folder: folder, link: pgtest.NewProxy(s.t, s.url)}
	config := Config{
		Store: s.store(r.link.URL()), Incarnation: journal.NewID(), MaxBytes: 1 << 30, StallTimeout: time.Minute,
		ClusterTime: s.clusterTime, Logger: slog.New(slog.DiscardHandler), OnFailure: func(err error) { s.t.Error(err) },
	}
	if folder != inPostgres {
		config.Dir = s.openDir(folder)
	}
	var err error
	r.Log, err = Open(s.t.Context(), config)
	s.check(err)
	s.t.Cleanup(r.crash)
	r.me = persistence.Node{
		Journal: r.ID(), Incarnation: r.Incarnation, JournalInPostgres: folder == inPostgres, State: persistence.Serving, StartedAt: time.Now(),
	}
	return r
}

func (s *site) openDir(folder string) *journal.Dir {
	id, err := s.store(s.url).DatabaseID(s.t.Context())
	s.check(err)
	dir, err := journal.OpenDir(folder, id)
	s.check(err)
	return dir
}

// takeOver starts a node that seizes and recovers every partition.
func (s *site) takeOver(folder string) *rig {
	s.t.Helper()
	s.expireAll()
	r := s.open(folder)
	s.check(r.Recover(s.t.Context(), r.renew(visit.Partitions)))
	return r
}

func (s *site) expireAll() {
	pgtest.Exec(s.t, s.url, `UPDATE footprints.nodes SET expires_at = 'epoch'`)
}

// renew takes up to so many more leases, and returns all that the node holds.
func (r *rig) renew(take int) (held []visit.Partition) {
	r.t.Helper()
	if r.Backlog().Bytes == 0 {
		r.me.Flushed = r.clusterTime()
	}
	view, err := r.Store.Renew(r.t.Context(), &persistence.Renewal{Me: r.me, Lease: time.Hour, ClusterTime: r.clusterTime(), Take: take, Seize: take > 0})
	r.check(err)
	for p, lease := range view.Leases {
		if lease.Incarnation == r.Incarnation {
			held = append(held, visit.Partition(p))
		}
	}
	return held
}

// crash stops the node without a flush.
func (r *rig) crash() {
	if !r.stopped {
		r.stopped = true
		r.link.Cut()
		r.check(r.Close())
	}
}

// visit appends a visit, with an idempotency key unless that is zero.
func (r *rig) visit(space, visitor string, key visit.IdempotencyKey) (journal.LSN, error) {
	record := &visit.Record{Kind: visit.VisitRecord, Space: space, At: 1e15, VisitorKey: visit.KeyOfVisitor(visitor), Visitor: visitor}
	if key != 0 {
		record.Idempotency.Key, record.Idempotency.Expiry, record.Idempotency.Window = key, r.clusterTime()+dedupeWindow, dedupeWindow
	}
	return r.Append(visit.KeyOfSpace(space), record)
}

// answer returns once a visit is durable.
func (r *rig) answer(space, visitor string, key visit.IdempotencyKey) {
	r.t.Helper()
	lsn, err := r.visit(space, visitor, key)
	r.check(err)
	r.check(r.WaitDurable(context.Background(), lsn))
}

// answerMany visits so many spaces, once each.
func (r *rig) answerMany(spaces int) {
	r.t.Helper()
	for i := range spaces - 1 {
		r.mustAppend(fmt.Sprint("space", i), "ann")
	}
	r.answer("last", "ann", 0)
}

// mustAppend tries again when a busy machine has kept the disk journal from making room in time.
func (r *rig) mustAppend(space, visitor string) {
	r.t.Helper()
	proctest.Eventually(r.t, "room in the journal", func() bool {
		_, err := r.visit(space, visitor, 0)
		return err == nil
	})
}

func (r *rig) mustFlush() {
	r.t.Helper()
	r.check(r.Flush(r.t.Context()))
}
