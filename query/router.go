// Package query executes SQL in PostgreSQL's dialect. It reads each dataset from its cache, else
// from its inputs, else from its source, with the same semantics in each case.
package query

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/stream"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/query/udf"
)

// A Router runs queries. It is safe for concurrent use.
type Router struct {
	backends          *backends.Backends
	registerFunctions func() error
	querySlots        chan struct{}
	listedTables      sync.Map // set of listedTable
	views             *viewSource
	resultCache       *resultCache
	stats             layerStats

	lazyAdvisor lazyAdvisor
	cubePlans   sync.Map // *cubePlan by cube name
}

// Query limits, in addition to those of package translate.
const (
	// DefaultTimeout is the maximum duration of a query, including the reading of its rows.
	DefaultTimeout       = 10 * time.Minute
	maxConcurrentQueries = 256
)

// New returns the router of an installation.
func New(b *backends.Backends) *Router {
	r := &Router{backends: b, querySlots: make(chan struct{}, maxConcurrentQueries), resultCache: newResultCache(b)}
	r.registerFunctions = sync.OnceValue(func() error { return udf.Register(b.Serving.DB()) })
	_ = r.registerFunctions() // a commit's projections may need the functions before any query runs; queries report the error
	r.views = &viewSource{router: r}
	return r
}

// A Request is a query, with every setting that can affect its result.
type Request struct {
	SQL    string
	Params []Param
	// Live skips every cache.
	Live bool
	// NoResultCache disables reading, storing and deriving from cached results.
	NoResultCache bool
	// NoProjections reads each cache's own table.
	NoProjections bool
	// User names a user in the definitions. Empty means the owner, who may read everything.
	User string
	// TimeZone is an IANA name. Empty means UTC.
	TimeZone string
	// Timeout, if set, lowers the query's timeout.
	Timeout time.Duration
	// System adds a frontend's system tables and functions.
	System System
}

// System is the tables and functions that a frontend adds to the datasets, such as pg_catalog.
type System struct {
	// Table returns a table defined by SQL, or nil if name is not a system table of the frontend.
	Table     func(schema, name string) (*translate.Table, error)
	Functions translate.Functions
}

// A Column is a column of a result.
type Column = translate.Column

// A Description holds a query's parameter types and result columns.
type Description struct {
	Params  []pg.Type
	Columns []Column
}

// Inputs lists the datasets that sql references.
func Inputs(sql string) ([]string, error) {
	statement, err := translate.Parse(sql)
	if err != nil {
		return nil, err
	}
	return statement.Inputs(), nil
}

// Run starts a query, and returns once its first rows are ready. The caller closes
// the rows. Every error is a *pg.Error.
func (r *Router) Run(ctx context.Context, request Request) (*Rows, error) {
	rows := r.lookupResult(ctx, request)
	if rows == nil {
		var err error
		if rows, err = r.computeResult(ctx, request); err != nil {
			return nil, err
		}
	}
	if len(rows.Datasets) > 0 || request.isFrontendIndependent() { // a client's catalog introspection does not count as a miss
		r.stats.record(request, rows.Datasets, rows.Layer)
	}
	return rows, nil
}

// Describe returns the types of a query's parameters and columns without running it. Only the types
// of request.Params are used, and any may be omitted.
func (r *Router) Describe(ctx context.Context, request Request) (Description, error) {
	if cached := r.lookupRequest(ctx, request, true, time.Now()); cached != nil {
		return cached.description, nil
	}
	q, plan, err := r.planRequest(ctx, request, true)
	if err != nil {
		return Description{}, err
	}
	description := Description{Params: plan.Params, Columns: plan.Columns}
	q.cacheDescription(description)
	return description, nil
}

// Explain reports where each dataset of a query would be read from, and why.
func (r *Router) Explain(ctx context.Context, request Request) ([]Read, error) {
	q, plan, err := r.planRequest(ctx, request, len(request.Params) == 0)
	if err != nil {
		return nil, err
	}
	reads := q.explainProjections(ctx, plan, q.explain(plan))
	q.explainResultCache(ctx, reads)
	return reads, nil
}

func (r *Router) planRequest(ctx context.Context, request Request, withoutValues bool) (*query, *translate.Plan, error) {
	q, err := r.newQuery(ctx, request)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := q.withTimeout(ctx)
	defer cancel()
	q.options.Describe = withoutValues
	plan, err := q.translate(ctx)
	return q, plan, withSQLState(ctx, err)
}

// withSQLState converts any error to a *pg.Error.
func withSQLState(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return stream.ClassifyError(ctx, "")
	}
	if e, ok := errors.AsType[*pg.Error](err); ok {
		return e
	}
	return &pg.Error{Code: pg.Internal, Message: err.Error(), Cause: err}
}
