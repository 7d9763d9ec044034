// Package api is the HTTP interface. It authenticates a caller, parses requests into commands, and renders
// their replies. The Service validates the commands, and decides who may send them.
package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"

	"github.com/go-chi/chi/v5"
	"go.opentelemetry.io/otel/trace"

	"footprints/actors"
	"footprints/actors/command"
	"footprints/actors/events"
	"footprints/internal/visit"
)

// Service is what the routes need of a node.
type Service interface {
	Do(ctx context.Context, caller command.Caller, commands []command.Command) []command.Reply
	Watch(ctx context.Context, caller command.Caller, space string) (*events.Stream, error)
	Now() visit.Time
	Ready() bool
	Status() actors.Status
}

// Config sets up a Server.
type Config struct {
	Service Service
	Keys    Keys
	// CORSOrigins are the origins whose pages may call from a browser.
	CORSOrigins []string
	Logger      *slog.Logger
	AccessLog   bool
	// Tracer is nil while tracing is off.
	Tracer  trace.Tracer
	Version string

	// MaxWorkBytes bounds the memory of the requests in flight.
	MaxWorkBytes int64
	// MaxSocketBytes and MaxSockets bound the memory and the number of connections and event streams together.
	MaxSocketBytes, MaxSockets int64
}

// Server answers every route.
type Server struct {
	Config
	router  *chi.Mux
	keyring atomic.Pointer[keyring]
	metrics *metrics
	sockets *sockets

	workBytes atomic.Int64
	staying   context.Context // ends at BeginLeaving
	leave     context.CancelFunc
}

// New makes a Server.
func New(config Config) *Server {
	s := &Server{Config: config, router: chi.NewRouter(), sockets: newSockets(config.MaxSocketBytes, config.MaxSockets)}
	s.metrics = newMetrics(config.Service, s.sockets)
	s.staying, s.leave = context.WithCancel(context.Background())
	s.SetKeys(config.Keys)

	// Middleware that is turned off is not installed, and so costs nothing.
	if config.Tracer != nil {
		s.router.Use(s.trace)
	}
	s.router.Use(s.observe, s.closeWhileLeaving)
	if len(config.CORSOrigins) > 0 {
		s.router.Use(allowOrigins(config.CORSOrigins))
	}
	for _, route := range routes {
		s.router.Method(route.method, route.pattern, s.handler(route))
		if route.operating {
			s.router.Method(http.MethodHead, route.pattern, s.handler(route))
		}
	}
	s.router.NotFound(s.handler(unknownRoute))
	s.router.MethodNotAllowed(s.handler(unknownRoute))
	return s
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if route := chi.RouteContext(r.Context()); route != nil {
		route.Reset()
		route.Routes = s.router
	}
	s.router.ServeHTTP(w, r)
}

// withRouteContext gives chi its context once for a whole connection, which spares it a copy of each request.
// Over TLS that cannot be done, since HTTP/2 serves a connection's requests at the same time.
func withRouteContext(ctx context.Context, conn net.Conn) context.Context {
	if underTLS(conn) != conn {
		return ctx
	}
	return context.WithValue(ctx, chi.RouteCtxKey, chi.NewRouteContext())
}

// BeginLeaving fails readiness, ends the event streams and asks clients to reconnect elsewhere. Requests are still served.
func (s *Server) BeginLeaving() { s.leave() }

func (s *Server) isLeaving() bool { return s.staying.Err() != nil }

// handler authenticates the caller, serves the route, and turns an error into a problem.
func (s *Server) handler(route *route) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		c := w.(*callWriter).call
		c.matched = route
		var err error
		if c.identity, err = s.authenticate(w, r, route.audience); err == nil {
			err = c.serve(route)
		}
		if err != nil {
			c.sendProblem(route, err)
		}
	}
}
