package match

import (
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/query/pg"
)

// Units are the periods that rows can be grouped by, finest first.
var Units = []string{"second", "minute", "hour", "day", "week", "month", "quarter", "year"}

// Always is the Unit of an expression that only distinguishes a timestamp from NULL.
const Always = "always"

// Divides reports whether each period of the unit fine lies within one period of coarse.
func Divides(fine, coarse string) bool {
	i, j := slices.Index(Units, fine), slices.Index(Units, coarse)
	return i >= 0 && (coarse == Always || i == j || (i < j && fine != "week"))
}

// determines reports whether requested is constant within each of p's periods.
func (p Period) determines(requested Period) bool {
	switch {
	case p.Start == "" || p.Of != requested.Of:
		return false
	case requested.Unit == "":
		return p.isBoundary(requested.Edge)
	case p.Kind == pg.TimestampTZ && p.Zone != requested.Zone && requested.Unit != Always:
		return false
	}
	return Divides(p.Unit, requested.Unit)
}

// isBoundary reports whether no period of p has timestamps on both sides of micros.
func (p Period) isBoundary(micros int64) bool {
	zone := time.UTC
	if p.Kind == pg.TimestampTZ {
		var err error
		if zone, err = pg.LoadZone(p.Zone); err != nil {
			return false
		}
	}
	edge := time.UnixMicro(micros).In(zone)
	first := truncateWallClock(edge, p.Unit)
	// A zone transition that sets local time back across midnight returns to the previous day.
	since, until := edge.ZoneBounds()
	for _, transition := range []time.Time{edge, since, until} {
		for _, t := range []time.Time{transition.Add(-time.Microsecond), transition} {
			if !transition.IsZero() && t.Before(edge) != truncateWallClock(t.In(zone), p.Unit).Before(first) {
				return false
			}
		}
	}
	return true
}

// truncateWallClock returns the wall-clock time at the start of t's period.
func truncateWallClock(t time.Time, unit string) time.Time {
	year, month, day := t.Date()
	hour, minute, second := t.Clock()
	switch unit {
	case "year":
		month, day = 1, 1
	case "quarter":
		month, day = month-(month-1)%3, 1
	case "month":
		day = 1
	case "week":
		day -= (int(t.Weekday()) + 6) % 7
	case "hour":
		return time.Date(year, month, day, hour, 0, 0, 0, time.UTC)
	case "minute":
		return time.Date(year, month, day, hour, minute, 0, 0, time.UTC)
	case "second":
		return time.Date(year, month, day, hour, minute, second, 0, time.UTC)
	}
	return time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
}

// timestampSQL returns SQL for a timestamp in the period that value, a value of p, identifies.
func (p Period) timestampSQL(value string) string {
	return strings.ReplaceAll(p.Start, Placeholder, value)
}

// describe returns p's column and granularity for a rejection reason.
func (p Period) describe() string {
	if p.Kind == pg.TimestampTZ {
		return formatExpression(p.Of) + " only by " + p.Unit + " in " + p.Zone
	}
	return formatExpression(p.Of) + " only by " + p.Unit
}
