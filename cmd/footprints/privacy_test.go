package main_test

import (
	"encoding/hex"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
)

// stored is all that the server has written anywhere: Postgres, its journal and its log.
func (l *lone) stored() string {
	l.T.Helper()
	all := pgtest.Dump(l.T, l.database) + l.Logs()
	files, _ := filepath.Glob(filepath.Join(l.dir, "journal", "*"))
	for _, path := range files {
		content, err := os.ReadFile(path)
		if err != nil {
			l.T.Fatal(err)
		}
		all += string(content)
	}
	return all
}

func (l *lone) expectStored(want bool, texts ...string) {
	l.T.Helper()
	all := l.stored()
	for _, text := range texts {
		if got := strings.Contains(all, text) || strings.Contains(all, hex.EncodeToString([]byte(text))); got != want {
			l.T.Fatalf("is %q stored? got %v, want %v", text, got, want)
		}
	}
}

// flush relies on an export, which flushes first.
func (l *lone) flush() { l.Must(http.StatusOK, "GET", "/visitors/nobody/export", "") }

func TestAnErasedVisitorIsGoneEverywhere(t *testing.T) {
	t.Parallel()
	for _, ending := range []string{"crash", "flush"} {
		server := startLone(t, pgtest.URL(t))
		visit := func(space string) {
			server.Visit(space, "ann")
			server.Must(http.StatusCreated, "POST", apitest.Space(space)+"/visits", `{"visitor_id":"erased-id","visitor_name":"Erased Name"}`)
		}
		visit("idle")
		visit("active")
		server.Stop()
		server.start()
		server.expectIDs("active", "erased-id ann")
		visit("unflushed")
		server.expectStored(true, "erased-id", "Erased Name")

		server.Must(http.StatusNoContent, "DELETE", "/visitors/erased-id", "")
		server.expectIDs("active", "ann")
		server.expectIDs("unflushed", "ann")
		if ending == "crash" {
			server.Kill()
			server.start()
		} else {
			server.flush()
		}
		server.expectStored(false, "erased-id", "Erased Name")
		for _, space := range []string{"idle", "active", "unflushed"} {
			server.expectIDs(space, "ann")
			if stats := server.Stats(space); stats.Total != 2 || stats.Unique != 1 {
				t.Fatalf("%s has %+v", space, stats)
			}
		}
	}
}

func TestADeletedAccountLeavesOnlyBlocksAgainstIt(t *testing.T) {
	t.Parallel()
	server := startLone(t, pgtest.URL(t))
	for range 2 {
		server.flush()
		server.Visit("deleted-account", "their-guest")
		server.Visit("bob", "deleted-account")
		server.Must(http.StatusNoContent, "PUT", "/spaces/deleted-account/seen", "")
	}
	server.Must(http.StatusNoContent, "PUT", "/spaces/deleted-account/blocks/their-foe", "")
	server.Must(http.StatusNoContent, "PUT", "/spaces/eve/blocks/deleted-account", "")
	server.Must(http.StatusNoContent, "DELETE", "/visitors/deleted-account", "")
	server.Must(http.StatusNoContent, "DELETE", "/spaces/deleted-account", "")
	server.flush()
	server.expectStored(false, "their-guest", "their-foe")
	server.Must(http.StatusOK, "POST", "/spaces/eve/visits", `{"visitor_id":"deleted-account"}`)
	server.Must(http.StatusNoContent, "DELETE", "/spaces/eve/blocks/deleted-account", "")
	server.expectStored(false, "deleted-account")
}

func TestAnonymousVisitorsAndRetryKeysAreNeverWritten(t *testing.T) {
	t.Parallel()
	server := startLone(t, pgtest.URL(t))
	const body = `{"visitor_id":"hidden-id","visitor_name":"Hidden Name","anonymous":true,"visit_id":"hidden-key"}`
	server.Must(http.StatusCreated, "POST", "/spaces/watched-space/visits", body)
	for range 2 { // first from the journal, then from Postgres
		server.expectStored(true, "watched-space")
		server.expectStored(false, "hidden-id", "Hidden Name", "hidden-key")
		server.Kill()
		server.start()
		if answer := server.Must(http.StatusOK, "POST", "/spaces/watched-space/visits", body); !strings.Contains(answer.Body, "duplicate") {
			t.Fatal(answer.Body)
		}
	}
	if stats := server.Stats("watched-space"); stats.Total != 1 || stats.Anonymous != 1 || stats.Unique != 0 {
		t.Fatalf("got %+v", stats)
	}
}
