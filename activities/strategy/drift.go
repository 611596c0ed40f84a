package strategy

import (
	"context"
	"time"

	"github.com/larder-cache/larder/activities/strategy/watermark"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const (
	// Drift checks and comparisons take at most 1/driftBudgetRatio of the elapsed time. Unused
	// budget accumulates for up to driftBudgetWindow.
	driftBudgetRatio  = 50
	driftBudgetWindow = 10 * time.Minute

	// maxCountedRows is the size up to which every refresh counts the source's rows, because write
	// counters can lag by seconds.
	maxCountedRows = 100_000
	// uncountedInterval is the minimum time between comparisons if the source has no write counters.
	uncountedInterval = time.Minute
	// maxCompareInterval bounds the time between comparisons, whatever the counters say. It exceeds
	// the interval of the default validate.
	maxCompareInterval = 25 * time.Hour
)

// A driftState lets a CDC refresh detect drift: deletes, and writes that bypass the watermark.
type driftState struct {
	// ComparedAt is when the last read of every row began.
	ComparedAt time.Time `json:"compared_at,omitzero"`
	// Expected holds the source's counters before that read, plus the rows since then whose
	// watermark is at most Watermark.
	Expected  sources.WriteCounts `json:"expected,omitzero"`
	Watermark *int64              `json:"watermark,omitempty"`
	// NextCheckAt is when the time budget allows the next check.
	NextCheckAt time.Time `json:"next_check_at,omitzero"`
}

// chargeBudget charges the time since start to the budget.
func (s *driftState) chargeBudget(start time.Time) {
	if earliest := time.Now().Add(-driftBudgetWindow); s.NextCheckAt.Before(earliest) {
		s.NextCheckAt = earliest
	}
	s.NextCheckAt = s.NextCheckAt.Add(driftBudgetRatio * max(time.Since(start), 0)).UTC()
}

// reserveBudget delays the next check until the budget covers a read like the one since start. It
// is for loads and validates, whose costs do not accumulate.
func (s *driftState) reserveBudget(start time.Time) {
	var reserved driftState
	if reserved.chargeBudget(start); reserved.NextCheckAt.After(s.NextCheckAt) {
		s.NextCheckAt = reserved.NextCheckAt
	}
}

// tracksDrift reports whether refreshes repair drift. `validate: none` disables that.
func (c *cache) tracksDrift() bool {
	return c.dataset.Cache.Refresh == model.CDC && c.dataset.Cache.Validate.Timed() && !c.isComputed()
}

// readWriteCounts returns the zero WriteCounts if the source has none for the rows that are read.
// It must precede the probe of the watermark, so that no write is taken as expected twice.
func (p *planner) readWriteCounts(ctx context.Context) (sources.WriteCounts, error) {
	counter, ok := p.reader.(sources.WriteCounter)
	if !ok || !p.tracksDrift() || p.shared != nil { // A shared snapshot predates the counters.
		return sources.WriteCounts{}, nil
	}
	return counter.CountWrites(ctx, p.BaseQuery)
}

// resetDrift records the baseline for a plan that reads every row.
func (p *planner) resetDrift(counts sources.WriteCounts, maximum watermark.Maximum) {
	if p.tracksDrift() {
		drift := &p.State.Drift
		drift.ComparedAt, drift.Expected, drift.Watermark = time.Now().UTC(), counts, maximum.Trusted
	}
}

// findDriftSignal returns the reason to compare every row now, or "".
func (p *planner) findDriftSignal(ctx context.Context, column watermark.Column, counts sources.WriteCounts, maximum watermark.Maximum) (string, error) {
	drift, now := &p.State.Drift, time.Now().UTC()
	if !p.tracksDrift() || now.Before(drift.NextCheckAt) {
		return "", nil
	}
	defer drift.chargeBudget(now)
	if drift.ComparedAt.IsZero() {
		drift.ComparedAt = now
	}
	hasCounts := counts.Epoch != "" && drift.Expected.Epoch != ""
	switch elapsed := now.Sub(drift.ComparedAt); {
	case p.Change.Base.Progress.Divergence != "":
		return "it differed from the source", nil
	case elapsed >= maxCompareInterval || !hasCounts && elapsed >= uncountedInterval:
		return "a periodic comparison was due", nil
	case hasCounts && counts.Epoch != drift.Expected.Epoch:
		return "the source's write counters were reset", nil
	case hasCounts && counts.Deletes != drift.Expected.Deletes:
		return "the source counted deletes", nil
	}
	counter, ok := p.reader.(sources.RowCounter)
	if !ok {
		return "", nil
	}
	if p.Change.Base.Rows <= maxCountedRows {
		if rowCount, err := p.countSourceRows(ctx, counter, p.BaseQuery, parts.Filter{}); err != nil || rowCount < p.Change.Base.Rows {
			return "the source has fewer rows", err
		}
	}
	if !hasCounts || counts.Writes <= drift.Expected.Writes {
		return "", nil
	}
	if explained, err := p.explainWrites(ctx, counter, column, counts, maximum); err != nil || explained {
		return "", err
	}
	return "the source counted more writes than the watermark shows", nil
}

// explainWrites advances the expected counters, and reports whether the watermark accounts for all
// writes in counts.
func (p *planner) explainWrites(ctx context.Context, counter sources.RowCounter, column watermark.Column, counts sources.WriteCounts, maximum watermark.Maximum) (bool, error) {
	drift := &p.State.Drift
	if maximum.Trusted == nil {
		return false, nil
	}
	previous, updates := drift.Watermark, counts.Updates-drift.Expected.Updates
	written := column.AtMost(*maximum.Trusted)
	if previous != nil {
		written = parts.And(written, column.Above(*previous))
	}
	table := p.BaseQuery
	table.Where = "" // The counters include the rows that the mapping filters out.
	writtenRows, err := p.countSourceRows(ctx, counter, table, written)
	if err != nil {
		return false, err
	}
	drift.Expected.Writes, drift.Expected.Updates, drift.Watermark = drift.Expected.Writes+writtenRows, counts.Updates, maximum.Trusted
	if counts.Writes <= drift.Expected.Writes || previous == nil || updates > writtenRows {
		return counts.Writes <= drift.Expected.Writes, nil
	}
	// The other writes may be inserts that were rolled back, or counted late. They are harmless if
	// every update has moved one row above the previous watermark, and no row has appeared below it.
	storedRows, err := p.countStoredRows(ctx, p.plan, column.AtMost(*previous))
	if err != nil {
		return false, err
	}
	sourceRows, err := p.countSourceRows(ctx, counter, p.BaseQuery, column.AtMost(*previous))
	drift.Expected.Writes = counts.Writes
	return storedRows-sourceRows == updates, err
}

func (p *planner) countSourceRows(ctx context.Context, counter sources.RowCounter, q sources.Query, filter parts.Filter) (int64, error) {
	q.Columns, q.Filter = []string{p.dataset.Cache.Watermark}, filter
	return counter.Count(ctx, q)
}
