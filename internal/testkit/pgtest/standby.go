package pgtest

import (
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// AddStandby starts a synchronous standby, which is removed when the test ends. From then on a commit
// on s returns only once the standby has stored it, and so hangs while the standby is down.
func (s *Server) AddStandby() *Server {
	s.t.Helper()
	c, err := reserveCluster()
	must(s.t, err)
	s.t.Cleanup(c.remove)
	c.password = s.cluster.password

	source := fmt.Sprintf("postgres://%s:%s@127.0.0.1:%d?sslmode=disable", replicationRole, c.password, s.cluster.port)
	backup := exec.CommandContext(s.t.Context(), Program(s.t, "pg_basebackup"), "--dbname", source,
		"--pgdata", filepath.Join(c.dir, "data"), "--write-recovery-conf", "--checkpoint=fast", "--no-sync")
	if output, err := backup.CombinedOutput(); err != nil {
		s.t.Fatalf("pg_basebackup: %v: %s", err, output)
	}
	must(s.t, c.start())
	s.Configure("synchronous_standby_names", "*")
	s.await(`EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync' AND state = 'streaming')`)
	return &Server{t: s.t, cluster: c, database: s.database}
}

// PauseReplay makes a standby lag: it goes on storing the primary's commits, and no longer shows them.
func (s *Server) PauseReplay() {
	s.t.Helper()
	s.Admin(`SELECT pg_wal_replay_pause()`)
	s.await(`pg_get_wal_replay_pause_state() = 'paused'`)
}

// AwaitReplay returns once a standby shows all that it has stored.
func (s *Server) AwaitReplay() {
	s.t.Helper()
	s.await(`pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn()`)
}

// FailOver crashes s and promotes its standby, which can then be given a standby of its own.
func (s *Server) FailOver(standby *Server) {
	s.t.Helper()
	s.Crash()
	standby.Promote()
}

// Promote makes a standby writable.
func (s *Server) Promote() {
	s.t.Helper()
	// A statement that waited for the promotion would hold a snapshot, and so conflict with the replay that comes first.
	s.await(`NOT pg_is_in_recovery() OR pg_promote(wait => false)`)
	s.await(`NOT pg_is_in_recovery()`)
}

// MultiHostURL is the first URL with the hosts of all, which a client tries in this order.
func MultiHostURL(t testing.TB, urls ...string) string {
	t.Helper()
	hosts := make([]string, len(urls))
	for i, text := range urls {
		u, err := url.Parse(text)
		must(t, err)
		hosts[i] = u.Host
	}
	return strings.Replace(urls[0], hosts[0], strings.Join(hosts, ","), 1)
}

// await polls until an SQL condition holds.
func (s *Server) await(condition string) {
	s.t.Helper()
	assertion := `DO $$ BEGIN ASSERT ` + condition + `; END $$`
	for deadline := time.Now().Add(timeout); ; time.Sleep(10 * time.Millisecond) {
		err := s.cluster.admin(assertion)
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			s.t.Fatalf("waiting for %s: %v", condition, err)
		}
	}
}
