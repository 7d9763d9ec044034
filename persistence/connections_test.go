package persistence

import (
	"context"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/visit"
)

const endSessions = `SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE usename = 'app'`

// renewEventually repeats a renewal that has less time than a new connection takes in these tests.
func (n *testNode) renewEventually() {
	n.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(25 * time.Millisecond) {
		ctx, cancel := context.WithTimeout(n.t.Context(), 600*time.Millisecond)
		_, err := n.tryRenew(ctx, Renewal{})
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			n.t.Fatalf("renewals never resumed: %v", err)
		}
	}
}

// readVersion stands for any read of a user's data.
func readVersion(ctx context.Context, s *Store) (version int64, err error) {
	err = read(ctx, s.reads, func(t *tx) error {
		t.scan([]any{&version}, `SELECT version FROM footprints.meta`)
		return nil
	})
	return version, err
}

func TestRenewalsResumeWhenConnectingIsSlow(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	n := newTestNode(t, server.URL(), "a").join()
	server.Configure("pre_auth_delay", "1s")
	server.Admin(endSessions)
	n.renewEventually()
}

func TestRenewalsResumeWhenTheFirstHostGoesSilent(t *testing.T) {
	t.Parallel()
	url := pgtest.URL(t)
	first := pgtest.NewProxy(t, url)
	n := newTestNode(t, pgtest.MultiHostURL(t, first.URL(), url)+"&connect_timeout=2", "a").join()
	first.Hang()
	defer first.Restore()
	n.renewEventually()
}

func TestNoConnectionFromBeforeAnOutageFailsAReadAfterIt(t *testing.T) {
	t.Parallel()
	proxy := pgtest.NewProxy(t, pgtest.URL(t))
	n := newTestNode(t, proxy.URL(), "a").join()
	for range 2 {
		if _, err := readVersion(t.Context(), n.store); err != nil {
			t.Fatal(err)
		}
		proxy.Cut()
		if _, err := n.tryRenew(t.Context(), Renewal{}); err == nil {
			t.Fatal("a renewal passed the cut")
		}
		proxy.Restore()
		n.renew(Renewal{})
	}
	if _, err := readVersion(t.Context(), n.store); err != nil {
		t.Fatal(err)
	}
}

func TestAStandbyIsUsedOnlyOnceItIsPromoted(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	newTestNode(t, primary.URL(), "setup")
	standby := primary.AddStandby()
	standby.PauseReplay()
	link := pgtest.NewProxy(t, primary.URL())

	if _, err := Open(t.Context(), standby.URL()+"&target_session_attrs=any"); err == nil || !strings.Contains(err.Error(), "standby") {
		t.Errorf("opening the standby alone: %v", err)
	}
	primaryFirst := newTestNode(t, pgtest.MultiHostURL(t, link.URL(), standby.URL()), "a").join()
	pgtest.Exec(t, primary.URL(), `UPDATE footprints.meta SET version = 1`)
	link.Cut()
	if version, err := readVersion(t.Context(), primaryFirst.store); err == nil {
		t.Errorf("with the primary refusing connections, a read saw version %d", version)
	}
	standbyFirst := newTestNode(t, pgtest.MultiHostURL(t, standby.URL(), primary.URL()), "b").join()

	primary.FailOver(standby)
	for _, n := range []*testNode{primaryFirst, standbyFirst} {
		n.renewEventually()
		if version, err := readVersion(t.Context(), n.store); err != nil || version != 1 {
			t.Errorf("after the failover a read saw version %d (%v), want 1", version, err)
		}
	}
}

func TestASnapshotThatIsBehindIsRefusedUntilARenewalHasSeenIt(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	standby := primary.AddStandby()
	n := newTestNode(t, pgtest.MultiHostURL(t, primary.URL(), standby.URL()), "a").join()
	primary.Configure("synchronous_standby_names", "")
	standby.Stop()
	pgtest.Exec(t, primary.URL(), `UPDATE footprints.meta SET version = 1`)
	if version, err := readVersion(t.Context(), n.store); err != nil || version != 1 {
		t.Fatalf("a read saw version %d (%v), want 1", version, err)
	}
	primary.Crash()
	standby.Start()
	standby.Promote()

	for range 3 { // the first only finds its connection dead
		if version, err := readVersion(t.Context(), n.store); err == nil {
			t.Fatalf("a read went back to version %d", version)
		}
	}
	n.renewEventually()
	if version, err := readVersion(t.Context(), n.store); err != nil || version != 0 {
		t.Errorf("after a renewal a read saw version %d (%v), want 0", version, err)
	}
}

// withShortTimeouts gives the new sessions of a database every timeout that its version of Postgres has.
func withShortTimeouts(t *testing.T, url string) string {
	t.Helper()
	pgtest.Exec(t, url, `DO $$ DECLARE setting text; BEGIN
		FOR setting IN SELECT name FROM pg_settings
			WHERE name IN ('statement_timeout', 'lock_timeout', 'idle_in_transaction_session_timeout', 'transaction_timeout')
		LOOP EXECUTE format('ALTER DATABASE %I SET %I = 1000', current_database(), setting); END LOOP; END $$`)
	return url
}

const pastTheTimeouts = 1300 * time.Millisecond

func TestALongWriteOutlastsTheDatabasesTimeouts(t *testing.T) {
	t.Parallel()
	s := newTestNode(t, withShortTimeouts(t, pgtest.URL(t)), "a").store
	var idleTimeout string
	err := s.write(t.Context(), s.removals, func(t *tx) error {
		t.queue(`SELECT pg_sleep($1)`, pastTheTimeouts.Seconds())
		t.scan([]any{&idleTimeout}, `SHOW idle_in_transaction_session_timeout`)
		return nil
	})
	if err != nil || idleTimeout != "30s" {
		t.Fatalf("got %v, and a writer that hangs would keep its locks for %s", err, idleTimeout)
	}
}

func TestASlowlyReadExportOutlastsTheDatabasesTimeouts(t *testing.T) {
	t.Parallel()
	url := withShortTimeouts(t, pgtest.URL(t))
	s := newTestNode(t, url, "a").store
	pgtest.Exec(t, url, `INSERT INTO footprints.cutoffs (space_key, visitor_key, version, until) VALUES (gen_random_uuid(), 1, 1, 1)`)
	items := 0
	err := s.Export(t.Context(), func(*Item) error {
		items++
		time.Sleep(pastTheTimeouts)
		return nil
	})
	if err != nil || items != 1 {
		t.Fatalf("got %d items and %v, want 1", items, err)
	}
}

func TestANodeNeedsNoRightToEndSessions(t *testing.T) {
	t.Parallel()
	server := pgtest.NewServer(t)
	server.Admin(`REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC`)
	n := newTestNode(t, server.URL(), "a").join()
	if err := n.store.EndAbandonedWrites(t.Context(), "a"); err != nil {
		t.Error(err)
	}
	n.expectHeld(visit.Partitions, Renewal{Take: visit.Partitions, Seize: true})
}
