package query

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/tiers"
)

// A requestKey identifies a request by its exact text and settings. A repeated request is neither
// parsed nor translated.
type requestKey struct {
	sql, params, user, zone string
	describing              bool
}

func newRequestKey(request Request, describing bool) requestKey {
	var params []byte
	for _, param := range request.Params {
		params = append(binary.BigEndian.AppendUint32(params, param.Type.OID()), byte(param.Type.Kind), boolToByte(param.Null))
		params = append(binary.AppendUvarint(params, uint64(len(param.Text))), param.Text...)
	}
	return requestKey{request.SQL, string(params), request.User, request.TimeZone, describing}
}

// A requestEntry is the cached outcome of a request. It is valid while the request would be routed
// the same way.
type requestEntry struct {
	defs     *model.Definitions
	caches   []cacheState
	datasets []string

	description       Description
	key               results.Key
	readAt, expiresAt time.Time
}

// A cacheState holds all the state of a dataset's cache that routing and result keys depend on.
type cacheState struct {
	dataset *model.Dataset
	version tiers.VersionID
}

// findServedVersion returns the zero VersionID for a cache that cannot serve queries.
func findServedVersion(d *model.Dataset, materializations []catalog.Materialization, now time.Time) tiers.VersionID {
	if len(materializations) == 0 || !materializations[0].CanServe(*d, now) {
		return tiers.VersionID{}
	}
	return materializations[0].Head.VersionID()
}

const maxRequestCacheBytes = 32 << 20

func newRequestCache() *otter.Cache[requestKey, *requestEntry] {
	return otter.Must(&otter.Options[requestKey, *requestEntry]{
		MaximumWeight: maxRequestCacheBytes,
		Weigher: func(key requestKey, r *requestEntry) uint32 {
			return uint32(len(key.sql) + len(key.params) + 512*(1+len(r.caches)) + 128*len(r.description.Columns))
		},
		Executor: results.SyncExecutor,
	})
}

func (q *query) newRequestEntry() *requestEntry {
	cached := &requestEntry{defs: q.defs, datasets: q.datasetNames()}
	for _, r := range q.orderedRoutes {
		if r.dataset.Cache != nil {
			cached.caches = append(cached.caches, cacheState{new(r.dataset), r.routedVersion})
		}
	}
	return cached
}

// cacheResultKey maps the query's request directly to entry.
func (q *query) cacheResultKey(entry *results.Entry) {
	cached := q.newRequestEntry()
	cached.key, cached.readAt, cached.expiresAt = entry.Key, entry.ReadAt, expiryTime(q.defs, &entry.Header)
	q.cacheRequest(false, cached)
}

func (q *query) cacheRequest(describing bool, cached *requestEntry) {
	if q.request.isFrontendIndependent() {
		q.resultCache.requests.Set(newRequestKey(q.request, describing), cached)
	}
}

// cacheDescription skips a query that reads a source, whose columns can change without
// notification.
func (q *query) cacheDescription(description Description) {
	if q.resultCacheBypassReason() == "" && !slices.ContainsFunc(q.orderedRoutes, func(r *route) bool { return r.materialization == nil && r.dataset.Source != "" }) {
		cached := q.newRequestEntry()
		cached.description = description
		q.cacheRequest(true, cached)
	}
}

// lookupRequest returns the cached outcome of request, or nil if there is none or it may be stale.
func (r *Router) lookupRequest(ctx context.Context, request Request, describing bool, now time.Time) *requestEntry {
	if !request.allows(LayerResult) || !request.isFrontendIndependent() {
		return nil
	}
	cached, ok := r.resultCache.requests.GetIfPresent(newRequestKey(request, describing))
	if !ok {
		return nil
	}
	if defs, err := r.backends.Catalog.Definitions.Current(ctx); err != nil || defs != cached.defs {
		return nil
	}
	for _, cache := range cached.caches {
		if materializations, err := r.backends.Materializations(ctx, cache.dataset.Name); err != nil || findServedVersion(cache.dataset, materializations, now) != cache.version {
			return nil
		}
	}
	return cached
}

// lookupResult returns the in-memory result of a repeated request, or nil.
func (r *Router) lookupResult(ctx context.Context, request Request) *Rows {
	now := time.Now()
	cached := r.lookupRequest(ctx, request, false, now)
	if cached == nil || !now.Before(cached.expiresAt) {
		return nil
	}
	entry := r.resultCache.results.Get(cached.key)
	if entry == nil || !entry.ReadAt.Equal(cached.readAt) {
		return nil
	}
	return &Rows{Columns: entry.Columns, Layer: LayerResult, Datasets: cached.datasets, rows: entry.Reader(), release: func() {}}
}
