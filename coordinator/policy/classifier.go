package policy

import (
	"context"
	"os"
	"slices"
	"time"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/internal/cachestate"
	"github.com/larder-cache/larder/coordinator/preflight"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/statistics"
	"github.com/larder-cache/larder/sources"
)

const (
	// rowEstimateTTL is how long a source's estimate of a table's row count is cached.
	rowEstimateTTL = 10 * time.Minute
	// bytesPerRow is the assumed row size when a source reports a table's bytes but not its rows.
	bytesPerRow = 100
	unknownRows = -1
)

// A classifier determines the types of tables. It queries an unreachable source only once.
type classifier struct {
	*Engine
	defs        *model.Definitions
	unreachable map[string]bool
}

func (e *Engine) newClassifier(defs *model.Definitions) classifier {
	return classifier{e, defs, map[string]bool{}}
}

func (c classifier) classifyTable(ctx context.Context, use catalog.TableUsage) model.TableType {
	dataset, err := c.defs.Dataset(use.Dataset)
	if err != nil || dataset.Source == "" {
		return model.Other
	}
	mappings := []model.Mapping{c.defs.Mappings[dataset.Name]}
	if dataset.Kind == model.KindTable {
		mappings = mappingsOf(c.defs, dataset)
	}
	for _, mapping := range mappings {
		// The type of a filtered mapping does not apply to its whole table.
		if mapping.Type != "" && mapping.Where == dataset.Where {
			return model.TableType(mapping.Type)
		}
	}
	return statistics.Classify(c.estimateRows(ctx, dataset), use)
}

func (c classifier) estimateRows(ctx context.Context, dataset model.Dataset) int64 {
	materializations, _ := c.catalog.Definitions.Materializations(ctx, dataset.Name) // On error, the source is queried.
	if stored, loaded := (cachestate.Stored{dataset.Name: materializations}).FindServing(dataset.Name); loaded {
		return stored.Head.Rows
	}
	if rows, exists := c.rowEstimates.GetIfPresent(dataset.Fingerprint); exists {
		return rows
	}
	if c.unreachable[dataset.Source] || !c.defs.Sources[dataset.Source].IsLive() {
		return unknownRows
	}
	var described sources.Description
	source, err := c.backends.Source(ctx, dataset.Source)
	if err == nil {
		described, err = preflight.Describe(sources.WithLowPriority(ctx), source, dataset)
	}
	if err != nil {
		c.unreachable[dataset.Source] = !fault.IsPermanent(err)
		return unknownRows
	}
	rows := described.Rows
	if rows <= 0 && described.Bytes >= 0 {
		rows = described.Bytes / bytesPerRow
	}
	if rows < 0 && dataset.SQL == "" {
		rows = c.countRows(ctx, source, dataset, described)
	}
	if ctx.Err() == nil {
		c.rowEstimates.Set(dataset.Fingerprint, rows)
	}
	return rows
}

// countRows reads one column of a table whose source has no estimate, up to the row count that
// determines its type. It skips views, whose read cost is unbounded.
func (c classifier) countRows(ctx context.Context, source sources.Source, dataset model.Dataset, described sources.Description) int64 {
	ctx, cancel := context.WithTimeout(sources.WithLowPriority(ctx), preflight.DescribeTimeout)
	defer cancel()
	tables, _ := source.Tables(ctx) // On error, FindTable fails below.
	if i, err := sources.FindTable(tables, dataset.Table); err != nil || tables[i].View || len(described.Schema) == 0 {
		return unknownRows
	}
	dir, err := c.backends.Serving.CreateTempDir()
	if err != nil {
		return unknownRows
	}
	defer func() { _ = os.RemoveAll(dir) }() // the engine removes leftover files
	slice := backends.QueryOf(dataset)
	slice.Columns, slice.Limit = slices.Concat(described.Key, described.Schema.Names())[:1], statistics.MinLargeRows
	_, written, err := sources.ReadAll(ctx, source, slice, dir)
	if err != nil {
		return unknownRows
	}
	return parts.CountRows(written)
}
