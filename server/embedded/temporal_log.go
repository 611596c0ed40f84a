package embedded

import (
	"context"
	"log/slog"
	"os"

	"go.temporal.io/server/common/log/tag"
)

// serverLog logs the Temporal server's warnings and errors at debug level. The server logs many
// during every normal start and stop, and the significant ones are also returned to the affected
// call.
type serverLog struct{}

func (serverLog) Debug(string, ...tag.Tag)            {}
func (serverLog) Info(string, ...tag.Tag)             {}
func (serverLog) Warn(text string, tags ...tag.Tag)   { logTags(slog.LevelDebug, text, tags) }
func (serverLog) Error(text string, tags ...tag.Tag)  { logTags(slog.LevelDebug, text, tags) }
func (serverLog) DPanic(text string, tags ...tag.Tag) { logTags(slog.LevelError, text, tags) }

func (serverLog) Panic(text string, tags ...tag.Tag) {
	logTags(slog.LevelError, text, tags)
	panic(text)
}

// Fatal must not return: the server's code assumes that the process has exited.
func (serverLog) Fatal(text string, tags ...tag.Tag) {
	logTags(slog.LevelError, text, tags)
	os.Exit(1)
}

func logTags(level slog.Level, text string, tags []tag.Tag) {
	ctx := context.Background()
	if !slog.Default().Enabled(ctx, level) {
		return
	}
	attrs := make([]slog.Attr, len(tags))
	for i, t := range tags {
		attrs[i] = slog.Any(t.Key(), t.Value())
	}
	slog.LogAttrs(ctx, level, "temporal: "+text, attrs...)
}

// debugOnlyHandler suppresses the SDK's log unless debug logging is enabled. The SDK logs every
// activity error, which the affected run already reports with more context.
type debugOnlyHandler struct{ slog.Handler }

func (d debugOnlyHandler) Enabled(ctx context.Context, _ slog.Level) bool {
	return d.Handler.Enabled(ctx, slog.LevelDebug)
}

func (d debugOnlyHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return debugOnlyHandler{d.Handler.WithAttrs(attrs)}
}

func (d debugOnlyHandler) WithGroup(name string) slog.Handler {
	return debugOnlyHandler{d.Handler.WithGroup(name)}
}
