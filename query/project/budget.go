package project

import (
	"cmp"
	"slices"
	"time"

	"github.com/larder-cache/larder/tiers"
)

// The budget of one cache. Every projection adds to the duration of its commits.
const (
	maxProjections = 16
	maxCopies      = 2
	// Its projections use at most cacheSizeFactor times its own bytes, or minBudgetBytes if that is
	// more.
	cacheSizeFactor = 2
	minBudgetBytes  = 16 << 20
	// The projections of all caches together use at most storage.memory_limit divided by
	// memoryLimitDivisor.
	memoryLimitDivisor = 4
	// A projection is evicted only for one with evictionFactor times its score; otherwise two would
	// evict each other repeatedly.
	evictionFactor = 2
)

// A budgetItem is a projection's cost and benefit.
type budgetItem struct {
	tiers.ProjectionDesign
	bytes     int64
	savedRows float64 // rows per hour
}

// hourlyRate returns uses per hour. The added hour prevents a few recent uses from giving a very
// high rate.
func hourlyRate(uses int64, since time.Time) float64 {
	return float64(uses) / (time.Since(since).Hours() + 1)
}

// planEviction names the projections that must be evicted for candidate to fit, if its score
// justifies that.
func (a *Advisor) planEviction(view tiers.View, cache string, candidate budgetItem) (victims []string, fits bool) {
	budget, existing := max(minBudgetBytes, cacheSizeFactor*view.Head.Bytes), []budgetItem(nil)
	var ownBytes int64
	for _, p := range a.tier.Projections(cache) {
		saved := view.Head.Rows
		if ownBytes += p.Bytes; p.IsRollup() {
			saved -= p.Rows
		}
		if p.Name != candidate.Name {
			// Its hits do not include the queries that caused it to be built.
			existing = append(existing, budgetItem{p.ProjectionDesign, p.Bytes, hourlyRate(p.Hits+int64(a.CopyQueries), p.BuiltAt) * float64(saved)})
		}
	}
	budget = min(budget, a.memoryLimit/memoryLimitDivisor-(a.tier.ProjectionBytes()-ownBytes))
	return selectVictims(existing, candidate, budget)
}

func selectVictims(existing []budgetItem, candidate budgetItem, budget int64) (victims []string, fits bool) {
	score := func(c budgetItem) float64 { return c.savedRows / float64(max(c.bytes, budget/maxProjections, 1)) }
	existing = slices.SortedFunc(slices.Values(existing), func(a, b budgetItem) int { return cmp.Compare(score(a), score(b)) })
	for {
		bytes, copies := candidate.bytes, 0
		for _, c := range existing {
			if bytes += c.bytes; !c.IsRollup() {
				copies++
			}
		}
		tooManyCopies := !candidate.IsRollup() && copies >= maxCopies
		if bytes <= budget && len(existing) < maxProjections && !tooManyCopies {
			return victims, true
		}
		i := slices.IndexFunc(existing, func(c budgetItem) bool { return !tooManyCopies || !c.IsRollup() })
		if i < 0 || score(existing[i])*evictionFactor > score(candidate) {
			return nil, false
		}
		victims, existing = append(victims, existing[i].Name), slices.Delete(existing, i, i+1)
	}
}
