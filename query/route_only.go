package query

import (
	"context"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/sources"
)

// canHaveChildren reports whether d is a PostgreSQL table, from which others may inherit.
func (q *query) canHaveChildren(d model.Dataset) bool {
	return d.Source != "" && d.SQL == "" && model.SourceKind(q.defs.Sources[d.Source].URL) == model.SchemePostgres
}

// routeWithoutChildren routes FROM ONLY parent. It is always read live, because a cache does not
// record which table of an inheritance tree each row came from.
func (q *query) routeWithoutChildren(ctx context.Context, parent *route) (*translate.Table, error) {
	d := parent.dataset
	name := "only " + d.Name
	if existing := q.routes[name]; existing != nil {
		return existing.table, nil
	}
	if !q.defs.Sources[d.Source].IsLive() {
		return nil, pg.Errorf(pg.NotSupported, "ONLY %s must be read from source %s, which has `live: false`; remove ONLY, or define a mapping with `sql: select * from only ...`", d.Name, d.Source)
	}
	source, err := q.backends.Source(ctx, d.Source)
	if err != nil {
		return nil, wrapSourceError(d, err)
	}
	tables, err := source.Tables(q.withSourcePriority(ctx))
	if err != nil {
		return nil, wrapSourceError(d, err)
	}
	i, err := sources.FindTable(tables, d.Table)
	if err != nil {
		return nil, pg.Errorf(pg.NotSupported, "ONLY %s is not supported, since source %s does not list its table: %v", d.Name, d.Source, err)
	}
	d.SQL = "select " + sqltext.Names(parent.table.Schema.Names()) + " from only " + sqltext.Name(tables[i].Schema, tables[i].Name)
	if d.Where != "" {
		d.SQL += " where (" + d.Where + "\n)"
	}
	d.Table, d.Where, d.ExcludeColumns, d.Cache = "", "", nil, nil
	r := &route{dataset: d}
	if err := q.chooseRoute(ctx, r); err != nil {
		return nil, err
	}
	r.table.Name, r.reason = name, "ONLY excludes the rows of child tables"
	q.routes[name], q.orderedRoutes, q.bypassesResultCache = r, append(q.orderedRoutes, r), true
	return r.table, nil
}
