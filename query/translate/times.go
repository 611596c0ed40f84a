package translate

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/query/pg"
)

func timeOperators(f Functions) {
	const difference = "(to_days(cast((epoch_us($1) - epoch_us($2)) // 86400000000 as integer)) + to_microseconds((epoch_us($1) - epoch_us($2)) % 86400000000))"
	finite := func(value string) string {
		return raiseIf("isinf($1) or isinf($2)", pg.DatetimeOverflow, "cannot subtract infinite dates or timestamps", value)
	}
	for _, definition := range [][2]string{
		{"-(date, date) int4", finite("cast($1 - $2 as integer)")},
		{"-(timestamp, timestamp) interval", finite(difference)},
		{"-(timestamptz, timestamptz) interval", finite(difference)},
		{"-(time, time) interval", "to_microseconds(epoch_us($1) - epoch_us($2))"},
		{"+(date, time) timestamp", "($1 + $2)"},
		{"+(time, date) timestamp", "($2 + $1)"},
		{"+(time, interval) time", "($1 + $2)"},
		{"+(interval, time) time", "($2 + $1)"},
		{"-(time, interval) time", "($1 - $2)"},
		{"+(interval, interval) interval", "($1 + $2)"},
		{"-(interval, interval) interval", "($1 - $2)"},
		{"*(interval, float8) interval", "larder_interval_scale($1, $2, false)"},
		{"*(float8, interval) interval", "larder_interval_scale($2, $1, false)"},
		{"/(interval, float8) interval", "larder_interval_scale($1, $2, true)"},
	} {
		f.Add(definition[0], definition[1])
	}
	for _, pair := range [][2]string{{"date", "int4"}, {"date", "interval"}, {"timestamp", "interval"}, {"timestamptz", "interval"}} {
		f.addRepeatingBuilder("+("+pair[0]+", "+pair[1]+")", func(b *binder, args []expr) expr { return b.shiftDatetime(args[0], "+", args[1]) })
		f.addRepeatingBuilder("+("+pair[1]+", "+pair[0]+")", func(b *binder, args []expr) expr { return b.shiftDatetime(args[1], "+", args[0]) })
		f.addRepeatingBuilder("-("+pair[0]+", "+pair[1]+")", func(b *binder, args []expr) expr { return b.shiftDatetime(args[0], "-", args[1]) })
	}
}

// shiftDatetime adds days or an interval to a date or timestamp, or subtracts them. Constants are
// folded here, so that a filter such as "the last week" can be pushed down to tiers and sources.
func (b *binder) shiftDatetime(e expr, op string, by expr) expr {
	span := by.text
	if by.typ.Kind == pg.Int4 {
		span += " days"
	} else if e.typ.Kind == pg.Date {
		e = b.cast(e, timestamp)
	}
	zone := time.UTC
	if e.typ.Kind == pg.TimestampTZ {
		zone = b.Zone
	}
	switch {
	case e.null || by.null:
		return null(e.typ)
	case e.constant && by.constant:
		if op == "-" {
			span += " ago"
		}
		return timestampConstant(must(must(pg.ParseSpan(span, "second")).Shift(must(pg.ParseTimestamp(e.text, e.typ.Kind, time.UTC)), zone)), e.typ)
	case e.typ.Kind != pg.TimestampTZ:
		return checkDatetimeRange(fillTemplate("($1 "+op+" $2)", e.typ, e, by))
	case zone == time.UTC:
		return b.toInstant(b.shiftDatetime(b.toLocalTime(e), op, by))
	}
	// Months and days follow the zone's calendar, and the rest is elapsed time.
	calendar := fillTemplate("(to_months(year($1) * 12 + month($1)) + to_days(day($1)))", interval, by)
	moved := b.toInstant(b.shiftDatetime(b.toLocalTime(e), op, calendar))
	const template = "(case when month($2) = 0 and year($2) = 0 and day($2) = 0 then $1 else $4 end OP ($2 - $3))"
	return checkDatetimeRange(fillTemplate(strings.Replace(template, "OP", op, 1), e.typ, e, by, calendar, moved))
}

// checkDatetimeRange raises an error where e is in DuckDB's range, but not in PostgreSQL's.
func checkDatetimeRange(e expr) expr {
	isOutOfRange := "$1 < cast('4714-11-24 (BC)' as " + duckType(e.typ) + ")"
	if e.typ.Kind == pg.Date {
		isOutOfRange = "(" + isOutOfRange + " or $1 > cast('5874897-12-31' as date))"
	}
	return bindOperands([]expr{e}, func(bound []expr) expr {
		return fillTemplate(raiseIf(isOutOfRange+" and isfinite($1)", pg.DatetimeOverflow, "date or timestamp out of range", "$1"), e.typ, bound...)
	})
}

// timeOfDay converts microseconds since midnight, up to 24 hours, to a time.
func timeOfDay(micros expr) expr {
	const template = "(case when $1 = 86400000000 then cast('24:00' as time) else cast('00:00' as time) + to_microseconds($1) end)"
	return fillTemplate(template, pg.Type{Kind: pg.Time}, micros)
}

func constantUnit(e expr, function string) string {
	if !e.constant {
		failUnsupported("%s with a unit that is not a constant", function)
	}
	return pg.NormalizeUnit(e.text)
}

var (
	clockUnits    = []string{"microseconds", "milliseconds", "second", "minute", "hour"}
	calendarUnits = []string{"day", "week", "month", "quarter", "year"}
	yearsIn       = map[string]string{"decade": "10", "century": "100", "millennium": "1000"}
)

