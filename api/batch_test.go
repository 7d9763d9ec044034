package api_test

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"footprints/internal/testkit/apitest"
	"footprints/internal/visit"
)

type response struct {
	Status int
	Body   json.RawMessage
}

// splitRequest reads a request that is written as "METHOD path body".
func splitRequest(request string) (method, path, body string) {
	parts := strings.SplitN(request+" ", " ", 3)
	return parts[0], parts[1], strings.TrimSpace(parts[2])
}

func batchOf(requests ...string) string {
	items := make([]string, len(requests))
	for i, request := range requests {
		method, path, body := splitRequest(request)
		if body != "" {
			body = `,"body":` + body
		}
		items[i] = fmt.Sprintf(`{"method":%q,"path":%q%s}`, method, path, body)
	}
	return `{"requests":[` + strings.Join(items, ",") + "]}"
}

func runBatch(c apitest.Client, requests ...string) []response {
	c.T.Helper()
	var answer struct{ Responses []response }
	c.Decode(c.Must(200, "POST", "/batch", batchOf(requests...)), &answer)
	if len(answer.Responses) != len(requests) {
		c.T.Fatalf("%d requests got %d responses", len(requests), len(answer.Responses))
	}
	return answer.Responses
}

func TestABatchAnswersAsItsRequestsWouldAlone(t *testing.T) {
	t.Parallel()
	requests := []string{
		`POST /spaces/bob/visits {"visitor_id":"ann","visitor_name":"A \"n\" é","visit_id":1}`,
		`POST /spaces/bob/visits?include=unread {"visitor_id":"ann","visit_id":1}`,
		`POST /spaces/bob/visits {"visitor_id":"ann","source":"search"}`,
		`POST /spaces/bob/visits {"visitor_id":"ann"}`,
		`POST /spaces/a%2Fb%25/visits {"visitor_id":42}`,
		`POST /visits {"visits":[{"space_id":"bob","visitor_id":"cal"},{"space_id":"bob"},7,{"space_id":"eve","visitor_id":"bob"}]}`,
		"GET /spaces/bob/visitors?limit=1&include=stats,visit_count&tz=Asia/Shanghai", "GET /spaces/a%2Fb%25/visitors",
		"GET /spaces/bob/stats?fields=unread,total_visits", "GET /spaces/bob/counts?step=month", "GET /spaces/bob/visitors/ann",
		"PUT /spaces/bob/seen", `PUT /spaces/bob/seen {"until":1772971200}`, "GET /spaces/bob/stats?fields=unread",
		"PUT /spaces/bob/blocks/cal", "GET /spaces/bob/blocks", "DELETE /spaces/bob/blocks/cal", "GET /spaces/bob/blocks",
		`PATCH /visitors/ann {"name":"Ann Lee","data":{"a": [1]}}`, "GET /visitors/ann", "GET /spaces/bob/visitors",
		"DELETE /spaces/bob/visitors/ann", "GET /spaces/bob/visitors", "DELETE /visitors/42", "GET /spaces/a%2Fb%25/visitors",
		"DELETE /spaces/eve", "GET /spaces/eve/stats",

		"POST /spaces/bob/visits", "POST /spaces/bob/visits []", `POST /spaces/bob/visits {"visitor":"ann"}`,
		`POST /spaces/bob/visits {"visitor_id":"` + strings.Repeat("x", 16<<10) + `"}`,
		"GET /spaces/bob/visitors?limit=0", "GET /spaces/bob/visitors?nope=1", "GET /spaces/%00/stats", "GET /spaces//stats",
		"GET /spaces/bob/visits", "POST /status", "GET /nowhere", "GET /spaces/bob/stats/", "GET /spaces/", "GET /spaces/a/visitors/b/c/d/e",
		"DELETE /spaces/bob/visitors/", "DELETE /spaces/bob/", "DELETE /spaces//visitors/ann", "DELETE /spaces/bob/visitors/../../eve",
	}
	limit := func(c *testConfig) { c.node.VisitorLimit = 2 }
	alone := newServer(t, limit)
	wait := regexp.MustCompile(`"retry_after":6\d`) // which depends on when each node started
	steady := func(body string) string { return wait.ReplaceAllString(body, "wait") }
	for i, got := range runBatch(newServer(t, limit).Client, requests...) {
		if want := alone.Do(splitRequest(requests[i])); got.Status != want.Status || steady(string(got.Body)) != steady(want.Body) {
			t.Errorf("%.100s\n in a batch: %d %s\n      alone: %d %s", requests[i], got.Status, got.Body, want.Status, want.Body)
		}
	}
}

