package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	_ "net/http/pprof" //nolint:gosec // only the debug port serves the default mux
	"runtime"
	"time"
)

// maxSideConnections bounds the metrics port, and the debug port.
const maxSideConnections = 32

// mutexProfileFraction samples one wait for a lock in so many, which is too few to slow the server.
const mutexProfileFraction = 100

// Ports are where a Server listens. Only Main is required.
type Ports struct{ Main, Metrics, Debug net.Listener }

// Serve answers on the ports until shutdown is called, which returns once the requests in flight are answered.
func (s *Server) Serve(ports Ports, requestTimeout time.Duration) (failed <-chan error, shutdown func()) {
	const readTimeout = 30 * time.Second
	failures := make(chan error, 3)
	start := func(listener net.Listener, handler http.Handler, bound *sockets) *http.Server {
		server := &http.Server{
			Handler: handler, MaxHeaderBytes: 16 << 10, ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
			ReadHeaderTimeout: 10 * time.Second, ReadTimeout: readTimeout, IdleTimeout: 2 * time.Minute,
			WriteTimeout: 2 * (readTimeout + requestTimeout),
			ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
				return withRouteContext(bound.accept(ctx, conn), conn)
			},
			ConnState: bound.track,
		}
		if listener != nil {
			go func() { failures <- server.Serve(listener) }()
		}
		return server
	}
	sideBound := func() *sockets { return newSockets(maxSideConnections*connectionBytes, maxSideConnections) }
	metricsOnly := http.NewServeMux()
	metricsOnly.Handle("GET /metrics", s.metrics.handler)
	start(ports.Metrics, metricsOnly, sideBound())
	if ports.Debug != nil {
		runtime.SetMutexProfileFraction(mutexProfileFraction)
	}
	start(ports.Debug, http.DefaultServeMux, sideBound())
	main := start(ports.Main, s, s.sockets)

	return failures, func() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout+time.Second)
		defer cancel()
		if main.Shutdown(ctx) != nil {
			_ = main.Close() // on clients that are too slow to send or to read
		}
	}
}