func (b *binder) truncate(unitName, e expr) expr {
	unit := constantUnit(unitName, "date_trunc")
	switch {
	case unitName.null:
		return null(e.typ)
	case e.typ.Kind == pg.Interval:
		must(pg.Span{}.Truncate(unit))
		return call("larder_interval_truncate", interval, e, constant(unit, text))
	case e.typ.Kind == pg.TimestampTZ && b.Zone != time.UTC && slices.Contains(clockUnits, unit):
		// Subtracting from the instant distinguishes the two occurrences of a repeated local hour.
		return shareOperands(4, []expr{e}, func(instant []expr) expr {
			const template = "coalesce(make_timestamptz(epoch_us($1) - epoch_us($2) + epoch_us($3)), $1)"
			local := b.toLocalTime(instant[0])
			return fillTemplate(template, e.typ, instant[0], local, b.truncate(unitName, local))
		})
	case e.typ.Kind == pg.TimestampTZ:
		return b.toInstant(b.truncate(unitName, b.toLocalTime(e)))
	case yearsIn[unit] != "":
		const template = "coalesce(cast(make_date(year($1) - ((year($1) - $3) % $2 + $2) % $2, 1, 1) as timestamp), $1)"
		return fillTemplate(template, e.typ, e, expr{sql: yearsIn[unit]}, integer(toInt(unit != "decade")))
	case strings.HasPrefix(unit, "timezone"):
		fail(pg.NotSupported, "unit %q not supported by date_trunc", unit)
	case !slices.Contains(clockUnits, unit) && !slices.Contains(calendarUnits, unit):
		fail(pg.InvalidParameter, "unit %q not recognized for type %s", unit, e.typ)
	}
	return fillTemplate("cast(date_trunc($1, $2) as timestamp)", e.typ, constant(unit, text), e)
}

// SQL templates for the fields of timestamps and intervals, as integers.
var (
	calendarFields = map[string]string{
		"year": "case when year($1) > 0 then year($1) else year($1) - 1 end", "month": "month($1)", "day": "day($1)", "quarter": "quarter($1)",
		"week": "week($1)", "dow": "dayofweek($1)", "isodow": "isodow($1)", "doy": "dayofyear($1)", "isoyear": "isoyear($1) - cast(isoyear($1) <= 0 as integer)",
		"decade": "floor(cast(year($1) as double) / 10)", "century": "century($1)", "millennium": "millennium($1)",
	}
	intervalCalendarFields = map[string]string{
		"year": "year($1)", "month": "month($1)", "day": "day($1)", "quarter": "month($1) // 3 + 1",
		"decade": "year($1) // 10", "century": "year($1) // 100", "millennium": "year($1) // 1000",
	}
	clockFields = map[string]string{
		"hour": "hour($1)", "minute": "minute($1)", "second": "microsecond($1)", "milliseconds": "microsecond($1)", "microseconds": "microsecond($1)",
	}
	fieldScales = map[string]int{"second": 6, "milliseconds": 3, "epoch": 6}
)

// extract returns a field as a numeric.
func (b *binder) extract(unitName, e expr) expr {
	unit, kind, value := constantUnit(unitName, "extract"), e.typ.Kind, e
	template, t := "", pg.Type{Kind: pg.Numeric, Precision: 18, Scale: fieldScales[unit]}
	switch {
	case unitName.null:
		return null(t)
	case unit == "epoch" && kind == pg.Date:
		template, t.Scale = "epoch_us($1) // 1000000", 0
	case unit == "epoch" && kind == pg.Interval:
		// A year has 365.25 days, and a month 30.
		template = "cast(year($1) * 31557600 + month($1) * 2592000 + day($1) * 86400 + hour($1) * 3600 + minute($1) * 60 as hugeint) * 1000000 + microsecond($1)"
	case unit == "epoch":
		template = "epoch_us($1)"
	case kind == pg.TimestampTZ && strings.HasPrefix(unit, "timezone"):
		offset := "(epoch_us($1) - epoch_us($2))"
		template = map[string]string{"timezone": offset + " // 1000000", "timezone_hour": offset + " // 3600000000", "timezone_minute": offset + " // 60000000 % 60"}[unit]
	case clockFields[unit] != "" && kind != pg.Date:
		template = clockFields[unit]
	case kind == pg.Interval:
		template = intervalCalendarFields[unit]
	case kind != pg.Time:
		template = calendarFields[unit]
	}
	if template == "" {
		fail(pg.NotSupported, "unit %q not supported for type %s", unit, e.typ)
	}
	if kind == pg.TimestampTZ && unit != "epoch" {
		value = b.toLocalTime(e)
	}
	if kind.IsDateOrTimestamp() && (unit == "epoch" || strings.HasSuffix(unit, "year") || yearsIn[unit] != "") {
		template = raiseIf("isinf($2)", pg.NotSupported, "numeric cannot hold the "+unit+" of an infinite date", template)
	}
	if t.Scale == 0 {
		return fillTemplate("cast("+template+" as decimal(18,0))", t, value, e)
	}
	digits := 19 + 3*toInt(kind == pg.Interval && unit == "epoch")
	t.Precision = 19 + t.Scale
	return fillTemplate("cast(cast("+template+" as decimal("+strconv.Itoa(digits)+",0)) * 0."+strings.Repeat("0", t.Scale-1)+"1 as "+duckType(t)+")", t, value, e)
}

// withZone runs build with the session time zone set to the constant name.
func (b *binder) withZone(name expr, build func() expr) expr {
	zone := b.Zone
	b.Zone = must(pg.LoadZoneOrAbbreviation(name.text))
	e := build()
	b.Zone = zone
	return e
}

func (b *binder) atTimeZone(zone, e expr) expr {
	to := timestampTZ
	if e.typ == to {
		to = timestamp
	}
	if !zone.constant || zone.null {
		return call("timezone", to, call("larder_zone", text, zone), e)
	}
	return b.withZone(zone, func() expr { return b.cast(e, to) })
}
