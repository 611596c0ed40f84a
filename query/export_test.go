package query

import (
	"context"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/project"
)

// ProjectEagerly makes the advisor build projections for tables of any size, on the first query
// that would use them.
func (r *Router) ProjectEagerly() {
	r.SetThresholds(project.Thresholds{RollupQueries: 1, CopyQueries: 1})
}

// SetThresholds must be called before the first query.
func (r *Router) SetThresholds(t project.Thresholds) { r.lazyAdvisor.thresholds = &t }

// WaitForProjections waits until the pending projections have been built.
func (r *Router) WaitForProjections(ctx context.Context) error {
	advisor, err := r.getAdvisor(ctx, model.Placement{Tier: model.Memory})
	if err != nil {
		return err
	}
	return advisor.WaitUntilIdle(ctx)
}

// CountRequestsAfterGC garbage-collects the result cache and returns the number of request cache
// entries that remain.
func (r *Router) CountRequestsAfterGC(ctx context.Context) int {
	r.collectResultGarbage(ctx)
	return r.resultCache.requests.EstimatedSize()
}
