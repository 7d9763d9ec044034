package api_test

import (
	"fmt"
	"testing"
	"time"

	"footprints/internal/testkit/apitest"
	"footprints/internal/visit"
)

// fill gives bob n visitors, numbered from the oldest.
func (s *testServer) fill(n int) {
	for first := 0; first < n; first += 1000 {
		var items []map[string]any
		for i := first; i < min(first+1000, n); i++ {
			items = append(items, map[string]any{"space_id": "bob", "visitor_id": i})
		}
		s.Must(200, "POST", "/visits", apitest.JSON(map[string]any{"visits": items, "backfill": true}))
	}
}

func TestPagingMissesOnlyWhoRevisits(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.expect(200, "GET", "/spaces/bob/visitors", "", `{"visitors":[]}`)
	s.fill(250)
	var first struct {
		Visitors []apitest.Entry
		Next     string `json:"next_cursor"`
	}
	s.Get("/spaces/bob/visitors", &first)
	s.Visit("bob", "5")
	s.Visit("bob", "245")
	seen := map[string]int{}
	for page := first; ; {
		for _, e := range page.Visitors {
			seen[e.ID]++
		}
		if page.Next == "" {
			break
		}
		cursor := page.Next
		page.Next = ""
		s.Get("/spaces/bob/visitors?limit=33&cursor="+cursor, &page)
		must(t, s.flush())
	}
	if len(first.Visitors) != 20 || len(seen) != 249 || seen["5"] != 0 || seen["245"] != 1 {
		t.Fatalf("the first page had %d, and all had %v", len(first.Visitors), seen)
	}
	expectProblem(s.Client, 400, visit.Invalid, "GET", "/spaces/eve/visitors?cursor="+first.Next, "", "cursor")
	expectProblem(s.Client, 400, visit.Invalid, "GET", "/spaces/bob/blocks?cursor="+first.Next, "", "cursor")
}

func TestUnreadAndSeen(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.fill(120)
	s.pass(time.Second)
	s.Visit("bob", "ann")
	if unread := s.Stats("bob").Unread; unread != 100 {
		t.Fatalf("%d are unread", unread)
	}
	s.Must(204, "PUT", "/spaces/bob/seen", fmt.Sprintf(`{"until": %d}`, noon))
	s.Must(204, "PUT", "/spaces/bob/seen", `{"until": 1}`)
	s.expect(200, "GET", fmt.Sprint("/spaces/bob/visitors?include=stats&tz=Asia/Shanghai&since=", noon+1000), "",
		`{"visitors":[{"visitor_id":"ann","visited_at":1772971201000,"new":true}],"stats":{"total_visits":121,"anonymous_visits":0,`+
			`"unique_visitors":121,"visits_today":121,"unread":1,"seen_at":1772971200000,"window":{"seconds":60,"visits":1,"limit":6000,"remaining":5999}}}`)

	s.Must(204, "PUT", "/spaces/bob/seen", `{"until": "2099-01-01T00:00:00Z"}`)
	s.Visit("bob", "cat") // in the very millisecond of the mark
	if list := s.Visitors("bob", "limit=100"); !list[0].New || list[1].New || s.Stats("bob").Unread != 1 {
		t.Fatalf("got %+v", list[:2])
	}
}

