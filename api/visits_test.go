package api_test

import (
	"encoding/json"
	"fmt"
	"net/http/httptest"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	"footprints/internal/testkit/apitest"
	"footprints/internal/visit"
)

const bobsVisits = "/spaces/bob/visits"

func TestAVisitAndItsOutcomes(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(c *testConfig) { c.node.Retention = 90 * visit.Day })
	answer := s.expect(201, "POST", bobsVisits, `{"visitor_id": "ann", "visitor_name": "Ann", "visit_id": 1}`, `{"recorded":true,"visited_at":1772971200000}`)
	if policy, state := answer.Header.Get("RateLimit-Policy"), answer.Header.Get("RateLimit"); policy != `"space";q=6000;w=60` ||
		!strings.HasPrefix(state, `"space";r=5999;t=6`) {
		t.Errorf("got the headers %s and %s", policy, state)
	}
	s.Must(204, "PUT", "/spaces/bob/blocks/eve", "")
	s.Must(204, "DELETE", "/visitors/gone", "")
	for body, reason := range map[string]string{
		`{"visitor_id": "ann", "visit_id": "1"}`:           "duplicate",
		`{"visitor_id": "bob"}`:                            "self",
		`{"visitor_id": "eve", "anonymous": true}`:         "blocked",
		`{"visitor_id": "gone", "visited_at": 1772971100}`: "erased",
		`{"visitor_id": "old", "visited_at": 1700000000}`:  "expired",
	} {
		s.expect(200, "POST", bobsVisits, body, `{"recorded":false,"reason":"`+reason+`"}`)
	}
	s.expect(201, "POST", bobsVisits, `{"visitor_id": "ann", "visitor_name": "Annie", "visited_at": "2026-03-08T19:00:00+08:00"}`,
		`{"recorded":true,"visited_at":1772967600000}`)
	s.expect(201, "POST", bobsVisits, `{"visitor_id": "soon", "visited_at": 1772971499}`, `{"recorded":true,"visited_at":1772971200000}`)
	s.expect(200, "GET", "/spaces/bob/visitors?include=visit_count", "", `{"visitors":[`+
		`{"visitor_id":"soon","visited_at":1772971200000,"visit_count":1,"new":true},`+
		`{"visitor_id":"ann","visitor_name":"Ann","visited_at":1772971200000,"visit_count":2,"new":true}]}`)
}

func TestWaitingForRetryAfterIsEnough(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(c *testConfig) { c.node.SpaceLimit, c.node.VisitorLimit = 3, 2 })
	s.Visit("bob", "ann")
	s.Visit("bob", "ann")
	expectProblem(s.Client, 429, visit.RateLimited, "POST", bobsVisits, `{"visitor_id":"ann"}`, "visitor")
	s.Visit("bob", "cat")
	refusal := s.Must(429, "POST", bobsVisits, `{"visitor_id":"dan"}`)
	wait, _ := strconv.Atoi(refusal.Header.Get("Retry-After"))
	if wait < 60 || wait > 66 || !strings.Contains(refusal.Body, `"scope":"space"`) ||
		refusal.Header.Get("RateLimit") != fmt.Sprintf(`"space";r=0;t=%d`, wait) {
		t.Fatalf("got %v %s", refusal.Header, refusal.Body)
	}
	s.expect(200, "POST", "/visits", `{"visits":[{"space_id":"bob","visitor_id":"dan"}]}`,
		fmt.Sprintf(`{"results":[{"recorded":false,"reason":"rate_limited","scope":"space","retry_after":%d}]}`, wait))
	s.pass(time.Duration(wait) * time.Second)
	s.Visit("bob", "dan")
}

