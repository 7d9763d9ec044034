package api_test

import (
	"bufio"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/go-chi/chi/v5"

	"footprints/api"
	"footprints/internal/testkit/apitest"
	"footprints/internal/visit"
)

const annsVisit = `{"visitor_id":"ann"}`

// allowed names, for every route, the keys and scopes that may use it. Ids in the paths are the token's own.
// "*" is a route that needs no key.
var allowed = map[string]struct{ body, callers string }{
	"POST /spaces/{id}/visits":               {`{"anonymous":true}`, "full app record scope:record"},
	"POST /visits":                           {`{"visits":[{"space_id":"eve","visitor_id":"bob"}]}`, "full app record"},
	"POST /batch":                            {`{"requests":[]}`, "full app read record scope:badge scope:read scope:manage scope:record scope:none"},
	"GET /spaces/{id}/stats":                 {"", "full app read scope:badge scope:read"},
	"GET /spaces/{id}/counts":                {"", "full app read scope:badge scope:read"},
	"GET /spaces/{id}/visitors":              {"", "full app read scope:read"},
	"GET /spaces/{id}/visitors/{visitor}":    {"", "full app read scope:read"},
	"GET /spaces/{id}/events":                {"", "full app read scope:read"},
	"GET /spaces/{id}/blocks":                {"", "full app read scope:manage"},
	"GET /spaces":                            {"", "full app read"},
	"GET /visitors/{id}":                     {"", "full app read"},
	"GET /visitors/{id}/spaces":              {"", "full app read"},
	"GET /visitors/{id}/export":              {"", "full read"},
	"PUT /spaces/{id}/seen":                  {"", "full app scope:manage"},
	"DELETE /spaces/{id}/visitors/{visitor}": {"", "full app scope:manage"},
	"PUT /spaces/{id}/blocks/{visitor}":      {"", "full app scope:manage"},
	"DELETE /spaces/{id}/blocks/{visitor}":   {"", "full app scope:manage"},
	"PATCH /visitors/{id}":                   {`{"name":"Bob"}`, "full app"},
	"DELETE /visitors/{id}":                  {"", "full"},
	"DELETE /spaces/{id}":                    {"", "full"},
	"GET /status":                            {"", "full app read"},
	"GET /metrics":                           {"", "full app read"},
	"GET /healthz":                           {"", "*"},
	"GET /readyz":                            {"", "*"},
	"GET /openapi.json":                      {"", "*"},
	"GET /widget.js":                         {"", "*"},
	"GET /":                                  {"", "*"},
	"GET /console/{file}":                    {"", "*"},
}

var unbatched = []string{"/batch", "/spaces/{id}/events", "/visitors/{id}/export", "/status", "/metrics"}

func withAllKeys(c *testConfig) {
	c.api.Keys = api.Keys{
		Full: []string{"old", "full"}, App: []string{"app"}, Read: []string{"read"}, Record: []string{"record"},
		TokenSecrets: []string{"the secret before the last rotation", tokenSecret},
	}
}

func as(c apitest.Client, bearer string) apitest.Client {
	return c.With("Authorization", "Bearer "+bearer)
}

// statusOf does not wait for the body, which a stream never ends.
func statusOf(c apitest.Client, method, path, body string) int {
	response := begin(c, method, path, body)
	defer response.Body.Close()
	return response.StatusCode
}

