package translate

import (
	"slices"
	"strconv"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

func timeFunctions(f Functions) {
	f.addBuilder("now transaction_timestamp statement_timestamp clock_timestamp()", func(b *binder, _ []expr) expr { return b.now() })
	for _, t := range []string{"timestamptz", "timestamp", "interval", "date", "time"} {
		f.addBuilder("extract(text, "+t+")", func(b *binder, args []expr) expr { return b.extractField(args[0], args[1]) })
		f.addBuilder("date_part(text, "+t+")", func(b *binder, args []expr) expr {
			if args[1].typ == date {
				args[1] = b.cast(args[1], timestamp)
			}
			return b.cast(b.extractField(args[0], args[1]), float8)
		})
	}
	for _, t := range []string{"timestamptz", "timestamp", "interval"} {
		f.addBuilder("date_trunc(text, "+t+")", func(b *binder, args []expr) expr { return b.dateTrunc(args[0], args[1]) })
	}
	f.addBuilder("date_trunc(text, timestamptz, text)", func(b *binder, args []expr) expr {
		constantUnit(args[2], "date_trunc")
		return b.withZone(args[2], func() expr { return b.dateTrunc(args[0], args[1]) })
	})
	for _, t := range []string{"timestamptz", "timestamp"} {
		f.addBuilder("timezone(text, "+t+")", func(b *binder, args []expr) expr { return b.atTimeZone(args[0], args[1]) })
		f.addBuilder("age("+t+", "+t+")", age)
		f.addBuilder("age("+t+")", func(b *binder, args []expr) expr { return age(b, []expr{b.cast(b.now(), date), args[0]}) })
		f.addBuilder("to_char("+t+", text)", func(b *binder, args []expr) expr {
			e := fillTemplate("larder_format_moment(cast($1 as varchar), $2, $3, $4)", text, args[0], args[1], integer(int(args[0].typ.Kind)), b.zoneName())
			return b.recordDateFormat(e, args[0], args[1])
		})
		const binned = "case when isinf($2) then $2 else $2 - to_microseconds(cast(((cast(epoch_us($2) as hugeint) - epoch_us($3)) % epoch_us($1) + epoch_us($1)) % epoch_us($1) as bigint)) end"
		f.Add("date_bin(interval, "+t+", "+t+") "+t,
			raiseIf("month($1) <> 0 or year($1) <> 0 or abs(day($1)) > 1000000 or hour($1) > 24000000 or $1 <= interval 0 days", pg.NotSupported,
				"the stride of date_bin must be positive, at most 1,000,000 days, and without months or years",
				raiseIf("isinf($3) and isfinite($2)", pg.DatetimeOverflow, "origin out of range", binned)))
		f.addBuilder("overlaps("+strings.Repeat(t+", ", 3)+t+")", overlaps)
	}
	f.Add("to_char(interval, text) text", "larder_format_interval($1, nullif($2, ''))")
	f.addBuilder("to_char(numeric, text)", formatNumber)
	f.Add("to_char(float8, text) text", "larder_format_number($1, $2)")
	f.Add("to_char(float4, text) text", "larder_format_number($1, $2)")
	for _, t := range []string{"int4", "int8"} {
		f.addBuilder("to_char("+t+", text)", formatNumber)
	}
	f.addBuilder("to_timestamp(text, text)", func(b *binder, args []expr) expr {
		return fillTemplate("make_timestamptz(cast(larder_parse_moment($1, $2, $3) as bigint))", timestampTZ, args[0], args[1], b.zoneName())
	})
	f.Add("to_date(text, text) date", "cast(make_timestamp(cast(larder_parse_moment($1, $2, 'UTC') as bigint)) as date)")
	f.Add("to_timestamp(float8) timestamptz", raiseIf("isnan($1) or $1 < -210866803200 and isfinite($1)", pg.DatetimeOverflow, "timestamp out of range",
		"case when isinf($1) then cast(case when $1 > 0 then 'infinity' else '-infinity' end as timestamptz) else to_timestamp($1) end"))
	f.addBuilder("make_date(int4, int4, int4)", func(_ *binder, args []expr) expr {
		const template = "make_date($1 + cast($1 < 0 as integer), $2, $3)"
		return checkDatetimeRange(fillStrictTemplate(raiseIf("$1 = 0", pg.DatetimeOverflow, "there is no year 0", template), date, args...))
	})
	f.addBuilder("make_time(int4, int4, float8)", func(_ *binder, args []expr) expr {
		const micros = "($1 * 3600000000 + cast($2 as bigint) * 60000000 + cast($3 * 1e6 as bigint))"
		const isInvalid = "$1 not between 0 and 24 or $2 not between 0 and 59 or $3 < -5e-7 or $3 > 60.0000005 or $1 * 3600.0 + $2 * 60.0 + $3 > 86400.0000005"
		return timeOfDay(fillStrictTemplate(raiseIf(isInvalid, pg.DatetimeOverflow, "time field value out of range", micros), bigint, args...))
	})
	f.addBuilder("make_timestamp(int4, int4, int4, int4, int4, float8)", makeTimestamp)
	f.addBuilder("make_timestamptz(int4, int4, int4, int4, int4, float8)", func(b *binder, args []expr) expr { return b.toInstant(makeTimestamp(b, args)) })
	f.addBuilder("make_timestamptz(int4, int4, int4, int4, int4, float8, text)", func(b *binder, args []expr) expr {
		return b.atTimeZone(args[6], makeTimestamp(b, args))
	})
	for _, t := range []string{"date", "timestamp", "timestamptz"} {
		f.Add("isfinite("+t+") bool", "isfinite($1)")
	}
	f.Add("justify_hours(interval) interval", "larder_interval_justify($1, true, false)")
	f.Add("justify_days(interval) interval", "larder_interval_justify($1, false, true)")
	f.Add("justify_interval(interval) interval", "larder_interval_justify($1, true, true)")
}

func age(b *binder, args []expr) expr {
	template := raiseIf("isinf($1) or isinf($2)", pg.NotSupported, "the age of an infinite timestamp is not supported", "age($1, $2)")
	return fillStrictTemplate(template, interval, b.cast(args[0], timestamp), b.cast(args[1], timestamp))
}

func overlaps(_ *binder, args []expr) expr {
	const meet = "least($1, $2) = least($3, $4) or (least($1, $2) < greatest($3, $4) and least($3, $4) < greatest($1, $2))"
	return fillTemplate(raiseIf("$1 is null or $2 is null or $3 is null or $4 is null", pg.NotSupported, "OVERLAPS is not supported for NULL", meet), boolean, args...)
}

func formatNumber(b *binder, args []expr) expr {
	return call("larder_format_number", text, b.formatOutput(b.cast(args[0], numeric)), args[1])
}

func makeTimestamp(b *binder, args []expr) expr {
	return fillTemplate("($1 + $2)", timestamp, b.callBuiltIn("make_date", args[:3]...), b.callBuiltIn("make_time", args[3:6]...))
}

func (b *binder) makeInterval(nodes []*ast.Node) expr {
	names := []string{"years", "months", "weeks", "days", "hours", "mins", "secs"}
	args, isGiven := slices.Repeat([]expr{integer(0)}, len(names)), make([]bool, len(names))
	for i, node := range nodes {
		if named := node.GetNamedArgExpr(); named != nil {
			i, node = slices.Index(names, named.Name), named.Arg
		}
		if i < 0 || i >= len(names) || isGiven[i] {
			fail(pg.UndefinedFunction, "make_interval takes each of %s once", strings.Join(names, ", "))
		}
		isGiven[i] = true
		t, arg := int4, b.expr(node)
		if names[i] == "secs" {
			t = float8
		}
		if _, ok := conversionCost(arg.typ, t); !ok {
			fail(pg.UndefinedFunction, "%s of make_interval must be %s, not %s", strconv.Quote(names[i]), t, arg.typ)
		}
		args[i] = b.coerce(arg, t)
	}
	return fillTemplate("(to_months($1 * 12 + $2) + to_days($3 * 7 + $4) + to_hours($5) + to_minutes($6) + to_microseconds(cast($7 * 1e6 as bigint)))", interval, args...)
}
