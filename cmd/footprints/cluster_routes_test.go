package main_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/apitest"
	"footprints/internal/testkit/pgtest"
	"footprints/internal/testkit/proctest"
	"footprints/internal/visit"
)

// clockFields differ between two runs of one script.
var clockFields = regexp.MustCompile(`"(exported_at|blocked_at|retry_after)":\d+`)

type step struct{ method, path, body string }

func batchOf(steps ...step) step {
	requests := make([]map[string]any, len(steps))
	for i, s := range steps {
		requests[i] = map[string]any{"method": s.method, "path": s.path}
		if s.body != "" {
			requests[i]["body"] = json.RawMessage(s.body)
		}
	}
	return step{"POST", "/batch", apitest.JSON(map[string]any{"requests": requests})}
}

// everyRoute has writes, each followed by all the reads that it could change.
func everyRoute(wide string) (writes []step, reads []string) {
	day := time.Now().Add(-48 * time.Hour).Truncate(time.Hour).UnixMilli()
	var longest, spread []map[string]any
	for i := range int64(1000) {
		longest = append(longest, map[string]any{
			"space_id": wide, "visitor_id": fmt.Sprintf("%0128d", i), "visitor_name": strings.Repeat("é", 128), "visited_at": day + i, "visit_id": i,
		})
		spread = append(spread, map[string]any{"space_id": i % 40, "visitor_id": "ann", "anonymous": i%7 == 0, "visited_at": day + i*60_000})
	}
	spread[5], spread[6] = map[string]any{"space_id": "ann", "visitor_id": "ann"}, map[string]any{"space_id": "no visitor"}
	to := func(visitor string, minute int64, more string) step {
		return step{"POST", "/spaces/bob/visits", fmt.Sprintf(`{"visitor_id": %q, "visited_at": %d%s}`, visitor, day+minute*60_000, more)}
	}
	writes = []step{
		to("ann", 1, `, "visitor_name": "安 <b>"`), to("cy", 2, `, "visit_id": "k"`), to("cy", 3, `, "visit_id": "k"`),
		to("di", 4, `, "anonymous": true`), to("bob", 5, ""), to("ann", 6, ""), to("ann", 7, ""), to("ed", 8, ""),
		{"PUT", "/spaces/bob/seen", fmt.Sprintf(`{"until": %d}`, day+120_000)},
		to("fay", 9, `, "source": "search"`),
		{"POST", "/spaces/ann/visits?include=unread", fmt.Sprintf(`{"visitor_id": "bob", "visited_at": %d}`, day)},
		{"PATCH", "/visitors/ann", `{"name": "Ann Lee", "data": {"avatar": "https://example.com/ann.jpg"}}`},
		{"PATCH", "/visitors/ann", `{"state": "hidden"}`}, {"PATCH", "/visitors/ann", `{"state": "visible", "data": null}`},
		{"PATCH", "/visitors/fay", `{"state": "banned"}`}, to("fay", 10, ""),
		batchOf(
			to("gus", 11, ""), step{"GET", "/spaces/bob/visitors?include=stats,mutual", ""}, step{"GET", "/spaces/ann/stats?fields=unread", ""},
			step{"PATCH", "/visitors/gus", `{"name": "Gus"}`}, step{"GET", "/spaces/bob/visitors/gus", ""}, step{"GET", "/spaces/bob/events", ""},
			step{"POST", "/spaces/cy/visits", "{}"}, step{"DELETE", "/spaces/bob/visitors/gus", ""}, step{"GET", "/spaces/bob/visitors", ""},
		),
		{"PUT", "/spaces/bob/blocks/ed", ""}, to("ed", 9, ""), {"DELETE", "/spaces/bob/blocks/ed", ""},
		{"DELETE", "/spaces/bob/visitors/cy", ""}, to("cy", 1, ""),
		{"POST", "/visits", apitest.JSON(map[string]any{"visits": spread})},
		{"POST", "/visits", apitest.JSON(map[string]any{"visits": longest, "backfill": true})},
		{"DELETE", "/visitors/ann", ""}, {"DELETE", "/spaces/bob", ""},
	}
	return writes, []string{
		"/spaces/bob/visitors", "/spaces/bob/visitors?limit=1&include=visit_count,stats", fmt.Sprint("/spaces/bob/visitors?since=", day+180_000),
		"/spaces/bob/stats?tz=Asia/Kathmandu", fmt.Sprintf("/spaces/bob/counts?step=minute&from=%d&to=%d", day, day+2000*60_000),
		"/spaces/bob/blocks", "/spaces/" + wide + "/visitors?limit=100",
		"/spaces/bob/visitors?include=mutual", "/spaces/bob/visitors/ann", "/spaces/bob/stats?fields=unread,unique_visitors",
		fmt.Sprintf("/spaces/bob/counts?step=week&include=visitors&from=%d&to=%d", day, day+2000*60_000),
		"/visitors/ann", "/visitors/ann/spaces",
	}
}

