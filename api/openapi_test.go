package api_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/go-chi/chi/v5"

	"footprints/internal/testkit/apitest"
)

// contract checks a server's traffic against the document that it serves.
type contract struct {
	*testing.T
	server *testServer
	doc    *openapi3.T
	met    map[string]bool // "METHOD pattern status"
}

func newContract(t *testing.T, adjust func(*testConfig)) *contract {
	server := newServer(t, func(c *testConfig) {
		withAllKeys(c)
		adjust(c)
	})
	var tree any
	server.Get("/openapi.json", &tree)
	closeObjects(tree)
	doc, err := openapi3.NewLoader().LoadFromData([]byte(apitest.JSON(tree)))
	must(t, err)
	must(t, doc.Validate(t.Context()))
	return &contract{T: t, server: server, doc: doc, met: map[string]bool{}}
}

// closeObjects makes an undocumented field fail the test. The document leaves answers open, so that they can grow.
func closeObjects(tree any) {
	if object, ok := tree.(map[string]any); ok {
		if object["properties"] != nil {
			object["additionalProperties"] = false
		}
		for _, child := range object {
			closeObjects(child)
		}
	}
}

// check sends a request that is written as "METHOD path body".
func (c *contract) check(key string, status int, request string) apitest.Answer {
	c.Helper()
	method, path, body := splitRequest(request)
	answer := c.server.With("Authorization", "Bearer "+key).Must(status, method, path, body)
	c.validate(method, path, body, answer)
	return answer
}

// validate also requires the document and the server to agree on which requests are invalid.
func (c *contract) validate(method, path, body string, answer apitest.Answer) {
	c.Helper()
	r := httptest.NewRequest(method, path, strings.NewReader(body))
	if body != "" {
		r.Header.Set("Content-Type", "application/json")
	}
	match := chi.NewRouteContext()
	pattern := c.server.handler.Router().Find(match, method, r.URL.EscapedPath())
	item := c.doc.Paths.Value(pattern)
	input := &openapi3filter.RequestValidationInput{
		Request: r, PathParams: map[string]string{},
		Route:   &routers.Route{Spec: c.doc, Path: pattern, PathItem: item, Method: method, Operation: item.GetOperation(method)},
		Options: &openapi3filter.Options{IncludeResponseStatus: true, AuthenticationFunc: openapi3filter.NoopAuthenticationFunc},
	}
	for i, name := range match.URLParams.Keys {
		input.PathParams[name], _ = url.PathUnescape(match.URLParams.Values[i])
	}
	err := openapi3filter.ValidateRequest(c.Context(), input)
	if refused := answer.Status == 400 || answer.Status == 413; refused != (err != nil) && !strings.Contains(answer.Body, `"reason":"invalid"`) {
		c.Errorf("%s %.80s %.80s got %d, but the validator says: %v", method, path, body, answer.Status, err)
	}
	if err := openapi3filter.ValidateResponse(c.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: input, Status: answer.Status, Header: answer.Header, Body: io.NopCloser(strings.NewReader(answer.Body)), Options: input.Options,
	}); err != nil {
		c.Errorf("the answer to %s %.80s: %v", method, path, err)
	}
	c.met[fmt.Sprint(method, " ", pattern, " ", answer.Status)] = true
}

func (c *contract) matches(schema, text string) {
	c.Helper()
	var value any
	must(c, json.Unmarshal([]byte(text), &value))
	must(c, c.doc.Components.Schemas[schema].Value.VisitJSON(value, openapi3.EnableJSONSchema2020()))
}

// each passes every operation, with a request for it whose ids are all id.
func (c *contract) each(id string, do func(route, request string, operation *openapi3.Operation)) {
	fill := strings.NewReplacer("{id}", id, "{visitor}", id, "{file}", "icon.svg")
	for pattern, item := range c.doc.Paths.Map() {
		for method, operation := range item.Operations() {
			request := method + " " + fill.Replace(pattern)
			if operation.RequestBody != nil {
				request += " " + apitest.JSON(operation.RequestBody.Value.Content.Get("application/json").Example)
			}
			do(method+" "+pattern, request, operation)
		}
	}
}

