// Package client calls a Footprints server. It needs only the standard library.
//
// Every call takes a context and is retried while that is safe and the [Retry] policy allows.
// A refusal is an [*Error], which errors.Is matches against [ErrRateLimited] and its kin.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"
)

// idleConnections replaces net/http's 2, with which a busy caller would dial for most requests.
const idleConnections = 256

// Client is safe for concurrent use. Make one and keep it, since it holds the connections.
type Client struct {
	base  string
	key   string
	retry Retry
	http  *http.Client
}

// Option changes a default of New.
type Option func(*Client)

// WithKey sends a full, read or record key with every request.
func WithKey(key string) Option { return func(c *Client) { c.key = strings.TrimSpace(key) } }

// WithRetry replaces the default policy of 4 attempts and 5 seconds of waiting.
func WithRetry(policy Retry) Option { return func(c *Client) { c.retry = policy } }

// WithHTTPClient sends requests through h. A Timeout on h also ends event streams.
func WithHTTPClient(h *http.Client) Option { return func(c *Client) { c.http = h } }

// New makes a Client for the server at baseURL, such as http://127.0.0.1:8080. It does not connect.
func New(baseURL string, options ...Option) (*Client, error) {
	u, err := url.Parse(baseURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || strings.ContainsAny(baseURL, "?#") {
		return nil, errors.New("footprints: the base URL must look like http://127.0.0.1:8080, with no query")
	}
	c := &Client{base: strings.TrimRight(baseURL, "/"), retry: Retry{Attempts: 4, MaxWait: 5 * time.Second}, http: newHTTPClient()}
	for _, option := range options {
		option(c)
	}
	return c, nil
}

func newHTTPClient() *http.Client {
	return &http.Client{
		// A redirected POST turns into a GET, whose success would pass for the write's.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
			TLSHandshakeTimeout:   10 * time.Second,
			ResponseHeaderTimeout: time.Minute,
			ForceAttemptHTTP2:     true,
			MaxIdleConnsPerHost:   idleConnections,
			IdleConnTimeout:       90 * time.Second, // before the server closes its end
		},
	}
}

// Close drops the idle connections. The Client still works afterwards.
func (c *Client) Close() { c.http.CloseIdleConnections() }

type request struct {
	method, path string
	query        url.Values
	body         any
	invalid      error
}

// newRequest puts each id in place of a * in the route.
func newRequest(method, route string, ids ...string) request {
	r := request{method: method}
	for _, id := range ids {
		if id == "" {
			r.invalid = invalid("an id in " + route + " is empty")
		}
		// Dots are escaped too, as "." and ".." would be steps in the path.
		route = strings.Replace(route, "*", strings.ReplaceAll(url.PathEscape(id), ".", "%2E"), 1)
	}
	r.path = route
	return r
}

// with adds a query parameter, unless its value is empty.
func (r request) with(name, value string) request {
	if value != "" {
		if r.query == nil {
			r.query = url.Values{}
		}
		r.query.Set(name, value)
	}
	return r
}

// open makes one attempt, and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, r request) (io.ReadCloser, error) {
	req, err := c.prepare(ctx, r)
	if err != nil {
		return nil, err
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

func (c *Client) prepare(ctx context.Context, r request) (*http.Request, error) {
	if r.invalid != nil {
		return nil, r.invalid
	}
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, invalid(err.Error())
		}
	}
	address := c.base + r.path
	if r.query != nil {
		address += "?" + r.query.Encode()
	}
	req, err := http.NewRequestWithContext(ctx, r.method, address, bytes.NewReader(body))
	if err != nil {
		return nil, fmt.Errorf("footprints: %w", err)
	}
	if body != nil {
		req.Header.Set("Content-Type", "application/json")
	}
	if c.key != "" {
		req.Header.Set("Authorization", "Bearer "+c.key)
	}
	return req, nil
}

// once makes one attempt, and decodes the answer into answer unless that is nil.
func (c *Client) once(ctx context.Context, r request, answer any) error {
	body, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return connectionFailure(err)
	}
	if answer != nil {
		if err := json.Unmarshal(text, answer); err != nil {
			return &Error{Code: ErrUnexpected.Code, Detail: "the answer is not the JSON that was expected", cause: err}
		}
	}
	return nil
}

func (c *Client) call(ctx context.Context, r request, answer any) error {
	return c.retry.run(ctx, r.method != http.MethodGet, func() error { return c.once(ctx, r, answer) })
}

// stream retries until the answer has begun.
func (c *Client) stream(ctx context.Context, r request) (body io.ReadCloser, err error) {
	err = c.retry.run(ctx, false, func() (err error) {
		body, err = c.open(ctx, r)
		return err
	})
	return body, err
}

func get[T any](ctx context.Context, c *Client, r request) (T, error) {
	var answer T
	err := c.call(ctx, r, &answer)
	return answer, err
}
