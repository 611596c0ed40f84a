package query

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
)

// A query is the state of one request during planning and execution.
type query struct {
	*Router
	access
	request   Request
	statement *translate.Statement
	options   translate.Options
	// computing names the dataset that is being refreshed, which is therefore never read from its
	// own cache.
	computing string

	routes        map[string]*route
	orderedRoutes []*route
	// bypassesResultCache is set once the query references a frontend's system table, or uses ONLY.
	bypassesResultCache bool
	// unstable is set if the result depends on the order in which rows are read.
	unstable            bool
	layer               Layer // set by the layer that serves the query
	mayRetryOutOfMemory bool  // other queries were running when it began, and it has not yet waited for memory

	projections         *projectionPlanner // the projections that it reads
	projectionsDisabled bool               // it is being retried without projections
	countedByAdvisor    bool               // the advisor counts it once, however often it is planned
}

// maxPlanAttempts bounds how often a query is replanned because a cache changed concurrently.
const maxPlanAttempts = 20

// errReplan reports that the query must be translated again before it can run.
var errReplan = errors.New("the caches changed repeatedly while the query started; try again")

func (r *Router) newQuery(ctx context.Context, request Request) (*query, error) {
	q := &query{Router: r, request: request, routes: map[string]*route{}, layer: LayerScan}
	q.options = translate.Options{Now: time.Now(), User: request.User, Functions: request.System.Functions}
	for _, param := range request.Params {
		q.options.Params = append(q.options.Params, translate.Param(param))
	}
	var err error
	if q.statement, err = translate.Parse(request.SQL); err != nil {
		return nil, err
	}
	if q.options.Zone, err = pg.LoadZone(request.TimeZone); err != nil {
		return nil, err
	}
	if q.access, err = r.loadAccess(ctx, request.User); err != nil {
		return nil, err
	}
	q.options.Attributes = q.defs.Users[request.User].Attributes
	return q, nil
}

// withTimeout returns a context that is cancelled when the query's timeout expires.
func (q *query) withTimeout(ctx context.Context) (context.Context, context.CancelFunc) {
	timeout := cmp.Or(time.Duration(q.defs.Queries.Timeout), DefaultTimeout)
	if q.request.Timeout > 0 {
		timeout = min(timeout, q.request.Timeout)
	}
	return context.WithTimeoutCause(ctx, timeout, pg.Errorf(pg.Cancelled, "the query was cancelled: it ran past its limit of %s", timeout))
}

func (q *query) translate(ctx context.Context) (*translate.Plan, error) {
	return translate.Translate(q.statement, catalogFunc(func(schema, name string, inView bool) (*translate.Table, error) {
		return q.resolveTable(ctx, schema, name, inView)
	}), q.options)
}

type catalogFunc func(schema, name string, inView bool) (*translate.Table, error)

func (f catalogFunc) Table(schema, name string, inView bool) (*translate.Table, error) {
	return f(schema, name, inView)
}

// execute opens the query's datasets and passes its SQL to start. They stay open until the query is
// closed.
func (q *query) execute(ctx context.Context, plan *translate.Plan, start func(plan *translate.Plan, sql string) error) error {
	if err := q.registerFunctions(); err != nil {
		return err
	}
	for range maxPlanAttempts {
		started, err := q.startProjected(ctx, plan, start)
		if !started && err == nil {
			var relations []string
			if relations, err = q.openReads(ctx, plan.Reads); err == nil {
				err = start(plan, plan.SQL(relations))
			}
		}
		switch {
		case errors.Is(err, errReplan):
		case err != nil && pg.Code(err) == pg.OutOfRange && plan.Narrow && !q.options.Wide:
			q.options.Wide = true
		case err != nil && pg.Code(err) == pg.OutOfMemory && q.awaitMemory(ctx):
		default:
			return err
		}
		if plan, err = q.translate(ctx); err != nil {
			return err
		}
	}
	return &pg.Error{Code: pg.NotAvailable, Message: errReplan.Error(), Cause: errReplan}
}

const (
	// outOfMemoryRetryDelay is long enough for a query that has allocated all the memory to fail
	// and free it.
	outOfMemoryRetryDelay = time.Second
	// A query that has run for longer than maxRetryableDuration is probably the one that exhausted
	// the memory.
	maxRetryableDuration = 5 * time.Second
)

// awaitMemory reports, after a delay, whether a query that ran out of memory is retried. All
// queries share one limit, and the one whose allocation fails need not be the one that exhausted
// it.
func (q *query) awaitMemory(ctx context.Context) bool {
	if !q.mayRetryOutOfMemory || time.Since(q.options.Now) > maxRetryableDuration {
		return false
	}
	q.mayRetryOutOfMemory = false
	return periodic.Sleep(ctx, outOfMemoryRetryDelay) == nil
}

func (q *query) datasetNames() []string {
	names := make([]string, len(q.orderedRoutes))
	for i, r := range q.orderedRoutes {
		names[i] = r.dataset.Name
	}
	return names
}

func (q *query) close() {
	if q.projections != nil {
		q.projections.close()
	}
	for _, route := range q.orderedRoutes {
		route.close()
	}
}
