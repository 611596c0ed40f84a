package query

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/results"
)

// resultCache is the result store with its indexes.
type resultCache struct {
	results     *results.Store
	requests    *otter.Cache[requestKey, *requestEntry]
	candidates  candidateIndex
	tables      *otter.Cache[*candidate, candidateTable]
	serving     *engine.Engine
	liveSchemas sync.Map // the last parts.Schema of each live dataset, by name

	limitsMu   sync.Mutex
	limitsDefs atomic.Pointer[model.Definitions]
}

func newResultCache(b *backends.Backends) *resultCache {
	return &resultCache{
		results: results.Open(b.ResultsDir()), requests: newRequestCache(),
		candidates: newCandidateIndex(), tables: newCandidateTables(b.Serving), serving: b.Serving,
	}
}

// pruneCandidates removes the candidates whose results are no longer cached.
func (rc *resultCache) pruneCandidates() {
	rc.candidates.removeIf(func(c *candidate) bool { return !rc.isCached(c) })
	for c := range rc.tables.Keys() {
		if !slices.Contains(rc.candidates.lookup(c.Shape.From), c) {
			rc.tables.Invalidate(c)
		}
	}
	rc.tables.CleanUp()
}

// pruneRequests removes the request cache entries whose results are no longer cached.
func (rc *resultCache) pruneRequests() {
	for key, entry := range rc.requests.All() {
		if !key.describing && rc.results.Peek(entry.key) == nil {
			rc.requests.Invalidate(key)
		}
	}
}

// resultMemoryDivisor bounds the default of results.memory to a fraction of the machine's memory.
// Go's garbage collector lets the heap grow to twice the live data.
const resultMemoryDivisor = 16

// configuredStore returns the result store, after applying the limits of defs.
func (rc *resultCache) configuredStore(defs *model.Definitions) *results.Store {
	if rc.limitsDefs.Load() == defs {
		return rc.results
	}
	rc.limitsMu.Lock()
	defer rc.limitsMu.Unlock()
	if previous := rc.limitsDefs.Load(); previous != defs {
		memory, disk := defs.Results.Limits()
		if defs.Results.Memory == nil {
			memory = min(memory, rc.serving.MachineMemory()/resultMemoryDivisor)
		}
		if rc.results.SetLimits(memory, disk); previous == nil {
			for _, h := range rc.results.ListOnDisk() {
				rc.candidates.register(h, 0)
			}
		}
		rc.requests.InvalidateAll()
		rc.limitsDefs.Store(defs)
	}
	return rc.results
}

// recordSchema invalidates the request cache if the schema of dataset has changed, so that no
// request maps to a result with stale columns.
func (rc *resultCache) recordSchema(dataset string, schema parts.Schema) {
	if previous, found := rc.liveSchemas.Swap(dataset, schema); found && !slices.Equal(previous.(parts.Schema), schema) {
		rc.requests.InvalidateAll()
	}
}

// ClearResults removes every cached result, and returns their number.
func (r *Router) ClearResults() int {
	if defs, err := r.backends.Catalog.Definitions.Current(context.Background()); err == nil {
		r.resultCache.configuredStore(defs) // loads the entries that an earlier process left on disk
	}
	defer r.resultCache.pruneCandidates()
	return r.resultCache.results.Clear()
}

// ResultUsage returns the bytes that the result cache uses.
func (r *Router) ResultUsage() results.Usage { return r.resultCache.results.Usage() }

const resultGCInterval = 10 * time.Second

// MaintainResults periodically removes the results that can no longer be used. When ctx is done, it
// writes the others to disk for the next start.
func (r *Router) MaintainResults(ctx context.Context) {
	defer r.resultCache.results.Close()
	ticker := time.NewTicker(resultGCInterval)
	defer ticker.Stop()
	for {
		r.collectResultGarbage(context.WithoutCancel(ctx))
		if ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

func (r *Router) collectResultGarbage(ctx context.Context) {
	defs, err := r.backends.Catalog.Definitions.Current(ctx)
	if err != nil {
		return // queries report the error
	}
	defer r.resultCache.pruneCandidates()
	defer r.resultCache.pruneRequests()
	now, current := time.Now(), map[results.Input]bool{}
	r.resultCache.configuredStore(defs).CollectGarbage(func(h *results.Header) bool {
		for _, input := range h.Inputs {
			if _, found := current[input]; !found {
				current[input] = r.isInputCurrent(ctx, defs, input)
			}
			if !current[input] {
				return true
			}
		}
		return !now.Before(expiryTime(defs, h))
	})
}

func (r *Router) isInputCurrent(ctx context.Context, defs *model.Definitions, input results.Input) bool {
	d, err := defs.Dataset(input.Dataset)
	switch {
	case err != nil || defs.ResultCacheForbiddenBy(d.Name) != "":
		return false
	case input.Content == "":
		return input == r.liveInput(ctx, defs, d)
	}
	materializations, err := r.backends.Materializations(ctx, d.Name)
	return err == nil && d.Cache != nil && len(materializations) > 0 && input == cachedInput(defs, d, materializations[0])
}
