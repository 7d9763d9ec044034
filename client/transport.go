package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// open makes one attempt, and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	if r.invalid != nil {
		return nil, r.invalid
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.base+r.path+r.query, bytes.NewReader(r.body))
	if err != nil {
		return nil, fmt.Errorf("footprints: %w", err)
	}
	if r.body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.key != "" {
		req.Header.Set("Authorization", "Bearer "+c.key)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, connectionFailure(err)
	}
	if resp.StatusCode >= http.StatusMultipleChoices {
		defer resp.Body.Close()
		return nil, readProblem(resp)
	}
	return resp.Body, nil
}

// stream retries until the answer has begun.
func (c *Client) stream(ctx context.Context, r request) (body io.ReadCloser, err error) {
	err = c.retry.run(ctx, readOnly, func() (err error) {
		body, err = c.open(ctx, r)
		return err
	})
	return body, err
}

// sendDirect makes one attempt at the request's own URL, and reads the whole answer.
func (c *Client) sendDirect(ctx context.Context, r request) ([]byte, error) {
	body, err := c.open(ctx, r)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return nil, connectionFailure(err)
	}
	return text, nil
}

func (c *Client) sendAndDecode(ctx context.Context, r request, answer any) error {
	body, err := c.sendDirect(ctx, r)
	if err != nil {
		return err
	}
	return decode(body, answer)
}

// sendAlone makes one attempt at one request. A path that could be rewritten on its way travels in the body of a batch.
func (c *Client) sendAlone(ctx context.Context, r request) ([]byte, error) {
	if r.safeInURL() {
		return c.sendDirect(ctx, r)
	}
	responses, err := c.sendBatch(ctx, []request{r})
	if err != nil {
		return nil, err
	}
	return responses[0].outcome()
}

// response is the answer to one request of a batch.
type response struct {
	Status int
	Body   json.RawMessage
}

func (r response) outcome() ([]byte, error) {
	if r.Status >= http.StatusMultipleChoices {
		return nil, parseProblem(r.Status, r.Body)
	}
	return r.Body, nil
}

// sendBatch makes one attempt at POST /batch.
func (c *Client) sendBatch(ctx context.Context, requests []request) ([]response, error) {
	type item struct {
		Method string          `json:"method"`
		Path   string          `json:"path"`
		Body   json.RawMessage `json:"body,omitempty"`
	}
	items := make([]item, len(requests))
	for i, r := range requests {
		items[i] = item{r.method, r.path + r.query, r.body}
	}
	var answer struct{ Responses []response }
	if err := c.sendAndDecode(ctx, newRequest(http.MethodPost, "/batch").withBody(map[string][]item{"requests": items}), &answer); err != nil {
		return nil, err
	}
	if len(answer.Responses) != len(requests) {
		return nil, unexpected("the answer does not hold one response for each request", nil)
	}
	return answer.Responses, nil
}
