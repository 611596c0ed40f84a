package strategy

import (
	"context"
	"fmt"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// A sqlRenderer is a source that can render a query in its database's SQL dialect.
type sqlRenderer interface {
	SQL(ctx context.Context, q sources.Query) (string, error)
	// Names quotes a list of columns.
	Names(columns []string) string
}

// canLoadInDatabase reports whether the rows can be copied from source to cache inside the
// database. That is impossible if larder must inspect them first, or in a shared snapshot.
func (c *cache) canLoadInDatabase(p *plan) bool {
	placement := c.dataset.Placement
	needsInspection := p.Compare || p.NeedsDeleteGuard || len(p.CaseInsensitiveColumns) > 0 && !p.Change.Remove.All
	return placement.Tier == model.Database && placement.Database == c.dataset.Source && !needsInspection && p.BaseQuery.AsOf == ""
}

func (c *cache) commitInDatabase(ctx context.Context, p *plan, source sqlRenderer) (Result, error) {
	added, err := source.SQL(ctx, *p.Read)
	if err != nil {
		return Result{}, err
	}
	if slice := p.Change.Remove.Where; slice != nil && len(p.Table.Key) > 0 {
		// Rows whose keys have left the slice move to their new partitions.
		q := p.BaseQuery
		q.Filter = parts.Not(*slice)
		otherPartitions, err := source.SQL(ctx, q)
		if err != nil {
			return Result{}, err
		}
		cached, err := source.SQL(ctx, sources.Query{Table: p.Change.Base.Location, Columns: p.Table.Key, Filter: *slice})
		if err != nil {
			return Result{}, err
		}
		added = fmt.Sprintf("(%s\n) union all (select * from (%s\n) as other_partitions where (%s) in (%s\n))", added, otherPartitions, source.Names(p.Table.Key), cached)
	}
	if !p.Change.Remove.All {
		if err := p.widenSchema(p.description.Schema); err != nil {
			return Result{}, err
		}
	}
	p.Change.Add.Select, p.Change.Add.RejectDeleteOnly = added, c.guardsAgainstEmptySource(p)
	return c.commit(ctx, p, 0)
}