func TestCountsFollowTheZone(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	for _, at := range []string{"2026-03-07T04:59:59Z", "2026-03-07T18:14:59Z", "2026-03-07T18:15:00Z", "2026-03-08T05:00:00Z"} {
		s.Must(201, "POST", bobsVisits, `{"anonymous":true,"visited_at":"`+at+`"}`)
	}
	s.expect(200, "GET", "/spaces/bob/counts?from=2026-03-07T12:00:00-05:00&to=2026-03-09T04:00:01Z&tz=America/New_York", "",
		`{"total":3,"buckets":[{"start":1772859600000,"visits":2},{"start":1772946000000,"visits":1},{"start":1773028800000,"visits":0}]}`)
	s.expect(200, "GET", "/spaces/bob/counts?from=2026-03-07T23:30:00+05:45&to=2026-03-07T18:16:00Z&step=hour&tz=Asia/Kathmandu", "",
		`{"total":2,"buckets":[{"start":1772903700000,"visits":1},{"start":1772907300000,"visits":1}]}`)
	for query, want := range map[string]int{"": 30, "from=&to=&tz=": 30, "step=hour": 720, "step=minute": 60, "step=week": 12, "step=month": 12, "step=month&to=2026-01-31T23:00:00Z&tz=Asia/Tokyo": 12} {
		var counts struct{ Buckets []struct{} }
		if s.Get("/spaces/bob/counts?"+query, &counts); len(counts.Buckets) != want {
			t.Errorf("%q gives %d buckets, want %d", query, len(counts.Buckets), want)
		}
	}
	for zone, want := range map[string]int64{"UTC": 1, "Asia/Kathmandu": 2, "Pacific/Kiritimati": 0} {
		var stats apitest.Stats
		if s.Get("/spaces/bob/stats?tz="+zone, &stats); stats.Today != want {
			t.Errorf("%d visits today in %s, want %d", stats.Today, zone, want)
		}
	}
}

func TestBadReadsAreRefusedByName(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	for path, mention := range map[string]string{
		"visitors?limit=0": "limit", "visitors?limit=101": "limit", "visitors?limit=x": "limit", "visitors?limit=1&limit=2": "limit",
		"visitors?cursor=AAAA": "cursor", "visitors?since=yesterday": "since", "visitors?include=all": "include", "visitors?page=2": "page",
		"visitors?since=%zz": "since", "visitors?%ff=1": "unknown", "visitors?tz=Mars/Olympus": "tz", "stats?tz=Local": "tz",
		"stats?tz=../../etc/passwd": "tz", "stats?tz=%00": "tz", "counts?step=year": "step", "counts?from=1700000001&to=1700000000": "from",
		"counts?from=0&to=253402300799&step=minute": "2000 buckets", "counts?from=1772851140&step=minute": "2000 buckets",
		"counts?include=visitors&step=hour": "step", "stats?fields=unread,badge": "badge",
	} {
		expectProblem(s.Client, 400, visit.Invalid, "GET", "/spaces/bob/"+path, "", mention)
	}
	expectProblem(s.Client, 400, visit.Invalid, "PUT", "/spaces/bob/seen", `{"till": 1}`, "till")
	expectProblem(s.Client, 404, visit.NotFound, "GET", "/space/bob", "", "route")
	expectProblem(s.Client, 405, visit.MethodNotAllowed, "GET", bobsVisits, "", "GET")

	// An id that a caller left empty must not turn a removal into an erasure of the whole space.
	s.Visit("bob", "ann")
	for _, path := range []string{"/spaces/bob/visitors/", "/spaces/bob/", "/spaces//visitors/ann", "/visitors/"} {
		if status := s.Do("DELETE", path, "").Status; status != 400 && status != 404 && status != 405 || s.IDs("bob") != "ann" {
			t.Errorf("DELETE %s gave %d, and left %q", path, status, s.IDs("bob"))
		}
	}
}

func TestAnExportHoldsEverythingUnflushed(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.fill(2500)
	for first := 0; first < 1200; first += 600 {
		var items []map[string]any
		for i := range 600 {
			items = append(items, map[string]any{"space_id": first + i, "visitor_id": "bob", "visitor_name": "Bob"})
		}
		s.Must(200, "POST", "/visits", apitest.JSON(map[string]any{"visits": items}))
	}
	s.Must(204, "PUT", "/spaces/bob/blocks/7", "")
	s.Must(204, "PUT", "/spaces/eve/blocks/bob", "")
	var export struct {
		Stats                    apitest.Stats
		Spaces, Visitors, Blocks []map[string]any
		BlockedBy                []map[string]any `json:"blocked_by"`
		Days                     []map[string]any `json:"daily_visits"`
	}
	s.Get("/visitors/bob/export", &export)
	got := fmt.Sprintln(export.Stats.Total, len(export.Spaces), export.Spaces[0]["visitor_name"], len(export.Visitors),
		export.Blocks[0]["visitor_id"], export.BlockedBy, export.Days[0]["visits"])
	if want := "2500 1200 Bob 2499 7 [map[blocked_at:1.7729712e+12]] 2500\n"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
}