func TestClusterAnswersAsAStandaloneNodeDoes(t *testing.T) {
	t.Parallel()
	flags := slices.Concat(unhurried, []string{"--visitor-limit", "2", "--limit-window", "1h", "--flush-interval", "1h"})
	standalone := apitest.New(t, proctest.Start(t, slices.Concat(flags, []string{"--database-url", pgtest.URL(t)})...).URL)
	database := pgtest.URL(t)
	f := newFleet(t, flags, database, database, database)
	same := func(s step, nodes ...*fleetNode) {
		t.Helper()
		describe := func(a apitest.Answer) string {
			remaining, _, _ := strings.Cut(a.Header.Get("RateLimit"), ";t=")
			return fmt.Sprintln(a.Status, remaining, clockFields.ReplaceAllString(a.Body, "$1"))
		}
		want := standalone.Do(s.method, s.path, s.body)
		if want.Status >= 400 && want.Status != http.StatusTooManyRequests {
			t.Fatalf("%s %s: the standalone node answered %d %s", s.method, s.path, want.Status, want.Body)
		}
		for _, n := range nodes {
			if got := describe(n.Do(s.method, s.path, s.body)); got != describe(want) {
				t.Fatalf("%s %s:\n got %.2000s\nwant %.2000s", s.method, s.path, got, describe(want))
			}
		}
	}

	wide := strings.Repeat("w", visit.MaxID)
	placed := f.settle()
	// Writes go to nodes that have to forward them.
	notOwning := func(space string) []*fleetNode {
		return slices.DeleteFunc(slices.Clone(f.nodes), func(n *fleetNode) bool { return n.id == placed[visit.KeyOfSpace(space).Partition()] })
	}
	writes, reads := everyRoute(wide)
	for i, write := range writes {
		entries := notOwning("bob")
		if strings.Contains(write.body, wide) {
			entries = notOwning(wide)
		}
		same(write, entries[i%2])
		if write.path == "/visits" || write.path == "/spaces/bob" {
			// The export flushes every node, which the digest needs.
			for _, path := range []string{"/visitors/ann/export", "/visitors/bob/export", "/visitors/" + wide + "/export", "/spaces?unread=true"} {
				same(step{method: "GET", path: path}, f.nodes...)
			}
		}
		var all []step
		for j, path := range reads {
			all = append(all, step{method: "GET", path: path})
			same(all[j], f.nodes[(i+j)%3])
		}
		same(batchOf(all...), f.nodes...)
	}

	for i, m := range f.nodes[0].status().Cluster.Members {
		if n := f.nodes[i]; m.ID != n.id || m.Address != n.peerAddress || m.State != "serving" {
			t.Errorf("member %d is %+v", i, m)
		}
	}
}

func TestClusterForwardsTheLargestBatch(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	f := newFleet(t, unhurried, database, database)
	placed, entry := f.settle(), f.nodes[1]
	home := placed.spaceOn(f.nodes[0], "home")
	profile := fmt.Sprintf(`{"name": %q, "data": {"bio": %q}}`, strings.Repeat("n", visit.MaxName), strings.Repeat("b", 1000))
	for i := range 20 {
		visitor := fmt.Sprintf("%0*d", visit.MaxID, i)
		entry.Must(http.StatusNoContent, "PATCH", "/visitors/"+visitor, profile)
		entry.Visit(home, visitor)
	}
	read := step{method: "GET", path: apitest.Space(home) + "/visitors?limit=20"}
	page, batch := entry.Must(http.StatusOK, read.method, read.path, "").Body, batchOf(slices.Repeat([]step{read}, 1000)...)
	answer := entry.Must(http.StatusOK, batch.method, batch.path, batch.body).Body
	if pages := strings.Count(answer, page); pages != 1000 || len(page) < 20*1400 {
		t.Errorf("the answer has %d pages of %d bytes: %.300s", pages, len(page), answer)
	}
}

func TestClusterKeepsOneTotalLimitForAVisitor(t *testing.T) {
	t.Parallel()
	database := pgtest.URL(t)
	f := newFleet(t, slices.Concat(unhurried, []string{"--visitor-total-limit", "4", "--limit-window", "1h"}), database, database)
	placed := f.settle()
	for i := range 8 {
		space, want := placed.spaceOn(f.nodes[i%2], fmt.Sprint("home", i, "-")), http.StatusCreated
		if i >= 4 {
			want = http.StatusTooManyRequests
		}
		f.nodes[i/2%2].Must(want, "POST", apitest.Space(space)+"/visits", `{"visitor_id": "ann"}`)
	}
}
