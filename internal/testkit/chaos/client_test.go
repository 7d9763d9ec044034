package chaos

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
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

// call and response are one exchange, in the form that POST /batch has for them.
type call struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	Body   any    `json:"body,omitempty"`
}

type response struct {
	Status int
	Body   json.RawMessage
}

// exchange times one request. It gives a 503 if there was no connection, and a 504 if the connection broke.
func (c *client) exchange(op *history.Op, sent call) response {
	var payload []byte
	if sent.Body != nil {
		payload, _ = json.Marshal(sent.Body) // plain structs
	}
	req, _ := http.NewRequest(sent.Method, c.url+sent.Path, bytes.NewReader(payload))
	op.Call = c.now()
	resp, err := httpClient.Do(req)
	if err == nil {
		payload, err = io.ReadAll(resp.Body)
		_ = resp.Body.Close()
	}
	op.Return = c.now()
	if failure, ok := errors.AsType[*net.OpError](err); ok && failure.Op == "dial" {
		return response{Status: http.StatusServiceUnavailable}
	}
	if err != nil {
		return response{Status: http.StatusGatewayTimeout}
	}
	if resp.StatusCode < http.StatusInternalServerError {
		c.requests.Add(1)
	}
	if resp.StatusCode == http.StatusServiceUnavailable && resp.Header.Get("Retry-After") == "" {
		c.t.Errorf("%s %s: a 503 with no Retry-After", sent.Method, sent.Path)
	}
	return response{resp.StatusCode, payload}
}

// decode reads an outcome as far as the status tells it, and the body of one that is Done.
func (c *client) decode(sent call, got response, into any) history.Outcome {
	switch status := got.Status; {
	case status == http.StatusServiceUnavailable:
		return history.Refused
	case status == http.StatusNoContent,
		(status < 300 || status == http.StatusTooManyRequests) && json.Unmarshal(got.Body, into) == nil:
		return history.Done
	case status != http.StatusGatewayTimeout:
		c.t.Errorf("%s %s: %d: %s", sent.Method, sent.Path, status, got.Body)
	}
	return history.Unknown
}

// send makes one request by its own route, and reports whether the node served it.
func (c *client) send(r *request) (served bool) {
	if r.Backfill {
		return c.sendVisits([]*request{r})
	}
	sent := r.call()
	return c.conclude(r, sent, c.exchange(&r.Op, sent))
}

// sendBatch makes requests through POST /batch, where a read must show a visit to its space that comes before it.
func (c *client) sendBatch(batch []*request) (served bool) {
	calls := make([]call, len(batch))
	for i, r := range batch {
		calls[i] = r.call()
	}
	var (
		whole  history.Op
		answer struct{ Responses []response }
	)
	sent := call{"POST", "/batch", map[string]any{"requests": calls}}
	got := c.exchange(&whole, sent)
	if c.decode(sent, got, &answer) == history.Done && len(answer.Responses) != len(batch) {
		c.t.Errorf("a batch of %d has %d responses", len(batch), len(answer.Responses))
	}
	recorded := map[string]int64{}
	for i, r := range batch {
		if i < len(answer.Responses) {
			got = answer.Responses[i]
		}
		r.Call, r.Return = whole.Call, whole.Return
		if r.Kind.IsRead() {
			r.Follows = recorded[r.Space]
		}
		served = c.conclude(r, calls[i], got) || served
		if r.Kind == history.Visit && r.Outcome == history.Done {
			recorded[r.Space] = r.Write
		}
	}
	return served
}

// sendVisits posts visits through POST /visits.
func (c *client) sendVisits(batch []*request) (served bool) {
	visits := make([]visitBody, len(batch))
	for i, r := range batch {
		visits[i] = r.visitBody()
		visits[i].Space = r.Space
	}
	var (
		whole  history.Op
		answer struct{ Results []visitResult }
	)
	sent := call{"POST", "/visits", map[string]any{"visits": visits, "backfill": batch[0].Backfill}}
	outcome := c.decode(sent, c.exchange(&whole, sent), &answer)
	results := make([]visitResult, len(batch))
	copy(results, answer.Results)
	for i, r := range batch {
		r.Call, r.Return, r.Outcome = whole.Call, whole.Return, outcome
		c.readVisit(r, results[i])
		served = c.record(r) || served
	}
	return served
}

// readPages follows a list's cursors, and records each page as a read of its own.
func (c *client) readPages(s *space, limit, pages int, counts bool) (served bool) {
	for r := pageOf(s, limit, counts); pages > 0; pages-- {
		if served = c.send(r); !served || !r.Reading.More {
			break
		}
	}
	return served
}