func TestIDsAndNamesComeBackExactly(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	ids := []string{"a/b", "a%2Fb", "100%", "a b+c", "Bob", "bob", "é", "e\u0301", "李", "?#", `"\'; DROP TABLE x; --`, strings.Repeat("x", 128)}
	for _, id := range ids {
		s.Must(201, "POST", apitest.Space(id)+"/visits", apitest.JSON(map[string]string{"visitor_id": "first", "visitor_name": id}))
		s.Visit("host", id)
	}
	for _, query := range []string{"", "include=visit_count"} {
		must(t, s.flush())
		for i, e := range s.Visitors("host", query) {
			id := ids[len(ids)-1-i]
			if own := s.Visitors(id, query); e.ID != id || len(own) != 1 || own[0].Name != id {
				t.Errorf("%q came back as %q, and its space lists %+v", id, e.ID, own)
			}
		}
	}
	halfEscaped := httptest.NewRecorder()
	s.handler.ServeHTTP(halfEscaped, httptest.NewRequestWithContext(t.Context(), "POST", "http://localhost/spaces/é%2Fx/visits", strings.NewReader(annsVisit)))
	if got := s.IDs("é/x"); got != "ann" {
		t.Errorf("a path with raw UTF-8 got %s, and the space lists %q", halfEscaped.Body, got)
	}
	s.Must(201, "POST", "/spaces/7/visits", "\uFEFF{\r\n\"visitor\\u005fid\": 123456789012345678901234567890, \"visitor_name\": null}\r\n")
	s.expect(200, "POST", "/spaces/7/visits", `{"visitor_id": 7}`, `{"recorded":false,"reason":"self"}`)
	if got := s.IDs("7"); got != "123456789012345678901234567890" {
		t.Errorf("a long number came back as %s", got)
	}
}

var badVisits = map[string]string{
	`{}`:                                     "visitor_id is required",
	`{"visitor_id": ""}`:                     "visitor_id is required",
	`{"visitor_id": 1.5}`:                    "visitor_id must be",
	`{"visitor_id": 1e3}`:                    "visitor_id must be",
	`{"visitor_id": ["a"]}`:                  "visitor_id must be",
	`{"visitor_id": "a\u0000b"}`:             "visitor_id contains the control character U+0000",
	"{\"visitor_id\": \"a\xffb\"}":           "visitor_id is not valid UTF-8",
	`{"visitor_id": "a\ud800"}`:              "visitor_id is not valid UTF-8",
	`{"visitor_id": "a", "visitor_id": "b"}`: "visitor_id is given more than once",
	`{"visitor_id": "a", "anonymus": true}`:  `unknown field "anonymus"`,
	`{"visitor_id": "a", "Anonymous": true}`: `unknown field "Anonymous"`,
	`{"visitor_id": "a", "anonymous": "1"}`:  "anonymous must be true or false",
	`{"visitor_id": "a", "visit_id": ""}`:    "visit_id is required",
	`{"visitor_id": "a", "visited_at": 0}`:   "visited_at is zero",
	`{"visitor_id": "a", "visited_at": {}}`:  "visited_at must be",
	`{"visitor_id": "a", "visitor_name": 5}`: "visitor_name must be a string",

	`{"visitor_id": "a", "visitor_name": "x\ny"}`:                             "visitor_name contains the control character",
	`{"visitor_id": "a", "visited_at": 20270104}`:                             "visited_at is before 1990",
	`{"visitor_id": "a", "source": "` + strings.Repeat("x", 33) + `"}`:        "source is 33 bytes",
	`{"visitor_id": "a", "visited_at": 1772971501}`:                           "visited_at is more than 5 minutes",
	`{"visitor_id": "` + strings.Repeat("x", 129) + `"}`:                      "visitor_id is 129 bytes",
	`{"visitor_id": "a", "visitor_name": "` + strings.Repeat("é", 129) + `"}`: "visitor_name is 258 bytes",
}

