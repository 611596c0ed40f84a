package translate

import (
	"math"
	"strconv"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

func (a *aggregation) variance() expr {
	e := a.requireArgs(1)[0]
	switch inexact := a.coerceArg(e, float8); {
	case e.typ.Kind > pg.Numeric:
		// DuckDB returns 0 for one value that is not finite, and does not detect an overflow.
		largest := a.emitCall("max", float8, call("abs", float8, inexact))
		template := "(case when $1 is not null and not isfinite($2) then cast('nan' as double) else " +
			raiseIf("$1 is not null and $2 > 1e150", pg.NotSupported, a.name+" is not supported for values beyond 1e150", "$1") + " end)"
		return fillTemplate(template, float8, a.emitCall(a.name, float8, inexact), largest)
	case e.typ.Approximate || a.distinct != "":
		return a.emitCall(a.name, approximate, inexact)
	}
	limbs, scale := a.splitIntoLimbs(e)
	sumAsText := func(e expr) expr { return fillTemplate("cast($1 as varchar)", text, a.emitCall("sum", numeric, e)) }
	var products []expr
	for i, limb := range limbs {
		for _, other := range limbs[i:] {
			products = append(products, sumAsText(fillTemplate("$1 * $2", numeric, limb, other)))
		}
	}
	variance := fillTemplate("cast(larder_variance(case when $1 > $2 then $1 end, $2, $3, $4, $5) as double)", approximate, a.emitCall("count", bigint, e),
		integer(toInt(!strings.HasSuffix(a.name, "_pop"))), integer(scale), list(text, mapSlice(limbs, sumAsText)), list(text, products))
	if strings.HasPrefix(a.name, "stddev") {
		return call("sqrt", approximate, variance)
	}
	return variance
}

// splitIntoLimbs returns numbers whose products can be summed without overflow, and which add up to
// e times 10 to the power of scale when each is weighted 10^13 times as much as the one before.
func (a *aggregation) splitIntoLimbs(e expr) (limbs []expr, scale int) {
	const limbDigits, limbBase = 13, "10000000000000"
	t := asNumeric(e)
	if t.Precision <= limbDigits {
		return []expr{a.cast(e, pg.Type{Kind: pg.Numeric, Precision: parts.MaxPrecision, Scale: t.Scale})}, 0
	}
	rest := a.unscale(e, t.Scale)
	for digits := t.Precision; digits > limbDigits; digits -= limbDigits {
		limbs, rest = append(limbs, fillTemplate("($1 % "+limbBase+")", numeric, rest)), fillTemplate("($1 // "+limbBase+")", numeric, rest)
	}
	return append(limbs, rest), t.Scale
}

func (a *aggregation) regression() expr {
	args := mapSlice(a.requireArgs(2), func(e expr) expr { return a.coerceArg(e, float8) })
	if a.name != "regr_count" {
		template := raiseIf("abs($1) > 1e150 and $2 is not null", pg.NotSupported, a.name+" is not supported for NaN, infinity or values beyond 1e150", "$1")
		args = []expr{fillTemplate(template, float8, args[0], args[1]), fillTemplate(template, float8, args[1], args[0])}
	}
	e := a.emitCall(a.name, float8, args...)
	switch a.name {
	case "regr_count":
		return fillTemplate("cast($1 as bigint)", bigint, e)
	case "corr", "regr_slope", "regr_intercept", "regr_r2": // NULL where x does not vary
		return fillTemplate("nullif($1, cast('nan' as double))", float8, e)
	}
	return e
}

func (a *aggregation) orderedSet() expr {
	e := a.defaultToText(a.args[len(a.args)-1])
	if a.name != "percentile_cont" && a.needsSortKey(e) {
		return a.collatedOrderedSet(e)
	}
	return a.orderedSetOf(e)
}

func (a *aggregation) orderedSetOf(e expr) expr {
	checkNativeOrder(e.typ)
	sortDirection(a.withinGroup) // rejects USING
	descending := " asc"
	if a.withinGroup.SortbyDir == ast.SortByDir_SORTBY_DESC {
		descending = " desc"
	}
	if a.name == "mode" {
		a.requireArgs(1)
		// Among equally frequent values, the first in sort order is chosen.
		const first = "list_min(list_transform(map_entries($1), lambda entry: (-cast(entry.value as bigint), entry.key)))[2]"
		const last = "list_max(list_transform(map_entries($1), lambda entry: (entry.value, entry.key)))[2]"
		return fillTemplate(map[string]string{" asc": first, " desc": last}[descending], e.typ, a.emitCall("histogram", e.typ, e))
	}
	a.requireArgs(2)
	fraction := a.args[0]
	fractionType := pg.Type{Kind: pg.Float8, Array: fraction.typ.Array}
	fraction = a.coerceArg(fraction, fractionType)
	if value, err := strconv.ParseFloat(fraction.text, 64); err == nil && (value < 0 || value > 1 || math.IsNaN(value)) {
		fail(pg.OutOfRange, "percentile value %s is not between 0 and 1", fraction.text)
	}
	if a.name == "percentile_cont" && e.typ.Is(pg.Interval) && !fractionType.Array {
		sorted := fillTemplate("list_sort($1, '"+strings.TrimSpace(descending)+"', 'nulls last')", e.typ.List(), a.emitCall("list", e.typ.List(), e))
		position := fillTemplate("($1 * ($2 - 1))", float8, fraction, a.emitCall("count", bigint, e))
		return fillTemplate("larder_interval_between($1[cast(floor($2) as bigint) + 1], $1[cast(ceil($2) as bigint) + 1], $2)", interval, sorted, position)
	} else if a.name == "percentile_cont" {
		if e.typ.Is(pg.Float4) || e.typ.Is(pg.Float8) {
			e = fillTemplate(raiseIf("not isfinite($1)", pg.NotSupported, "percentile_cont of NaN or infinity is not supported", "$1"), e.typ, e)
		}
		e = a.coerceArg(e, float8)
	}
	t := e.typ
	if fractionType.Array {
		t = listOf(t)
	}
	call := expr{sql: a.name + "(" + fraction.sql + ") within group (order by " + e.sql + descending + ")" + a.filterAndOver, typ: t}
	return a.recordCall(call, a.name, fraction.sql+", "+e.sql+descending)
}
