package strategy

import (
	"context"
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/larder-cache/larder/activities/strategy/periods"
	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// A history is the rows that only a partitions cache still holds. They precede its window, and are
// either in a period that the source lacks or older than the source's oldest row.
type history struct {
	filter      parts.Filter // valid only if rowCount > 0
	rowCount    int64
	periodCount int
	firstPeriod string
}

func (h history) String() string {
	return fmt.Sprintf("%d rows in %d of its partitions, from %s on", h.rowCount, h.periodCount, h.firstPeriod)
}

// A coverage describes the periods in which a source has rows.
type coverage struct {
	starts []time.Time // sorted
	oldest string      // the lowest value of the partition column; "" if starts is empty
}

// queryCoverage reads the coverage from the source. It is empty if the source has no such column.
func (p *planner) queryCoverage(ctx context.Context, by model.Partition) (coverage, error) {
	column, _ := p.description.Schema.Find(by.Column)
	if !column.Type.Kind.IsDateOrTimestamp() {
		return coverage{}, nil
	}
	calendar, err := periods.NewCalendar(column, by.By, p.zone)
	if err != nil {
		return coverage{}, fault.Permanent(err)
	}
	texts, err := p.queryDistinct(ctx, by)
	covered := coverage{starts: parseStarts(calendar, texts)}
	if err != nil || len(covered.starts) == 0 {
		return covered, err
	}
	tracker, err := p.tracker()
	if err != nil {
		return covered, err
	}
	q := p.BaseQuery
	q.Filter = parts.And(calendar.From(covered.starts[0]), calendar.Before(calendar.Next(covered.starts[0])))
	oldest, err := tracker.Distinct(ctx, q, model.Partition{Column: by.Column, By: model.ByValue}, p.zone.String(), 1)
	if len(oldest) > 0 {
		covered.oldest = oldest[0]
	}
	return covered, err
}

// findListedHistory returns the history, given a complete listing of the source. It returns none if
// the cache has another strategy, or the run may delete its history.
func (c *cache) findListedHistory(ctx context.Context, p *plan, listed engine.Relation) (history, error) {
	by := p.State.Periods
	if by == nil || c.attempt.Work.Force {
		return history{}, nil
	}
	column, _ := listed.Schema.Find(by.Column)
	calendar, err := periods.NewCalendar(column, by.By, c.zone)
	if err != nil {
		return history{}, fault.Permanent(err)
	}
	rows, err := c.listPeriods(ctx, listed.SQL, column, by.By, parts.Filter{})
	var covered coverage
	for _, row := range rows {
		if start, err := calendar.Parse(row.start); err == nil {
			if covered.starts = append(covered.starts, start); covered.oldest == "" {
				covered.oldest = row.oldest
			}
		}
	}
	if err != nil {
		return history{}, err
	}
	return c.findHistory(ctx, p, *by, covered, p.State.MaxWindowStart)
}

// findHistory returns the stored rows before windowStart that are outside covered.
func (c *cache) findHistory(ctx context.Context, p *plan, by model.Partition, covered coverage, windowStart time.Time) (history, error) {
	column, _ := p.Change.Base.Schema.Find(by.Column)
	calendar, err := periods.NewCalendar(column, by.By, c.zone)
	if err != nil {
		return history{}, nil // The stored rows have no such periods.
	}
	cached, err := c.scan(ctx, p, []string{by.Column}, parts.Filter{})
	if err != nil {
		return history{}, err
	}
	defer cached.Close()
	// JSON retains the offset of windowStart, but not its zone.
	beforeWindow := calendar.Before(calendar.Floor(windowStart.In(calendar.At(windowStart).Location())))
	stored, err := c.listPeriods(ctx, cached.SQL, column, by.By, beforeWindow)
	if err != nil {
		return history{}, err
	}
	found := history{filter: beforeWindow}
	if covered.oldest != "" {
		found.filter = parts.And(beforeWindow, covered.selectGaps(calendar, stored))
	}
	purged, err := c.listPeriods(ctx, cached.SQL, column, by.By, found.filter)
	found.countRows(purged)
	return found, err
}

func (h *history) countRows(purged []periodSummary) {
	h.rowCount, h.periodCount = 0, len(purged)
	for _, period := range slices.Backward(purged) {
		h.rowCount, h.firstPeriod = h.rowCount+period.rowCount, period.start
	}
}

// selectGaps selects the values below the oldest one, and each gap between covered periods that
// contains one of stored.
func (covered coverage) selectGaps(calendar periods.Calendar, stored []periodSummary) parts.Filter {
	gaps := []parts.Filter{parts.Compare(calendar.Column, parts.OpLess, covered.oldest)}
	lastGap := 0
	for _, period := range stored {
		start, err := calendar.Parse(period.start)
		next := sort.Search(len(covered.starts), func(i int) bool { return !covered.starts[i].Before(start) })
		if err != nil || next == lastGap || next < len(covered.starts) && covered.starts[next].Equal(start) {
			continue
		}
		gap := calendar.From(calendar.Next(covered.starts[next-1]))
		if next < len(covered.starts) {
			gap = parts.And(gap, calendar.Before(covered.starts[next]))
		}
		gaps, lastGap = append(gaps, gap), next
	}
	return parts.Or(gaps...)
}

// A periodSummary describes the rows of one period. Its values are written as in a parts.Filter.
type periodSummary struct {
	start, oldest string
	rowCount      int64
}

// listPeriods summarizes, in order, the periods of the rows of relation that match filter.
func (c *cache) listPeriods(ctx context.Context, relation string, column parts.Column, by model.Grain, filter parts.Filter) ([]periodSummary, error) {
	filter = parts.And(filter, parts.Not(parts.Null(column.Name)))
	rows, err := c.Engine.DB().QueryContext(ctx, fmt.Sprintf(
		"select %s, %s, row_count from (select %s as start, min(%s) as oldest, count(*) as row_count from %s as summarized where %s group by 1) order by start",
		engine.TextSQL("start", column.Type), engine.TextSQL("oldest", column.Type), engine.PeriodStartSQL(column, by, c.zone.String()),
		sqltext.Name(column.Name), relation, engine.FilterSQL(filter, parts.Schema{column})))
	if err != nil {
		return nil, engine.ClassifyError(err)
	}
	defer func() { _ = rows.Close() }()
	var summaries []periodSummary
	for rows.Next() {
		var summary periodSummary
		if err := rows.Scan(&summary.start, &summary.oldest, &summary.rowCount); err != nil {
			return nil, err
		}
		summaries = append(summaries, summary)
	}
	return summaries, rows.Err()
}

// queryHistory returns the history before windowStart, with the coverage read from the source.
func (p *planner) queryHistory(ctx context.Context, by model.Partition, windowStart time.Time) (history, error) {
	covered, err := p.queryCoverage(ctx, by)
	if err != nil {
		return history{}, err
	}
	return p.findHistory(ctx, p.plan, by, covered, windowStart)
}

// guardHistory rejects an implicit rebuild that would discard the history, also when the cache no
// longer has the partitions strategy.
func (p *planner) guardHistory(ctx context.Context) error {
	by := p.previousState.Periods
	if by == nil || p.rebuildReason == "" || !p.Change.Base.Loaded() || p.attempt.Work.Full {
		return nil
	}
	if _, isTracker := p.reader.(sources.Tracker); !isTracker {
		return nil
	}
	purged, err := p.queryHistory(ctx, *by, p.previousState.MaxWindowStart)
	if err != nil || purged.rowCount == 0 {
		return err
	}
	return fault.Permanentf("it must be rebuilt because %s, but the source no longer has %s; undo that change, or refresh with --full to discard those rows", p.rebuildReason, purged)
}

// excludeHistory returns slice without the history, if the backfill starts before the source's
// oldest row.
func (p *planner) excludeHistory(ctx context.Context, slice parts.Filter) (parts.Filter, error) {
	by := p.State.Periods
	if by == nil {
		return slice, nil
	}
	calendar := p.layout.Time
	if from, err := calendar.Parse(p.attempt.Work.From); err == nil {
		tracker, err := p.tracker()
		if err != nil {
			return slice, err
		}
		q := p.BaseQuery
		q.Filter = calendar.Before(calendar.Floor(from))
		if earlier, err := tracker.Max(ctx, q, by.Column); earlier != "" || err != nil {
			return slice, err
		}
	}
	purged, err := p.queryHistory(ctx, *by, p.State.MaxWindowStart)
	if err != nil || purged.rowCount == 0 {
		return slice, err
	}
	p.addHistoryNote(purged)
	return parts.And(slice, parts.Not(purged.filter)), nil
}

func (p *plan) addHistoryNote(purged history) {
	if purged.rowCount > 0 {
		p.addNote("older partitions were retained: the source no longer has %s", purged)
	}
}
