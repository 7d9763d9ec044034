// Package api is the HTTP interface: routes, keys, JSON and errors.
package api

import (
	"cmp"
	"context"
	"log/slog"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/go-chi/chi/v5"

	"footprints/actors"
	"footprints/api/widget"
	"footprints/internal/visit"
)

// Config sets up a Server.
type Config struct {
	Node    *actors.Node
	Keys    Keys
	Logger  *slog.Logger
	Version string
	// MaxWorkBytes bounds the memory of the requests in flight.
	MaxWorkBytes int64
}

// Server answers every route.
type Server struct {
	Config
	router    *chi.Mux
	endpoints map[[2]string]*endpoint // by method and pattern
	unknown   *endpoint
	gate      gate
	metrics   *metrics
	started   time.Time

	workBytes atomic.Int64
	streams   atomic.Int32
	staying   context.Context // ends at BeginLeaving
	leave     context.CancelFunc
}

// New makes a Server for a node.
func New(config Config) *Server {
	s := &Server{
		Config: config, router: chi.NewRouter(), endpoints: map[[2]string]*endpoint{},
		gate: newGate(config.Keys), metrics: newMetrics(config.Node), started: time.Now(),
	}
	s.staying, s.leave = context.WithCancel(context.Background())

	s.route("POST", "/spaces/{id}/visits", mayRecord, s.recordVisit)
	s.route("POST", "/visits", mayRecord, s.recordBatch)

	s.route("GET", "/spaces/{id}/visitors", mayRead, s.listVisitors, "limit", "cursor", "since", "include", "tz")
	s.route("GET", "/spaces/{id}/stats", mayRead, s.showStats, "tz")
	s.route("GET", "/spaces/{id}/counts", mayRead, s.showCounts, "from", "to", "step", "tz")
	s.route("GET", "/spaces/{id}/blocks", mayRead, s.listBlocks, "limit", "cursor")
	s.route("GET", "/spaces/{id}/events", mayRead, s.streamEvents)
	s.route("GET", "/visitors/{id}/spaces", mayRead, s.listSpacesVisited, "limit", "cursor")
	s.route("GET", "/visitors/{id}/export", mayRead, s.exportPerson)

	s.route("PUT", "/spaces/{id}/seen", mayChange, s.markSeen)
	s.route("DELETE", "/spaces/{id}/visitors/{visitor}", mayChange, changeEntry(s.Node.Remove))
	s.route("PUT", "/spaces/{id}/blocks/{visitor}", mayChange, changeEntry(s.Node.Block))
	s.route("DELETE", "/spaces/{id}/blocks/{visitor}", mayChange, changeEntry(s.Node.Unblock))
	s.route("DELETE", "/visitors/{id}", mayChange, s.eraseVisitor)
	s.route("DELETE", "/spaces/{id}", mayChange, s.eraseSpace)

	s.operatingRoute("/healthz", needsNoKey, showAlive)
	s.operatingRoute("/readyz", needsNoKey, s.showReady)
	s.operatingRoute("/status", mayRead, s.showStatus)
	s.operatingRoute("/metrics", mayRead, serveWith(s.Metrics()))
	s.operatingRoute("/openapi.json", needsNoKey, showOpenAPI)
	s.operatingRoute("/widget.js", needsNoKey, serveWith(http.HandlerFunc(widget.Serve)))
	s.operatingRoute("/", needsNoKey, showConsole)
	s.operatingRoute("/console/{file}", needsNoKey, showConsole)

	s.unknown = &endpoint{pattern: "unknown", unbounded: true, run: s.refuseUnknown, observe: s.metrics.observer("", "unknown")}
	return s
}

// route adds a route that takes the named query parameters and no others.
func (s *Server) route(method, pattern string, needs permission, run func(*exchange) error, parameters ...string) {
	s.add(&endpoint{method: method, pattern: pattern, needs: needs, run: run, parameters: parameters})
}

// operatingRoute adds a page that is answered even under overload, and ignores any query.
func (s *Server) operatingRoute(pattern string, needs permission, run func(*exchange) error) {
	for _, method := range []string{"GET", "HEAD"} {
		s.add(&endpoint{method: method, pattern: pattern, needs: needs, run: run, unbounded: true})
	}
}

func (s *Server) add(e *endpoint) {
	e.observe = s.metrics.observer(e.method, e.pattern)
	s.router.Method(e.method, e.pattern, s)
	s.endpoints[[2]string{e.method, e.pattern}] = e
}

// find has chi match the path as it was sent. chi's own ServeHTTP would copy each request to hand over its parameters.
func (s *Server) find(x *exchange) *endpoint {
	x.route.Reset()
	pattern := s.router.Find(&x.route, x.r.Method, sentPath(x.r.URL))
	return cmp.Or(s.endpoints[[2]string{x.r.Method, pattern}], s.unknown)
}

// sentPath is not EscapedPath, which turns a %2F into a / if the path also holds a byte that should have been escaped.
func sentPath(u *url.URL) string {
	if u.RawPath != "" {
		return u.RawPath
	}
	return u.EscapedPath()
}

// BeginLeaving fails readiness, ends the event streams and asks clients to reconnect elsewhere. Requests are still served.
func (s *Server) BeginLeaving() { s.leave() }

func (s *Server) isLeaving() bool { return s.staying.Err() != nil }

func serveWith(handler http.Handler) func(*exchange) error {
	return func(x *exchange) error {
		handler.ServeHTTP(x.w, x.r)
		return nil
	}
}

func refuseRoute(*exchange) error {
	return visit.Errorf(visit.NotFound, "there is no such route; /openapi.json lists them, and a / in an id is written %%2F")
}

func (s *Server) refuseUnknown(x *exchange) error {
	for _, method := range []string{"GET", "HEAD", "POST", "PUT", "DELETE"} {
		if s.router.Match(chi.NewRouteContext(), method, sentPath(x.r.URL)) {
			x.w.Header().Add("Allow", method)
		}
	}
	if x.w.Header().Get("Allow") == "" {
		return refuseRoute(x)
	}
	return visit.Errorf(visit.MethodNotAllowed, "this route does not take %.20s; the Allow header lists what it does take", x.r.Method)
}
