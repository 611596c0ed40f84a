package translate

import (
	"fmt"
	"slices"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

var duckTypes = map[pg.Kind]string{
	pg.Bool: "boolean", pg.Int2: "integer", pg.Int4: "integer", pg.Int8: "bigint", pg.OID: "bigint",
	pg.Float4: "float", pg.Float8: "double", pg.Money: "decimal(19,2)", pg.Bytea: "blob", pg.UUID: "uuid",
	pg.Date: "date", pg.Timestamp: "timestamp", pg.TimestampTZ: "timestamptz", pg.Time: "time", pg.Interval: "interval",
}

// duckType returns the DuckDB type that represents values of t.
func duckType(t pg.Type) string {
	switch {
	case t.Array:
		return duckType(t.Element()) + "[]"
	case t.Kind == pg.Numeric && t.Approximate:
		return "double"
	case t.Kind == pg.Numeric:
		t = withDefaultPrecision(t)
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	case duckTypes[t.Kind] != "":
		return duckTypes[t.Kind]
	}
	return "varchar"
}

// withDefaultPrecision gives a numeric whose precision is unknown until execution the maximum
// precision and pg.DefaultScale.
func withDefaultPrecision(t pg.Type) pg.Type {
	if t.Kind == pg.Numeric && t.Precision == 0 && !t.Approximate {
		t.Precision, t.Scale, t.VariableScale = parts.MaxPrecision, pg.DefaultScale, true
	}
	return t
}

var integerDigits = map[pg.Kind]int{pg.Int2: 5, pg.Int4: 10, pg.Int8: 19}

// asNumeric returns the numeric type that holds an integer or a numeric.
func asNumeric(e expr) pg.Type {
	switch {
	case e.typ.Kind == pg.Numeric:
		return e.typ.Element()
	case e.constant && !e.null && !e.typ.Array:
		return pg.NumericOf(e.text)
	}
	return pg.Type{Kind: pg.Numeric, Precision: integerDigits[e.typ.Kind]}
}

// widerNumeric preserves every fractional digit, and as many integer digits as then fit.
func widerNumeric(a, b pg.Type) pg.Type {
	if a.Approximate || b.Approximate {
		loose := (a.VariableScale || !a.Approximate) && (b.VariableScale || !b.Approximate)
		return pg.Type{Kind: pg.Numeric, Approximate: true, VariableScale: loose}
	}
	scale := max(a.Scale, b.Scale)
	precision := min(parts.MaxPrecision, scale+max(a.Precision-a.Scale, b.Precision-b.Scale))
	return pg.Type{Kind: pg.Numeric, Precision: precision, Scale: scale, VariableScale: a.VariableScale || b.VariableScale}
}

// widerKind returns the kind to which PostgreSQL implicitly converts a and b.
func widerKind(a, b pg.Kind) (pg.Kind, bool) {
	low, high := min(a, b), max(a, b)
	sameCategory := a == b || (a.IsNumber() && b.IsNumber()) || (a.IsText() && b.IsText()) || (a.IsDateOrTimestamp() && b.IsDateOrTimestamp())
	return high, sameCategory || (low.IsInteger() && high == pg.OID) || (low == pg.Time && high == pg.Interval)
}

// tryCommonType returns the type to which all values convert, or two types that conflict.
func tryCommonType(values []expr) (common pg.Type, conflict *pg.Type) {
	typed := slices.DeleteFunc(slices.Clone(values), func(e expr) bool { return e.typ.Kind == pg.Unknown })
	if len(typed) == 0 {
		return text, nil
	}
	common = typed[0].typ
	for _, e := range typed[1:] {
		kind, ok := widerKind(common.Kind, e.typ.Kind)
		if !ok || e.typ.Array != common.Array || (e.typ.Native != common.Native && kind >= pg.Enum) {
			return common, &e.typ
		}
		if e.typ != common {
			common = pg.Type{Kind: kind, Array: common.Array}
		}
	}
	isLiteral := func(e expr) bool { return e.typ.Kind == pg.Unknown && !e.null }
	if common.Kind.IsText() && slices.ContainsFunc(values, isLiteral) {
		common.Precision = 0
	}
	if common.Kind != pg.Numeric {
		return common, nil
	}
	wide := asNumeric(typed[0])
	for _, e := range values {
		if isLiteral(e) && !common.Array {
			wide = widerNumeric(wide, pg.NumericOf(must(pg.Input(e.text, numeric, nil))))
		} else if isLiteral(e) {
			wide = widerNumeric(wide, constantArray(must(pg.Input(e.text, numeric.List(), nil)), numeric).typ)
		} else if e.typ.Kind != pg.Unknown {
			wide = widerNumeric(wide, asNumeric(e))
		}
	}
	wide.Array = common.Array
	return wide, nil
}

func commonType(construct string, values []expr) pg.Type {
	common, conflict := tryCommonType(values)
	if conflict != nil {
		fail(pg.TypeMismatch, "%s types %s and %s cannot be matched", construct, common, *conflict)
	}
	return common
}

// unify converts values to their common type.
func (b *binder) unify(construct string, values ...expr) []expr {
	common := commonType(construct, values)
	return mapSlice(values, func(e expr) expr {
		if e.typ.Kind == pg.Record {
			return expr{sql: b.formatOutput(e).sql, typ: e.typ}
		}
		return b.coerce(e, common)
	})
}

func checkEquality(t pg.Type) {
	switch t.Kind {
	case pg.JSON:
		fail(pg.UndefinedFunction, "could not identify an equality operator for type json")
	case pg.Other:
		fail(pg.UndefinedFunction, "values of type %s cannot be compared here; cast them to text", t)
	}
}

// checkNativeOrder rejects the types that DuckDB sorts differently from PostgreSQL.
func checkNativeOrder(t pg.Type) {
	checkEquality(t)
	if t.Kind == pg.JSONB || t.Kind == pg.Inet || t.Kind == pg.Enum || t.Kind == pg.Record {
		fail(pg.NotSupported, "values of type %s cannot be ordered here; cast them to text", t)
	}
}

func labelList(t pg.Type) expr {
	return list(text, mapSlice(t.Labels(), func(label string) expr { return constant(label, text) }))
}

// sortKey returns a value that DuckDB sorts as PostgreSQL sorts e.
func sortKey(e expr) expr {
	switch {
	case e.typ.Is(pg.Enum) && e.typ.Labels() != nil:
		const unknown = "an enum value is newer than the cache's list of labels; refresh it in full"
		return fillTemplate(raiseIf("not list_contains($1, $2)", pg.DataException, unknown, "list_position($1, $2)"), int4, labelList(e.typ), e)
	case e.typ.Is(pg.Inet):
		return call("larder_inet_order", text, e)
	case e.fields != nil:
		return newRecord(mapSlice(e.fields, sortKey))
	}
	checkNativeOrder(e.typ)
	return e
}
