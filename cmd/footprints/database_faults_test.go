package main_test

import (
	"net/http"
	"testing"

	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
)

func TestAStartOnAFreshDirectoryWaitsOutAKilledServer(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	killed := startLone(t, database, "--lease", "3s")
	killed.Visit("bob", "ann")
	killed.Kill()

	next := startLone(t, database)
	next.Visit("bob", "cat")
	if _, stderr, code := proctest.Run(t, "", "drain", "--data-dir", killed.dir, "--database-url", database); code != 0 {
		t.Fatalf("drain exited %d: %s", code, stderr)
	}
	proctest.Eventually(t, "the killed server's visit to show", func() bool { return next.IDs("bob") == "cat ann" })
}

func TestALaggingStandbyNeverListsAnErasedVisitor(t *testing.T) {
	t.Parallel()
	primary := pgtest.NewServer(t)
	standby, link := primary.AddStandby(), pgtest.NewProxy(t, primary.URL())
	server := startLone(t, pgtest.MultiHostURL(t, standby.URL(), link.URL()))
	server.Visit("bob", "ann")
	server.Visit("bob", "cat")
	server.Stop()
	standby.AwaitReplay()
	standby.PauseReplay()

	server.database = pgtest.MultiHostURL(t, link.URL(), standby.URL())
	server.start()
	server.Must(http.StatusNoContent, "DELETE", "/visitors/ann", "")
	link.Cut()
	for range 5 {
		server.Must(http.StatusServiceUnavailable, "GET", "/spaces/bob/visitors", "")
	}

	primary.FailOver(standby)
	proctest.Eventually(t, "the promoted standby to be used", func() bool {
		return server.Do("GET", "/spaces/bob/visitors", "").Status == http.StatusOK
	})
	server.expectIDs("bob", "cat")
}
