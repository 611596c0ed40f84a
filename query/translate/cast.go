package translate

import (
	"regexp"
	"slices"
	"strconv"
	"time"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// intervalFields maps PostgreSQL's typmod bits to the unit of an interval's last field.
var intervalFields = []struct {
	bit  int
	unit string
}{{1 << 12, "second"}, {1 << 11, "minute"}, {1 << 10, "hour"}, {1 << 3, "day"}, {1 << 1, "month"}, {1 << 2, "year"}}

var maxModifierCounts = map[pg.Kind]int{pg.Numeric: 2, pg.Char: 1, pg.Varchar: 1, pg.Timestamp: 1, pg.TimestampTZ: 1, pg.Time: 1, pg.Interval: 2}

func (b *binder) typeCast(node *ast.TypeCast) expr {
	name := builtInName(node.TypeName.Names)
	if custom := b.Functions["::"+name]; custom != nil {
		b.plan.Volatile = true
		return b.callOverloaded(name, custom, []expr{b.expr(node.Arg)})
	}
	t, ok := pg.TypeByName(name)
	if name == "char" { // "char", in quotes
		t, ok = pg.ByteChar, true
	}
	if !ok || t.Kind == pg.Enum {
		b.setErrorPosition(node.TypeName.Location)
		fail(pg.UndefinedObject, "type %q does not exist, or is not supported", name)
	}
	modifiers := mapSlice(node.TypeName.Typmods, func(n *ast.Node) int {
		if n.GetAConst().GetIval() == nil {
			failUnsupported("a type modifier that is not an integer")
		}
		return int(n.GetAConst().GetIval().Ival)
	})
	if maxCount, ok := maxModifierCounts[t.Kind]; len(modifiers) > maxCount {
		fail(map[bool]string{true: pg.InvalidParameter, false: pg.Syntax}[ok], "type %s takes at most %d modifiers", t, maxCount)
	}
	if t.Array = len(node.TypeName.ArrayBounds) > 0; len(modifiers) > 0 && (t.Kind == pg.Numeric || t.Kind.IsText()) {
		t.Precision, t.Scale = modifiers[0], append(modifiers, 0)[1]
		if t.Precision < 1 || t.Precision > 10<<20 || (t.Kind == pg.Char && t.Precision > 1<<20) || t.Scale < 0 || t.Scale > min(t.Precision, parts.MaxPrecision) {
			fail(pg.InvalidParameter, "invalid modifier for type %s", t)
		}
		if t.Kind == pg.Numeric {
			t.Precision = min(t.Precision, parts.MaxPrecision)
		}
		modifiers = nil
	}
	if array := node.Arg.GetAArrayExpr(); array != nil && t.Array {
		elements := mapSlice(b.exprs(array.Elements), func(e expr) expr { return b.cast(e, t.Element()) })
		if len(elements) == 0 {
			return list(withDefaultPrecision(t.Element()), nil)
		}
		return b.array(b.unify("ARRAY", elements...))
	}
	value := b.expr(node.Arg)
	switch {
	case len(modifiers) == 0:
		return b.cast(value, t)
	case t.Is(pg.Interval) && len(modifiers) == 1:
		return b.castIntervalFields(value, modifiers[0])
	case t.Is(pg.Timestamp) || t.Is(pg.TimestampTZ) || t.Is(pg.Time):
		return b.roundSeconds(b.cast(value, t), modifiers[0])
	}
	failUnsupported("a modifier of type %s", t)
	return expr{}
}

// shortClock matches a time of two fields in the text of an interval.
var shortClock = regexp.MustCompile(`(^|[^:\d])(\d+:\d+)($|[^:\d])`)

// castIntervalFields translates an interval literal with fields, such as INTERVAL '3' DAY.
func (b *binder) castIntervalFields(value expr, fields int) expr {
	if value.typ.Kind != pg.Unknown || value.null {
		failUnsupported("a cast to an interval with fields")
	}
	unit := "second"
	for _, field := range slices.Backward(intervalFields) {
		if fields&field.bit != 0 {
			unit = field.unit
		}
	}
	if fields == intervalFields[0].bit|intervalFields[1].bit { // MINUTE TO SECOND
		value.text = shortClock.ReplaceAllString(value.text, "${1}0:$2$3")
	}
	span := must(pg.ParseSpan(value.text, unit))
	if unit != "second" {
		span = must(span.Truncate(unit))
	}
	return constant(string(span.Append(nil)), interval)
}

// roundSeconds rounds the seconds of e to digits decimal digits. A negative digits leaves e
// unchanged.
func (b *binder) roundSeconds(e expr, digits int) expr {
	if digits < 0 || digits >= 6 {
		return e
	}
	unit := 1
	for range 6 - digits {
		unit *= 10
	}
	half := "($2 // 2)"
	if e.typ.Kind == pg.Time {
		return timeOfDay(fillTemplate("((epoch_us($1) + "+half+") // $2 * $2)", bigint, e, integer(unit)))
	}
	half = "(" + half + " - cast(epoch_us($1) < 946684800000000 as integer))" // ties round away from the year 2000
	return fillTemplate("coalesce($1 + to_microseconds("+half+" - (epoch_us($1) % $2 + $2 + "+half+") % $2), $1)", e.typ, e, integer(unit))
}

// coerce applies an implicit conversion of e to the type to.
func (b *binder) coerce(e expr, to pg.Type) expr {
	if e.typ == to {
		return e
	}
	return b.cast(e, to).withCollation(e.collation)
}

func (b *binder) cast(e expr, to pg.Type) expr {
	from := e.typ
	if e.param > 0 && b.plan.Params[e.param-1].Kind == pg.Unknown {
		b.plan.Params[e.param-1] = pg.Type{Kind: to.Kind, Array: to.Array, Native: to.Native}
	}
	switch {
	case from == to, from.Kind == to.Kind && from.Array == to.Array && to == (pg.Type{Kind: pg.Numeric, Array: to.Array}):
		return e
	case e.null:
		if from.Kind != pg.Unknown {
			b.cast(expr{sql: match.Placeholder, typ: from}, to) // fails if there is no such cast
		}
		return null(to)
	case from == pg.ByteChar && to == int4:
		return fillTemplate("cast(larder_char_code($1) as integer)", to, e)
	case to == pg.ByteChar && from == int4:
		return call("larder_char", to, e)
	case to == pg.ByteChar && (from.Array || (from.Kind != pg.Unknown && !from.Kind.IsText())):
	case from.Kind == pg.Unknown:
		return b.parseConstant(e.text, to)
	case e.constant && isFoldableCast(from, to):
		if from.Kind == pg.TimestampTZ {
			return b.parseConstant(string(pg.AppendTimestamp(nil, must(pg.ParseTimestamp(e.text, from.Kind, nil)), from.Kind, b.Zone)), to)
		}
		return b.parseConstant(e.text, to)
	case to.Is(pg.Name): // pg.Input truncates it
		if from.Is(pg.Char) && to != pg.ByteChar {
			e = b.toText(e, text)
		}
		return b.fromText(b.formatOutput(e), to)
	case to.Kind.IsText() && !to.Array:
		return b.toText(e, to)
	case from.Kind.IsText() && !from.Array:
		return b.fromText(b.formatOutput(e), to)
	case from.Array && to.Array:
		element := b.cast(lambdaValue(from.Element()), to.Element())
		return mapList(e, element)
	case from.Array || to.Array:
	case from.Kind.IsNumber() && to.Kind.IsNumber():
		return castNumber(e, to)
	case from.Kind == to.Kind:
		return expr{sql: e.sql, typ: to}
	default:
		if converted, ok := b.castOther(e, to); ok {
			return b.recordDateCast(converted, e)
		}
	}
	fail(pg.CannotCast, "cannot cast type %s to %s", from, to)
	return expr{}
}

// isFoldableCast reports whether casting a constant is equivalent to parsing its text as the target
// type.
func isFoldableCast(from, to pg.Type) bool {
	switch {
	case from.Array || to.Array || from.Approximate:
		return false
	case from.Kind.IsInteger():
		return to.Kind.IsNumber()
	case from.Kind == pg.Numeric:
		return to.Kind.IsNumber() && !to.Kind.IsInteger()
	case from.Kind.IsText():
		return from.Kind != pg.Char
	}
	return from.Kind.IsDateOrTimestamp() && to.Kind.IsDateOrTimestamp()
}

func lambdaValue(t pg.Type) expr { return expr{sql: "element", typ: t} }

// elementOf returns the lambdaValue for the elements of array.
func elementOf(array expr) expr {
	return lambdaValue(array.typ.Element()).withCollation(array.collation)
}

// mapList applies element, an expression over lambdaValue, to each element of array.
func mapList(array, element expr) expr {
	if element.sql == "element" {
		return expr{sql: array.sql, typ: element.typ.List()}
	}
	return expr{sql: "list_transform(" + array.sql + ", lambda element: " + element.sql + ")", typ: element.typ.List()}
}

// formatSignificantDigits formats a float with only its reliable digits: 15 for a double, 6 for a
// real.
func formatSignificantDigits(e expr) expr {
	if e.typ.Kind == pg.Float4 {
		return fillTemplate("printf('%.6g', cast($1 as double))", text, e)
	}
	return fillTemplate("printf('%.15g', $1)", text, e)
}

// roundApproximate rounds an approximate numeric to 15 digits, so that binary rounding errors
// cannot affect a comparison.
func roundApproximate(e expr) expr {
	if !e.typ.Approximate || e.constant || e.typ.Array {
		return e
	}
	return fillTemplate("cast($1 as double)", e.typ, formatSignificantDigits(e))
}

func castNumber(e expr, to pg.Type) expr {
	from := e.typ
	inexact := from.Approximate || from.Kind > pg.Numeric
	switch {
	case to == numeric && inexact:
		return fillTemplate("cast($1 as double)", pg.Type{Kind: pg.Numeric, Approximate: true, VariableScale: true}, formatSignificantDigits(e))
	case to == numeric:
		to = asNumeric(e)
	case to.Kind == pg.Numeric && !to.Approximate && inexact:
		// DuckDB does not check the range of a text with an exponent.
		message := "numeric field overflow: a value is not finite, or has more than " + strconv.Itoa(to.Precision-to.Scale) + " digits before the decimal point"
		e = formatSignificantDigits(fillTemplate(raiseIf("abs(cast($1 as double)) >= 1e"+strconv.Itoa(to.Precision-to.Scale), pg.OutOfRange, message, "$1"), from, e))
	case to.Kind == pg.Float4 && from.Kind == pg.Float8:
		e = fillTemplate(raiseIf("$1 <> 0 and abs($1) <= 7.006492321624085e-46", pg.OutOfRange, "value out of range: underflow", "$1"), from, e)
	case to.Kind.IsInteger() && from.Approximate:
		e = fillTemplate("round($1)", from, roundApproximate(e))
	}
	if to.Kind == pg.Int2 {
		e.sql = cast(e.sql, "smallint")
	}
	if duckType(e.typ) == duckType(to) && to.Kind != pg.Int2 {
		return expr{sql: e.sql, typ: to}
	}
	return expr{sql: cast(e.sql, duckType(to)), typ: to}
}

func (b *binder) castOther(e expr, to pg.Type) (expr, bool) {
	nativeCast := func(e expr) (expr, bool) { return expr{sql: cast(e.sql, duckType(to)), typ: to}, true }
	switch from := e.typ.Kind; {
	case from == pg.TimestampTZ && (to.Kind.IsDateOrTimestamp() || to.Kind == pg.Time):
		return b.cast(b.toLocalTime(e), to), true
	case from.IsDateOrTimestamp() && to.Kind == pg.TimestampTZ:
		return b.toInstant(b.cast(e, timestamp)), true
	case from == pg.Timestamp && to.Kind == pg.Time:
		return fillTemplate("(case when isfinite($1) then cast($1 as time) end)", to, e), true
	case from == pg.Int8 && to.Kind == pg.OID:
		return fillTemplate(raiseIf("$1 not between 0 and 4294967295", pg.OutOfRange, "OID out of range", "$1"), to, e), true
	case from.IsInteger() && to.Kind == pg.OID:
		return fillTemplate("(cast($1 as bigint) & 4294967295)", to, e), true
	case from == pg.OID && to.Kind == pg.Int4:
		return fillTemplate("cast(xor($1, 2147483648) - 2147483648 as integer)", to, e), true
	case from.IsDateOrTimestamp() && to.Kind.IsDateOrTimestamp(),
		from == pg.Bool && to.Kind == pg.Int4, from == pg.Int4 && to.Kind == pg.Bool,
		from == pg.OID && to.Kind == pg.Int8:
		return nativeCast(e)
	case from.IsNumber() && from <= pg.Numeric && to.Kind == pg.Money:
		return nativeCast(b.cast(e, pg.Type{Kind: pg.Numeric, Precision: 19, Scale: 2}))
	case from == pg.Money && to.Kind == pg.Numeric:
		return b.cast(expr{sql: e.sql, typ: pg.Type{Kind: pg.Numeric, Precision: 19, Scale: 2}}, to), true
	case from == pg.Time && to.Kind == pg.Interval:
		return fillTemplate("to_microseconds(epoch_us($1))", to, e), true
	case from == pg.Interval && to.Kind == pg.Time:
		return fillTemplate("(cast('00:00' as time) + $1)", to, e), true
	case from == pg.JSONB && to.Kind == pg.JSON:
		return expr{sql: e.sql, typ: to}, true
	case from == pg.JSONB && to.Kind == pg.Bool:
		return fillTemplate(raiseIf("$1 not in ('true', 'false')", pg.InvalidParameter, "only a jsonb boolean can be cast to boolean", "($1 = 'true')"), to, e), true
	case from == pg.JSON && to.Kind == pg.JSONB:
		return b.fromText(e, to), true
	case from == pg.JSONB && to.Kind.IsInteger():
		return b.cast(b.fromText(e, numeric), to), true
	case from == pg.JSONB && to.Kind.IsNumber():
		return b.fromText(e, to), true
	}
	return expr{}, false
}

func (b *binder) zoneName() expr { return constant(b.Zone.String(), text) }

// toLocalTime converts the timestamptz e to a timestamp in the session time zone.
func (b *binder) toLocalTime(e expr) expr {
	if b.Zone == time.UTC { // much faster than a calendar-based conversion
		return fillTemplate("coalesce(make_timestamp(epoch_us($1)), cast($1 as timestamp))", timestamp, e)
	}
	return call("timezone", timestamp, b.zoneName(), e)
}

// toInstant converts the timestamp e, interpreted in the session time zone, to a timestamptz.
func (b *binder) toInstant(e expr) expr {
	if b.Zone == time.UTC {
		return fillTemplate("coalesce(make_timestamptz(epoch_us($1)), cast($1 as timestamptz))", timestampTZ, e)
	}
	return call("timezone", timestampTZ, b.zoneName(), e)
}
