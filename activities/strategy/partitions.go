package strategy

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// planWindow replaces the partitions in the window, and those that have left it
// since the last refresh.
func (p *planner) planWindow(ctx context.Context) error {
	position, err := p.readClock(ctx)
	if err != nil {
		return err
	}
	if p.shared != nil {
		position.Now = p.shared.Position.Now
	}
	start, err := p.windowStart(ctx, p.layout.Time.At(position.Now))
	if err != nil {
		return err
	}
	untrackedReason := p.untrackedChangeReason(position)
	p.recordPosition(position)
	p.State.MaxWindowStart, p.State.Periods = start, &p.layout.TimeBy
	if !p.isIncremental() {
		return p.planLoad(ctx)
	}
	if last := p.previousState.MaxWindowStart.In(start.Location()); last.Before(start) {
		start = last
	}
	slice := p.layout.Window(start)
	if untrackedReason != "" {
		purged, err := p.queryHistory(ctx, p.layout.TimeBy, start)
		if err != nil {
			return err
		}
		if purged.rowCount == 0 {
			p.rebuildReason = untrackedReason
			return p.planLoad(ctx)
		}
		p.addNote("read again because %s", untrackedReason)
		p.addHistoryNote(purged)
		slice = parts.Not(purged.filter)
	}
	p.markRefreshed()
	p.planReplace(slice)
	return nil
}

// windowStart returns now minus `window`. If none is declared, the window starts at the newest
// partition that has rows.
func (p *planner) windowStart(ctx context.Context, now time.Time) (time.Time, error) {
	calendar, settings := p.layout.Time, p.dataset.Cache
	if settings.Window > 0 {
		return now.Add(-time.Duration(settings.Window)), nil
	}
	tracker, err := p.tracker()
	if err != nil {
		return now, err
	}
	// A transaction may commit into a partition a little after it has ended.
	start := now.Add(-defaultLateness)
	q := p.BaseQuery
	q.Filter = calendar.Before(calendar.Next(start))
	text, err := tracker.Max(ctx, q, calendar.Column)
	if newest, parseErr := calendar.Parse(text); parseErr == nil && newest.Before(start) {
		start = newest
	}
	// There are no weekly partitions, so the window of daily partitions with a weekly refresh
	// starts on Monday.
	if p.layout.TimeBy.By == model.ByDay && strings.EqualFold(string(settings.Schedule), "weekly") {
		start = start.AddDate(0, 0, -(int(start.Weekday())+6)%7)
	}
	return start, err
}

const defaultLateness = 5 * time.Minute

// planBackfill replaces the requested partitions without advancing progress. It returns false if
// the whole cache must be loaded instead.
func (p *planner) planBackfill(ctx context.Context) (bool, error) {
	slice, err := p.layout.Backfill(p.attempt.Work)
	if err != nil || !p.isIncremental() {
		return false, fault.Permanent(err)
	}
	if p.previousState.Database != "" {
		if _, err := p.readClock(ctx); err != nil {
			return false, err
		}
	}
	slice, err = p.excludeHistory(ctx, slice)
	p.planReplace(slice)
	return true, err
}

func (p *planner) planReplace(slice parts.Filter) {
	p.Change.Remove.Where = &slice
	p.planRead(slice)
}

// fetchMovedRows reads the rows whose keys have left a replaced slice. Those that still exist have
// moved to a partition that this run does not read.
func (c *cache) fetchMovedRows(ctx context.Context, p *plan, readParts []parts.Part) ([]parts.Part, error) {
	key, slice := p.Table.Key, *p.Change.Remove.Where
	cached, err := c.scan(ctx, p, append(slice.Columns(), key...), slice)
	if err != nil {
		return nil, err
	}
	defer cached.Close()
	fresh, err := c.Engine.OpenParts(ctx, readParts, p.Change.Schema, key)
	if err != nil {
		return nil, err
	}
	defer fresh.Close()
	return c.fetchByKeys(ctx, p, fmt.Sprintf("(select * from (from %s where %s) as cached anti join %s as fresh on %s)",
		cached.SQL, engine.FilterSQL(slice, p.Change.Schema), fresh.SQL, tiers.SameKeySQL("cached", "fresh", key)))
}
