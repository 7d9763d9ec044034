package api

import (
	"net/http"
	"strings"

	"footprints/internal/visit"
)

// route is one method on one path pattern.
//
// An ordinary route has parse and render, and is served alike alone and inside a batch. Any other
// route has serve, which writes the HTTP response itself.
type route struct {
	method, pattern string
	// parameters are the query parameters that the route takes. Any other is refused.
	parameters []string
	// maxBody is zero for a route that reads no body.
	maxBody  int
	audience audience
	// operating routes also take HEAD, ignore any query, and are answered under overload.
	operating bool

	// parse adds the request's commands to its call.
	parse func(*request) error
	// render appends the body for the commands' replies, and returns the status.
	render func(*request) (status int, err error)
	serve  func(*call, *route) error

	segments []string // of the pattern
	index    int      // in routes
}

var routes []*route

// The table is filled in here because the batch route refers back to it.
func init() {
	routes = []*route{
		ordinary("POST /spaces/{id}/visits?include", parseVisit, renderVisit).withBody(maxBody),
		ordinary("GET /spaces/{id}/visitors?limit&cursor&since&include&tz", parseVisitors, renderVisitors),
		ordinary("GET /spaces/{id}/stats?tz&fields", parseStats, renderStats),
		ordinary("GET /spaces/{id}/visitors/{visitor}", parseLookup, renderLookup),
		ordinary("GET /spaces/{id}/counts?from&to&step&tz&include", parseCounts, renderCounts),
		ordinary("GET /spaces/{id}/blocks?limit&cursor", parseBlocks, renderBlocks),
		ordinary("GET /spaces?visited_since&unread&limit&cursor", parseDigest, renderDigest),
		ordinary("GET /visitors/{id}/spaces?limit&cursor", parseSpacesVisited, renderSpacesVisited),
		ordinary("GET /visitors/{id}", parseProfile, renderProfile),
		ordinary("POST /visits", parseVisits, renderVisits).withBody(maxBatchBody),

		ordinary("PUT /spaces/{id}/seen", parseSeen, renderDone).withBody(maxBody),
		ordinary("PATCH /visitors/{id}", parseProfileChange, renderDone).withBody(maxBody),
		ordinary("DELETE /spaces/{id}/visitors/{visitor}", parseRemoval, renderDone),
		ordinary("PUT /spaces/{id}/blocks/{visitor}", parseBlock, renderDone),
		ordinary("DELETE /spaces/{id}/blocks/{visitor}", parseUnblock, renderDone),
		ordinary("DELETE /visitors/{id}", parseVisitorErasure, renderDone),
		ordinary("DELETE /spaces/{id}", parseSpaceErasure, renderDone),

		unbatched("POST /batch", serveBatch).withBody(maxBatchBody),
		unbatched("GET /spaces/{id}/events", serveEvents),
		unbatched("GET /visitors/{id}/export", serveExport),

		operating("/healthz", anyone, serveAlive),
		operating("/readyz", anyone, serveReady),
		operating("/status", authenticated, serveStatus),
		operating("/metrics", authenticated, serveMetrics),
		operating("/widget.js", anyone, serveWidget),
		operating("/openapi.json", keyOptional, serveOpenAPI),
		operating("/", keyOptional, serveConsole),
		operating("/console/{file}", keyOptional, serveConsole),
	}
	for i, route := range routes {
		route.index = i
	}
	unknownRoute.index = len(routes)
}

var unknownRoute = &route{pattern: "unknown", audience: keyOptional, operating: true, serve: serveUnknown}

// newRoute reads a description such as "GET /spaces/{id}/blocks?limit&cursor".
func newRoute(description string) *route {
	method, target, _ := strings.Cut(description, " ")
	pattern, query, _ := strings.Cut(target, "?")
	return &route{
		method: method, pattern: pattern, segments: strings.Split(pattern, "/"),
		parameters: strings.FieldsFunc(query, func(r rune) bool { return r == '&' }),
	}
}

func ordinary(description string, parse func(*request) error, render func(*request) (int, error)) *route {
	r := newRoute(description)
	r.parse, r.render, r.serve = parse, render, serveAlone
	return r
}

func unbatched(description string, serve func(*call, *route) error) *route {
	r := newRoute(description)
	r.serve = serve
	return r
}

func operating(pattern string, audience audience, serve func(*call, *route) error) *route {
	r := unbatched("GET "+pattern, serve)
	r.audience, r.operating = audience, true
	return r
}

func (r *route) withBody(limit int) *route {
	r.maxBody = limit
	return r
}

// pathSegments is a path split at its slashes. It has room for one more than any pattern has.
type pathSegments struct {
	parts [6]string
	count int
}

func splitPath(path string) (p pathSegments) {
	for more := true; more && p.count < len(p.parts); p.count++ {
		p.parts[p.count], path, more = strings.Cut(path, "/")
	}
	return p
}

// matches agrees with chi, for paths that come inside a batch: a placeholder may be empty, unless it ends the path.
func (r *route) matches(path *pathSegments) bool {
	if len(r.segments) != path.count {
		return false
	}
	for i, segment := range r.segments {
		isPlaceholder := segment != "" && segment[0] == '{'
		if part := path.parts[i]; !isPlaceholder && part != segment || isPlaceholder && part == "" && i == path.count-1 {
			return false
		}
	}
	return true
}

func (r *route) takes(method string) bool {
	return method == r.method || r.operating && method == http.MethodHead
}

// findRoute returns nil if no route takes this method and path.
func findRoute(method string, path *pathSegments) *route {
	for _, route := range routes {
		if route.takes(method) && route.matches(path) {
			return route
		}
	}
	return nil
}

var errNoRoute = visit.Errorf(visit.NotFound, "there is no such route; /openapi.json lists them, and a / in an id is written %%2F")

// explainNoRoute returns a 404, or a 405 with the methods that the path does take.
func explainNoRoute(method string, path *pathSegments) (allowed []string, err error) {
	for _, other := range []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"} {
		if findRoute(other, path) != nil {
			allowed = append(allowed, other)
		}
	}
	if allowed == nil {
		return nil, errNoRoute
	}
	return allowed, visit.Errorf(visit.MethodNotAllowed, "this route does not take %.20s; it takes %s", method, strings.Join(allowed, ", "))
}

func serveUnknown(c *call, _ *route) (err error) {
	path := splitPath(c.routedPath())
	c.w.Header()["Allow"], err = explainNoRoute(c.r.Method, &path)
	return err
}
