package api_test

import (
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"footprints/api"
	"footprints/internal/testkit/apitest"
	"footprints/internal/visit"
)

const annsVisit = `{"visitor_id":"ann"}`

func TestEachKeyCanDoOnlyItsPart(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(c *testConfig) {
		c.api.Keys = api.Keys{Full: []string{"old", "new"}, Read: []string{"read"}, Record: []string{"record"}}
	})
	for _, route := range []struct{ method, path, body, allowed string }{
		{"POST", bobsVisits, annsVisit, "record"},
		{"POST", "/visits", `{"visits":[]}`, "record"},
		{"POST", "/visits", `{"visits":[],"backfill":true}`, ""},
		{"GET", "/spaces/bob/visitors", "", "read"},
		{"GET", "/visitors/ann/export", "", "read"},
		{"GET", "/status", "", "read"},
		{"GET", "/metrics", "", "read"},
		{"PUT", "/spaces/bob/seen", "", ""},
		{"PUT", "/spaces/bob/blocks/eve", "", ""},
		{"DELETE", "/visitors/ann", "", ""},
		{"DELETE", "/spaces/bob", "", ""},
	} {
		for _, header := range []string{"", "Bearer", "Bearer ol", "Basic old", "old"} {
			expectProblem(s.With("Authorization", header), 401, visit.Unauthorized, route.method, route.path, route.body, "Authorization")
		}
		for _, key := range []string{"old", "new", "read", "record"} {
			c := s.With("Authorization", "bearer "+key).With("Host", "example.com")
			if key != "old" && key != "new" && key != route.allowed {
				expectProblem(c, 403, visit.Forbidden, route.method, route.path, route.body, "key")
			} else if answer := c.Do(route.method, route.path, route.body); answer.Status > 299 {
				t.Errorf("%s %s with the key %s: %d %s", route.method, route.path, key, answer.Status, answer.Body)
			}
		}
	}
	s.Must(200, "GET", "/healthz", "")
	s.Must(200, "HEAD", "/readyz?probe=1", "")
}

func TestWithoutKeysBrowsersAreNotTrusted(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	for _, host := range []string{"example.com", "127.0.0.1.example.com:8080", "0.0.0.0:8080"} {
		expectProblem(s.With("Host", host), 403, visit.Forbidden, "GET", "/spaces/bob/visitors", "", "Host")
	}
	for _, c := range []apitest.Client{s.With("Origin", "https://example.com"), s.With("Origin", "null"), s.With("Sec-Fetch-Site", "same-site")} {
		expectProblem(c, 403, visit.Forbidden, "POST", bobsVisits, annsVisit, "Origin")
	}
	for _, c := range []apitest.Client{s.With("Origin", s.URL), s.With("Host", "localhost:8080"), s.With("Host", "[::1]")} {
		c.Must(201, "POST", bobsVisits, annsVisit)
	}
}

func TestWorkPastTheBoundIsRefused(t *testing.T) {
	t.Parallel()
	s := newServer(t, func(c *testConfig) { c.api.MaxWorkBytes = 64 << 10 })
	big := `{"visits":[` + strings.Repeat(`{"space_id":"bob","anonymous":true},`, 500) + `{}]}`
	if answer := s.Must(503, "POST", "/visits", big); answer.Header.Get("Retry-After") != "1" || s.Stats("bob").Total != 0 {
		t.Fatalf("got %v, and %+v", answer.Header, s.Stats("bob"))
	}
	s.Visit("bob", "ann")
}

func TestMetricsHoldNoIDs(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	s.Visit("secret-space", "secret-visitor")
	s.Must(200, "POST", "/spaces/secret-space/visits", `{"visitor_id":"secret-space"}`)
	s.Must(404, "GET", "/secret-path", "")
	text := s.Must(200, "GET", "/metrics", "").Body
	for _, line := range []string{
		`footprints_http_requests_total{method="POST",route="/spaces/{id}/visits",status="201"} 1`,
		`footprints_visits_refused_total{reason="self"} 1`, "footprints_active_spaces 1", "footprints_unowned_partitions 0",
	} {
		if !strings.Contains(text, line+"\n") || strings.Contains(text, "secret") {
			t.Fatalf("want %s and no ids in:\n%s", line, text)
		}
	}
}

func TestAFullPortDropsItsStalestConnection(t *testing.T) {
	t.Parallel()
	listener, err := api.Listen("127.0.0.1:0", 3)
	must(t, err)
	server := &http.Server{Handler: http.NotFoundHandler(), ReadHeaderTimeout: 1 << 40}
	go func() { _ = server.Serve(listener) }()
	defer func() { _ = server.Close() }()
	var idle []net.Conn
	for range 3 {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
		must(t, err)
		defer func() { _ = conn.Close() }()
		idle = append(idle, conn)
	}
	apitest.New(t, "http://"+listener.Addr().String()).Must(404, "GET", "/", "")
	if _, err := idle[0].Read(make([]byte, 1)); err != io.EOF { //nolint:errorlint // as the interface promises
		t.Fatalf("the oldest idle connection: %v", err)
	}
}
