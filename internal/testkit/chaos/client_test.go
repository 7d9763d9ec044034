package chaos

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"
	"time"

	"footprints/internal/testkit/chaos/history"
)

// httpClient never gives up on a node that may still act on the request.
var httpClient = &http.Client{Timeout: 3 * time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

// client talks to one node, and repeats nothing by itself.
type client struct {
	*traffic
	url string
}

// call times one request, and reads its outcome as far as the status tells it.
func (c *client) call(op *history.Op, method, path string, body, answer any) {
	var payload []byte
	if body != nil {
		payload, _ = json.Marshal(body) // plain structs
	}
	req, _ := http.NewRequest(method, c.url+path, bytes.NewReader(payload))
	op.Call = c.now()
	resp, err := httpClient.Do(req)
	if err == nil {
		payload, err = io.ReadAll(resp.Body)
		_ = resp.Body.Close()
	}
	op.Return, op.Outcome = c.now(), history.Unknown
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		op.Outcome = history.Refused
	}
	switch {
	case err != nil, resp.StatusCode == http.StatusGatewayTimeout:
	case resp.StatusCode == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") != "":
		op.Outcome = history.Refused
	case resp.StatusCode == http.StatusNoContent,
		(resp.StatusCode < 300 || resp.StatusCode == http.StatusTooManyRequests) && json.Unmarshal(payload, answer) == nil:
		op.Outcome = history.Done
		c.requests.Add(1)
	default:
		c.t.Errorf("%s %s: %s: %s", method, path, resp.Status, payload)
	}
}

type visitBody struct {
	Space     string `json:"space_id,omitempty"`
	Visitor   string `json:"visitor_id"`
	Name      string `json:"visitor_name"`
	Date      int64  `json:"visited_at,omitempty"`
	Anonymous bool   `json:"anonymous,omitempty"`
	Key       string `json:"visit_id,omitempty"`
}

func (r *request) body() visitBody {
	number := strconv.FormatInt(r.Write, 10)
	b := visitBody{Visitor: r.Visitor, Name: namePrefix + number, Date: r.Date}
	if r.Visitor == "" {
		b.Visitor, b.Name, b.Anonymous = anonymousIDs[int(r.Write)%len(anonymousIDs)], anonymousPrefix+number, true
	}
	if r.keyed {
		b.Key = number
	}
	return b
}

type visitResult struct {
	Recorded      bool
	Reason, Scope string
	At            int64 `json:"visited_at"`
}

var outcomes = map[visitResult]history.Outcome{
	{Recorded: true}: history.Done, {Reason: "duplicate"}: history.Duplicate, {Reason: "blocked"}: history.Blocked,
	{Reason: "erased"}: history.Erased, {Scope: "space"}: history.SpaceLimited, {Scope: "visitor"}: history.VisitorLimited,
	{Reason: "unavailable"}: history.Refused, {Reason: "unknown"}: history.Unknown,
}

func (c *client) recordVisit(r request, result visitResult) (served bool) {
	if r.Outcome == history.Done {
		r.At, result.At = result.At, 0
		if result.Reason == "rate_limited" {
			result.Reason = ""
		}
		var known bool
		if r.Outcome, known = outcomes[result]; !known {
			c.t.Errorf("%s was answered %+v", &r.Op, result)
		}
	}
	return c.record(r)
}

func (c *client) send(r request) (served bool) {
	space := "/spaces/" + r.Space
	switch r.Kind {
	case history.Visit:
		if r.Backfill {
			return c.sendBatch([]request{r})
		}
		var result visitResult
		c.call(&r.Op, "POST", space+"/visits", r.body(), &result)
		return c.recordVisit(r, result)
	case history.Seen:
		c.call(&r.Op, "PUT", space+"/seen", map[string]int64{"until": r.Date}, nil)
	case history.Remove:
		c.call(&r.Op, "DELETE", space+"/visitors/"+r.Visitor, nil, nil)
	case history.Block:
		c.call(&r.Op, "PUT", space+"/blocks/"+r.Visitor, nil, nil)
	case history.Unblock:
		c.call(&r.Op, "DELETE", space+"/blocks/"+r.Visitor, nil, nil)
	case history.EraseVisitor:
		c.call(&r.Op, "DELETE", "/visitors/"+r.Visitor, nil, nil)
	default:
		c.call(&r.Op, "DELETE", space, nil, nil)
	}
	return c.record(r)
}

func (c *client) sendBatch(batch []request) (served bool) {
	visits := make([]visitBody, len(batch))
	for i := range batch {
		visits[i] = batch[i].body()
		visits[i].Space = batch[i].Space
	}
	var (
		whole  history.Op
		answer struct{ Results []visitResult }
	)
	c.call(&whole, "POST", "/visits", map[string]any{"visits": visits, "backfill": batch[0].Backfill}, &answer)
	results := make([]visitResult, len(batch))
	copy(results, answer.Results)
	for i, r := range batch {
		r.Call, r.Return, r.Outcome = whole.Call, whole.Return, whole.Outcome
		served = c.recordVisit(r, results[i]) || served
	}
	return served
}

// readPages follows a list's cursors, and records each page as a read of its own.
func (c *client) readPages(s *space, limit, pages int, counts bool) (served bool) {
	path := fmt.Sprintf("/spaces/%s/visitors?limit=%d", s.id, limit)
	if counts {
		path += "&include=visit_count"
	}
	for cursor, after := "", int64(0); pages > 0; pages-- {
		var answer struct {
			Visitors []struct {
				ID    string `json:"visitor_id"`
				Name  string `json:"visitor_name"`
				At    int64  `json:"visited_at"`
				Count int64  `json:"visit_count"`
				New   bool
			}
			Next string `json:"next_cursor"`
		}
		op := history.Op{Kind: history.Page, Space: s.id}
		c.call(&op, "GET", path+cursor, nil, &answer)
		op.Reading = &history.Reading{After: after, More: answer.Next != "", Entries: make([]history.Entry, len(answer.Visitors))}
		for i, v := range answer.Visitors {
			write, _ := strconv.ParseInt(strings.TrimPrefix(v.Name, namePrefix), 10, 64) // the checker reports a name that nobody sent
			op.Reading.Entries[i], after = history.Entry{Visitor: v.ID, Write: write, At: v.At, Count: v.Count, New: v.New}, v.At
			if counts && v.Count < 1 {
				c.t.Errorf("%s lists %+v with no visits", s.id, v)
			}
		}
		if served = c.record(request{Op: op}); !served || answer.Next == "" {
			break
		}
		cursor = "&cursor=" + answer.Next
	}
	return served
}

func (c *client) readTotals(kind history.Kind, s *space) (served bool) {
	path := "/stats"
	if kind == history.Counts {
		path = fmt.Sprintf("/counts?step=hour&from=%d&to=%d", c.began.Add(-2*time.Hour).Unix(), c.began.Add(2*time.Hour).Unix())
	}
	var answer struct {
		Counted   int64 `json:"total"`
		Total     int64 `json:"total_visits"`
		Anonymous int64 `json:"anonymous_visits"`
		Unique    int64 `json:"unique_visitors"`
		SeenAt    int64 `json:"seen_at"`
	}
	op := history.Op{Kind: kind, Space: s.id}
	c.call(&op, "GET", "/spaces/"+s.id+path, nil, &answer)
	op.Reading = &history.Reading{Total: answer.Total + answer.Counted, Anonymous: answer.Anonymous, Unique: answer.Unique, SeenAt: answer.SeenAt}
	return c.record(request{Op: op})
}
