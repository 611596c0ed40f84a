package status

import (
	"context"
	"maps"
	"net/http"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/query"
)

var (
	cacheRows      = telemetry.Observable{Name: "larder_cache_rows", Help: "Rows in the cache."}
	cacheBytes     = telemetry.Observable{Name: "larder_cache_bytes", Help: "Bytes that the cache takes."}
	cacheVersion   = telemetry.Observable{Name: "larder_cache_version", Help: "The cache's version, which rises when its rows change."}
	cacheStale     = telemetry.Observable{Name: "larder_cache_stale", Help: "1 if the cache is older than alert_after, or is known to differ from its source."}
	cacheFailing   = telemetry.Observable{Name: "larder_cache_failing", Help: "1 if the cache has an error that no later run has resolved."}
	cacheFresh     = telemetry.Observable{Name: "larder_cache_fresh_as_of_seconds", Help: "Unix time as of which the cache is fresh; 0 until it is loaded."}
	cacheValidated = telemetry.Observable{Name: "larder_cache_validated_at_seconds", Help: "Unix time at which every row was last read or compared; 0 if unknown."}

	layerHits     = telemetry.Observable{Name: "larder_query_layer_hits", Help: "Queries that a layer served.", Counter: true}
	layerMisses   = telemetry.Observable{Name: "larder_query_layer_misses", Help: "Queries that a layer was checked for and could not serve.", Counter: true}
	datasetHits   = telemetry.Observable{Name: "larder_dataset_layer_hits", Help: "Queries of a dataset that a layer served.", Counter: true}
	datasetMisses = telemetry.Observable{Name: "larder_dataset_layer_misses", Help: "Queries of a dataset that a layer could not serve.", Counter: true}
	resultBytes   = telemetry.Observable{Name: "larder_result_cache_bytes", Help: "Bytes that cached results use, in memory or on disk."}
)

// RegisterMetrics registers the cache and query layer metrics of s. It is called once.
func RegisterMetrics(s *Service) error {
	if err := s.meter.Observe(s.reportCaches, cacheRows, cacheBytes, cacheVersion, cacheStale, cacheFailing, cacheFresh, cacheValidated); err != nil {
		return err
	}
	return s.meter.Observe(s.reportLayers, layerHits, layerMisses, datasetHits, datasetMisses, resultBytes)
}

// reportCaches reads the caches' state each time, so it cannot disagree with status.
func (s *Service) reportCaches(ctx context.Context, report telemetry.ReportFunc) error {
	caches, err := s.buildStatuses(ctx, nil)
	for _, cache := range caches {
		for reading, value := range map[telemetry.Observable]int64{
			cacheRows: cache.Rows, cacheBytes: cache.Bytes, cacheVersion: cache.Version,
			cacheFresh: toUnixSeconds(cache.FreshAsOf), cacheValidated: toUnixSeconds(cache.ValidatedAt),
			cacheStale: telemetry.BoolValue(cache.Stale), cacheFailing: telemetry.BoolValue(cache.LastError != nil),
		} {
			report(reading, value, "dataset", cache.Dataset)
		}
	}
	return err
}

// toUnixSeconds returns 0 for nil.
func toUnixSeconds(t *time.Time) int64 {
	if t == nil {
		return 0
	}
	return t.Unix()
}

func (s *Service) reportLayers(_ context.Context, report telemetry.ReportFunc) error {
	layers, space := s.router.Layers(), s.router.ResultUsage()
	report(resultBytes, space.Memory, "place", "memory")
	report(resultBytes, space.Disk, "place", "disk")
	for layer, count := range layers.All {
		report(layerHits, count.Hits, "layer", string(layer))
		report(layerMisses, count.Misses, "layer", string(layer))
	}
	for dataset, counts := range layers.Datasets {
		for layer, count := range counts {
			report(datasetHits, count.Hits, "dataset", dataset, "layer", string(layer))
			report(datasetMisses, count.Misses, "dataset", dataset, "layer", string(layer))
		}
	}
	return nil
}

// NewMetricsHandler returns a handler that serves the metrics that principal may see.
func (s *Service) NewMetricsHandler(ctx context.Context, principal authz.Principal) (http.Handler, error) {
	return NewMetricsHandler(ctx, s.catalog, s.meter, principal)
}

// NewMetricsHandler is Service.NewMetricsHandler for a process that has no coordinator.
func NewMetricsHandler(ctx context.Context, store *catalog.Catalog, meter *telemetry.Meter, principal authz.Principal) (http.Handler, error) {
	p, err := authz.Load(ctx, store, principal)
	if err != nil {
		return nil, err
	}
	return meter.Handler(p.HidesLabel), nil
}

// CountLayerHits returns the hit and miss counts of the datasets that principal may see. The totals
// are included only if it can administer all caches.
func (s *Service) CountLayerHits(ctx context.Context, principal authz.Principal) (query.LayerCounts, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return query.LayerCounts{}, err
	}
	counts := s.router.Layers()
	if !p.CanAdministerAll() {
		counts.All = nil
		maps.DeleteFunc(counts.Datasets, func(name string, _ map[query.Layer]query.Count) bool { return !p.CanView(name) })
	}
	return counts, nil
}
