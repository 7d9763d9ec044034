package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/exporters/stdout/stdouttrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// traceFlushTimeout bounds how long a stop waits for the collector to take the last spans.
const traceFlushTimeout = 3 * time.Second

// startTracing follows the standard OTEL_* variables. The tracer is nil unless they name an exporter or an endpoint.
func startTracing(ctx context.Context, logger *slog.Logger) (_ trace.Tracer, stop func(), _ error) {
	name := os.Getenv("OTEL_TRACES_EXPORTER")
	if name == "" && otlpSetting("ENDPOINT") != "" {
		name = "otlp"
	}
	if name == "" || name == "none" || strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true") {
		return nil, func() {}, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { logger.Warn("tracing failed", "error", err) }))
	exporter, err := newExporter(ctx, name)
	if err != nil {
		return nil, nil, err
	}
	about, err := resource.New(ctx, resource.WithTelemetrySDK(),
		resource.WithAttributes(attribute.String("service.name", "footprints"), attribute.String("service.version", currentVersion())),
		resource.WithFromEnv())
	if err != nil {
		return nil, nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(about))
	return provider.Tracer("footprints"), func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), traceFlushTimeout)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

func newExporter(ctx context.Context, name string) (sdktrace.SpanExporter, error) {
	switch protocol := cmp.Or(otlpSetting("PROTOCOL"), "http/protobuf"); {
	case name == "console":
		return stdouttrace.New()
	case name != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER must be otlp, console or none, and not %q", name)
	case protocol == "grpc":
		return otlptracegrpc.New(ctx)
	case protocol == "http/protobuf":
		return otlptracehttp.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or grpc, and not %q", protocol)
	}
}

// otlpSetting prefers the variable for traces to the one for all signals.
func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}
