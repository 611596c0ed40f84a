package query

import (
	"context"
	"slices"
	"sync"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/project"
	"github.com/larder-cache/larder/query/statistics"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// smallRollupRows is the maximum row count of a rollup whose results are materialized instead of
// streamed.
const smallRollupRows = 100_000

// lazyAdvisor creates the advisor of the memory tier on first use.
type lazyAdvisor struct {
	mu          sync.Mutex
	advisor     *project.Advisor
	priorCounts statistics.PriorCounts
	thresholds  *project.Thresholds // overrides project.DefaultThresholds
}

func (r *Router) getAdvisor(ctx context.Context, placement model.Placement) (*project.Advisor, error) {
	r.lazyAdvisor.mu.Lock()
	defer r.lazyAdvisor.mu.Unlock()
	if r.lazyAdvisor.advisor != nil {
		return r.lazyAdvisor.advisor, nil
	}
	tier, err := r.backends.Tier(ctx, placement)
	if err != nil {
		return nil, err
	}
	thresholds := project.DefaultThresholds
	if r.lazyAdvisor.thresholds != nil {
		thresholds = *r.lazyAdvisor.thresholds
	}
	// Without the statistics, projections are only built later.
	if queries, err := r.backends.Catalog.Usage.QueryStatistics(ctx, ""); err == nil {
		r.lazyAdvisor.priorCounts.Set(queries)
	}
	r.lazyAdvisor.advisor = project.New(tier.(tiers.Projector), r.backends.Serving.MemoryLimit(), thresholds)
	return r.lazyAdvisor.advisor, nil
}

// A projectionPlanner substitutes projections for a plan's reads. If explaining is set, it only
// records them.
type projectionPlanner struct {
	*query
	plan        *translate.Plan
	explaining  bool
	shouldCount bool // the advisor has not counted the query yet
	priorCount  int  // how often the query ran before the advisor was created

	advisor   *project.Advisor
	caches    map[string]*cacheProjections // the caches that are large enough, by dataset
	cubes     map[string][]string          // the cubes that replace a dataset, by dataset
	notes     map[string][]string          // why other cubes and rollups are not used, by dataset
	relations []engine.Relation            // of the projections and cubes that it has opened
	reads     []datasetRead                // the versions that they hold
}

// cacheProjections records how a plan uses the projections of one cache.
type cacheProjections struct {
	view          tiers.View
	used          []tiers.Projection
	rejections    []project.Rejection
	sorted        *engine.Relation
	rollupPending bool // a rollup may be built for the query
	seeksKey      bool
}

// applyProjections rewrites plan to read projections, if any serve it. It returns nil if the query
// may not use them. The relations that it opens stay open until the query is closed.
func (q *query) applyProjections(ctx context.Context, plan *translate.Plan, explaining bool) *projectionPlanner {
	if q.computing != "" || q.projectionsDisabled || !q.request.allows(LayerProjection) {
		return nil
	}
	p := &projectionPlanner{query: q, plan: plan, explaining: explaining}
	for _, read := range plan.Reads {
		p.addCache(ctx, read)
	}
	if !explaining && !q.countedByAdvisor && len(p.caches) > 0 {
		q.countedByAdvisor, p.shouldCount, p.priorCount = true, true, q.lazyAdvisor.priorCounts.Take(q.request.User, q.request.SQL)
	}
	if plan.Groups && (len(p.caches) > 0 || len(q.defs.Cubes) > 0) {
		for _, shape := range plan.Shapes() {
			if shape.Grouped && plan.HasShape(shape) {
				p.applyRollup(ctx, shape)
			}
		}
	}
	for _, read := range plan.Reads {
		if c := p.caches[read.Table.Name]; c != nil && len(c.used) == 0 && !c.seeksKey {
			p.applySortedCopy(c, read)
		}
	}
	return p
}

// addCache looks up the projections of the version that read is routed to.
func (p *projectionPlanner) addCache(ctx context.Context, read translate.Read) {
	r := p.routes[read.Table.Name]
	if r == nil || r.materialization == nil || r.materialization.Placement.Tier != model.Memory {
		return
	}
	if p.advisor == nil {
		var err error
		if p.advisor, err = p.getAdvisor(ctx, r.materialization.Placement); err != nil {
			return // the scan reports the error
		}
		p.advisor.CleanUp(p.options.Now)
	}
	view, err := p.advisor.Tier().View(r.dataset.Name, r.materialization.Head.VersionID())
	if err != nil || (view.Head.Rows <= p.advisor.MinRows && len(view.Projections) == 0) {
		return
	}
	if p.caches == nil {
		p.caches = map[string]*cacheProjections{}
	}
	p.caches[r.dataset.Name] = &cacheProjections{view: view, seeksKey: project.SeeksKey(read)}
}

func (p *projectionPlanner) applyRollup(ctx context.Context, shape *match.Shape) {
	c := p.caches[shape.Dataset]
	if c == nil || c.seeksKey {
		p.applyCube(ctx, shape, -1)
		return
	}
	best, rewrite, rejections := p.advisor.FindRollup(c.view, shape)
	rows := c.view.Head.Rows
	if rewrite != nil {
		rows = best.Rows
	}
	if p.applyCube(ctx, shape, rows) {
		return
	}
	if rewrite == nil {
		c.rejections = append(c.rejections, rejections...)
	} else if relation, ok := p.openProjection(c, best); ok {
		p.plan.Substitute(rewrite, relation.SQL)
		p.plan.SmallResult = p.plan.SmallResult || (shape.IsTopLevel && shape.Join+shape.Sets == "" && !p.plan.ReturnsSet && best.Rows <= smallRollupRows)
	}
	switch {
	case rows <= p.advisor.MinRows:
	case p.shouldCount:
		c.rollupPending = p.advisor.ProposeRollup(c.view, shape, p.options.Zone, p.priorCount) || c.rollupPending
	case p.explaining && rewrite == nil:
		if reason := p.advisor.ExplainMissingRollup(c.view, shape, p.options.Zone); reason != "" {
			p.addNote(shape.Dataset, "no rollup has been built for it, as "+reason)
		}
	}
}

func (p *projectionPlanner) applySortedCopy(c *cacheProjections, read translate.Read) {
	best, found, rejections := project.FindSortedCopy(c.view, read, p.plan.Unstable)
	if !found {
		if c.rejections = append(c.rejections, rejections...); p.shouldCount && !c.rollupPending && !p.plan.Unstable {
			p.advisor.ProposeSortedCopy(c.view, read, p.priorCount)
		}
	} else if relation, ok := p.openProjection(c, best); ok {
		c.sorted = &relation
	}
}

func (p *projectionPlanner) openProjection(c *cacheProjections, projection tiers.Projection) (engine.Relation, bool) {
	snapshot, ok := p.advisor.Tier().OpenProjection(c.view, projection)
	if !ok {
		return engine.Relation{}, false
	}
	c.used, p.relations = append(c.used, projection), append(p.relations, snapshot.Relation)
	p.reads = append(p.reads, datasetRead{c.view.Cache, snapshot})
	return snapshot.Relation, true
}

func (p *projectionPlanner) close() {
	for _, relation := range p.relations {
		relation.Close()
	}
}

// startProjected runs plan over projections, if any serve it. After errReplan, plan is unusable and
// the query is retried without projections, so any error comes from the original query.
func (q *query) startProjected(ctx context.Context, plan *translate.Plan, start func(*translate.Plan, string) error) (started bool, err error) {
	p := q.applyProjections(ctx, plan, false)
	if p == nil || len(p.relations) == 0 {
		return false, nil
	}
	if err := p.start(ctx, start); err != nil {
		p.close()
		q.projectionsDisabled = true
		return false, errReplan
	}
	q.layer, q.projections = LayerProjection, p
	for dataset, c := range p.caches {
		for _, projection := range c.used {
			p.advisor.Tier().RecordHit(dataset, projection.Name)
		}
	}
	return true, nil
}

func (p *projectionPlanner) start(ctx context.Context, start func(*translate.Plan, string) error) error {
	var baseReads []translate.Read
	for _, read := range p.plan.Reads {
		if c := p.caches[read.Table.Name]; c == nil || c.sorted == nil {
			baseReads = append(baseReads, read)
		}
	}
	opened, err := p.openReads(ctx, baseReads)
	if err != nil {
		return err
	}
	relations := make([]string, len(p.plan.Reads))
	for i, read := range p.plan.Reads {
		if c := p.caches[read.Table.Name]; c != nil && c.sorted != nil {
			relations[i] = c.sorted.SQL
		} else {
			relations[i], opened = opened[0], opened[1:]
		}
	}
	if err := start(p.plan, p.plan.SQL(relations)); err != nil {
		return err
	}
	if !p.readsOneVersion(p.appendBaseReads(slices.Clip(p.reads), baseReads)) {
		return errReplan
	}
	return nil
}
