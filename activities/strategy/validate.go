package strategy

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// planValidate plans to read the source's rows for comparison with the cache. It returns false if
// the whole cache must be loaded instead.
func (p *planner) planValidate(ctx context.Context) (bool, error) {
	work := p.attempt.Work
	switch {
	case p.isIncremental():
	case !work.DryRun:
		p.NeedsDeleteGuard = !work.Force && p.Change.Base.Progress.Fingerprint == p.dataset.Fingerprint
		return false, nil
	case p.rebuildReason != "":
		return false, fault.Permanentf("it cannot be compared because %s; refresh it", p.rebuildReason)
	default:
		return false, fault.Permanentf("it is not loaded yet; refresh it")
	}
	if p.previousState.Database != "" {
		if _, err := p.readClock(ctx); err != nil {
			return false, err
		}
	}
	if p.dataset.Cache.Refresh == model.CDC && !p.isComputed() {
		if err := p.prepareCDCValidate(ctx); err != nil {
			return false, err
		}
	}
	p.planComparison()
	return true, nil
}

// planComparison plans to read every row for comparison with the cache. If the mapping declares
// that rows are never updated, their keys suffice.
func (p *planner) planComparison() {
	p.Compare, p.FullReadAt = true, time.Now().UTC()
	if p.hasStableRows() && len(p.Table.Key) > 0 && !p.attempt.Work.Deep {
		p.planRead(parts.Filter{}, p.comparisonColumns(p.plan)...)
	} else {
		p.planRead(parts.Filter{})
	}
}

// comparisonColumns returns the key, extraColumns, and the columns that cheaply reveal that a row
// has changed or moved.
func (c *cache) comparisonColumns(p *plan, extraColumns ...string) []string {
	settings := c.dataset.Cache
	extraColumns = append(extraColumns, settings.Watermark)
	for _, partition := range settings.Partition {
		extraColumns = append(extraColumns, partition.Column)
	}
	columns := slices.Clone(p.Table.Key)
	for _, name := range extraColumns {
		if name != "" && !slices.Contains(columns, name) {
			columns = append(columns, name)
		}
	}
	return columns
}

func (d differences) String() string {
	if len(d.keys) == 0 {
		return equalSummary
	}
	return fmt.Sprintf("%d deleted from the source, %d missing, %d different", d.deleted, d.missing, d.changed)
}
