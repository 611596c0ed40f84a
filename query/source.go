package query

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"uuid"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/stream"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/sources"
)

// Source reads the datasets that the query engine computes, and is a sources.Tracker.
// Query.Table names one. It is computed from its inputs, never read from its own cache.
func (r *Router) Source() sources.Source { return r.views }

type viewSource struct {
	router    *Router
	snapshots sync.Map // *viewSnapshot by id
}

// A viewSnapshot is a view's rows at one point in time. Inputs in different tiers share no snapshot
// that could be held open, so the rows are computed once and stored.
type viewSnapshot struct {
	schema parts.Schema
	parts  []parts.Part
}

func (v *viewSource) Tables(context.Context) ([]sources.Table, error) { return nil, nil }

func (v *viewSource) Close() error { return nil }

func (v *viewSource) newQuery(ctx context.Context, slice sources.Query) (*query, error) {
	q, err := v.router.newQuery(ctx, Request{SQL: "select * from " + sqltext.Name(slice.Table)})
	if err != nil {
		return nil, err
	}
	dataset, err := q.resolveDataset(slice.Table, true)
	if err != nil {
		return nil, err
	}
	q.computing, q.options.Store = dataset.Name, &translate.Slice{Dataset: dataset.Name, Columns: requiredColumns(slice), Filter: slice.Filter}
	return q, nil
}

// requiredColumns lists the columns that slice returns or filters by, or nil for all.
func requiredColumns(slice sources.Query) []string {
	if len(slice.Columns) == 0 {
		return nil
	}
	columns := slices.Concat(slice.Columns, slice.Filter.Columns())
	if slice.Keys != nil {
		columns = append(columns, slice.Keys.Columns...)
	}
	slices.Sort(columns)
	return slices.Compact(columns)
}

func (v *viewSource) planSlice(ctx context.Context, slice sources.Query) (*query, *translate.Plan, error) {
	q, err := v.newQuery(ctx, slice)
	if err != nil {
		return nil, nil, classifyError(err)
	}
	plan, err := q.translate(ctx)
	return q, plan, classifyError(err)
}

// compute calls use with a SELECT of the rows of slice.
func (v *viewSource) compute(ctx context.Context, slice sources.Query, use func(sql string, schema parts.Schema) error) error {
	q, plan, err := v.planSlice(ctx, slice)
	if err != nil {
		return err
	}
	defer q.close()
	return classifyError(q.execute(ctx, plan, func(plan *translate.Plan, sql string) error {
		schema := storedSchema(plan)
		if err := parts.CheckNames(schema.Names()); err != nil {
			return err
		}
		err := use(selectSlice("("+sql+")", schema, slice), schema.Select(slice.Columns))
		if err != nil && ctx.Err() == nil {
			if failure := stream.ClassifyError(ctx, err.Error()); failure.Code != pg.Internal {
				return failure
			}
		}
		return err
	}))
}

func storedSchema(plan *translate.Plan) parts.Schema {
	schema := make(parts.Schema, len(plan.Columns))
	for i, column := range plan.Columns {
		schema[i] = parts.Column{Name: column.Name, Type: column.Type.StoredType()}
	}
	return schema
}

func selectSlice(relation string, schema parts.Schema, slice sources.Query) string {
	sql := "select " + sqltext.Names(schema.Select(slice.Columns).Names()) + " from " + relation + " where " + engine.FilterSQL(slice.Filter, schema)
	if keys := slice.Keys; keys != nil && len(keys.Tuples) == 0 {
		sql += " and false"
	} else if keys != nil {
		tuples := make([]string, len(keys.Tuples))
		for i, tuple := range keys.Tuples {
			values := make([]string, len(tuple))
			for j, column := range schema.Select(keys.Columns) {
				values[j] = "cast(" + engine.Literal(tuple[j], column.Type) + " as " + column.Type.SQL() + ")"
			}
			tuples[i] = "(" + strings.Join(values, ", ") + ")"
		}
		sql += " and (" + sqltext.Names(keys.Columns) + ") in (select * from (values " + strings.Join(tuples, ", ") + "))"
	}
	if slice.Limit > 0 {
		sql += fmt.Sprint(" limit ", slice.Limit)
	}
	return sql
}

