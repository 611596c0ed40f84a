package telemetry

import (
	"context"
	"net/http"
	"sync/atomic"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
)

// tracerProvider is nil while tracing is disabled. It is not OpenTelemetry's global provider, to
// which libraries would add spans that larder has not checked for secrets.
var tracerProvider atomic.Pointer[sdk.TracerProvider]

// StartTracing exports this process's spans until stop is called, if the OTEL_* variables enable
// that.
func StartTracing(ctx context.Context) (stop func(), err error) {
	protocol, err := exportProtocol("TRACES")
	var exporter sdk.SpanExporter
	switch protocol {
	case "":
		return func() {}, err
	case protocolGRPC:
		exporter, err = otlptracegrpc.New(ctx)
	default:
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		return nil, err
	}
	provider := sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(processResource()), sdk.WithIDGenerator(idGenerator{}))
	tracerProvider.Store(provider)
	return func() { flush(provider.Shutdown) }, nil
}

// IsTracingEnabled reports whether spans are exported.
func IsTracingEnabled() bool { return tracerProvider.Load() != nil }

// A Span is an operation in progress. With tracing disabled it is a no-op.
type Span struct{ span trace.Span }

// Start starts a child span of the span in ctx.
func Start(ctx context.Context, name string, attributes ...attribute.KeyValue) (context.Context, Span) {
	return startSpan(ctx, name, trace.SpanKindInternal, attributes)
}

// StartConsumer starts the consumer span of a request, as a child of sender if that is not empty.
func StartConsumer(ctx context.Context, sender Parent, name string) (context.Context, Span) {
	return startSpan(sender.Attach(ctx), name, trace.SpanKindConsumer, nil)
}

func startSpan(ctx context.Context, name string, kind trace.SpanKind, attributes []attribute.KeyValue) (context.Context, Span) {
	provider := tracerProvider.Load()
	if provider == nil {
		return ctx, Span{}
	}
	ctx, span := provider.Tracer(scope).Start(ctx, name, trace.WithSpanKind(kind), trace.WithAttributes(attributes...))
	return ctx, Span{span}
}

// End sets attributes, sets the error status if err is non-nil, and ends the span.
func (s Span) End(err error, attributes ...attribute.KeyValue) {
	if s.span == nil {
		return
	}
	s.span.SetAttributes(attributes...)
	if err != nil {
		s.span.SetStatus(codes.Error, err.Error())
	}
	s.span.End()
}

// Handler creates a span for each request that traced accepts. It records the path, but not the
// query, headers or body.
func Handler(next http.Handler, traced func(*http.Request) bool) http.Handler {
	provider := tracerProvider.Load()
	if provider == nil {
		return next
	}
	return otelhttp.NewHandler(next, "", otelhttp.WithTracerProvider(provider), otelhttp.WithMeterProvider(noop.NewMeterProvider()),
		otelhttp.WithPropagators(propagation.TraceContext{}), otelhttp.WithFilter(traced))
}

// The attributes of spans.
const (
	JobID       attribute.Key = "larder.job.id"
	JobName     attribute.Key = "larder.job.name"
	RunID       attribute.Key = "larder.run.id"
	Dataset     attribute.Key = "larder.dataset"
	Source      attribute.Key = "larder.source"
	Tier        attribute.Key = "larder.tier"
	Status      attribute.Key = "larder.status"
	Attempt     attribute.Key = "larder.attempt"
	Queue       attribute.Key = "larder.queue"
	Layer       attribute.Key = "larder.layer"
	RowsRead    attribute.Key = "larder.rows.read"
	RowsWritten attribute.Key = "larder.rows.written"
	RowsDeleted attribute.Key = "larder.rows.deleted"
	Bytes       attribute.Key = "larder.bytes"
	Version     attribute.Key = "larder.version"
)
