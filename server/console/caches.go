package console

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
)

// A cacheRow is a cache with its current activity.
type cacheRow struct {
	status.CacheStatus
	State      state
	Run        *model.Run // in progress
	Hits       hitCounts
	Recent     map[string]string
	MayOperate bool
}

// listCacheRows returns the caches that the user may see, sorted by name: those that match
// patterns, or all.
func (c *Console) listCacheRows(req userRequest, patterns ...string) ([]cacheRow, error) {
	caches, err := c.ops.Status.ListCaches(req.ctx, req.principal, patterns...)
	if err != nil {
		return nil, err
	}
	runs, err := c.ops.Jobs.ListRunningRuns(req.ctx, req.principal)
	runningByDataset := map[string]*model.Run{}
	for i, run := range runs {
		runningByDataset[run.Dataset] = &runs[i]
	}
	rows := make([]cacheRow, len(caches))
	for i, cache := range caches {
		rows[i] = cacheRow{CacheStatus: cache, Run: runningByDataset[cache.Dataset], State: cacheState(cache, runningByDataset[cache.Dataset])}
	}
	return rows, err
}

// cachesByName returns the result of listCacheRows keyed by dataset name.
func (c *Console) cachesByName(req userRequest) (byName map[string]*cacheRow, anyRunning bool, err error) {
	rows, err := c.listCacheRows(req)
	byName = make(map[string]*cacheRow, len(rows))
	for i, row := range rows {
		byName[row.Dataset], anyRunning = &rows[i], anyRunning || row.Run != nil
	}
	return byName, anyRunning, err
}

type cachesView struct {
	pageMetadata
	Total, Fresh, Stale, Failed, Running int
	Rows, Bytes                          int64
	States, Tiers, Layers                []segment
	Hits                                 hitCounts
	ShowsHits, HasSources                bool

	Filter  filter
	Columns []columnHeader
	Caches  []cacheRow
	Pager   pager
}

var tiers = []string{string(model.Memory), string(model.SSD), string(model.Lake), string(model.Database)}

func (c *Console) cachesPage(req userRequest) (cachesView, error) {
	rows, err := c.listCacheRows(req)
	if err != nil {
		return cachesView{}, err
	}
	counts, err := c.ops.Status.CountLayerHits(req.ctx, req.principal)
	if err != nil {
		return cachesView{}, err
	}
	sources, err := c.ops.Status.ListSources(req.ctx, req.principal)
	if err != nil {
		return cachesView{}, err
	}
	for i, row := range rows {
		rows[i].Hits = newHitCounts(counts.Datasets[row.Dataset])
	}
	view := summarizeCaches(rows)
	view.pageMetadata = pageMetadata{"Caches", "caches", pollInterval(view.Running > 0)}
	view.HasSources = len(sources) > 0
	if view.ShowsHits = req.permissions.CanAdministerAll(); view.ShowsHits {
		view.Hits = newHitCounts(counts.All)
		view.Layers = view.Hits.segments()
	}

	states := dropdown{Key: "state", Label: "Any state"}
	for _, s := range cacheStates {
		states.Values = append(states.Values, s.Label)
	}
	view.Filter = newFilter(req, "Search caches", states, dropdown{Key: "tier", Label: "Any tier", Values: tiers})
	rows = slices.DeleteFunc(rows, func(row cacheRow) bool {
		return !containsFold(row.Dataset, req.formValue("q")) || !req.matchesFilter("state", row.State.Label) || !req.matchesFilter("tier", string(row.Tier))
	})
	view.Columns = sortCaches(req, rows)
	view.Caches, view.Pager = paginate(req, rows)
	names := make([]string, len(view.Caches))
	for i, row := range view.Caches {
		names[i] = row.Dataset
	}
	recent, err := c.ops.Jobs.ListRecentRuns(req.ctx, req.principal, names, sparkRuns)
	for i, row := range view.Caches {
		view.Caches[i].Recent = runTimes(recent[row.Dataset], sparkRuns).paths()
		view.Caches[i].MayOperate = row.Refresh != "" && req.permissions.AuthorizeOperate(row.Dataset) == nil
	}
	return view, err
}

