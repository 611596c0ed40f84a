package query

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/sources"
)

// guessAppendColumn guesses the column in which an append-only dataset's new rows have the highest
// values. A wrong guess costs only time, because the source verifies the count of the older rows.
func (r *route) guessAppendColumn(filter parts.Filter) (parts.Column, bool) {
	if r.dataset.Mutability != model.AppendOnly {
		return parts.Column{}, false
	}
	filtered := filter.Columns()
	for _, matches := range []func(name string, t pg.Type) bool{
		func(name string, t pg.Type) bool {
			return t.Kind.IsDateOrTimestamp() && slices.Contains(filtered, name)
		},
		func(name string, t pg.Type) bool {
			return t.Kind.IsInteger() && slices.Equal(r.table.Key, []string{name})
		},
		func(_ string, t pg.Type) bool { return t.Kind.IsDateOrTimestamp() },
	} {
		for _, column := range r.declared {
			if column.Type.Kind != parts.Text && matches(column.Name, pg.FromStored(column.Type)) {
				return column, true
			}
		}
	}
	return parts.Column{}, false
}

// readVerifiedCover rereads the newest period of an append-only dataset, and uses cached rows for
// the older periods. The source counts the older rows last: if the count still matches, the
// combined rows are those that it had when the newest period was read.
func (l *liveRead) readVerifiedCover(ctx context.Context, c *cover) (engine.Relation, error) {
	historical, newest, err := l.splitAtNewestPeriod(ctx, c)
	if err != nil {
		return engine.Relation{}, err
	}
	older := l.slice
	older.Filter = parts.And(older.Filter, historical)
	segments, err := l.collectSegments(ctx, newCover(older.Filter, c.cached, l.route.declared))
	if err != nil {
		return engine.Relation{}, err
	}
	if !newest.IsZero() {
		latest, err := l.fetch(ctx, parts.And(l.slice.Filter, newest), newest.Op == parts.OpGreaterOrEqual)
		if err != nil {
			return engine.Relation{}, err
		}
		segments = append(segments, latest)
	}
	relation, err := l.unionSegments(ctx, segments)
	if err != nil {
		return engine.Relation{}, err
	}
	sourceCount, err := l.source.(sources.RowCounter).Count(l.withSourcePriority(ctx), older)
	if err != nil {
		return engine.Relation{}, err
	}
	cachedCount, err := l.backends.Serving.QueryStrings(ctx, "select cast(count(*) as varchar) from "+relation.SQL+" where "+engine.FilterSQL(historical, relation.Schema))
	if err == nil && cachedCount[0][0] != strconv.FormatInt(sourceCount, 10) {
		err = errStaleCachedRead
	}
	return relation, err
}

// splitAtNewestPeriod partitions all rows at the start of the last cached day, or at the last
// cached key. With neither, every row counts as historical and both filters are zero.
func (l *liveRead) splitAtNewestPeriod(ctx context.Context, c *cover) (historical, newest parts.Filter, err error) {
	column, ok := l.route.guessAppendColumn(l.slice.Filter)
	if !ok {
		return historical, newest, nil
	}
	segments, err := l.collectSegments(ctx, &cover{cached: c.cached, pieces: c.pieces})
	if err != nil {
		return historical, newest, err
	}
	cached, err := l.unionSegments(ctx, segments)
	if err != nil {
		return historical, newest, err
	}
	start := "max(" + sqltext.Name(column.Name) + ")"
	if pg.FromStored(column.Type).Kind.IsDateOrTimestamp() {
		start = fmt.Sprintf("cast(date_trunc('day', %s filter (where isfinite(%s))) as %s)", start, sqltext.Name(column.Name), column.Type.SQL())
	}
	found, err := l.backends.Serving.QueryStrings(ctx, fmt.Sprintf("select %s from (select %s as start from %s) where start is not null", engine.TextSQL("start", column.Type), start, cached.SQL))
	if err != nil || len(found) == 0 {
		return historical, newest, err
	}
	historical, newest = parts.Compare(column.Name, parts.OpLess, found[0][0]), parts.Compare(column.Name, parts.OpGreaterOrEqual, found[0][0])
	if !excludesNull(l.slice.Filter, column.Name) {
		newest = parts.Or(newest, parts.Null(column.Name))
	}
	return historical, newest, nil
}

func excludesNull(filter parts.Filter, column string) bool {
	if filter.Op == parts.OpAnd {
		return slices.ContainsFunc(filter.Operands, func(operand parts.Filter) bool { return excludesNull(operand, column) })
	}
	return filter.Column == column && len(filter.Values) > 0
}