func TestOpenAPI(t *testing.T) {
	for _, kind := range []string{"text/html", "text/javascript", "image/svg+xml", "text/event-stream"} {
		openapi3filter.RegisterBodyDecoder(kind, openapi3filter.PlainBodyDecoder)
	}
	c := newContract(t, func(c *testConfig) { c.node.VisitorLimit = 2 })
	c.checkRoutes()
	c.checkTraffic()
	c.checkRefusals()

	overloaded := newContract(t, func(c *testConfig) { c.api.MaxWorkBytes = 0 })
	overloaded.server.handler.BeginLeaving()
	overloaded.each("bob", func(route, request string, operation *openapi3.Operation) {
		if operation.Tags[0] != "operating" || route == "GET /readyz" {
			overloaded.check("full", 503, request)
		}
	})

	unlimited := newContract(t, func(c *testConfig) { c.node.SpaceLimit = 0 })
	unlimited.check("full", 201, `POST /spaces/bob/visits {"visitor_id":"ann"}`)
	unlimited.check("full", 200, "GET /spaces/bob/stats")

	// Every documented status must have been met, but for the server's own faults and a keyless server's 403.
	c.each("", func(route, _ string, operation *openapi3.Operation) {
		for status := range operation.Responses.Map() {
			if !c.met[route+" "+status] && status < "500" && (status != "403" || operation.Security == nil && route != "POST /batch") {
				t.Errorf("no request got %s from %s", status, route)
			}
		}
	})
}

func (c *contract) checkRoutes() {
	served, described := map[string]bool{}, map[string]bool{}
	must(c, chi.Walk(c.server.handler.Router(), func(method, pattern string, _ http.Handler, _ ...func(http.Handler) http.Handler) error {
		served[strings.Replace(method, "HEAD", "GET", 1)+" "+pattern] = true
		return nil
	}))
	c.each("bob", func(route, request string, operation *openapi3.Operation) {
		described[route] = true
		if operation.Tags[0] == "operating" {
			return
		}
		// The refusal of an unknown parameter lists those that the route takes.
		var names []string
		for _, p := range operation.Parameters {
			if p.Value.In == "query" {
				names = append(names, p.Value.Name)
			}
		}
		if names == nil {
			names = []string{"none"}
		}
		parts := strings.Fields(request)
		answer := c.server.With("Authorization", "Bearer full").Must(400, parts[0], parts[1]+"?unheard_of=1", "")
		if !strings.Contains(answer.Body, "takes "+strings.Join(names, ", ")+`"`) {
			c.Errorf("%s is described with the parameters %v, but answers %s", route, names, answer.Body)
		}
	})
	if !maps.Equal(served, described) {
		c.Fatalf("served:    %q\ndescribed: %q", slices.Sorted(maps.Keys(served)), slices.Sorted(maps.Keys(described)))
	}
}

