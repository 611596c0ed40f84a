// Package watermark decides where a CDC refresh starts reading, so that it never skips a row that
// may still commit.
package watermark

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/activities/strategy/periods"
	"github.com/larder-cache/larder/parts"
)

const day = 24 * time.Hour

// westernmostZone is the time zone with the lowest UTC offset.
var westernmostZone = time.FixedZone("", -12*60*60)

// minValidTime is the lower bound of real timestamps. Below it are -infinity and the year 1, which
// applications write for "never".
var minValidTime = time.Date(1, time.January, 3, 0, 0, 0, 0, time.UTC)

// A Column is a watermark column. Its values are represented as integers: microseconds for
// timestamps and days for dates.
type Column struct {
	name string
	kind parts.Kind
	zone *time.Location
}

// NewColumn rejects a column that cannot be a watermark. zone is the time zone of its dates or
// zoneless timestamps, or nil if it is not configured.
func NewColumn(column parts.Column, zone *time.Location) (Column, error) {
	if zone == nil {
		zone = westernmostZone
	}
	switch t := column.Type; {
	case t.Kind == parts.Date, t.Kind == parts.Timestamp, t.Kind == parts.TimestampTZ:
		return Column{name: column.Name, kind: t.Kind, zone: zone}, nil
	case t.Kind == parts.Int32, t.Kind == parts.Int64, t.Kind == parts.Decimal && t.Precision > 0 && t.Scale == 0:
		return Column{name: column.Name, kind: parts.Int64}, nil
	}
	return Column{}, fmt.Errorf("column %q is %s; use a timestamp, a date or an integer", column.Name, column.Type)
}

func (c Column) isInteger() bool { return c.kind == parts.Int64 }

// After selects the rows above a value, and those with no watermark.
func (c Column) After(value int64) parts.Filter {
	filters := []parts.Filter{c.Above(value), parts.Null(c.name)}
	if !c.isInteger() {
		filters = append(filters, parts.Compare(c.name, parts.OpLess, periods.Format(minValidTime, c.kind)))
	}
	return parts.Or(filters...)
}

// Above selects the rows whose watermark exceeds value.
func (c Column) Above(value int64) parts.Filter {
	return parts.Compare(c.name, parts.OpGreater, c.Format(value))
}

// AtMost selects the rows whose watermark is at most value.
func (c Column) AtMost(value int64) parts.Filter {
	return parts.Compare(c.name, parts.OpLessOrEqual, c.Format(value))
}

// Format writes a value as its source would.
func (c Column) Format(value int64) string {
	switch c.kind {
	case parts.Int64:
		return strconv.FormatInt(value, 10)
	case parts.Date:
		value *= day.Microseconds()
	}
	return periods.Format(time.UnixMicro(value), c.kind)
}

// parse returns false for an empty text, and for a value with no integer representation.
func (c Column) parse(text string) (int64, bool) {
	if c.isInteger() {
		value, err := strconv.ParseInt(text, 10, 64)
		return value, err == nil
	}
	if c.kind == parts.Date {
		t, err := time.Parse(time.DateOnly, text)
		return t.UnixMicro() / day.Microseconds(), err == nil && t.After(minValidTime)
	}
	t, err := time.Parse(time.DateTime, strings.TrimSuffix(text, "+00"))
	return t.UnixMicro(), err == nil && t.After(minValidTime)
}

// minFutureValue returns the lowest value that a correct clock can write from now on.
func (c Column) minFutureValue(now time.Time) int64 {
	if c.kind != parts.TimestampTZ {
		_, change := now.In(c.zone).ZoneBounds()
		now = periods.WallClock(now, c.zone)
		if setBack := periods.WallClock(change, c.zone); !change.IsZero() && setBack.Before(now) {
			now = setBack
		}
	}
	value, _ := c.parse(periods.Format(now, c.kind))
	return value
}

// subtractLookback returns a value below everything that can be written by a clock that lags by at
// most lookback the clock that wrote value.
func (c Column) subtractLookback(value int64, lookback time.Duration) int64 {
	switch c.kind {
	case parts.Int64:
		return value - 1
	case parts.Date:
		return value - int64((lookback+day-1)/day) - 1
	default:
		return value - lookback.Microseconds() - 1
	}
}
