package query

import (
	"context"
	"slices"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/results"
	"github.com/larder-cache/larder/query/translate"
)

// A derivation computes one SELECT of a query from a cached result.
type derivation struct {
	*candidate
	rewrite  *match.Rewrite
	cost     int64 // number of rows read
	inMemory bool  // every dataset that it replaces is in the memory tier
}

const (
	// maxCandidateRows is the maximum row count of a result from which others are derived.
	maxCandidateRows = 250_000
	// smallResultRows is the row count up to which a cached result is read about as fast as any
	// tier.
	smallResultRows = 10_000
	// memoryTierCostRatio is the number of memory-tier rows that cost as much to read as one row of
	// a cached result.
	memoryTierCostRatio = 8
)

// findCheapestDerivation returns the lowest-cost derivation for shape, or the reasons why the
// candidates with the same FROM were rejected.
func (q *query) findCheapestDerivation(plan *translate.Plan, shape *match.Shape, inputs []results.Input) (best *derivation, rejections []string) {
	for _, c := range q.resultCache.candidates.lookup(shape.From) {
		if slices.ContainsFunc(c.Inputs, func(input results.Input) bool { return !slices.Contains(inputs, input) }) || !q.isUsable(&c.Header) {
			continue
		}
		d, reason := q.tryDerivation(plan, shape, c)
		switch {
		case d == nil && !slices.Contains(rejections, reason):
			rejections = append(rejections, reason)
		case d != nil && (best == nil || d.cost < best.cost) && q.resultCache.isCached(c):
			best = d
		}
	}
	return best, rejections
}

func (q *query) tryDerivation(plan *translate.Plan, shape *match.Shape, c *candidate) (*derivation, string) {
	scannedRows, inMemory, rewriteQuery := int64(0), true, match.RewriteWithRemainder
	for _, input := range c.Inputs {
		if stored := q.routes[input.Dataset].materialization; stored != nil {
			scannedRows, inMemory = scannedRows+stored.Head.Rows, inMemory && stored.Placement.Tier == model.Memory
		} else {
			// The missing rows of a live dataset are looked up in its cached reads instead.
			inMemory, rewriteQuery = false, match.RewriteQuery
		}
	}
	rewrite, reason := rewriteQuery(shape, c.Shape)
	switch {
	case rewrite == nil:
		return nil, reason
	case plan.Unstable:
		return nil, "the query depends on the order in which rows are read"
	case shape.Limit != "" && len(shape.Order) == 0:
		return nil, "the query has a LIMIT and no ORDER BY, so it might return different rows"
	case c.Rows > maxCandidateRows || (inMemory && c.Rows > max(smallResultRows, scannedRows/memoryTierCostRatio)):
		return nil, "it has too many rows to be cheaper than a scan"
	case rewrite.Remainder != nil:
		return &derivation{c, rewrite, c.Rows + scannedRows/2, inMemory}, ""
	}
	return &derivation{c, rewrite, c.Rows, inMemory}, ""
}

// derive substitutes cached results for as much of plan as they can serve. plan is unusable after
// an error, or if explaining is set.
func (q *query) derive(ctx context.Context, plan *translate.Plan, inputs []results.Input, explaining bool) (used []*derivation, rejections []string, err error) {
	if q.resultCache.configuredStore(q.defs); q.resultCache.candidates.isEmpty() {
		return nil, nil, nil
	}
	for _, shape := range plan.Shapes() {
		if len(used) > 0 && !plan.HasShape(shape) {
			continue
		}
		best, reasons := q.findCheapestDerivation(plan, shape, inputs)
		if best == nil {
			rejections = append(rejections, reasons...)
			continue
		}
		if len(used) == 0 && best.inMemory && best.cost > smallResultRows && q.hasServingProjection(ctx, explaining) {
			return nil, []string{"a projection is cheaper"}, nil
		}
		var relation string
		if !explaining {
			if relation, err = q.resultCache.loadTable(ctx, best.candidate); err != nil {
				return used, nil, err
			}
		}
		if plan.Substitute(best.rewrite, relation) {
			used = append(used, best)
		}
	}
	return used, rejections, nil
}

// hasServingProjection also reports the query to the advisor, which would otherwise never count it.
func (q *query) hasServingProjection(ctx context.Context, explaining bool) bool {
	plan, err := q.translate(ctx)
	if err != nil {
		return false
	}
	p := q.applyProjections(ctx, plan, explaining)
	if p == nil {
		return false
	}
	defer p.close()
	return len(p.relations) > 0
}

// startDerived runs the query over cached results if possible. Otherwise it returns an unmodified
// plan for the caller to run, so that any error comes from the original query.
func (q *query) startDerived(ctx context.Context, plan *translate.Plan, inputs []results.Input, exec *execution) (fallback *translate.Plan, err error) {
	if err := q.registerFunctions(); err != nil {
		return nil, err
	}
	used, _, err := q.derive(ctx, plan, inputs, false)
	if len(used) == 0 {
		return plan, nil
	}
	if err != nil || !q.tryDerivedPlan(ctx, plan, used, exec) {
		return q.translate(ctx)
	}
	for _, d := range used {
		d.useCount.Add(1)
		for _, input := range d.Inputs {
			q.routes[input.Dataset].markReused(d.ReadAt)
		}
	}
	return nil, nil
}

// tryDerivedPlan starts plan, which reads the cached results in used, and reports whether it sees
// one version of each dataset.
func (q *query) tryDerivedPlan(ctx context.Context, plan *translate.Plan, used []*derivation, exec *execution) bool {
	var reads []datasetRead
	for _, d := range used {
		for _, input := range d.Inputs {
			reads = append(reads, newPrecomputedRead(q.routes[input.Dataset]))
		}
	}
	relations, err := q.openReads(ctx, plan.Reads)
	if err != nil {
		return false
	}
	reads = q.appendBaseReads(reads, plan.Reads)
	// The first check only avoids running a statement whose rows would be discarded.
	return q.readsOneVersion(reads) && q.openStream(ctx, plan, plan.SQL(relations), exec) == nil && q.readsOneVersion(reads)
}
