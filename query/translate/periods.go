package translate

import (
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// maxPeriods limits the periods that are recorded for one SELECT.
const maxPeriods = 100

// fieldUnits maps a field, or a longer period, to the unit within which it is constant.
var fieldUnits = map[string]string{
	"dow": "day", "isodow": "day", "doy": "day", "isoyear": "week", "decade": "year", "century": "year", "millennium": "year",
}

// dateFormat matches the to_char formats that contain no time of day.
var dateFormat = regexp.MustCompile(`^(FM|YYYY|IYYY|YY|MM|Month|Mon|MON|DD|Day|Dy|IW|Q|"[A-Za-z]"|[-/., ])+$`)

// canRecordPeriod reports whether a period can be recorded for an expression over datetime.
func (b *binder) canRecordPeriod(datetime expr) bool {
	return datetime.typ.Kind.IsDateOrTimestamp() && !datetime.typ.Array && !datetime.constant && len(b.scope.level.periods) < maxPeriods &&
		!strings.Contains(datetime.sql, match.Placeholder) && !hasUnboundParameter(datetime.sql)
}

// recordPeriod records that e is constant within each unit of datetime. If isStart is set, e is the
// start of that period.
func (b *binder) recordPeriod(e, datetime expr, unit string, isStart bool) expr {
	if longer := fieldUnits[unit]; longer != "" {
		unit, isStart = longer, false
	}
	if !b.canRecordPeriod(datetime) || e.constant || !slices.Contains(match.Units, unit) {
		return e
	}
	l := b.scope.level
	p := match.Period{SQL: e.sql, Of: datetime.sql, Kind: datetime.typ.Kind, Zone: b.Zone.String(), Unit: unit}
	// A period of another period's start is a period of the underlying timestamp.
	if i := slices.IndexFunc(l.periods, func(inner match.Period) bool { return inner.SQL == p.Of && inner.Start != "" && inner.Zone == p.Zone }); i >= 0 {
		if inner := l.periods[i]; match.Divides(inner.Unit, unit) {
			p.Of, p.Kind = inner.Of, inner.Kind
		} else if match.Divides(unit, inner.Unit) && (unit == "day" || b.Zone == time.UTC) {
			p.Of, p.Kind, p.Unit = inner.Of, inner.Kind, inner.Unit
		}
	}
	// Across a UTC offset change, the start of an hour can fall in another hour, or even on another
	// day.
	if isStart && (b.Zone == time.UTC || !slices.Contains(clockUnits, p.Unit) || (p.Kind != pg.TimestampTZ && e.typ.Kind != pg.TimestampTZ)) {
		p.Start = b.cast(expr{sql: match.Placeholder, typ: e.typ}, pg.Type{Kind: p.Kind}).sql
	}
	l.periods = append(l.periods, p)
	return e
}

// recordDateCast records a cast to or from a date, whose result depends only on the day.
func (b *binder) recordDateCast(e, from expr) expr {
	if !e.typ.Kind.IsDateOrTimestamp() || (e.typ.Kind != pg.Date && from.typ.Kind != pg.Date) {
		return e
	}
	return b.recordPeriod(e, from, "day", true)
}

// recordEdge records that a comparison of a timestamp with a constant changes its value only once.
func (b *binder) recordEdge(condition expr) expr {
	bound := condition.bound
	if bound == nil || !b.canRecordPeriod(expr{sql: bound.Of, typ: pg.Type{Kind: bound.Kind}}) {
		return condition
	}
	edgeMicros, err := pg.ParseTimestamp(bound.Values[0], bound.Kind, time.UTC)
	if err != nil || edgeMicros > math.MaxInt64/2 || edgeMicros < math.MinInt64/2 {
		return condition
	}
	if bound.Op == parts.OpGreater || bound.Op == parts.OpLessOrEqual {
		if edgeMicros++; bound.Kind == pg.Date {
			edgeMicros += (24 * time.Hour).Microseconds() - 1
		}
	}
	l := b.scope.level
	l.periods = append(l.periods, match.Period{SQL: condition.sql, Of: bound.Of, Kind: bound.Kind, Edge: edgeMicros})
	return condition
}

// recordNullTest records that condition depends only on whether datetime is NULL.
func (b *binder) recordNullTest(condition, datetime expr) {
	if l := b.scope.level; b.canRecordPeriod(datetime) {
		l.periods = append(l.periods, match.Period{SQL: condition.sql, Of: datetime.sql, Kind: datetime.typ.Kind, Unit: match.Always})
	}
}

// dateTrunc translates date_trunc.
func (b *binder) dateTrunc(unit, datetime expr) expr {
	return b.recordPeriod(b.truncate(unit, datetime), datetime, pg.NormalizeUnit(unit.text), true)
}

// extractField translates extract.
func (b *binder) extractField(unit, datetime expr) expr {
	e := shareOperands(2, []expr{datetime}, func(operands []expr) expr { return b.extract(unit, operands[0]) })
	if name := pg.NormalizeUnit(unit.text); name != "second" { // seconds include their fraction
		return b.recordPeriod(e, datetime, name, false)
	}
	return e
}

// recordDateFormat records a to_char whose format depends only on the day.
func (b *binder) recordDateFormat(e, datetime, format expr) expr {
	if format.constant && dateFormat.MatchString(format.text) {
		return b.recordPeriod(e, datetime, "day", false)
	}
	return e
}

// TruncateToPeriod returns the period of the given unit that contains the date or timestamp sql.
// Its Start is empty unless rows can be grouped by it.
func TruncateToPeriod(sql string, kind pg.Kind, unit string, zone *time.Location) match.Period {
	b := &binder{Options: Options{Zone: zone}, plan: &Plan{}, scope: &scope{level: &level{}}}
	datetime := expr{sql: sql, typ: pg.Type{Kind: kind}}
	switch {
	case unit == "day":
		b.cast(datetime, date)
	case kind == pg.Date:
		b.cast(b.dateTrunc(constant(unit, text), b.cast(datetime, timestamp)), date)
	default:
		b.dateTrunc(constant(unit, text), datetime)
	}
	periods := b.scope.level.periods
	return periods[len(periods)-1]
}
