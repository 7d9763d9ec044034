package api

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	_ "net/http/pprof" //nolint:gosec // only the debug port serves the default mux
	"time"
)

// Ports are where a Server listens. Only Main is required.
type Ports struct{ Main, Metrics, Debug net.Listener }

// Serve answers on the ports until shutdown is called, which returns once the requests in flight are answered.
func (s *Server) Serve(ports Ports, requestTimeout time.Duration) (failed <-chan error, shutdown func()) {
	const readTimeout = 30 * time.Second
	failures := make(chan error, 3)
	start := func(listener net.Listener, handler http.Handler) *http.Server {
		server := &http.Server{
			Handler: handler, MaxHeaderBytes: 16 << 10, ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
			ReadHeaderTimeout: 10 * time.Second, ReadTimeout: readTimeout, IdleTimeout: 2 * time.Minute,
			WriteTimeout: 2 * (readTimeout + requestTimeout),
		}
		if listener != nil {
			go func() { failures <- server.Serve(listener) }()
		}
		return server
	}
	metricsOnly := http.NewServeMux()
	metricsOnly.Handle("GET /metrics", s.Metrics())
	start(ports.Metrics, metricsOnly)
	start(ports.Debug, http.DefaultServeMux)
	main := start(ports.Main, s)

	return failures, func() {
		ctx, cancel := context.WithTimeout(context.Background(), requestTimeout+time.Second)
		defer cancel()
		if main.Shutdown(ctx) != nil {
			_ = main.Close() // on clients that are too slow to send or to read
		}
	}
}
