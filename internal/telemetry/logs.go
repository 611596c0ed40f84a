package telemetry

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
)

// SetUpLog configures the default logger to write to w, according to LARDER_LOG_LEVEL and
// LARDER_LOG_FORMAT.
func SetUpLog(w io.Writer) error {
	level := slog.LevelWarn
	if name := os.Getenv("LARDER_LOG_LEVEL"); name != "" && level.UnmarshalText([]byte(name)) != nil {
		return fmt.Errorf("LARDER_LOG_LEVEL: %q is not a log level; use debug, info, warn or error", name)
	}
	if os.Getenv("LARDER_DEBUG") != "" {
		level = slog.LevelDebug
	}
	var handler slog.Handler
	switch format := cmp.Or(os.Getenv("LARDER_LOG_FORMAT"), "text"); format {
	case "text":
		handler = slog.NewTextHandler(w, &slog.HandlerOptions{Level: level})
	case "json":
		handler = slog.NewJSONHandler(w, &slog.HandlerOptions{Level: level})
	default:
		return fmt.Errorf("LARDER_LOG_FORMAT: %q is not a log format; use text or json", format)
	}
	// Library output through the standard log package is logged at debug level.
	slog.SetLogLoggerLevel(slog.LevelDebug)
	slog.SetDefault(slog.New(contextHandler{handler}))
	otel.SetErrorHandler(otel.ErrorHandlerFunc(logExportError))
	return nil
}

func logExportError(err error) { slog.Warn("telemetry export failed", "error", err) }

type runKey struct{}

// WithRun adds the run id to every record that is logged with the returned context.
func WithRun(ctx context.Context, id string) context.Context {
	return context.WithValue(ctx, runKey{}, id)
}

// contextHandler adds the run, trace and span ids from a record's context.
type contextHandler struct{ slog.Handler }

func (h contextHandler) Handle(ctx context.Context, record slog.Record) error {
	if id, ok := ctx.Value(runKey{}).(string); ok {
		record.AddAttrs(slog.String("run_id", id))
	}
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		record.AddAttrs(slog.String("trace_id", span.TraceID().String()), slog.String("span_id", span.SpanID().String()))
	}
	return h.Handler.Handle(ctx, record)
}

func (h contextHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return contextHandler{h.Handler.WithAttrs(attrs)}
}

func (h contextHandler) WithGroup(name string) slog.Handler {
	return contextHandler{h.Handler.WithGroup(name)}
}
