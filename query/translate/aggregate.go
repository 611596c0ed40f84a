package translate

import (
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// An aggregation is one call of an aggregate or a window function.
type aggregation struct {
	*binder
	name        string
	args        []expr
	withinGroup *ast.SortBy // WITHIN GROUP, whose value is the last argument

	distinct, order string
	filterAndOver   string // FILTER and OVER
	filter          string
	windowed        bool
}

// emitCall builds a call of the DuckDB aggregate function with this call's DISTINCT, ORDER BY,
// FILTER and OVER.
func (a *aggregation) emitCall(function string, t pg.Type, args ...expr) expr {
	if e, ok := a.emitDistinctCall(function, args); ok {
		return e
	}
	argument := joinSQL(args, ", ")
	e := expr{sql: function + "(" + a.distinct + argument + a.order + ")" + a.filterAndOver, typ: t}
	if a.order != "" {
		function = "ordered " + function
	}
	return a.recordCall(e, function, argument)
}

// orderDependentAggregates lists the aggregates of exact values whose result depends on row order.
var orderDependentAggregates = []string{"list", "string_agg"}

// recordCall records an aggregate call for the shape of its query.
func (a *aggregation) recordCall(e expr, function, argument string) expr {
	floating := e.typ.Approximate || e.typ.Kind == pg.Float4 || e.typ.Kind == pg.Float8
	returnsInput := function == "min" || function == "max" || strings.HasPrefix(function, "percentile_") || strings.Contains(windowFunctions, function)
	call := match.Aggregate{
		SQL: e.sql, Function: function, Argument: argument, Filter: a.filter, Distinct: a.distinct != "",
		Unstable: (floating && !returnsInput) || slices.Contains(orderDependentAggregates, function),
	}
	if function == "sum" && len(a.args) == 1 && a.args[0].caseBranch != nil && a.args[0].sql == argument {
		call.Case = *a.args[0].caseBranch
	}
	a.plan.Unstable = a.plan.Unstable || call.Unstable
	if l := a.scope.level; !a.windowed {
		l.calls = append(l.calls, call)
	}
	return e
}

// requireArgs checks that there are count arguments, and returns them with untyped ones coerced to
// text.
func (a *aggregation) requireArgs(count int) []expr {
	if len(a.args) != count {
		a.failArgumentMismatch()
	}
	return mapSlice(a.args, a.defaultToText)
}

func (a *aggregation) failArgumentMismatch() { a.failNoFunction(a.name, a.args) }

// coerceArg converts e to t, and fails if there is no implicit conversion.
func (a *aggregation) coerceArg(e expr, t pg.Type) expr {
	if _, ok := conversionCost(e.typ, t); !ok {
		a.failArgumentMismatch()
	}
	return a.coerce(e, t)
}

var aggregates = map[string]func(*aggregation) expr{}

func init() {
	define := func(names string, build func(*aggregation) expr) {
		for name := range strings.FieldsSeq(names) {
			aggregates[name] = build
		}
	}
	define("count", (*aggregation).count)
	define("sum", (*aggregation).sum)
	define("avg", (*aggregation).average)
	define("min max", (*aggregation).minMax)
	define("stddev stddev_samp stddev_pop variance var_samp var_pop", (*aggregation).variance)
	define("corr covar_pop covar_samp regr_avgx regr_avgy regr_count regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy", (*aggregation).regression)
	define("bool_and bool_or every", func(a *aggregation) expr {
		return a.emitCall(strings.Replace(a.name, "every", "bool_and", 1), boolean, a.coerceArg(a.requireArgs(1)[0], boolean))
	})
	define("bit_and bit_or bit_xor", func(a *aggregation) expr {
		if e := a.requireArgs(1)[0]; e.typ.Array || !e.typ.Kind.IsInteger() {
			a.failArgumentMismatch()
		}
		return a.emitCall(a.name, a.args[0].typ, a.args...)
	})
	define("array_agg", func(a *aggregation) expr {
		return a.emitCall("list", listOf(a.requireArgs(1)[0].typ), a.requireArgs(1)...)
	})
	define("string_agg", (*aggregation).joinStrings)
	define("json_agg jsonb_agg json_object_agg jsonb_object_agg", (*aggregation).collectJSON)
	define("percentile_cont percentile_disc mode", (*aggregation).orderedSet)
	define(windowFunctions, (*aggregation).window)
}

func (b *binder) aggregate(name string, node *ast.FuncCall) expr {
	l, a := b.scope.level, &aggregation{binder: b, name: name}
	if value, ok := l.rolledUpCalls[node]; ok {
		return value
	}
	ordered := name == "mode" || strings.HasPrefix(name, "percentile_")
	switch {
	case node.Over != nil && (l.clause != "" || l.inAggregate):
		fail(pg.Windowing, "window functions are not allowed here")
	case node.Over == nil && strings.Contains(" "+windowFunctions+" ", " "+name+" "):
		fail(pg.WrongObject, "window function %s requires an OVER clause", name)
	case l.clause != "":
		fail(pg.Grouping, "aggregate functions are not allowed in %s", l.clause)
	case l.inAggregate:
		fail(pg.Grouping, "aggregate function calls cannot be nested")
	case ordered != node.AggWithinGroup || (ordered && len(node.AggOrder) != 1) || (node.AggStar && name != "count"):
		fail(pg.WrongObject, "invalid use of WITHIN GROUP or * in a call of %s", name)
	}
	if l.inAggregate = node.Over == nil; l.inAggregate {
		l.aggregateCount++
	}
	defer func() { l.inAggregate = false }()
	a.args = b.exprs(node.Args)
	if ordered {
		a.withinGroup = node.AggOrder[0].GetSortBy()
		a.args = append(a.args, b.expr(a.withinGroup.Node))
	} else {
		a.order = b.innerOrderBy(node.AggOrder)
	}
	if node.AggDistinct {
		a.distinct = "distinct "
		for _, arg := range a.args {
			checkEquality(arg.typ)
		}
		// PostgreSQL implements DISTINCT by sorting, which is visible in the order of the
		// aggregated values.
		if strings.HasSuffix(name, "_agg") && a.order == "" && len(a.args) > 0 && a.args[0].fields == nil && !a.args[0].typ.Is(pg.JSONB) {
			a.order = " order by " + (&selection{}).keySQL(b.distinctOrderKey(a.args[0])) + " nulls last"
		}
	}
	var conditions []expr
	if node.AggFilter != nil {
		conditions = append(conditions, b.boolean(b.expr(node.AggFilter), "FILTER"))
	}
	if l.measureFilter != "" {
		conditions = append(conditions, expr{sql: l.measureFilter})
	}
	if conditions != nil {
		a.filter = and(conditions...).sql
		a.filterAndOver = " filter (where " + a.filter + ")"
	}
	if a.windowed = node.Over != nil; a.windowed {
		l.windowCount++
		a.filterAndOver += " over (" + b.windowSpec(node.Over) + ")"
	}
	b.setErrorPosition(node.Location)
	b.operandCollation = mergeCollations(a.args...)
	return aggregates[name](a)
}

func (a *aggregation) count() expr {
	if len(a.args) == 0 {
		return a.emitCall("count", bigint, expr{sql: "*"})
	}
	e := a.requireArgs(1)[0]
	if e.textSQL != "" && a.distinct == "" {
		e.sql = e.textSQL
	}
	return a.emitCall("count", bigint, e)
}

func (a *aggregation) sum() expr {
	e := a.requireArgs(1)[0]
	t := e.typ
	switch {
	case t.Is(pg.Interval):
		return a.sumIntervals(e)
	case t.Array || (!t.Kind.IsNumber() && t.Kind != pg.Money):
		a.failArgumentMismatch()
	case t.Approximate:
		return a.emitCall("fsum", t, e)
	case t.Kind == pg.Numeric:
		t.Precision = parts.MaxPrecision
		return a.emitCall("sum", t, e)
	case t.Kind == pg.Int8:
		t = pg.Type{Kind: pg.Numeric, Precision: parts.MaxPrecision}
	case t.Kind.IsInteger():
		t = bigint
	}
	sum := fillTemplate("cast($1 as "+duckType(t)+")", t, a.emitCall("sum", t, e))
	if calls := a.scope.level.calls; !a.windowed {
		calls[len(calls)-1].SQL, calls[len(calls)-1].Cast = sum.sql, duckType(t)
	}
	return sum
}

func (a *aggregation) sumIntervals(e expr) expr {
	if a.distinct != "" || a.order != "" {
		failUnsupported("DISTINCT or ORDER BY in %s of intervals", a.name)
	}
	sum := func(part string) expr { return a.emitCall("sum", bigint, fillTemplate(part, bigint, e)) }
	const template = "(to_months(cast($1 as integer)) + to_days(cast($2 as integer)) + to_microseconds(cast($3 as bigint)))"
	return fillTemplate(template, interval, sum("year($1) * 12 + month($1)"), sum("day($1)"), sum("hour($1) * 3600000000 + minute($1) * 60000000 + microsecond($1)"))
}

func (a *aggregation) average() expr {
	switch e := a.requireArgs(1)[0]; {
	case e.typ.Is(pg.Interval):
		return a.operator("/", a.sumIntervals(e), fillTemplate("nullif($1, 0)", bigint, a.emitCall("count", bigint, e)))
	case e.typ.Approximate && !e.typ.Array:
		return a.emitCall("favg", approximate, e)
	case e.typ.Kind <= pg.Numeric && e.typ.Kind.IsNumber() && !e.typ.Array:
		// Computing sum / count gives exactly the same digits as a rollup from partial sums and
		// counts.
		return a.mean(a.sum(), a.count())
	default:
		return a.emitCall("avg", float8, a.coerceArg(e, float8))
	}
}

func (b *binder) mean(sum, count expr) expr {
	mean := b.divide(sum, fillTemplate("nullif($1, 0)", bigint, count))
	mean.quotient = true
	return mean
}

func (a *aggregation) minMax() expr {
	e := a.requireArgs(1)[0]
	switch t := e.typ; {
	case t.Is(pg.Enum) || t.Is(pg.Inet):
		return a.emitCall("arg_"+a.name, t, e, sortKey(e))
	case a.needsSortKey(e):
		return a.minMaxByCollation(e)
	case t.Is(pg.Varchar) || t.Is(pg.Name):
		e.typ = text
	case t.Is(pg.Bool) || t.Is(pg.UUID) || t.Is(pg.Bytea) || t.Is(pg.JSON) || t.Is(pg.JSONB):
		a.failArgumentMismatch()
	}
	checkNativeOrder(e.typ)
	extreme := a.emitCall(a.name, e.typ, e)
	extreme.quotient = e.quotient
	return extreme
}

func (a *aggregation) joinStrings() expr {
	a.requireArgs(2)
	value, separator := a.coerceArg(a.args[0], text), a.coerceArg(a.args[1], text)
	if !separator.constant {
		failUnsupported("string_agg with a separator that is not a constant")
	}
	return a.emitCall("string_agg", text, value, constant(separator.text, text))
}

func (a *aggregation) collectJSON() expr {
	t := json
	if strings.HasPrefix(a.name, "jsonb") {
		t = jsonb
	}
	if strings.Contains(a.name, "object") {
		args := a.requireArgs(2)
		member := fillTemplate("($1 || ' : ' || $2)", text, a.jsonKey(args[0]), a.jsonValue(args[1]))
		return a.cast(fillTemplate("('{ ' || $1 || ' }')", json, a.emitCall("string_agg", text, member, constant(", ", text))), t)
	}
	e, separator := a.requireArgs(1)[0], constant(", ", text)
	if e.typ.Array || e.fields != nil { // each one but the first starts a line, unless it is NULL
		indent := constant("\n ", text)
		element := fillTemplate("coalesce($2 || $1, 'null')", json, a.toJSON(e), indent)
		return a.cast(fillTemplate("('[' || ltrim($1, $2) || ']')", json, a.emitCall("string_agg", text, element, separator), indent), t)
	}
	if a.distinct != "" { // DISTINCT and ORDER BY apply to the values, not to their JSON text
		elements := mapList(a.emitCall("list", e.typ.List(), e), a.jsonValue(lambdaValue(e.typ)))
		return a.cast(fillTemplate("('[' || larder_join($1, ', ') || ']')", json, elements), t)
	}
	return a.cast(fillTemplate("('[' || $1 || ']')", json, a.emitCall("string_agg", text, a.jsonValue(e), separator)), t)
}
