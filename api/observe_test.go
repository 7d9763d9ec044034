package api_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"footprints/actors/command"
	"footprints/api"
)

func get(t *testing.T, server *api.Server, path, header, value string) *httptest.ResponseRecorder {
	r := httptest.NewRequestWithContext(t.Context(), "GET", "http://localhost"+path, nil)
	r.Header.Set(header, value)
	w := httptest.NewRecorder()
	server.ServeHTTP(w, r)
	return w
}

func TestTheAccessLogHasOneLineARequestAndNoIDs(t *testing.T) {
	t.Parallel()
	var log strings.Builder
	config := fakeConfig(newFakeService())
	config.Logger = slog.New(slog.NewTextHandler(&log, &slog.HandlerOptions{Level: slog.LevelError}))
	get(t, api.New(config), "/spaces/secret/stats", "X-Request-Id", "unlogged")
	config.AccessLog = true
	server := api.New(config)
	get(t, server, "/spaces/secret/stats?fields=unread", "X-Request-Id", `a" status=500`)
	made := get(t, server, "/secret", "X-Request-Id", "").Header().Get("X-Request-Id")

	got := regexp.MustCompile(`time=\S+ level=INFO msg=request | duration_ms=[\d.]+`).ReplaceAllString(log.String(), "")
	want := `method=GET route=/spaces/{id}/stats status=200 request_id="a\" status=500"` + "\n" +
		`method="" route=unknown status=404 request_id=` + made + "\n"
	if got != want || made == "" {
		t.Errorf("got\n%swant\n%s", got, want)
	}
}

func TestASpanContinuesTheCallersTraceAndReachesTheService(t *testing.T) {
	t.Parallel()
	spans, fake := tracetest.NewSpanRecorder(), newFakeService()
	var inService trace.SpanContext
	fake.answer = func(ctx context.Context, c command.Command) command.Reply {
		inService = trace.SpanContextFromContext(ctx)
		return fake.fixedReply(c)
	}
	config := fakeConfig(fake)
	config.Tracer = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans)).Tracer("")
	get(t, api.New(config), "/spaces/secret/stats", "traceparent", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01")

	span := spans.Ended()[0]
	got := fmt.Sprintln(span.Name(), span.SpanContext().TraceID(), span.Parent().SpanID())
	if got != "GET /spaces/{id}/stats 4bf92f3577b34da6a3ce929d0e0e4736 00f067aa0ba902b7\n" || !inService.Equal(span.SpanContext()) {
		t.Errorf("got %s and, in the service, %v", got, inService)
	}
	for _, attribute := range span.Attributes() {
		if strings.Contains(attribute.Value.AsString(), "secret") {
			t.Errorf("%s holds an id", attribute.Key)
		}
	}
}

// The connections of api.Listen do not watch for a caller who leaves, so this serves on a plain listener.
func TestTheContextOfARequestReachesItsCommands(t *testing.T) {
	t.Parallel()
	arrived, cancelled := make(chan struct{}), make(chan struct{})
	fake, c := newFake(t, func(_ *api.Config, f *fakeService) {
		f.answer = func(ctx context.Context, c command.Command) command.Reply {
			close(arrived)
			<-ctx.Done()
			close(cancelled)
			return f.fixedReply(c)
		}
	})
	plain := httptest.NewServer(api.New(fakeConfig(fake)))
	defer plain.Close()
	c.URL = plain.URL
	conn := dial(c, "GET /spaces/bob/stats HTTP/1.1\r\nHost: localhost\r\n\r\n")
	<-arrived
	must(t, conn.Close())
	<-cancelled
}