// classifyError marks errors caused by a view's own SQL and values as permanent.
func classifyError(err error) error {
	if e, ok := errors.AsType[*pg.Error](err); ok && e.Cause == nil && e.Code != pg.OutOfMemory && e.Code != pg.DiskFull {
		return fault.Permanent(err)
	}
	return err
}

func (v *viewSource) Describe(ctx context.Context, slice sources.Query) (sources.Description, error) {
	_, plan, err := v.planSlice(ctx, slice)
	if err != nil {
		return sources.Description{}, err
	}
	return sources.Description{Schema: storedSchema(plan).Select(slice.Columns), Collations: plan.Collations, Rows: -1, Bytes: -1}, nil
}

func (v *viewSource) Split(ctx context.Context, slice sources.Query, _ int) (*sources.Snapshot, error) {
	serving := v.router.backends.Serving
	dir, err := serving.CreateTempDir()
	if err != nil {
		return nil, err
	}
	id, rows := uuid.New().String(), &viewSnapshot{}
	release := func() {
		v.snapshots.Delete(id)
		_ = os.RemoveAll(dir) // the engine deletes any leftover files
	}
	wider := slice
	wider.Columns = requiredColumns(slice)
	err = v.compute(ctx, wider, func(sql string, schema parts.Schema) (err error) {
		rows.schema = schema
		rows.parts, err = serving.Export(ctx, sql, parts.Target{Dir: dir, Schema: schema})
		return err
	})
	if err != nil {
		release()
		return nil, err
	}
	v.snapshots.Store(id, rows)
	chunks := []sources.Chunk{{Query: slice, Snapshot: id}}
	return &sources.Snapshot{Schema: rows.schema.Select(slice.Columns), Chunks: chunks, Rows: parts.CountRows(rows.parts), Close: release}, nil
}

func (v *viewSource) Read(ctx context.Context, chunk sources.Chunk, to parts.Target) ([]parts.Part, error) {
	snapshot, ok := v.snapshots.Load(chunk.Snapshot)
	if !ok {
		return nil, fmt.Errorf("the computed rows of %s are no longer available", chunk.Query.Table)
	}
	rows, serving := snapshot.(*viewSnapshot), v.router.backends.Serving
	relation, err := serving.OpenParts(ctx, rows.parts, rows.schema, nil)
	if err != nil {
		return nil, err
	}
	defer relation.Close()
	return serving.Export(ctx, selectSlice(relation.SQL, rows.schema, chunk.Query), to)
}

// Position returns the timestamp of the oldest input as the view's current time, because rows
// written after it are not visible yet.
func (v *viewSource) Position(ctx context.Context, slice sources.Query) (sources.Position, error) {
	q, _, err := v.planSlice(ctx, slice)
	if err != nil {
		return sources.Position{}, err
	}
	position := sources.Position{Now: q.options.Now}
	for _, r := range q.orderedRoutes {
		if r.materialization != nil && r.materialization.Head.Progress.FreshAsOf.Before(position.Now) {
			position.Now = r.materialization.Head.Progress.FreshAsOf
		}
	}
	return position, nil
}

// queryValues lists, as text, the column "value" of the query that buildSQL writes over one column
// of slice.
func (v *viewSource) queryValues(ctx context.Context, slice sources.Query, column string, buildSQL func(c parts.Column, rows string) string) (values []string, err error) {
	slice.Columns = []string{column}
	err = v.compute(ctx, slice, func(sql string, schema parts.Schema) error {
		valuesSQL := buildSQL(schema[0], "("+sql+")")
		rows, err := v.router.backends.Serving.QueryStrings(ctx, "select "+engine.TextSQL("value", schema[0].Type)+" from ("+valuesSQL+") where value is not null order by value")
		values = slices.Concat(rows...)
		return err
	})
	return values, err
}

func (v *viewSource) Max(ctx context.Context, slice sources.Query, column string) (string, error) {
	values, err := v.queryValues(ctx, slice, column, func(c parts.Column, rows string) string {
		return "select max(" + sqltext.Name(c.Name) + ") as value from " + rows
	})
	return strings.Join(values, ""), err
}

func (v *viewSource) Distinct(ctx context.Context, slice sources.Query, p model.Partition, zone string, limit int) ([]string, error) {
	return v.queryValues(ctx, slice, p.Column, func(c parts.Column, rows string) string {
		return fmt.Sprintf("select distinct %s as value from %s order by 1 nulls last limit %d", engine.PeriodStartSQL(c, p.By, zone), rows, limit)
	})
}
