package writebehind

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
	"footprints/persistence/journal"
)

func TestTwoNewOwnersReplayADeadNodeOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	dead := s.takeOver(inPostgres)
	dead.answerMany(100)
	dead.mustFlush()
	dead.answerMany(300)
	dead.crash()
	s.expireAll()

	var recovering sync.WaitGroup
	for _, heir := range []*rig{s.open(inPostgres), s.open(inPostgres)} {
		half := heir.renew(visit.Partitions / 2)
		recovering.Go(func() {
			if err := heir.Recover(t.Context(), half); err != nil {
				t.Error(err)
			} else if stored := s.number(`SELECT sum(total) FROM footprints.spaces`); stored != 400 {
				t.Errorf("a new owner would serve with %d of 400 visits", stored)
			}
		})
	}
	recovering.Wait()
	s.expectNoFrames()
	s.expect("timelines", `SELECT count(*) FROM footprints.journal_writers`, 2)
}

func TestAFencedNodeStoresNothingMoreUntilItRecovers(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	frozen := s.takeOver(inPostgres)
	frozen.answer("bob", "ann", 0)
	s.takeOver(inPostgres).crash()
	s.expectStored(1)

	lost, err := frozen.visit("bob", "lost", 0) // it does not know yet
	s.check(err)
	expectFenced := func(what string, err error) {
		t.Helper()
		if !errors.Is(err, journal.ErrFenced) {
			t.Fatalf("%s gave %v", what, err)
		}
	}
	expectFenced("the wait for a record after the fence", frozen.WaitDurable(t.Context(), lost))
	_, err = frozen.visit("bob", "refused", 0)
	expectFenced("the next append", err)
	frozen.mustFlush()
	if frozen.Recover(t.Context(), visit.AllPartitions()) == nil {
		t.Fatal("it recovered partitions that it does not hold")
	}

	s.expireAll()
	frozen.renew(visit.Partitions)
	s.check(frozen.Recover(t.Context(), []visit.Partition{visit.KeyOfSpace("bob").Partition()}))
	_, err = frozen.visit("eve", "refused", 0)
	expectFenced("an append to a partition that is not recovered", err)
	frozen.answer("bob", "cat", 0)
	expectFenced("the wait for the lost record, on the next timeline", frozen.WaitDurable(t.Context(), lost))
	frozen.mustFlush()
	s.expectStored(2)
}

func TestAnAppendWhoseAnswerIsLostIsDurableOnce(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.takeOver(inPostgres)
	lost := r.link.LoseNextCommitAnswer()
	r.answer("bob", "ann", 0)
	<-lost
	r.crash()
	s.takeOver(inPostgres)
	s.expectStored(1)
}

func TestAnOutageStoresWhatWasTakenAndNothingThatWasRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.takeOver(inPostgres)
	r.link.Cut()
	inDoubt, err := r.visit("bob", "in doubt", 0)
	s.check(err)
	if r.WaitDurable(t.Context(), inDoubt) == nil || r.Flush(t.Context()) == nil {
		t.Fatal("a record that cannot commit passed for durable")
	}
	if _, err := r.visit("bob", "refused", 0); !errors.Is(err, journal.ErrStalled) {
		t.Fatalf("an append during the outage gave %v", err)
	}
	r.link.Restore()
	proctest.Eventually(t, "the record in doubt to commit", func() bool { return r.WaitDurable(t.Context(), inDoubt) == nil })
	proctest.Eventually(t, "a flush", func() bool { return r.Flush(t.Context()) == nil })
	s.expectStored(1)
	s.expect("entries", `SELECT count(*) FROM footprints.visitors WHERE visitor_id = 'in doubt'`, 1)
}

func TestAnAppendThatArrivesAfterTheTakeoverDoesNotCommit(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.takeOver(inPostgres)
	r.answer("bob", "ann", 0)
	r.link.Hang()
	late, err := r.visit("bob", "late", 0)
	s.check(err)
	s.takeOver(inPostgres)
	r.link.Restore()
	proctest.Eventually(t, "the fence", func() bool { return errors.Is(r.WaitDurable(t.Context(), late), journal.ErrFenced) })
	s.expectNoFrames()
	s.expectStored(1)
}

func TestTheJournalTableIsSafeFromAnAsynchronousDefault(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pgtest.Exec(t, s.url, `DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET synchronous_commit = off', current_database()); END $$;
		ALTER TABLE footprints.journal_frames ADD mode text;
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
			UPDATE footprints.journal_frames SET mode = current_setting('synchronous_commit'); RETURN NULL; END $$;
		CREATE CONSTRAINT TRIGGER note AFTER INSERT ON footprints.journal_frames INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note()`)
	s.takeOver(inPostgres).answer("bob", "ann", 0)
	s.expect("frames that were committed synchronously", `SELECT count(*) FROM footprints.journal_frames WHERE mode = 'on'`, 1)
}

func TestANodeCommitsAtMostAThousandFramesASecond(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	r := s.takeOver(inPostgres)
	start := time.Now()
	var writers sync.WaitGroup
	for range 4 {
		writers.Go(func() {
			for range 100 {
				lsn, err := r.visit("bob", "ann", 0)
				if err = errors.Join(err, r.WaitDurable(context.Background(), lsn)); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	allowed := 1 + time.Since(start).Milliseconds()
	if frames := s.number(`SELECT count(*) FROM footprints.journal_frames`); frames > allowed || frames < 100 {
		t.Errorf("%d frames were committed in the time for %d", frames, allowed)
	}
}

// It has a Postgres of its own, since a transaction in any other database can keep dead rows from being removed.
func TestFlushesLeaveTheJournalTableNoLarger(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	server.Configure("autovacuum", "off")
	s := newSiteOn(t, server.URL())
	r := s.takeOver(inPostgres)
	const size, rounds = `SELECT pg_total_relation_size('footprints.journal_frames')`, 12
	var first int64
	for round := range rounds {
		for i := range 2000 {
			if visitor := fmt.Sprint(strings.Repeat("v", 150), i%10); i%100 == 0 {
				r.answer("bob", visitor, 0)
			} else {
				r.mustAppend("bob", visitor)
			}
		}
		if r.mustFlush(); round == 0 {
			first = s.number(size)
		}
	}
	if last := s.number(size); last > 2*first {
		t.Errorf("the table took %d bytes after one flush, and %d after %d", first, last, rounds)
	}
}
