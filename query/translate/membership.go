package translate

import (
	"slices"
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// inList translates IN over a list.
func (b *binder) inList(subject expr, values []expr) expr {
	if len(values) == 0 {
		return constant("f", boolean)
	}
	compareEach := func() expr {
		build := func(operands []expr) expr {
			return or(mapSlice(operands[1:], func(v expr) expr { return b.compare("=", operands[0], v) })...)
		}
		operands := append([]expr{subject}, values...)
		if shouldBind(subject, len(values)) {
			return bindOperands(operands, build)
		}
		return build(operands)
	}
	if subject.fields != nil {
		if table := b.tabulateRows(subject, values); table != nil {
			return b.quantifiedQuery("=", " any ", subject, table)
		}
		return compareEach()
	}
	if subject.typ.Kind == pg.Unknown {
		subject = b.coerce(subject, commonType("IN", values))
	}
	if subject.typ.Is(pg.Float4) && len(values) > 1 { // a list is coerced to one type, whereas a single value is compared as a double
		values = b.unify("IN", append([]expr{subject}, values...)...)[1:]
	}
	if len(values) > maxComparedRows && len(subject.sql)*len(values) > maxExpression {
		return compareEach() // converting the subject for each value would take quadratic time
	}
	var left expr
	converted := make([]expr, len(values))
	for i, value := range values {
		l, r := b.coerceOperands("=", subject, value)
		if i > 0 && l.sql != left.sql {
			return compareEach()
		}
		left, converted[i] = l, r
	}
	build := func(operands []expr) expr {
		e := expr{sql: "(" + operands[0].sql + " in (" + joinSQL(operands[1:], ", ") + "))", typ: boolean}
		if len(operands) == 2 {
			e.comparedSQL = []string{operands[0].sql, operands[1].sql}
		}
		return e
	}
	operands := append([]expr{left}, converted...)
	if strings.Contains(left.sql, " in (") || isRandom(left) { // DuckDB copies the subject for each value
		return bindOperands(operands, build)
	}
	return addRestriction(build(operands), left, parts.OpIn, converted...)
}

// maxComparedRows is the length above which a list of rows after IN is joined as a table, since
// DuckDB plans a disjunction in quadratic time.
const maxComparedRows = 32

// tabulateRows returns a long list of constant rows as a query, or nil for any other list.
func (b *binder) tabulateRows(subject expr, rows []expr) *selection {
	isIrregular := func(row expr) bool {
		return len(row.fields) != len(subject.fields) || slices.ContainsFunc(row.fields, func(e expr) bool { return !e.constant })
	}
	if len(rows) <= maxComparedRows || slices.ContainsFunc(rows, isIrregular) {
		return nil
	}
	columns := make([][]expr, len(subject.fields))
	for i, field := range subject.fields {
		columns[i] = mapSlice(rows, func(row expr) expr {
			if value := row.fields[i]; value.typ.Kind != pg.Unknown {
				return value
			}
			t := field.typ
			t.Precision, t.Scale, t.VariableScale = 0, 0, false // a literal is neither truncated nor rounded
			return b.coerce(row.fields[i], t)
		})
		if _, conflict := tryCommonType(columns[i]); conflict != nil || field.typ.Kind == pg.Record {
			return nil
		}
	}
	t := b.valuesTable(columns)
	return &selection{outputs: t.columns, rest: " from " + t.sql}
}

// quantifiedArray translates op ANY (array) and op ALL (array).
func (b *binder) quantifiedArray(op string, all bool, subject, array expr) expr {
	if array.typ.Kind == pg.Unknown {
		subject = b.defaultToText(subject)
		array = b.coerce(array, listOf(pg.Type{Kind: subject.typ.Kind, Native: subject.typ.Native}))
	}
	test := func(element expr) expr { return b.operator(op, subject, element) }
	isMembership := (op == "=" && !all) || (op == "<>" && all)
	switch {
	case !array.typ.Array:
		fail(pg.WrongObject, "op ANY/ALL (array) requires array on right side")
	case !isMembership && (shouldBind(subject, max(2, len(array.elements))) || (array.elements == nil && !fitsInLambda(subject))) && !subject.constant:
		return bindOperands([]expr{subject, array}, func(bound []expr) expr { return b.quantifiedArray(op, all, bound[0], bound[1]) })
	case array.elements == nil:
	case op == "=" && !all:
		return b.inList(subject, array.elements)
	case op == "<>" && all:
		return not(b.inList(subject, array.elements))
	case all:
		return and(append(mapSlice(array.elements, test), constant("t", boolean))...)
	default:
		return or(append(mapSlice(array.elements, test), constant("f", boolean))...)
	}
	if isMembership {
		l, r := b.coerceOperands("=", subject, elementOf(array))
		const found = "(case when len($2) = 0 then false when list_contains($2, $1) then true when $1 is not null and list_count($2) = len($2) then false end)"
		e := fillTemplate(found, boolean, l, mapList(array, r))
		if all {
			return not(e)
		}
		return e
	}
	results := mapList(array, b.boolean(test(elementOf(array)), "ANY/ALL"))
	const decide = "(case when list_contains($1, $2) then $2 when list_count($1) = len($1) then not $2 end)"
	return bindOperands([]expr{results}, func(bound []expr) expr {
		return fillTemplate(decide, boolean, bound[0], constant(string("tf"[toInt(all)]), boolean))
	})
}
