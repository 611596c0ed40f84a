package query

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// A route records where one dataset of a query is read from.
type route struct {
	dataset         model.Dataset
	table           *translate.Table
	materialization *catalog.Materialization // nil unless its cache serves the query
	reason          string                   // why its cache is not used

	declared      parts.Schema    // as its source describes it
	routedVersion tiers.VersionID // of its cache in the catalog; zero if that cannot serve queries
	catalogCommit string          // of its cache in the catalog
	correction    *headCorrection // set if its cache did not match the catalog
	reused        bool            // cached rows replace some or all of its own
	cachedAt      time.Time       // when they were read, unless the source has verified them

	relation   *engine.Relation
	snapshot   *tiers.Snapshot // of relation, if that is its cache
	openedRead translate.Read
}

// A headCorrection holds a tier's actual head, which replaces the catalog's while that is at
// catalogCommit.
type headCorrection struct {
	catalogCommit string
	tierHead      tiers.Head
}

func (r *route) markReused(readAt time.Time) {
	r.reused, r.cachedAt = true, minTime(r.cachedAt, readAt)
}

func (r *route) close() {
	if r.relation != nil {
		r.relation.Close()
		r.relation, r.snapshot = nil, nil
	}
}

// resolveTable resolves a name for the translator, and routes its dataset once per query.
func (q *query) resolveTable(ctx context.Context, schema, name string, inView bool) (*translate.Table, error) {
	if find := q.request.System.Table; find != nil {
		if table, err := find(schema, name); table != nil || err != nil {
			q.bypassesResultCache = true
			return table, err
		}
	}
	dataset, err := q.resolveDataset(translate.QualifiedName(schema, name), inView)
	if err != nil {
		return nil, err
	}
	if !inView {
		if err := q.checkListed(ctx, dataset); err != nil {
			return nil, err
		}
	}
	if existing := q.routes[dataset.Name]; existing != nil {
		return existing.table, nil
	}
	r := &route{dataset: dataset}
	if err := q.chooseRoute(ctx, r); err != nil {
		return nil, err
	}
	q.routes[dataset.Name], q.orderedRoutes = r, append(q.orderedRoutes, r)
	return r.table, nil
}

// A listedTable is a name that its source has listed.
type listedTable struct {
	source sources.Source
	name   string
}

// checkListed restricts users' SQL to the tables that a source lists, which excludes its system
// tables and those of the database tier.
func (q *query) checkListed(ctx context.Context, d model.Dataset) error {
	if d.Kind != model.KindTable || d.Cache != nil || !q.defs.Sources[d.Source].IsLive() {
		return nil
	}
	source, err := q.backends.Source(ctx, d.Source)
	if err != nil {
		return wrapSourceError(d, err)
	}
	if _, ok := q.listedTables.Load(listedTable{source, d.Name}); ok {
		return nil
	}
	tables, err := source.Tables(q.withSourcePriority(ctx))
	if err != nil {
		return wrapSourceError(d, err)
	}
	datasetName := func(t sources.Table) string {
		return model.SourceTable{Schema: t.Schema, Name: t.Name, Default: t.Default}.Dataset(d.Source)
	}
	tables = slices.DeleteFunc(tables, func(t sources.Table) bool {
		_, readable := q.lookupRule(datasetName(t))
		return !readable
	})
	i, err := sources.FindTable(tables, d.Table)
	if err != nil {
		return pg.Errorf(pg.UndefinedTable, "source %s: %v", d.Source, err)
	}
	// A second name for a table would bypass its cache and its rules.
	if name := datasetName(tables[i]); !strings.EqualFold(name, d.Name) {
		return pg.Errorf(pg.UndefinedTable, "no dataset %q; did you mean %q?", d.Name, name)
	}
	q.listedTables.Store(listedTable{source, d.Name}, true)
	return nil
}

