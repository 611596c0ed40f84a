package events

import (
	"context"

	"github.com/nats-io/nats.go"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model"
)

// startSpan starts an event's span as a child of its run's or job's span, and sets it in the
// message header so that subscribers can join the trace.
func (s *Stream) startSpan(ctx context.Context, entry catalog.OutboxEntry, message *nats.Msg) telemetry.Span {
	parent := s.getParentSpan(ctx, entry)
	if parent == "" {
		return telemetry.Span{}
	}
	ctx, span := telemetry.Start(parent.Attach(ctx), "publish "+string(entry.Kind))
	message.Header.Set(telemetry.Header, string(telemetry.ParentFromContext(ctx)))
	return span
}

func (s *Stream) getParentSpan(ctx context.Context, entry catalog.OutboxEntry) telemetry.Parent {
	if entry.Kind == model.JobEvent {
		return s.catalog.Jobs.JobTrace(ctx, entry.ID).Child(catalog.JobSpan)
	}
	requesters := s.catalog.Runs.RequesterSpans(ctx, entry.ID)
	if len(requesters) == 0 {
		return ""
	}
	// A run that never started has no span.
	if run, err := s.catalog.Runs.Get(ctx, entry.ID); err != nil || run.StartedAt == nil {
		return requesters[0]
	}
	return catalog.RunSpanIn(requesters[0], entry.ID)
}
