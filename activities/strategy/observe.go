package strategy

import (
	"context"

	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// readChunk runs the source query in a span. The span omits the SQL, which may contain user data.
func (c *cache) readChunk(ctx context.Context, source sources.Source, chunk sources.Chunk, to parts.Target) ([]parts.Part, error) {
	ctx, span := telemetry.Start(ctx, "source query", telemetry.Source.String(c.dataset.Source))
	read, err := source.Read(ctx, chunk, to)
	var bytes int64
	for _, part := range read {
		bytes += part.Bytes
	}
	telemetry.MeterFromContext(ctx).RecordExtractedBytes(ctx, c.dataset.Name, bytes)
	span.End(err, telemetry.RowsRead.Int64(parts.CountRows(read)), telemetry.Bytes.Int64(bytes))
	return read, err
}

// commitChange runs the tier's commit in a span.
func (c *cache) commitChange(ctx context.Context, table tiers.Table, change tiers.Change) (tiers.Head, error) {
	ctx, span := telemetry.Start(ctx, "tier commit", telemetry.Tier.String(string(c.dataset.Placement.Tier)))
	head, err := commitWithTimeout(ctx, c.tier, table, change)
	span.End(err, telemetry.Version.Int64(head.Version), telemetry.RowsWritten.Int64(head.Written), telemetry.RowsDeleted.Int64(head.Deleted))
	return head, err
}
