package console

import (
	"slices"
	"time"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
)

type sourcesView struct {
	pageMetadata
	Sources []sourceRow
	// MayApply reports whether the user could add a source.
	MayApply bool
}

type sourceRow struct {
	status.SourceStatus
	Caches      int
	Rows, Bytes int64
}

// sourcesPage queries no source, so one that is down does not block the page.
func (c *Console) sourcesPage(req userRequest) (sourcesView, error) {
	caches, err := c.ops.Status.ListCaches(req.ctx, req.principal)
	if err != nil {
		return sourcesView{}, err
	}
	sources, err := c.ops.Status.ListSources(req.ctx, req.principal)
	bySource := map[string]sourceRow{}
	for _, cache := range caches {
		dataset, _ := req.permissions.Definitions().Dataset(cache.Dataset) // an unknown dataset has no source
		row := bySource[dataset.Source]
		row.Caches, row.Rows, row.Bytes = row.Caches+1, row.Rows+cache.Rows, row.Bytes+cache.Bytes
		bySource[dataset.Source] = row
	}
	view := sourcesView{pageMetadata: pageMetadata{"Sources", "sources", pollInterval(false)}, MayApply: req.permissions.AuthorizeApply() == nil}
	for _, source := range sources {
		row := bySource[source.Name]
		row.SourceStatus = source
		view.Sources = append(view.Sources, row)
	}
	return view, err
}

// Polling from an open page must not put load on a source, but a reload must show new tables.
const listingAge, polledListingAge = 2 * time.Second, time.Hour

type sourceView struct {
	pageMetadata
	status.SourceStatus
	Problem   string // the error from listing its tables
	Forbidden bool   // by `cache: none`
	Filter    filter
	Tables    []tableRow
	Pager     pager
}

type tableRow struct {
	status.Table
	Cache *cacheRow
	// Mapped are the caches of the mappings that read it.
	Mapped               []*cacheRow
	MayCache, MayUncache bool
	InFile               bool
}

func (c *Console) sourcePage(req userRequest) (sourceView, error) {
	name, defs := req.formValue("name"), req.permissions.Definitions()
	sources, err := c.ops.Status.ListSources(req.ctx, req.principal)
	if err != nil {
		return sourceView{}, err
	}
	index := slices.IndexFunc(sources, func(s status.SourceStatus) bool { return s.Name == name })
	if index < 0 {
		return sourceView{}, apierror.NotFoundf("no source %q", name)
	}
	caches, anyRunning, err := c.cachesByName(req)
	if err != nil {
		return sourceView{}, err
	}
	view := sourceView{pageMetadata: pageMetadata{name, "sources", pollInterval(anyRunning)}, SourceStatus: sources[index], Forbidden: defs.ForbiddenBy(name+".*") != ""}
	maxAge := listingAge
	if req.Header.Get(scriptHeader) != "" {
		maxAge = polledListingAge
	}
	tables, err := c.ops.Status.ListTables(req.ctx, req.principal, name, maxAge)
	if err != nil {
		view.Problem, view.PollMillis = err.Error(), 0
	}

	mapped := mappedCaches(req, name, caches)
	view.Filter = newFilter(req, "Search tables", dropdown{Key: "cached", Label: "Cached or not", Values: []string{"cached", "not cached"}})
	var rows []tableRow
	for _, table := range tables {
		row, cached := tableRow{Table: table, Cache: caches[table.Dataset]}, "cached"
		for _, spelling := range (model.SourceTable{Schema: table.Schema, Name: table.Name, Default: table.Default}).Aliases() {
			row.Mapped = append(row.Mapped, mapped[spelling]...)
		}
		if row.Cache == nil && len(row.Mapped) == 0 {
			cached = "not cached"
		}
		if containsFold(table.Dataset, req.formValue("q")) && req.matchesFilter("cached", cached) {
			rows = append(rows, row)
		}
	}
	view.Tables, view.Pager = paginate(req, rows)
	for i := range view.Tables {
		row := &view.Tables[i]
		row.InFile = defs.CacheDeclaredAt(row.Dataset) != ""
		mayChange := !row.InFile && req.permissions.AuthorizeOperate(row.Dataset) == nil
		row.MayCache, row.MayUncache = mayChange && row.Cache == nil && !view.Forbidden && !isFullyMapped(defs, row.Mapped), mayChange && row.Cache != nil
	}
	return view, nil
}

// isFullyMapped reports whether one of caches has every row and column of its table.
func isFullyMapped(defs *model.Definitions, caches []*cacheRow) bool {
	return slices.ContainsFunc(caches, func(cache *cacheRow) bool {
		mapping := defs.Mappings[cache.Dataset]
		return mapping.Where == "" && len(mapping.ExcludeColumns) == 0
	})
}

// mappedCaches returns the caches of the mappings of source, keyed by table name.
func mappedCaches(req userRequest, source string, caches map[string]*cacheRow) map[string][]*cacheRow {
	mapped := map[string][]*cacheRow{}
	for _, dataset := range req.permissions.Definitions().Cached() {
		if dataset.Kind == model.KindMapping && dataset.Source == source && req.permissions.CanAdminister(dataset.Name) && caches[dataset.Name] != nil {
			mapped[dataset.Table] = append(mapped[dataset.Table], caches[dataset.Name])
		}
	}
	return mapped
}
