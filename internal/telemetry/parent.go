package telemetry

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// Header is the name of the header that propagates a Parent in HTTP, NATS and Temporal.
const Header = "traceparent"

// A Parent is a span context serialized as a W3C traceparent, so that it can be stored and sent. An
// empty or malformed value means no span.
type Parent string

// ParentFromContext returns the current span of ctx.
func ParentFromContext(ctx context.Context) Parent {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return Parent(carrier[Header])
}

// Attach returns a context whose current span is p.
func (p Parent) Attach(ctx context.Context) context.Context {
	if p == "" {
		return ctx
	}
	return propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{Header: string(p)})
}

func (p Parent) spanContext() trace.SpanContext {
	return trace.SpanContextFromContext(p.Attach(context.Background()))
}

// Child returns the child span of p that key identifies. Its id is deterministic, so any process
// can create spans under it before Record exports it.
func (p Parent) Child(key string) Parent {
	parent := p.spanContext()
	if !parent.IsValid() {
		return ""
	}
	sum := sha256.Sum256([]byte(parent.SpanID().String() + key))
	return ParentFromContext(trace.ContextWithSpanContext(context.Background(), parent.WithSpanID(trace.SpanID(sum[:8]))))
}

// A CompletedSpan is a span that no single process observed from start to end, such as a
// workflow's.
type CompletedSpan struct {
	Key, Name  string
	Start, End time.Time
	Error      string
	Links      []Parent
	Attributes []attribute.KeyValue
}

// Record exports completed as the span p.Child(completed.Key).
func (p Parent) Record(completed CompletedSpan) {
	provider, child := tracerProvider.Load(), p.Child(completed.Key).spanContext()
	if provider == nil || !child.IsValid() {
		return
	}
	links := make([]trace.Link, len(completed.Links))
	for i, link := range completed.Links {
		links[i].SpanContext = link.spanContext()
	}
	ctx := context.WithValue(p.Attach(context.Background()), presetSpanIDKey{}, child.SpanID())
	_, span := provider.Tracer(scope).Start(ctx, completed.Name,
		trace.WithTimestamp(completed.Start), trace.WithLinks(links...), trace.WithAttributes(completed.Attributes...))
	if completed.Error != "" {
		span.SetStatus(codes.Error, completed.Error)
	}
	span.End(trace.WithTimestamp(completed.End))
}

type presetSpanIDKey struct{}

// idGenerator generates random ids, except for the span ids that Record presets.
type idGenerator struct{}

func (s idGenerator) NewIDs(ctx context.Context) (id trace.TraceID, _ trace.SpanID) {
	_, _ = rand.Read(id[:]) // It never fails.
	return id, s.NewSpanID(ctx, id)
}

func (idGenerator) NewSpanID(ctx context.Context, _ trace.TraceID) trace.SpanID {
	id, preset := ctx.Value(presetSpanIDKey{}).(trace.SpanID)
	if !preset {
		_, _ = rand.Read(id[:]) // It never fails.
	}
	return id
}