// chooseRoute decides between a dataset's cache, its inputs and its source.
func (q *query) chooseRoute(ctx context.Context, r *route) error {
	d := r.dataset
	materializations, err := q.backends.Materializations(ctx, d.Name)
	if err != nil {
		return err
	}
	r.routedVersion = findServedVersion(&d, materializations, q.options.Now)
	if len(materializations) > 0 {
		r.catalogCommit = materializations[0].Head.Commit
		if r.correction != nil && r.correction.catalogCommit == r.catalogCommit {
			materializations[0].Head = r.correction.tierHead
		}
	}
	r.table, r.materialization, r.reason = q.buildTable(d), nil, q.cacheBypassReason(r, materializations)
	if q.canHaveChildren(d) {
		r.table.WithoutChildren = func() (*translate.Table, error) { return q.routeWithoutChildren(ctx, r) }
	}
	switch {
	case r.reason == "":
		r.materialization = &materializations[0]
		r.table.Schema, r.table.Key = r.materialization.Head.Schema, r.materialization.Head.Key
		r.table.Collations = r.materialization.Head.Progress.Collations
		return nil
	case d.Source == "":
		r.table.SQL = d.SQL
		return nil
	case !q.defs.Sources[d.Source].IsLive():
		return pg.Errorf(pg.NotAvailable, "%s cannot be read: %s, and source %s has `live: false`", d.Name, r.reason, d.Source)
	}
	source, err := q.backends.Source(ctx, d.Source)
	if err != nil {
		return wrapSourceError(d, err)
	}
	described, err := source.Describe(q.withSourcePriority(ctx), backends.QueryOf(d))
	if err == nil {
		err = parts.CheckNames(described.Schema.Names())
	}
	if err != nil {
		return wrapSourceError(d, err)
	}
	r.declared, r.table.Collations, r.table.IsLive = described.Schema, described.Collations, true
	q.resultCache.recordSchema(d.Name, r.declared)
	if r.table.Schema = described.Schema; len(d.Key) == 0 {
		r.table.Key = described.Key
	}
	return nil
}

// withSourcePriority gives a user's query lower priority than the runs that wait for a source's
// connections.
func (q *query) withSourcePriority(ctx context.Context) context.Context {
	if q.computing != "" {
		return ctx
	}
	return sources.WithLowPriority(ctx)
}

// cacheBypassReason returns why the dataset's own cache is not used, or "" if it is.
func (q *query) cacheBypassReason(r *route, materializations []catalog.Materialization) string {
	d := r.dataset
	switch restricted := q.findRestrictedInput(d, map[string]bool{}); {
	case d.Cache == nil || d.Name == q.computing:
		return "it has no cache"
	case q.request.Live:
		return "the request skips every cache"
	case restricted != "":
		return "the user may see only a part of " + restricted
	case len(materializations) == 0 || !materializations[0].Serving || !materializations[0].Head.Loaded():
		return "its cache is not loaded yet"
	case materializations[0].CanServe(d, q.options.Now):
		return ""
	case materializations[0].Head.Progress.Fingerprint != d.Fingerprint:
		return "its cache was loaded for an older definition"
	}
	return fmt.Sprintf("its cache is %s old, past its max_staleness of %s", q.cacheAge(materializations[0]), time.Duration(d.Cache.MaxStaleness))
}

func (q *query) cacheAge(c catalog.Materialization) time.Duration {
	return max(0, q.options.Now.Sub(c.Head.Progress.FreshAsOf)).Round(time.Second)
}

// wrapSourceError adds the dataset's name and a SQLSTATE to an error from its source or tier.
func wrapSourceError(d model.Dataset, err error) error {
	code := pg.ConnectionFailure
	if state, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err); ok && (strings.HasPrefix(state.SQLState(), "22") || strings.HasPrefix(state.SQLState(), "42")) {
		code = state.SQLState()
	} else if errors.Is(err, sources.ErrNoTable) {
		code = pg.UndefinedTable
	} else if fault.IsPermanent(err) {
		code = pg.NotAvailable
	}
	return &pg.Error{Code: code, Message: d.Name + ": " + err.Error(), Cause: err}
}
