// Package project chooses the projections of caches in the memory tier: which to build for the
// queries that are reported to it, and which of them serves a query.
package project

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// Thresholds determine when a projection is built.
type Thresholds struct {
	// MinRows is the row count below which a table, or a rollup, is read as fast as any smaller
	// one.
	MinRows int64
	// MinGain is the factor by which a projection must reduce the rows that queries read.
	MinGain int64
	// RollupQueries and CopyQueries are how often a query must run before a rollup or a sorted copy
	// is built for it.
	RollupQueries, CopyQueries int
}

// DefaultThresholds are the thresholds of a server.
var DefaultThresholds = Thresholds{MinRows: 20_000, MinGain: 4, RollupQueries: 3, CopyQueries: 6}

const (
	// maxProposals bounds the proposals of one cache. The least recently seen one is evicted.
	maxProposals = 256
	// cleanupInterval is how often queries trigger the removal of unused projections.
	cleanupInterval = time.Hour
)

// An Advisor counts the projections that queries would benefit from, and builds them in the
// background. It is safe for concurrent use.
type Advisor struct {
	Thresholds
	tier        tiers.Projector
	memoryLimit int64
	shapes      *otter.Cache[string, *match.Shape] // of rollups, by table

	mu          sync.Mutex
	proposals   map[string]map[string]*proposal // by cache, and then by a key of their full design
	builderDone chan struct{}                   // non-nil while the builder runs, and closed when it exits
	cleanedAt   time.Time
}

// A proposal is a projection that some queries would have benefited from.
type proposal struct {
	cache, key string
	design     tiers.ProjectionDesign
	schema     parts.Schema
	// The latest of those queries: shape for a rollup, columnFilter for a sorted copy.
	shape        *match.Shape
	columnFilter ColumnFilter

	count, threshold    int // it is evaluated once count reaches threshold
	firstSeen, lastSeen time.Time
	rejection           string // why it was not built
}

// New returns the advisor of a tier.
func New(tier tiers.Projector, memoryLimit int64, t Thresholds) *Advisor {
	const maxShapes = 4096
	return &Advisor{
		Thresholds: t, tier: tier, memoryLimit: memoryLimit, proposals: map[string]map[string]*proposal{}, cleanedAt: time.Now(),
		shapes: otter.Must(&otter.Options[string, *match.Shape]{MaximumSize: maxShapes}),
	}
}

// Tier returns the tier whose projections the advisor chooses.
func (a *Advisor) Tier() tiers.Projector { return a.tier }

func newRollupProposal(view tiers.View, shape *match.Shape, zone *time.Location) *proposal {
	d, ok := designRollup(shape, view.Head.Schema, zone)
	if !ok {
		return nil
	}
	calls := make([]string, len(d.Aggregates))
	for i, aggregate := range d.Aggregates {
		calls[i] = aggregate.SQL()
	}
	slices.Sort(calls)
	return &proposal{cache: shape.Dataset, key: d.Name + digest(calls...), design: d, schema: view.Head.Schema, shape: shape}
}

// ProposeRollup counts a grouped query that no small rollup has served, and that ran priorCount
// times before the advisor was created. It reports whether a rollup may still be built for it.
func (a *Advisor) ProposeRollup(view tiers.View, shape *match.Shape, zone *time.Location, priorCount int) bool {
	prop := newRollupProposal(view, shape, zone)
	return prop != nil && a.recordProposal(prop, a.RollupQueries, priorCount)
}

// ExplainMissingRollup returns why no rollup has been built for a grouped query, or "" if none
// could serve it.
func (a *Advisor) ExplainMissingRollup(view tiers.View, shape *match.Shape, zone *time.Location) string {
	prop := newRollupProposal(view, shape, zone)
	if prop == nil {
		return ""
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if existing := a.proposals[prop.cache][prop.key]; existing != nil && existing.rejection != "" {
		return existing.rejection
	}
	return "the query has not run often enough"
}

// ProposeSortedCopy counts a read that no sorted copy has served, as ProposeRollup counts a query.
func (a *Advisor) ProposeSortedCopy(view tiers.View, read translate.Read, priorCount int) {
	if a.MinGain > 0 && view.Head.Rows < a.MinGain*engine.RowGroupSize {
		return // a scan reads at least one row group
	}
	for _, filter := range listSeekableFilters(read) {
		d := tiers.ProjectionDesign{Name: "sorted_" + digest(filter.Column), SortBy: filter.Column, Reads: read.Columns}
		if a.recordProposal(&proposal{cache: read.Table.Name, key: d.Name + digest(read.Columns...), design: d, schema: view.Head.Schema, columnFilter: filter}, a.CopyQueries, priorCount) {
			return // the next column is proposed only if this one was rejected
		}
	}
}

// recordProposal counts a proposal, and returns false if it has been rejected.
func (a *Advisor) recordProposal(prop *proposal, threshold, priorCount int) bool {
	now := time.Now()
	a.mu.Lock()
	defer a.mu.Unlock()
	proposals := a.proposals[prop.cache]
	if proposals == nil {
		proposals = map[string]*proposal{}
		a.proposals[prop.cache] = proposals
	}
	prop.firstSeen, prop.threshold = now, threshold
	if existing := proposals[prop.key]; existing != nil && now.Sub(existing.lastSeen) < tiers.ProjectionIdleTimeout {
		prop.firstSeen, prop.count, prop.threshold, prop.rejection = existing.firstSeen, existing.count, existing.threshold, existing.rejection
	} else if existing == nil && len(proposals) >= maxProposals {
		delete(proposals, findLeastRecent(proposals).key)
	}
	// priorCount only brings the evaluation forward. The benefit is estimated from the current
	// query rate.
	prop.count = max(prop.count, min(prop.count+priorCount, threshold-1)) + 1
	prop.lastSeen, proposals[prop.key] = now, prop
	if prop.count >= prop.threshold {
		a.startBuilder()
	}
	return prop.rejection == ""
}

func findLeastRecent(proposals map[string]*proposal) (found *proposal) {
	for _, prop := range proposals {
		if found == nil || prop.lastSeen.Before(found.lastSeen) {
			found = prop
		}
	}
	return found
}

// CleanUp starts the removal of unused projections, at most once per cleanupInterval.
func (a *Advisor) CleanUp(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if now.Sub(a.cleanedAt) < cleanupInterval {
		return
	}
	a.cleanedAt = now
	a.tier.RunInBackground(func(ctx context.Context) {
		_ = a.tier.DropUnusedProjections(ctx, a.tier.IdleCutoff()) // the next commit drops them too
	})
}

// Reset clears every proposal. Projections are retained for as long as they are used.
func (a *Advisor) Reset() {
	a.mu.Lock()
	defer a.mu.Unlock()
	clear(a.proposals)
}

// WaitUntilIdle waits until every proposal that has reached its threshold has been built or
// rejected.
func (a *Advisor) WaitUntilIdle(ctx context.Context) error {
	a.mu.Lock()
	builderDone := a.builderDone
	a.mu.Unlock()
	if builderDone == nil {
		return nil
	}
	select {
	case <-builderDone:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