func TestAMalformedRequestSpoilsNoOther(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	good := `{"body":{"anonymous":true},"path":"/spaces/bob/visits","method":"post"}`
	for item, mention := range map[string]string{
		`7`: "must be a JSON object", `{}`: "path is required", `{"path":"spaces/bob/stats"}`: "start with /", `{"path":1}`: "path must be a string",
		`{"path":"/spaces/%zz/stats"}`: "percent", `{"path":"/spaces/bob/stats","headers":{}}`: "headers", `{"method":5,"path":"/"}`: "method",
		`{"path":"/spaces/bob/events"}`: "cannot be part of a batch", `{"method":"POST","path":"/batch","body":{"requests":[]}}`: "cannot be part",
	} {
		var answer struct{ Responses []response }
		s.Decode(s.Must(200, "POST", "/batch", `{"requests":[`+good+","+item+","+good+"]}"), &answer)
		if r := answer.Responses; r[0].Status != 201 || r[1].Status != 400 || r[2].Status != 201 || !strings.Contains(string(r[1].Body), mention) {
			t.Errorf("%s: got %d, %d %s, %d", item, r[0].Status, r[1].Status, r[1].Body, r[2].Status)
		}
	}
	s.expect(200, "POST", "/batch", `{"requests":[{"path":"/spaces/eve/stats?fields=unread","body":null},{"method":"PUT","path":"/spaces/eve/seen"}]}`,
		`{"responses":[{"status":200,"body":{"unread":0}},{"status":204}]}`)
}

func TestABatchPastALimitDoesNothing(t *testing.T) {
	t.Parallel()
	fake, c := newFake(t, nil)
	after := func(count int, request string) string {
		return batchOf(append([]string{"DELETE /spaces/bob"}, slices.Repeat([]string{request}, count)...)...)
	}
	visits := `POST /visits {"visits":[{}` + strings.Repeat(",{}", 999) + "]}"
	for body, mention := range map[string]string{
		after(1000, "GET /spaces/bob/stats"):               "more than 1000",
		after(201, "GET /spaces/bob/visitors?limit=100"):   "more than 20000",
		after(21, "GET /spaces?limit=1000"):                "more than 20000",
		after(28, "GET /spaces/bob/counts?step=hour"):      "more than 20000",
		after(21, visits):                                  "more than 20000",
		strings.TrimSuffix(after(1, "GET /spaces"), "]}"):  "JSON",
		strings.Replace(after(0, ""), "requests", "rq", 1): "unknown field",
		`{}`: "requests is required",
	} {
		expectProblem(c, 400, visit.Invalid, "POST", "/batch", body, mention)
	}
	expectProblem(c, 413, visit.TooLarge, "POST", "/batch", after(0, "")+strings.Repeat(" ", 4<<20), "4096 KiB")
	if calls := fake.calls.Load(); calls != 0 {
		t.Fatalf("refused batches reached the service %d times", calls)
	}
	c.Must(200, "POST", "/batch", after(999, "GET /spaces/bob/stats"))
	c.Must(200, "POST", "/batch", after(200, "GET /spaces/bob/visitors?limit=100"))
	if calls := fake.calls.Load(); calls != 2 {
		t.Fatalf("two batches reached the service %d times", calls)
	}
}

func TestIDsWithDotSegmentsCanBeRemovedButNotStored(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Visit("alice", "ann")
	const escaped = "..%2F..%2Falice"
	for _, r := range runBatch(s.Client,
		`POST /spaces/bob/visits {"visitor_id":"../../alice"}`, `POST /spaces/%2E/visits {"visitor_id":"ann"}`,
		"PUT /spaces/bob/blocks/"+escaped, `PATCH /visitors/.. {"name":"x"}`) {
		if r.Status != 400 || !strings.Contains(string(r.Body), "path segment") {
			t.Errorf("got %d %s", r.Status, r.Body)
		}
	}
	for _, r := range runBatch(s.Client, "DELETE /spaces/bob/visitors/"+escaped, "DELETE /spaces/bob/blocks/..", "DELETE /visitors/.", "DELETE /spaces/..") {
		if r.Status != 204 {
			t.Errorf("got %d %s", r.Status, r.Body)
		}
	}
	if ids := s.IDs("alice"); ids != "ann" {
		t.Errorf("alice's list is %q", ids)
	}
}