func TestEveryRouteAgainstEveryKeyAndScope(t *testing.T) {
	t.Parallel()
	s := newServer(t, withAllKeys)
	bearers := map[string]string{"full": "full", "app": "app", "read": "read", "record": "record"}
	for _, scope := range []string{"badge", "read", "manage", "record", "none"} {
		bearers["scope:"+scope] = tokenFor("bob", scope)
	}
	stranger := as(s.Client, tokenFor("mallory", "badge read manage"))

	must(t, chi.Walk(s.handler.Router(), func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		rule, known := allowed[strings.Replace(method, "HEAD", "GET", 1)+" "+pattern]
		if !known {
			return fmt.Errorf("say who may use %s %s", method, pattern)
		}
		path := strings.NewReplacer("{id}", "bob", "{visitor}", "ann", "{file}", "icon.svg").Replace(pattern)
		check := func(name string, c apitest.Client, may bool) {
			alone := statusOf(c, method, path, rule.body)
			if may && alone >= 300 || !may && alone != 403 {
				t.Errorf("%s %s got %d with %s", method, path, alone, name)
			}
			want := alone
			if rule.callers == "*" || slices.Contains(unbatched, pattern) {
				want = 400
			}
			if batched := runBatch(c, method+" "+path+" "+rule.body)[0].Status; batched != want {
				t.Errorf("%s %s got %d in a batch with %s, want %d", method, path, batched, name, want)
			}
		}
		for name, bearer := range bearers {
			check(name, as(s.Client, bearer), rule.callers == "*" || slices.Contains(strings.Fields(rule.callers), name))
		}
		check("another member's token", stranger, rule.callers == "*" || pattern == "/batch")

		for _, header := range []string{"", "Bearer", "Bearer ful", "Basic full", "full", "Bearer a.b.c"} {
			if status := statusOf(s.With("Authorization", header), method, path, rule.body); (status == 401) != (rule.callers != "*") {
				t.Errorf("%s %s got %d with the header %q", method, path, status, header)
			}
		}
		return nil
	}))
}

func TestOptionsThatNeedMoreThanTheirRoute(t *testing.T) {
	t.Parallel()
	s := newServer(t, withAllKeys)
	for _, key := range []string{"app", "record"} {
		expectProblem(as(s.Client, key), 403, visit.Forbidden, "POST", "/visits", `{"visits":[],"backfill":true}`, "key")
	}
	expectProblem(as(s.Client, "record"), 403, visit.Forbidden, "POST", bobsVisits+"?include=unread", annsVisit, "key")
	expectProblem(as(s.Client, "read"), 403, visit.Forbidden, "POST", bobsVisits, "not JSON", "key")
	if total := as(s.Client, "old").With("Host", "example.com").Stats("bob").Total; total != 0 {
		t.Errorf("%d refused visits were recorded", total)
	}
}

func TestStatusSaysWhatTheKeyMayDo(t *testing.T) {
	t.Parallel()
	s := newServer(t, withAllKeys)
	for key, want := range map[string]string{"full": "read record change export erase backfill", "app": "read record change", "read": "read export"} {
		var status struct{ Access []string }
		if as(s.Client, key).Get("/status", &status); strings.Join(status.Access, " ") != want {
			t.Errorf("the %s key may %v", key, status.Access)
		}
	}
}

func TestWithoutKeysAProxyIsRefusedButItsProbesAreNot(t *testing.T) {
	t.Parallel()
	s := newServer(t, nil)
	for _, header := range []string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Proto", "X-Real-IP"} {
		proxied := s.With(header, "127.0.0.1")
		expectProblem(proxied, 403, visit.Forbidden, "GET", "/spaces/bob/visitors", "", "proxy")
		expectProblem(proxied, 403, visit.Forbidden, "POST", "/batch", `{"requests":[]}`, "proxy")
		proxied.With("Host", "example.com").Must(200, "GET", "/readyz", "")
	}
	for path, want := range map[string]string{"/spaces/bob/visitors": " 403 ", "/status": " 403 ", "/healthz": " 200 ", "/readyz": " 200 "} {
		conn := dial(s.Client, "GET "+path+" HTTP/1.0\r\nHost: 127.0.0.1\r\n\r\n")
		if line, _ := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(line, want) {
			t.Errorf("%s over HTTP/1.0 got %q", path, line)
		}
	}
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
	runBatch(s.Client, "GET /spaces/secret-space/stats", "secret /secret-path")
	text := s.Must(200, "GET", "/metrics", "").Body
	for _, line := range []string{
		`footprints_http_requests_total{method="POST",route="/spaces/{id}/visits",status="201"} 1`,
		`footprints_http_batched_requests_total{method="GET",route="/spaces/{id}/stats",status="200"} 1`,
		`footprints_visits_refused_total{reason="self"} 1`, "footprints_active_spaces 1", "footprints_unowned_partitions 0",
	} {
		if !strings.Contains(text, line+"\n") || strings.Contains(text, "secret") {
			t.Fatalf("want %s and no ids in:\n%s", line, text)
		}
	}
}
