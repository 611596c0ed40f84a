package strategy

import (
	"cmp"
	"context"
	"time"

	"github.com/larder-cache/larder/activities/strategy/watermark"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

const (
	// Until there is a safe watermark, each refresh reads the whole table. For a large table that
	// justifies a short wait for open transactions.
	minRowsToWait        = 100_000
	maxAdvanceAttempts   = 20
	advanceRetryInterval = 100 * time.Millisecond
)

// planCDC plans to read the rows above the safe watermark and upsert them by key.
func (p *planner) planCDC(ctx context.Context) error {
	column, err := p.watermarkColumn()
	if err != nil {
		return err
	}
	counts, err := p.readWriteCounts(ctx)
	if err != nil {
		return err
	}
	maximum, position, err := p.probeWatermark(ctx, column)
	if err != nil {
		return err
	}
	if p.isIncremental() && p.isOtherDatabase(position) {
		p.NeedsDeleteGuard = true
	}
	p.rebuildReason = cmp.Or(p.rebuildReason, p.untrackedChangeReason(position))
	if err := p.checkPartitions(ctx, column, position); err != nil {
		return err
	}
	if p.isIncremental() && p.previousState.Watermark.IsRewound(maximum) {
		p.rebuildReason = "the source no longer reaches the watermark " + column.Format(*p.previousState.Watermark.Safe)
		p.NeedsDeleteGuard = true
	}
	if !p.isIncremental() {
		p.State.Watermark = watermark.State{}
	}
	p.recordPosition(position)
	p.Change.Progress.Watermark = ""
	if maximum.Highest != nil {
		p.Change.Progress.Watermark = column.Format(*maximum.Highest)
	}
	if err := p.advanceWatermark(ctx, column, maximum, position); err != nil {
		return err
	}
	if !p.isIncremental() {
		p.resetDrift(counts, maximum)
		return p.planLoad(ctx)
	}

	changed := p.selectAboveSafeWatermark(column)
	p.markRefreshed()
	if signal, err := p.findDriftSignal(ctx, column, counts, maximum); err != nil {
		return err
	} else if signal != "" {
		p.addNote("compared with the source because %s", signal)
		p.AboveSafeWatermark = changed
		p.resetDrift(counts, maximum)
		p.planComparison()
		return nil
	}
	p.planRead(changed)
	unfiltered := p.getUnfilteredQuery()
	if unfiltered.SQL == p.BaseQuery.SQL && unfiltered.Where == p.BaseQuery.Where {
		return nil
	}
	// A changed row that no longer matches the filter has its key removed and is not added again.
	// The keys are read first, so a row that is written between the two reads is only added.
	unfiltered.Filter, unfiltered.Columns = changed, p.Table.Key
	p.Change.Remove.Keys, err = p.readToStaging(ctx, p.plan, unfiltered)
	return err
}

// prepareCDCValidate records the baseline from which later refreshes detect drift.
func (p *planner) prepareCDCValidate(ctx context.Context) error {
	column, err := p.watermarkColumn()
	if err != nil {
		return err
	}
	if p.AboveSafeWatermark = p.selectAboveSafeWatermark(column); !p.tracksDrift() {
		return nil
	}
	counts, err := p.readWriteCounts(ctx)
	if err != nil {
		return err
	}
	maximum, _, err := p.probeWatermark(ctx, column)
	p.resetDrift(counts, maximum)
	return err
}

// selectAboveSafeWatermark selects every row if there is no safe watermark yet.
func (p *planner) selectAboveSafeWatermark(column watermark.Column) parts.Filter {
	if safeWatermark := p.previousState.Watermark.Safe; safeWatermark != nil {
		return column.After(*safeWatermark)
	}
	return parts.Filter{}
}

// getUnfilteredQuery returns BaseQuery without the mapping's filter, where that can be removed.
func (p *planner) getUnfilteredQuery() sources.Query {
	if unfiltered, derived := p.BaseQuery.Unfiltered(); derived {
		return unfiltered
	}
	return p.BaseQuery
}

func (p *planner) watermarkColumn() (watermark.Column, error) {
	settings := p.dataset.Cache
	if len(p.Table.Key) == 0 {
		return watermark.Column{}, fault.Permanentf("`refresh: cdc` needs a key, and the source declares none; declare the dataset in larder.yaml with `key:`")
	}
	found, err := p.description.Schema.Require(settings.Watermark)
	if err != nil {
		return watermark.Column{}, fault.Permanentf("watermark: %w", err)
	}
	var zone *time.Location
	if settings.Timezone != "" {
		zone = p.zone
	}
	column, err := watermark.NewColumn(found, zone)
	if err != nil {
		return watermark.Column{}, fault.Permanentf("watermark: %w", err)
	}
	return column, nil
}

// probeWatermark reads the watermark's maximum, and then the open transactions that may still
// commit a row below it.
func (p *planner) probeWatermark(ctx context.Context, column watermark.Column) (watermark.Maximum, sources.Position, error) {
	tracker, err := p.tracker()
	if err != nil {
		return watermark.Maximum{}, sources.Position{}, err
	}
	first, err := p.readClock(ctx)
	if err != nil {
		return watermark.Maximum{}, first, err
	}
	q := p.getUnfilteredQuery()
	maximum, err := column.FindMaximum(first.Now, func(filter parts.Filter) (string, error) {
		q.Filter = filter
		return tracker.Max(ctx, q, p.dataset.Cache.Watermark)
	})
	if err != nil {
		return maximum, first, err
	}
	position, err := p.readPosition(ctx)
	return maximum, position, err
}

// advanceWatermark advances the safe watermark as far as possible before the rows are read.
func (p *planner) advanceWatermark(ctx context.Context, column watermark.Column, maximum watermark.Maximum, position sources.Position) (err error) {
	marked := p.State.Watermark.AddMarks(column, maximum, position, time.Duration(*p.dataset.Cache.Lookback))
	if p.shared != nil {
		// The job's snapshot contains only transactions that ended before it.
		p.State.Watermark = marked.Advance(p.shared.Position)
		return nil
	}
	for attemptNumber := 1; ; attemptNumber++ {
		p.State.Watermark = marked.Advance(position)
		if p.State.Watermark.Safe != nil || maximum.Trusted == nil || p.description.Rows < minRowsToWait || attemptNumber == maxAdvanceAttempts {
			return nil
		}
		time.Sleep(advanceRetryInterval)
		if position, err = p.readPosition(ctx); err != nil {
			return err
		}
	}
}