func TestBadVisitsAreRefusedByName(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	for body, mention := range badVisits {
		expectProblem(s.Client, 400, visit.Invalid, "POST", bobsVisits, body, mention)

		good := `{"space_id":"eve","anonymous":true}`
		item := strings.Replace(strings.Replace(body, "{", `{"space_id":"bob",`, 1), ",}", "}", 1)
		var batch struct {
			Results []struct {
				Recorded       bool
				Reason, Detail string
			}
		}
		s.Decode(s.Must(200, "POST", "/visits", `{"visits":[`+good+","+item+","+good+`]}`), &batch)
		if r := batch.Results; len(r) != 3 || !r[0].Recorded || !r[2].Recorded || r[1].Reason != "invalid" || !strings.Contains(r[1].Detail, mention) {
			t.Errorf("%q in a batch: got %+v", body, r)
		}
	}
	for body, mention := range map[string]string{
		``: "empty", `[]`: "must be a JSON object", `{"visitor_id": "a"`: "JSON", `{"visitor_id": "a"} {}`: "more follows",
		`visitor_id=ann`: "JSON", "{\"visitor_id\": \"a\x00\"}": "visitor_id", `{"visitor_id":` + strings.Repeat("[", 11000): "depth",
		`{"space_id": "eve", "visitor_id": "a"}`: `unknown field "space_id"`,
	} {
		expectProblem(s.Client, 400, visit.Invalid, "POST", bobsVisits, body, mention)
	}
	expectProblem(s.Client, 413, visit.TooLarge, "POST", bobsVisits, `{"visitor_id":"a"}`+strings.Repeat(" ", 16<<10), "16 KiB")
	expectProblem(s.Client, 400, visit.Invalid, "POST", "/spaces/%00/visits", `{"visitor_id":"a"}`, "space_id")
	expectProblem(s.Client, 400, visit.Invalid, "POST", "/spaces/%ff/visits", `{"visitor_id":"a"}`, "space_id")
	expectProblem(s.Client, 400, visit.Invalid, "POST", bobsVisits+"?anonymous=true", `{"visitor_id":"a"}`, "anonymous")
	if bob, eve := s.Stats("bob").Total, s.Stats("eve").Total; bob != 0 || eve != 2*int64(len(badVisits)) {
		t.Errorf("%d bad visits and %d good ones were counted", bob, eve)
	}
}

func TestBatches(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(c *testConfig) { c.node.SpaceLimit = 2 })
	batch := func(n int, rest string) string {
		items := make([]string, n)
		for i := range items {
			items[i] = fmt.Sprintf(`{"space_id":"bob","visitor_id":%d}`, i)
		}
		return `{"visits":[` + strings.Join(items, ",") + "]" + rest + "}"
	}
	expectProblem(s.Client, 400, visit.Invalid, "POST", "/visits", batch(1001, ""), "more than 1000")
	expectProblem(s.Client, 400, visit.Invalid, "POST", "/visits", batch(1, `,"backfil":true`), "backfil")
	expectProblem(s.Client, 400, visit.Invalid, "POST", "/visits", `{"visits":{}}`, "array")
	expectProblem(s.Client, 400, visit.Invalid, "POST", "/visits", `{}`, "visits is required")
	expectProblem(s.Client, 413, visit.TooLarge, "POST", "/visits", batch(1, strings.Repeat(" ", 4<<20)), "4096 KiB")
	s.expect(200, "POST", "/visits", batch(0, ""), `{"results":[]}`)
	if total := s.Stats("bob").Total; total != 0 {
		t.Fatalf("refused batches recorded %d visits", total)
	}
	s.Must(200, "POST", "/visits", batch(1000, `,"backfill":true`))
	s.Must(200, "POST", "/visits", batch(3, ""))
	if ids := s.IDs("bob"); !strings.HasPrefix(ids, "1 0 999 998 ") || s.Stats("bob").Total != 1002 {
		t.Fatalf("got %.50s and %+v", ids, s.Stats("bob"))
	}
}

// FuzzBodies checks that no body gets a server error, and that whatever is accepted also flushes.
func FuzzBodies(f *testing.F) {
	for body := range badVisits {
		f.Add("bob", body)
	}
	f.Add("a/b", `{"visits":[{"space_id":1,"visitor_id":"é","visitor_name":"\\N","visited_at":1e-6,"visit_id":"k"}],"backfill":true}`)
	f.Add("bob", `{"until":"2026-03-08T00:00:00Z"}`)
	f.Add("ann", `{"name":"Ann","data":{"a":"\u0000"},"state":null}`)
	f.Add("bob", batchOf(profilePage...))
	s := newServer(f, nil)
	f.Fuzz(func(t *testing.T, space, body string) {
		for _, route := range [][2]string{
			{"POST", apitest.Space(space) + "/visits"}, {"POST", "/visits"}, {"PUT", apitest.Space(space) + "/seen"},
			{"PATCH", "/visitors/" + url.PathEscape(space)}, {"POST", "/batch"},
		} {
			answer := httptest.NewRecorder()
			s.handler.ServeHTTP(answer, httptest.NewRequestWithContext(t.Context(), route[0], "http://localhost"+route[1], strings.NewReader(body)))
			if answer.Code >= 500 || answer.Code != 204 && !json.Valid(answer.Body.Bytes()) {
				t.Fatalf("%v: %d %s", route, answer.Code, answer.Body)
			}
		}
		must(t, s.flush())
	})
}
