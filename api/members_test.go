package api_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"footprints/internal/visit"
)

func TestAProfileChangesFieldByField(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	for _, step := range [][2]string{
		{`{}`, `"state":"visible"`},
		{`{"name": "Ann Lee", "data": {"bio": "caf\u00e9\n", "n": 1.50}}`, `"name":"Ann Lee","data":{"bio":"café\n","n":1.50},"state":"visible"`},
		{`{"state": "hidden", "data": null}`, `"name":"Ann Lee","state":"hidden"`},
		{`{"name": null, "data": {}}`, `"data":{},"state":"hidden"`},
		{`{"state": null}`, `"data":{},"state":"visible"`},
	} {
		s.Must(204, "PATCH", "/visitors/ann", step[0])
		s.expect(200, "GET", "/visitors/ann", "", `{"visitor_id":"ann",`+step[1]+"}")
	}
}

func TestABadProfileNamesItsFieldAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	for field, mention := range map[string]string{
		`"name": 5`: "name must be a string", `"name": "a\nb"`: "name contains", `"avatar": ""`: "avatar", `"state": "banned"`: "state is given more",
		`"data": []`: "data must be a JSON object", `"data": "{}"`: "data must be a JSON object", `"data": {"a": 1, "a": 2}`: "data must",
		`"data": {"a": "\ud800"}`: "data must", `"data": {"a": "` + strings.Repeat("x", 1017) + `"}`: "data is 1025 bytes",
	} {
		expectProblem(s.Client, 400, visit.Invalid, "PATCH", "/visitors/ann", `{"state": "banned", `+field+"}", mention)
	}
	expectProblem(s.Client, 400, visit.Invalid, "PATCH", "/visitors/ann", `{"name": "Ann", "state": ""}`, "state must be")
	expectProblem(s.Client, 400, visit.Invalid, "PATCH", "/visitors/ann", "", "empty")
	s.expect(200, "GET", "/visitors/ann", "", `{"visitor_id":"ann","state":"visible"}`)
}

func TestAProfileAndASourceShowWhereverAVisitDoes(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Must(204, "PATCH", "/visitors/ann", `{"name":"Ann Lee","data":{"avatar":"x"}}`)
	events := watch(s.Client)
	s.expect(201, "POST", bobsVisits+"?include=unread", `{"visitor_id":"ann","visitor_name":"Ann","source":"search"}`,
		`{"recorded":true,"visited_at":1772971200000,"unread":1,"notify":true}`)
	s.expect(200, "POST", bobsVisits+"?include=unread", `{"visitor_id":"bob"}`, `{"recorded":false,"reason":"self","unread":1,"notify":false}`)
	s.Visit("ann", "bob")

	const ann = `{"visitor_id":"ann","visitor_name":"Ann Lee","visitor_data":{"avatar":"x"},"source":"search","visited_at":1772971200000`
	events.expect("event: visit data: " + ann + "}")
	s.expect(200, "GET", "/spaces/bob/visitors?include=mutual", "", `{"visitors":[`+ann+`,"mutual":true,"new":true}]}`)
	s.expect(200, "GET", "/spaces/bob/visitors/ann", "", `{"visitor":`+ann+`,"visit_count":1,"new":true}}`)
	s.expect(200, "GET", "/spaces/bob/visitors/cal", "", `{"visitor":null}`)
	s.expect(200, "GET", "/spaces/bob/counts?step=week&include=visitors&from=1772971200", "",
		`{"total":1,"visitors":1,"buckets":[{"start":1772409600000,"visits":1,"visitors":1}]}`)
	s.expect(200, "GET", "/spaces/bob/counts?step=month&include=visitors&from=1750000000&to=1750000001", "",
		`{"total":0,"visitors":null,"buckets":[{"start":1748736000000,"visits":0,"visitors":null}]}`)

	s.Must(204, "PATCH", "/visitors/ann", `{"state":"banned"}`)
	s.expect(200, "POST", bobsVisits, annsVisit, `{"recorded":false,"reason":"banned"}`)
	export := s.Must(200, "GET", "/visitors/ann/export", "").Body
	if !strings.Contains(export, `"profile":{"visitor_id":"ann","name":"Ann Lee","data":{"avatar":"x"},"state":"banned"}`) ||
		!strings.Contains(export, `"spaces":[{"space_id":"bob"`) {
		t.Errorf("the export is %s", export)
	}
}

func TestADigestPagesThroughEachSpaceOnce(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Visit("old", "ann")
	s.pass(time.Hour)
	for i := range 7 {
		s.Visit(fmt.Sprint(i), "ann")
	}
	s.Must(204, "PUT", "/spaces/6/seen", "")
	must(t, s.flush())
	unread := map[string]int{}
	for cursor, more := "", true; more; more = cursor != "" {
		var page struct {
			Spaces []struct {
				ID     string `json:"space_id"`
				Unread int
			}
			Next string `json:"next_cursor"`
		}
		s.Get(fmt.Sprint("/spaces?limit=2&unread=true&visited_since=", noon+1, "&cursor=", cursor), &page)
		for _, space := range page.Spaces {
			unread[space.ID] += space.Unread
		}
		cursor = page.Next
	}
	if got := fmt.Sprint(unread); got != "map[0:1 1:1 2:1 3:1 4:1 5:1]" {
		t.Errorf("got %s", got)
	}
	for query, mention := range map[string]string{"unread=yes": "unread", "cursor=abcd": "cursor", "cursor=*": "cursor", "limit=1001": "1000"} {
		expectProblem(s.Client, 400, visit.Invalid, "GET", "/spaces?"+query, "", mention)
	}
}

func TestTodayMovesOnAtMidnight(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Visit("bob", "ann")
	const today = "/spaces/bob/stats?fields=visits_today&tz=Asia/Tokyo"
	s.pass(3*time.Hour - time.Second)
	s.expect(200, "GET", today, "", `{"visits_today":1}`)
	s.pass(time.Second)
	s.expect(200, "GET", today, "", `{"visits_today":0}`)
}
