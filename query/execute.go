package query

import (
	"context"
	"slices"
	"sync"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/query/stream"
	"github.com/larder-cache/larder/query/translate"
)

// computeResult serves a request that missed the request cache.
func (r *Router) computeResult(ctx context.Context, request Request) (*Rows, error) {
	q, err := r.newQuery(ctx, request)
	if err != nil {
		return nil, err
	}
	ctx, cancel := q.withTimeout(ctx)
	select {
	case r.querySlots <- struct{}{}:
	case <-ctx.Done():
		cancel()
		return nil, stream.ClassifyError(ctx, "")
	}
	q.mayRetryOutOfMemory = len(r.querySlots) > 1
	exec := &execution{release: sync.OnceFunc(func() {
		q.close()
		cancel()
		<-r.querySlots
	})}
	source, err := q.serve(ctx, exec)
	if err != nil {
		err = withSQLState(ctx, err)
		exec.Close()
		return nil, err
	}
	return &Rows{Columns: exec.columns, Layer: q.layer, Datasets: q.datasetNames(), rows: source, release: func() {}}, nil
}

// An execution is a query running in the engine, with the resources that it must release.
type execution struct {
	*stream.Stream
	columns []Column
	release func()
}

// Close is idempotent, and may be called before the query has started.
func (e *execution) Close() {
	if e.Stream != nil {
		e.Stream.Close()
	}
	e.release()
}

// serve tries each layer in order. Of concurrent identical queries, only one continues past the
// result cache.
func (q *query) serve(ctx context.Context, exec *execution) (_ rowSource, err error) {
	plan, err := q.translate(ctx)
	if err != nil {
		return nil, err
	}
	if q.unstable = plan.Unstable; q.uncacheableReason(plan) != "" {
		return exec, q.start(ctx, plan, nil, exec)
	}
	header := q.buildHeader(ctx, plan)
	if plan.Volatile {
		return exec, q.start(ctx, plan, header.Inputs, exec)
	}
	onStored := func(entry *results.Entry) {
		q.cacheResultKey(entry)
		q.resultCache.candidates.register(&entry.Header, entry.Cost)
	}
	entry, flight := q.resultCache.configuredStore(q.defs).Await(ctx, header.Key, func(e *results.Entry) bool { return q.isUsable(&e.Header) })
	switch {
	case entry != nil:
		exec.Close()
		q.layer, exec.columns = LayerResult, entry.Columns
		onStored(entry)
		return entry.Reader(), nil
	case flight == nil:
		return nil, ctx.Err()
	}
	defer func() { flight.End(err) }()
	if shape := plan.Shape(); shape != nil && len(plan.Reads) > 0 && len(plan.Columns) > 0 {
		header.Shape, header.Decoding = shape, plan.DecodeResultSQL() // before any layer rewrites the plan
	}
	if err := q.start(ctx, plan, header.Inputs, exec); err != nil {
		return nil, err
	}
	for _, r := range q.orderedRoutes {
		if r.correction != nil {
			return exec, nil
		}
		header.ReadAt = minTime(header.ReadAt, r.cachedAt)
	}
	if !q.readsRoutedVersions() {
		header.Shape = nil // the rows may be newer than header.Inputs, so no query may combine them with others
	}
	header.Columns = exec.columns
	return flight.Record(header, exec, onStored), nil
}

// start runs the query in the engine until its first rows are ready. The result may be derived from
// cached results of inputs.
func (q *query) start(ctx context.Context, plan *translate.Plan, inputs []results.Input, exec *execution) (err error) {
	if len(inputs) > 0 {
		plan, err = q.startDerived(ctx, plan, inputs, exec)
	}
	if plan != nil {
		err = q.execute(ctx, plan, func(plan *translate.Plan, sql string) error { return q.openStream(ctx, plan, sql, exec) })
	}
	if slices.ContainsFunc(q.orderedRoutes, func(r *route) bool { return r.reused }) {
		q.layer = LayerDerived
	}
	return err
}

func (q *query) openStream(ctx context.Context, plan *translate.Plan, sql string, exec *execution) (err error) {
	types := make([]pg.Type, len(plan.Columns))
	for i, column := range plan.Columns {
		types[i] = column.Type
	}
	if exec.columns = plan.Columns; exec.Stream != nil {
		exec.Stream.Close() // the query is being retried
	}
	opensFiles := func(r *route) bool {
		return r.relation != nil && (r.materialization == nil || r.materialization.Placement.Tier != model.Memory)
	}
	exec.Stream, err = stream.Open(ctx, q.backends.Serving, stream.Query{
		SQL: sql, Types: types, Zone: q.options.Zone, Materialize: plan.SmallResult, Preparable: !slices.ContainsFunc(q.orderedRoutes, opensFiles),
	})
	return err
}