func (c *contract) checkTraffic() {
	r, err := http.NewRequestWithContext(c.Context(), http.MethodGet, c.server.URL+"/spaces/bob/events", nil)
	must(c, err)
	r.Header.Set("Authorization", "Bearer read")
	stream, err := http.DefaultClient.Do(r)
	must(c, err)
	defer stream.Body.Close()

	for _, step := range []struct {
		status  int
		request string
	}{
		{200, "GET /spaces/bob/stats"},
		{201, `POST /spaces/bob/visits {"visitor_id":"ann","visitor_name":"Ann","visit_id":"first"}`},
		{200, `POST /spaces/bob/visits {"visitor_id":"ann","visit_id":"first"}`},
		{201, `POST /spaces/bob/visits {"anonymous":true,"visited_at":"2026-03-07T10:00:00+08:00"}`},
		{201, `POST /spaces/bob/visits {"visitor_id":"ann"}`},
		{429, `POST /spaces/bob/visits {"visitor_id":"ann"}`},
		{201, `POST /spaces/bob/visits {"visitor_id":42,"visited_at":1772970000.5}`},
		{200, `POST /visits {"visits":[{"space_id":"bob","visitor_id":"ann"},{"space_id":"bob","visitor_id":"bob"},{"space_id":7}]}`},
		{200, `POST /visits {"backfill":true,"visits":[{"space_id":"a/b","visitor_id":"bob","visitor_name":"Bob"},{"space_id":7,"visitor_id":"bob"}]}`},
		{204, "PUT /spaces/bob/seen"},
		{204, `PUT /spaces/bob/seen {"until":1772971200000}`},
		{204, "PUT /spaces/bob/blocks/cal"},
		{204, "PUT /spaces/bob/blocks/dee"},
		{204, "PUT /spaces/cal/blocks/bob"},
		{204, `PATCH /visitors/ann {"name":"Ann Lee","data":{"avatar":"https://example.com/ann.jpg"},"state":null}`},
		{201, `POST /spaces/bob/visits?include=unread {"visitor_id":"eve","source":"search"}`},
		{200, "GET /visitors/ann"},
		{200, "GET /visitors/bob/export"},
		{200, "GET /spaces?unread=true&visited_since=1772900000&limit=1"},
		{200, "GET /spaces/bob/visitors/ann"},
		{200, "GET /spaces/bob/visitors/nobody"},
		{200, "GET /spaces/bob/visitors?include=mutual"},
		{200, "GET /spaces/bob/stats?fields=unread,seen_at"},
		{200, "GET /spaces/bob/counts?step=month&include=visitors"},
		{200, "POST /batch " + batchOf("GET /spaces/bob/stats", "PUT /spaces/bob/seen", "GET /nowhere")},
		{200, "GET /visitors/bob/spaces?limit=1"},
		{200, "GET /spaces/bob/blocks?limit=1"},
		{200, "GET /spaces/a%2Fb/visitors"},
		{200, "GET /spaces/bob/visitors?limit=1&since=1772900000&include=visit_count,stats&tz=Asia/Kathmandu"},
		{200, "GET /spaces/bob/counts?from=2026-03-07T00:00:00Z&to=1772971200001&step=hour&tz=America/New_York"},
		{204, "DELETE /spaces/bob/blocks/cal"},
		{204, "DELETE /spaces/bob/visitors/ann"},
		{204, "DELETE /visitors/42"},
		{204, "DELETE /spaces/bob"},
		{200, "GET /status"},
		{200, "GET /metrics"},
	} {
		c.check("full", step.status, step.request)
	}

	c.check(tokenFor("fay", "record"), 204, `POST /spaces/bob/visits {"source":"search"}`)

	var text strings.Builder
	schema := ""
	for lines := bufio.NewScanner(stream.Body); lines.Scan(); {
		fmt.Fprintln(&text, lines.Text())
		field, value, _ := strings.Cut(lines.Text(), ": ")
		switch field {
		case "event":
			schema = map[string]string{"visit": "VisitEvent", "removed": "RemovedEvent"}[value]
		case "data":
			if c.matches(schema, value); schema == "RemovedEvent" {
				c.validate("GET", "/spaces/bob/events", "", apitest.Answer{Status: stream.StatusCode, Header: stream.Header, Body: text.String()})
				return
			}
		}
	}
}

func (c *contract) checkRefusals() {
	c.each("bob", func(_, request string, operation *openapi3.Operation) {
		if operation.Security != nil {
			c.check("wrong", 200, request)
			return
		}
		c.check("wrong", 401, request)
		if !strings.HasPrefix(request, "POST /batch") { // which refuses its requests one by one
			c.check(map[bool]string{true: "record", false: "read"}[strings.HasPrefix(request, "GET")], 403, request)
		}
	})
	c.each(strings.Repeat("x", 129), func(route, request string, operation *openapi3.Operation) {
		if strings.Contains(route, "{id}") {
			c.check("full", 400, request)
		}
		if operation.RequestBody != nil {
			size := map[bool]int{true: 4 << 20, false: 16 << 10}[route == "POST /visits" || route == "POST /batch"]
			c.check("full", 413, strings.Replace(route, "{id}", "bob", 1)+` "`+strings.Repeat("x", size-1)+`"`)
		}
	})
	for _, request := range []string{
		`POST /spaces/bob/visits {"visitor_id":"ann","anonymus":true}`,
		`POST /spaces/bob/visits {"visitor_id":1.5}`,
		`POST /visits {}`,
		`POST /batch {}`,
		`PATCH /visitors/ann {"state":"gone"}`,
		"GET /spaces?limit=1001",
		`PUT /spaces/bob/seen {"until":true}`,
		"GET /spaces/bob/visitors?limit=101",
		"GET /spaces/bob/visitors?include=everything",
		"GET /spaces/bob/counts?step=year",
	} {
		c.check("full", 400, request)
	}
	c.check("full", 404, "GET /console/missing.js")
	c.matches("Problem", c.server.Must(404, "GET", "/missing", "").Body)
	c.matches("Problem", c.server.Must(405, "PUT", "/visits", "").Body)
}
