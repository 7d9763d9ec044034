// Package client calls a Footprints server. It needs only the standard library.
//
// Every call takes a context and is retried while that is safe and the [Retry] policy allows.
// Calls made at the same time share one request; a [Batch] does so on purpose, and in order.
// A refusal is an [*Error], which errors.Is matches against [ErrRateLimited] and its kin.
package client

import (
	"context"
	"errors"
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
	base    string
	key     string
	retry   Retry
	http    *http.Client
	batcher *batcher // nil without automatic batching
}

// Option changes a default of New.
type Option func(*Client)

// WithKey sends a key of any kind, or a browser token, with every request.
func WithKey(key string) Option { return func(c *Client) { c.key = strings.TrimSpace(key) } }

// WithRetry replaces the default policy of 4 attempts and 5 seconds of waiting.
func WithRetry(policy Retry) Option { return func(c *Client) { c.retry = policy } }

// WithHTTPClient sends requests through h. A Timeout on h also ends event streams.
func WithHTTPClient(h *http.Client) Option { return func(c *Client) { c.http = h } }

// WithoutBatching gives each call an HTTP request of its own. Use it if your transport needs the values of each call's context.
func WithoutBatching() Option { return func(c *Client) { c.batcher = nil } }

// New makes a Client for the server at baseURL, such as http://127.0.0.1:8080 or unix:/run/footprints.sock. It does not connect.
func New(baseURL string, options ...Option) (*Client, error) {
	dialer := &net.Dialer{Timeout: 10 * time.Second}
	dial := dialer.DialContext
	path, isSocket := strings.CutPrefix(baseURL, "unix:")
	if isSocket && path != "" {
		baseURL = "http://localhost"
		dial = func(ctx context.Context, _, _ string) (net.Conn, error) { return dialer.DialContext(ctx, "unix", path) }
	}
	u, err := url.Parse(baseURL)
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Host == "" || strings.ContainsAny(baseURL, "?#") {
		return nil, errors.New("footprints: the base URL must look like http://127.0.0.1:8080, with no query, or like unix:/run/footprints.sock")
	}
	standard := newHTTPClient(dial)
	c := &Client{base: strings.TrimRight(baseURL, "/"), retry: Retry{Attempts: 4, MaxWait: 5 * time.Second}, http: standard}
	c.batcher = &batcher{client: c}
	for _, option := range options {
		option(c)
	}
	if isSocket && c.http != standard {
		return nil, errors.New("footprints: a client given to WithHTTPClient must dial the socket itself, with http://localhost as the base URL")
	}
	return c, nil
}

func newHTTPClient(dial func(ctx context.Context, network, address string) (net.Conn, error)) *http.Client {
	return &http.Client{
		// A redirected POST turns into a GET, whose success would pass for the write's.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{
			Proxy:                 http.ProxyFromEnvironment,
			DialContext:           dial,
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
