package console

import (
	"slices"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/model"
)

const (
	sparkRuns  = 12
	chartRuns  = 30
	listedRuns = 10
)

type cacheView struct {
	pageMetadata
	cacheRow
	Definition model.Dataset
	// Declared is the path at which the file declares the cache, if it does.
	Declared               string
	CanAdminister, MayRead bool

	Times, Read, Queries chart
	Layers               []segment
	Runs                 []runRow
	// FailedRun is the id of the newest run that failed.
	FailedRun string
}

func (c *Console) cachePage(req userRequest) (cacheView, error) {
	name := req.formValue("name")
	if name == "" {
		return cacheView{}, apierror.NotFoundf("name the cache to show")
	}
	rows, err := c.listCacheRows(req, name)
	if err != nil {
		return cacheView{}, err
	}
	// name may also be interpreted as a pattern.
	index := slices.IndexFunc(rows, func(row cacheRow) bool { return row.Dataset == name })
	if index < 0 && len(rows) != 1 {
		return cacheView{}, apierror.NotFoundf("no cache is called %s", name)
	}
	view := cacheView{cacheRow: rows[max(0, index)]}
	name, defs := view.Dataset, req.permissions.Definitions()
	view.Definition, _ = defs.Dataset(name) // a stored cache that is no longer declared has no definition
	view.Declared, view.CanAdminister, view.MayRead = defs.CacheDeclaredAt(name), req.permissions.CanAdminister(name), req.permissions.CanRead(name)
	view.MayOperate = req.permissions.AuthorizeOperate(name) == nil

	counts, err := c.ops.Status.CountLayerHits(req.ctx, req.principal)
	if err != nil {
		return view, err
	}
	view.Hits = newHitCounts(counts.Datasets[name])
	view.Queries, view.Layers = c.hits.chart(name, view.Hits), view.Hits.segments()

	runs, err := c.ops.Jobs.SearchRuns(req.ctx, req.principal, catalog.Search{Name: name, Limit: chartRuns})
	if err != nil {
		return view, err
	}
	view.Times, view.Read = runTimes(runs, chartRuns), rowsRead(runs, chartRuns)
	view.Runs, err = c.runTable(req, runs[:min(len(runs), listedRuns)])
	if failed := slices.IndexFunc(runs, func(run model.Run) bool { return run.Error != nil }); failed >= 0 {
		view.FailedRun = runs[failed].ID
	}
	view.pageMetadata = pageMetadata{name, "caches", pollInterval(len(runs) == 0 || slices.ContainsFunc(runs, isUnfinished))}
	return view, err
}

func isUnfinished(run model.Run) bool { return !run.Status.Ended() }

// A cacheActionView is the cache that a dialog acts on.
type cacheActionView struct {
	model.Dataset
	Declared string
	Tiers    tierChoice
	// Uncache is the statement that removes the cache.
	Uncache string
	// StayOnPage reports that the page that opened the dialog is still valid after the cache is
	// removed.
	StayOnPage bool
}

func (c *Console) cacheActionDialog(req userRequest) (cacheActionView, error) {
	name, defs := req.formValue("name"), req.permissions.Definitions()
	if err := req.permissions.AuthorizeOperate(name); err != nil {
		return cacheActionView{}, err
	}
	view := cacheActionView{Dataset: model.Dataset{Name: name}, Uncache: uncacheStatement(name), StayOnPage: req.hasValue("stay")}
	if dataset, err := defs.Dataset(name); err == nil && dataset.Cache != nil {
		view.Dataset, view.Declared = dataset, defs.CacheDeclaredAt(dataset.Name)
		view.Tiers = tierChoice{Selected: dataset.Placement.Tier, Format: dataset.Placement.Format}
	}
	return view, nil
}
