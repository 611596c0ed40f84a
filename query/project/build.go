package project

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/larder-cache/larder/tiers"
)

const (
	// maxAggregates bounds the width of a rollup.
	maxAggregates = 48
	// backoffFactor multiplies the count of a rejected proposal to give the threshold of its next
	// evaluation.
	backoffFactor = 8
)

// startBuilder starts the single builder goroutine, unless it is running. The caller holds a.mu.
func (a *Advisor) startBuilder() {
	if a.builderDone != nil {
		return
	}
	a.builderDone = make(chan struct{})
	a.tier.RunInBackground(func(ctx context.Context) {
		for prop := a.nextProposal(ctx); prop != nil; prop = a.nextProposal(ctx) {
			rejection, err := a.buildProjection(ctx, prop)
			if err != nil && !errors.Is(err, tiers.ErrConflict) && !errors.Is(err, tiers.ErrNotLoaded) && ctx.Err() == nil {
				// DuckDB's message may reveal a value of any row.
				slog.DebugContext(ctx, "a projection cannot be built", "dataset", prop.cache, "projection", prop.design.Name, "error", err)
				rejection = "it could not be computed for every row"
			}
			a.recordOutcome(prop, rejection)
		}
	})
}

// nextProposal returns the most frequent proposal that has reached its threshold, merged with the
// proposals of the same name that were seen at least twice.
func (a *Advisor) nextProposal(ctx context.Context) (best *proposal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, proposals := range a.proposals {
		for _, prop := range proposals {
			if prop.count >= prop.threshold && (best == nil || prop.count > best.count) {
				best = prop
			}
		}
	}
	if best == nil || ctx.Err() != nil {
		close(a.builderDone)
		a.builderDone = nil
		return nil
	}
	best = new(*best)
	for _, prop := range a.proposals[best.cache] {
		if prop.design.Name == best.design.Name && prop.count > 1 && prop.rejection == "" && slices.Equal(prop.schema, best.schema) {
			if merged := mergeDesigns(best.design, prop.design); len(merged.Aggregates) <= maxAggregates {
				best.design = merged
			}
		}
	}
	return best
}

func (a *Advisor) recordOutcome(prop *proposal, rejection string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if existing := a.proposals[prop.cache][prop.key]; existing != nil && rejection != "" {
		existing.rejection, existing.threshold = rejection, existing.count*backoffFactor
	} else {
		delete(a.proposals[prop.cache], prop.key)
	}
}

// buildProjection builds the proposed projection, or returns the reason why its benefit is too low.
func (a *Advisor) buildProjection(ctx context.Context, prop *proposal) (rejection string, err error) {
	view, err := a.tier.View(prop.cache, tiers.VersionID{})
	if err != nil {
		return "", err
	}
	if !slices.Equal(view.Head.Schema, prop.schema) {
		return "", tiers.ErrConflict
	}
	d := prop.design
	if i := slices.IndexFunc(view.Projections, func(p tiers.Projection) bool { return p.Name == d.Name }); i >= 0 {
		old := view.Projections[i].ProjectionDesign
		merged := mergeDesigns(old, d)
		if len(merged.Reads) == len(old.Reads) && len(merged.Aggregates) == len(old.Aggregates) {
			return "", nil
		}
		d = merged
	}
	if len(d.Aggregates) > maxAggregates {
		return fmt.Sprintf("it would have more than %d aggregates", maxAggregates), nil
	}
	estimate := a.estimateSortedCopy
	if d.IsRollup() {
		estimate = a.estimateRollup
	}
	rowsBefore, rowsAfter, bytes, err := estimate(ctx, view, prop, d)
	switch {
	case err != nil:
		return "", err
	case rowsBefore <= a.MinRows:
		return "", nil
	case rowsAfter*a.MinGain > rowsBefore:
		return fmt.Sprintf("it would save too little: queries would read about %d rows instead of %d", rowsAfter, rowsBefore), nil
	}
	victims, fits := a.planEviction(view, prop.cache, budgetItem{d, bytes, hourlyRate(int64(prop.count), prop.firstSeen) * float64(rowsBefore-rowsAfter)})
	if !fits {
		return "the projection budget is used by more useful ones", nil
	}
	if err := a.tier.Build(ctx, prop.cache, prop.schema, d); err != nil {
		return "", err
	}
	for _, name := range victims {
		err = errors.Join(err, a.tier.DropProjection(ctx, prop.cache, name))
	}
	return "", err
}

// estimateRollup estimates the rows that a proposal's queries read without and with the rollup, and
// its size in bytes.
func (a *Advisor) estimateRollup(ctx context.Context, view tiers.View, prop *proposal, d tiers.ProjectionDesign) (rowsBefore, rowsAfter, bytes int64, err error) {
	rowsBefore = view.Head.Rows
	if p, rewrite, _ := a.FindRollup(view, prop.shape); rewrite != nil {
		rowsBefore = p.Rows
	}
	if rowsBefore > a.MinRows {
		rowsAfter, err = a.tier.CountGroups(ctx, prop.cache, d)
	}
	return rowsBefore, rowsAfter, rowsAfter * int64(len(d.Groups)+len(d.Aggregates)) * tiers.ValueBytes, err
}

func (a *Advisor) estimateSortedCopy(ctx context.Context, view tiers.View, prop *proposal, d tiers.ProjectionDesign) (rowsBefore, rowsAfter, bytes int64, err error) {
	column, _ := prop.schema.Find(d.SortBy)
	rowsBefore, rowsAfter, err = a.tier.CountScanned(ctx, prop.cache, column, prop.columnFilter.Filters)
	if bytes = view.Head.Bytes; len(view.Head.Key) > 0 {
		bytes = bytes * int64(len(union(slices.Clone(d.Reads), view.Head.Key...))) / int64(len(prop.schema))
	}
	return rowsBefore, rowsAfter, bytes, err
}