func summarizeCaches(rows []cacheRow) cachesView {
	view := cachesView{Total: len(rows)}
	byState, byTier := map[state]int{}, map[string]int64{}
	for _, row := range rows {
		view.Rows, view.Bytes = view.Rows+row.Rows, view.Bytes+row.Bytes
		byState[row.State]++
		// A cache that is being refreshed still counts as fresh.
		if cacheState(row.CacheStatus, nil) == fresh {
			view.Fresh++
		}
		byTier[string(row.Tier)] += row.Bytes
	}
	view.Stale, view.Failed, view.Running = byState[stale], byState[failing], byState[running]
	for _, s := range slices.Backward(cacheStates) {
		view.States = append(view.States, segment{Class: string(s.Tone), Amount: int64(byState[s]), Label: s.Label})
	}
	for i, tier := range tiers {
		view.Tiers = append(view.Tiers, segment{Class: "shade-" + formatCount(i+1), Amount: byTier[tier], Label: tier})
	}
	view.States, view.Tiers = layOutSegments(view.States), layOutSegments(view.Tiers)
	return view
}

// A columnHeader is the header of a sortable column.
type columnHeader struct {
	Label, Class, Link string
	Order              string // for aria-sort; empty unless the table is sorted by it
}

func compareTimes(a, b *time.Time) int {
	never := time.Unix(1<<40, 0)
	return cmp.Or(a, &never).Compare(*cmp.Or(b, &never))
}

var cacheColumns = []struct {
	key, label, class string
	largestFirst      bool
	compare           func(a, b cacheRow) int
}{
	{"name", "Dataset", "", false, func(a, b cacheRow) int { return cmp.Compare(a.Dataset, b.Dataset) }},
	{"state", "State", "", false, func(a, b cacheRow) int {
		return slices.Index(cacheStates, a.State) - slices.Index(cacheStates, b.State)
	}},
	{"tier", "Tier", "mid", false, func(a, b cacheRow) int { return cmp.Compare(a.Tier, b.Tier) }},
	{"rows", "Rows", "num mid", true, func(a, b cacheRow) int { return cmp.Compare(a.Rows, b.Rows) }},
	{"size", "Size", "num wide", true, func(a, b cacheRow) int { return cmp.Compare(a.Bytes, b.Bytes) }},
	{"fresh", "Fresh as of", "", false, func(a, b cacheRow) int { return compareTimes(a.FreshAsOf, b.FreshAsOf) }},
	{"next", "Next run", "mid", false, func(a, b cacheRow) int { return compareTimes(a.NextRunAt, b.NextRunAt) }},
	{"hits", "Hit rate", "num wide", true, func(a, b cacheRow) int { return cmp.Compare(a.Hits.Percent(), b.Hits.Percent()) }},
}

// sortCaches sorts rows by the column in the sort parameter, descending if it has the prefix "-",
// and then by name.
func sortCaches(req userRequest, rows []cacheRow) []columnHeader {
	key, reversed := strings.CutPrefix(cmp.Or(req.formValue("sort"), "name"), "-")
	var headers []columnHeader
	for _, column := range cacheColumns {
		header, nextReversed := columnHeader{Label: column.label, Class: column.class}, column.largestFirst
		if column.key == key {
			sign := 1
			if header.Order, nextReversed = "ascending", !reversed; reversed {
				header.Order, sign = "descending", -1
			}
			slices.SortStableFunc(rows, func(a, b cacheRow) int { return sign * column.compare(a, b) })
		}
		if header.Link = req.urlWith("page", "", "sort", column.key); nextReversed {
			header.Link = req.urlWith("page", "", "sort", "-"+column.key)
		}
		headers = append(headers, header)
	}
	return headers
}
