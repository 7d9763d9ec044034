package writebehind

import (
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

func TestAFlushWhoseAnswerIsLostCountsOnce(t *testing.T) {
	eachJournal(t, func(s *site, folder string) {
		r := s.takeOver(folder)
		r.answerMany(50)
		r.link.LoseNextCommitAnswer()
		if r.Flush(s.t.Context()) == nil || !r.Backlog().Failing {
			s.t.Fatal("a flush without an answer did not fail")
		}
		r.answer("bob", "cat", 0)
		r.mustFlush()
		s.expectStored(51)
		s.expectNoFrames()
		if b := r.Backlog(); b.Bytes != 0 || b.Failing || r.WentBack() {
			s.t.Errorf("after the second flush the backlog is %+v", b)
		}
	})
}

// lockPartition holds a partition's lock until the function that it returns is called.
func (s *site) lockPartition(p visit.Partition) (unlock func()) {
	conn, err := pgx.Connect(s.t.Context(), s.url)
	s.check(err)
	tx, err := conn.Begin(s.t.Context())
	s.check(err)
	_, err = tx.Exec(s.t.Context(), `SELECT FROM footprints.partition_locks WHERE number = $1 FOR UPDATE`, int16(p))
	s.check(err)
	return func() { s.check(errors.Join(tx.Rollback(s.t.Context()), conn.Close(s.t.Context()))) }
}

func TestAReplayFinishesAFlushWhoseSlicesCommittedOutOfOrder(t *testing.T) {
	eachJournal(t, func(s *site, folder string) {
		const spaces = sliceBytes / (recordOverhead + 24) // enough for two slices
		r := s.takeOver(folder)
		r.answerMany(spaces)
		r.MaxBytes = sliceBytes // so the flush is far behind, and uses several connections
		unlock := s.lockPartition(0)
		go r.Flush(s.t.Context()) // the crash ends it
		proctest.Eventually(s.t, "the second slice", func() bool { return s.number(`SELECT count(*) FROM footprints.spaces`) > 0 })
		r.crash()
		unlock()
		if stored := s.number(`SELECT count(*) FROM footprints.spaces`); stored == spaces {
			s.t.Fatal("the first slice was not held back")
		}
		s.takeOver(folder)
		s.expectStored(spaces)
		s.expectNoFrames()
	})
}

func TestAFlushThatHangsSaysSoAndStartsAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.takeOver(t.TempDir())
	r.answer("bob", "ann", 0)
	unlock := s.lockPartition(visit.KeyOfSpace("bob").Partition())
	flushed := make(chan error, 1)
	go func() { flushed <- r.Flush(t.Context()) }()
	proctest.Eventually(t, "the flush to be reported", func() bool { return r.Backlog().Failing })
	unlock()
	s.check(<-flushed)
	s.expectStored(1)
}

func TestAFullLogRefusesUntilItIsFlushed(t *testing.T) {
	eachJournal(t, func(s *site, folder string) {
		r := s.takeOver(folder)
		r.MaxBytes = 4 << 10
		taken := int64(0)
		_, err := r.visit("bob", "ann", 0)
		for ; err == nil; _, err = r.visit("bob", "ann", 0) {
			taken++
		}
		if !errors.Is(err, ErrFull) || len(r.Crowded()) == 0 {
			s.t.Fatalf("a full log gave %v", err)
		}
		r.mustFlush()
		r.answer("bob", "ann", 0)
		s.expectStored(taken)
	})
}

func TestAFlushNoticesARestore(t *testing.T) {
	eachJournal(t, func(s *site, folder string) {
		r := s.takeOver(folder)
		for _, restored := range []bool{false, true, false} {
			if restored {
				pgtest.Exec(s.t, s.url, `UPDATE footprints.journals SET applied = applied - 1`)
			}
			r.answer("bob", "ann", 0)
			if r.mustFlush(); r.WentBack() != restored {
				s.t.Fatalf("restored is %v, and the flush found otherwise", restored)
			}
		}
	})
}

func (r *rig) deleteExpiredKeys() {
	r.t.Helper()
	_, err := r.Store.DeleteExpiredIdempotencyKeys(r.t.Context(), r.clusterTime(), dedupeWindow)
	r.check(err)
}

func TestARetryCountsOnceHoweverLateEitherJournalLands(t *testing.T) {
	t.Parallel()
	aDayPasses := func(s *site) { s.now.Add(int64(visit.Day)) }
	for name, land := range map[string]func(s *site, first, second *rig){
		"the retry's key has expired by its flush": func(s *site, first, second *rig) {
			aDayPasses(s)
			second.mustFlush()
			first.mustFlush()
		},
		"the first node renews before it flushes": func(s *site, first, second *rig) {
			second.mustFlush()
			aDayPasses(s)
			first.renew(0)
			second.renew(0)
			second.deleteExpiredKeys()
			first.mustFlush()
		},
		"the second node is live, and flushes last": func(s *site, first, second *rig) {
			first.crash()
			s.check(Drain(s.t.Context(), s.store(s.url), s.openDir(first.folder), slog.New(slog.DiscardHandler)))
			aDayPasses(s)
			second.renew(0)
			second.deleteExpiredKeys()
			second.mustFlush()
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			first := s.takeOver(t.TempDir())
			first.answer("bob", "ann", 7)
			second := s.takeOver(t.TempDir())
			second.answer("bob", "ann", 7)
			land(s, first, second)
			s.expectStored(1)

			s.check(second.Store.Retire(t.Context(), first.ID()))
			second.renew(0)
			second.deleteExpiredKeys()
			s.expect("keys, once every journal has landed", `SELECT count(*) FROM footprints.retry_keys`, 0)
		})
	}
}

// Writers that are four times as fast as the flushes are simulated a millisecond at a time.
func TestBackpressureSettlesOnShortDelays(t *testing.T) {
	const writers, batchBytes, flushedPerMilli = 64, 7_000, 9_000
	var (
		backlog int64
		nextAt  [writers]time.Duration
		longest time.Duration
	)
	for now := time.Duration(0); now < time.Minute; now += time.Millisecond {
		backlog = max(backlog-flushedPerMilli, 0)
		for w := range nextAt {
			if nextAt[w] <= now {
				delay := backpressure(backlog, maxSegmentBytes)
				backlog, nextAt[w], longest = backlog+batchBytes, now+delay+12*time.Millisecond, max(longest, delay)
			}
		}
	}
	if longest == 0 || longest > 100*time.Millisecond || backlog > 2*maxSegmentBytes {
		t.Errorf("the longest delay was %v, and the backlog ended at %d bytes", longest, backlog)
	}
}

func TestAFlushKeepsTheTextOfTheLatestVisit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.takeOver(t.TempDir())
	record := func(visitor string, at visit.Time, text string) {
		_, err := r.Append(visit.KeyOfSpace("bob"), &visit.Record{
			Kind: visit.VisitRecord, Space: "bob", At: at, VisitorKey: visit.KeyOfVisitor(visitor), Visitor: visitor, Name: text, Source: text,
		})
		s.check(err)
	}
	for _, visitor := range []string{"earlier", "same", "later"} {
		record(visitor, 1e15, "first")
	}
	r.mustFlush()
	record("earlier", 1e15-1, "second")
	record("same", 1e15, "second")
	record("later", 1e15+1, "second")
	r.mustFlush()
	s.expect("entries with the right text", `SELECT count(*) FROM footprints.visitors
		WHERE visit_count = 2 AND name = source AND (visitor_id, name) IN (('earlier', 'first'), ('same', 'second'), ('later', 'second'))`, 3)
}
