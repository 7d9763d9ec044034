package main_test

import (
	"fmt"
	"net/http"
	"testing"

	"footprints/internal/testkit/pgtest"
)

func TestEverythingWorksThroughPgBouncer(t *testing.T) {
	t.Parallel()
	server := startLone(t, pgtest.ThroughPgBouncer(t, pgtest.URL(t)), "--retention", "90d", "--flush-interval", "50ms")
	for i := range 110 {
		server.Must(http.StatusCreated, "POST", "/spaces/bob/visits", fmt.Sprintf(`{"visitor_id":%d,"visit_id":%d}`, i%105, i))
	}
	server.Must(http.StatusNoContent, "PUT", "/spaces/bob/blocks/50", "")
	server.Must(http.StatusNoContent, "DELETE", "/visitors/51", "")
	server.Must(http.StatusNoContent, "DELETE", "/spaces/eve", "")
	server.Kill()
	server.start()
	server.Must(http.StatusOK, "GET", "/visitors/1/export", "")
	server.Must(http.StatusOK, "GET", "/visitors/1/spaces", "")
	list, stats := server.Visitors("bob", "include=visit_count"), server.Stats("bob")
	if len(list) != 103 || list[0].ID != "4" || list[0].Count != 2 || stats.Total != 110 || server.Stop() != 0 {
		t.Fatalf("got %d visitors, the first %+v, and %+v", len(list), list[0], stats)
	}
}
