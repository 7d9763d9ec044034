package api

import (
	"cmp"
	"crypto/rand"
	"log/slog"
	"net/http"
	"time"

	"github.com/go-chi/cors"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

const (
	requestIDHeader = "X-Request-Id"
	maxRequestID    = 128
)

// statusWriter remembers the status of a response.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// routeLabel names a request that chi has dispatched. It holds nothing that the caller chose, and so no id.
type routeLabel struct{ method, pattern string }

func labelOf(r *http.Request) routeLabel {
	switch {
	case r.Pattern != "":
		return routeLabel{r.Method, r.Pattern}
	case r.Method == http.MethodOptions: // a browser's preflight, which is answered before routing
		return routeLabel{http.MethodOptions, "*"}
	}
	return routeLabel{unknownRoute.method, unknownRoute.pattern}
}

// callWriter takes a call through the middleware to its route's handler.
type callWriter struct {
	statusWriter
	call *call
}

// observe begins and ends the request's call, and feeds the metrics and the access log.
func (s *Server) observe(next http.Handler) http.Handler {
	epoch := time.Now()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		start := time.Since(epoch) // reads one clock, where time.Now reads two
		requestID := ""
		if s.AccessLog {
			requestID = assignRequestID(w, r)
		}
		c := s.newCall(w, r)
		defer func() {
			label, took := labelOf(r), time.Since(epoch)-start
			s.metrics.observeRequest(c.matched, label, c.w.status, took)
			if s.AccessLog {
				s.logAccess(r, label, c.w.status, took, requestID)
			}
			c.release()
		}()
		next.ServeHTTP(&c.w, r)
	})
}

// assignRequestID takes the caller's id for the request, or makes one, and sends it back.
func assignRequestID(w http.ResponseWriter, r *http.Request) string {
	id := r.Header.Get(requestIDHeader)
	if id == "" {
		id = rand.Text()
	}
	id = id[:min(len(id), maxRequestID)]
	w.Header().Set(requestIDHeader, id)
	return id
}

// logAccess goes straight to the log's handler, so that --log-level does not turn the access log off.
func (s *Server) logAccess(r *http.Request, label routeLabel, status int, took time.Duration, requestID string) {
	line := slog.NewRecord(time.Now(), slog.LevelInfo, "request", 0)
	line.AddAttrs(slog.String("method", label.method), slog.String("route", label.pattern), slog.Int("status", status),
		slog.Float64("duration_ms", float64(took.Microseconds())/1000), slog.String("request_id", requestID))
	_ = s.Logger.Handler().Handle(r.Context(), line) // a log that cannot be written has nowhere to say so
}

// trace wraps each request in a span. It does not use otelhttp, whose spans hold the path, and so ids.
func (s *Server) trace(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := s.Tracer.Start(ctx, "HTTP", trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		writer := &statusWriter{w, http.StatusOK}
		r = r.WithContext(ctx)
		next.ServeHTTP(writer, r)

		label := labelOf(r)
		if label.method != "" {
			span.SetName(label.method + " " + label.pattern)
		}
		span.SetAttributes(attribute.String("http.request.method", cmp.Or(label.method, "_OTHER")),
			attribute.String("http.route", label.pattern), attribute.Int("http.response.status_code", writer.status))
		if writer.status >= http.StatusInternalServerError {
			span.SetStatus(codes.Error, http.StatusText(writer.status))
		}
	})
}

func (s *Server) closeWhileLeaving(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.isLeaving() {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}

// allowOrigins answers CORS. Requests without an Origin, such as all those of a site's servers, skip it.
func allowOrigins(origins []string) func(http.Handler) http.Handler {
	policy := cors.New(cors.Options{
		AllowedOrigins: origins,
		AllowedMethods: []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodDelete},
		AllowedHeaders: []string{"Authorization", "Content-Type", "Cache-Control", "Last-Event-ID", requestIDHeader, "traceparent", "tracestate"},
		ExposedHeaders: []string{"Retry-After", requestIDHeader},
		MaxAge:         int((2 * time.Hour).Seconds()),
	})
	return func(next http.Handler) http.Handler {
		withCORS := policy.Handler(next)
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header["Origin"] == nil {
				next.ServeHTTP(w, r)
				return
			}
			withCORS.ServeHTTP(w, r)
		})
	}
}
