// Package periods converts windows, backfills and splits into filters over whole hours, days,
// months and years of one column.
package periods

import (
	"fmt"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// A Calendar holds the periods of one date or timestamp column.
//
// Its times have the column's semantics: instants for a column with a time zone, and wall clock
// times for a column without. The latter are represented in UTC, so that none is skipped.
type Calendar struct {
	Column string
	kind   parts.Kind
	by     model.Grain
	zone   *time.Location
}

// NewCalendar returns an error if column cannot be divided into periods of grain by.
func NewCalendar(column parts.Column, by model.Grain, zone *time.Location) (Calendar, error) {
	kind := column.Type.Kind
	if !kind.IsDateOrTimestamp() {
		return Calendar{}, fmt.Errorf("column %q is %s, which has no %s; use a date or a timestamp, or `by: value`", column.Name, column.Type, by)
	}
	if kind == parts.Date && by == model.ByHour {
		return Calendar{}, fmt.Errorf("column %q is a date, which has no hour; use `by: day`", column.Name)
	}
	return Calendar{Column: column.Name, kind: kind, by: by, zone: zone}, nil
}

// At returns what the column would hold at an instant.
func (c Calendar) At(instant time.Time) time.Time {
	if c.kind == parts.TimestampTZ {
		return instant.In(c.zone)
	}
	return WallClock(instant, c.zone)
}

// WallClock returns what a clock in the zone shows at an instant, as a time in UTC.
func WallClock(instant time.Time, zone *time.Location) time.Time {
	_, offset := instant.In(zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// Floor returns the start of the period that holds t.
func (c Calendar) Floor(t time.Time) time.Time { return c.by.Floor(t) }

// Next returns the start of the period after the one that holds t.
func (c Calendar) Next(t time.Time) time.Time { return c.by.Next(t) }

// Ceil returns t if a period starts there, and the next start otherwise.
func (c Calendar) Ceil(t time.Time) time.Time {
	if c.Floor(t).Equal(t) {
		return t
	}
	return c.Next(t)
}

// From selects the rows at or after t.
func (c Calendar) From(t time.Time) parts.Filter {
	return parts.Compare(c.Column, parts.OpGreaterOrEqual, Format(t, c.kind))
}

// Before selects the rows before t.
func (c Calendar) Before(t time.Time) parts.Filter {
	return parts.Compare(c.Column, parts.OpLess, Format(t, c.kind))
}

// Format writes t as a filter's value for a column of that kind.
func Format(t time.Time, kind parts.Kind) string {
	switch kind {
	case parts.Date:
		return t.UTC().Format(time.DateOnly)
	case parts.Timestamp:
		return t.UTC().Format("2006-01-02 15:04:05.999999")
	default:
		return t.UTC().Format("2006-01-02 15:04:05.999999-07")
	}
}

// Parse reads a time as users type it or sources print it. One with no offset is
// in the calendar's zone.
func (c Calendar) Parse(text string) (time.Time, error) {
	instant, err := model.ParseTimestamp(text, c.zone)
	// Only a time with an offset is the same instant in two zones. Any other is preserved as
	// written, even if a DST transition skips it.
	if wall, _ := model.ParseTimestamp(text, time.UTC); c.kind != parts.TimestampTZ && !wall.Equal(instant) {
		return wall, err
	}
	return c.At(instant), err
}
