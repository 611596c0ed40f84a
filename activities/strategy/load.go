package strategy

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/larder-cache/larder/activities/strategy/periods"
	"github.com/larder-cache/larder/activities/strategy/watermark"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// planLoad plans to read the whole dataset and replace all stored rows.
func (p *planner) planLoad(ctx context.Context) error {
	if p.State.Stamp = p.description.Stamp; p.isIncremental() && p.State.Stamp != "" && p.State.Stamp == p.previousState.Stamp {
		p.addNote("its files have not changed")
		p.markRefreshed()
		return nil
	}
	if p.rebuildReason != "" {
		p.addNote("rebuilt because %s", p.rebuildReason)
	}
	if !p.isIncremental() {
		p.State.LastReplacement = ""
	}
	if p.dataset.Cache.Refresh != model.CDC {
		p.State.Watermark, p.Change.Progress.Watermark = watermark.State{}, ""
	}
	if !p.hasWindow() {
		p.State.Periods, p.State.MaxWindowStart = nil, time.Time{}
	}
	p.FullReadAt = time.Now().UTC()
	p.Change.Remove, p.Change.Schema = tiers.Selection{All: true}, p.description.Schema
	p.planRead(parts.Filter{})
	if split := p.dataset.Cache.Split; split != nil {
		if err := p.planSlices(ctx, *split); err != nil {
			return err
		}
	}
	p.markRefreshed()
	return nil
}

// planSlices splits a load by a column, with a final slice for NULLs and all remaining rows.
func (p *planner) planSlices(ctx context.Context, split model.Split) error {
	column, err := p.description.Schema.Require(split.Column)
	if err != nil {
		return fault.Permanentf("split: %w", err)
	}
	var calendar periods.Calendar
	if split.By != model.ByValue {
		if calendar, err = periods.NewCalendar(column, split.By, p.zone); err != nil {
			return fault.Permanentf("split: %w", err)
		}
	}
	if len(split.Values) == 0 && split.From == "" {
		if split.Values, err = p.queryDistinct(ctx, model.Partition{Column: column.Name, By: split.By}); err != nil {
			return err
		}
	} else if split.By != model.ByValue {
		if split.Values, err = declaredStarts(calendar, split); err != nil {
			return fault.Permanentf("split: %w", err)
		}
	}
	if split.By == model.ByValue {
		p.Slices = periods.SplitByValue(column.Name, distinctValues(column, split.Values))
	} else {
		p.Slices = calendar.SplitAt(parseStarts(calendar, split.Values))
	}
	return nil
}

func declaredStarts(calendar periods.Calendar, split model.Split) ([]string, error) {
	for _, value := range split.Values {
		if _, err := calendar.Parse(value); err != nil {
			return nil, err
		}
	}
	if split.From == "" {
		return split.Values, nil
	}
	from, err := calendar.Parse(split.From)
	if err != nil {
		return nil, err
	}
	to := calendar.At(time.Now())
	if split.To != "" {
		if to, err = calendar.Parse(split.To); err != nil {
			return nil, err
		}
		if !to.After(from) {
			return nil, errors.New("`to` must be later than `from`")
		}
	}
	return calendar.Starts(from, to)
}

// parseStarts skips values that do not parse, such as infinite dates, which the open-ended slices
// cover.
func parseStarts(calendar periods.Calendar, texts []string) []time.Time {
	var starts []time.Time
	for _, text := range texts {
		if t, err := calendar.Parse(text); err == nil {
			starts = append(starts, calendar.Floor(t))
		}
	}
	return starts
}

// distinctValues removes duplicates, which would read their rows twice.
func distinctValues(column parts.Column, values []string) []string {
	values = slices.Clone(values)
	for i, value := range values {
		if n, err := strconv.ParseInt(value, 10, 64); err == nil && column.Type.Kind != parts.Text {
			values[i] = strconv.FormatInt(n, 10)
		}
	}
	slices.Sort(values)
	return slices.Compact(values)
}

func (p *planner) queryDistinct(ctx context.Context, by model.Partition) ([]string, error) {
	tracker, err := p.tracker()
	if err != nil {
		return nil, err
	}
	values, err := tracker.Distinct(ctx, p.BaseQuery, by, p.zone.String(), periods.MaxChunks+1)
	if len(values) > periods.MaxChunks {
		return nil, fault.Permanentf("column %q: %w", by.Column, periods.ErrTooManyChunks)
	}
	return values, err
}

func (p *planner) tracker() (sources.Tracker, error) {
	tracker, ok := p.reader.(sources.Tracker)
	if !ok {
		return nil, fault.Permanentf("source %q can only be read whole; use `refresh: full` without `split:`", p.dataset.Source)
	}
	return tracker, nil
}
