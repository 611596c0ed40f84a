package translate

import (
	"slices"
	"strings"
	"unicode/utf8"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// commutedOperators maps each comparison operator to its equivalent with the operands swapped.
var commutedOperators = map[string]string{"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}

func isComparison(op string) bool { return commutedOperators[op] != "" }

func failNoOperator(op string, l, r expr) {
	fail(pg.UndefinedFunction, "operator does not exist: %s %s %s", l.typ, op, r.typ)
}

// coerceOperandTypes is coerceOperands, except that it leaves text in byte order.
func (b *binder) coerceOperandTypes(op string, l, r expr) (expr, expr) {
	if l.constant && !r.constant {
		r, l = b.coerceOperandTypes(commutedOperators[op], r, l)
		return l, r
	}
	common, conflict := tryCommonType([]expr{l, r})
	if conflict != nil || common.Kind == pg.JSON {
		failNoOperator(op, l, r)
	}
	checkEquality(common)
	switch kinds := []pg.Kind{l.typ.Kind, r.typ.Kind}; {
	case common.Array:
	case slices.Contains(kinds, pg.Char) && !slices.Contains(kinds, pg.Text):
		return b.coerceCharOperands(op, b.coerce(l, pg.Type{Kind: pg.Char, Precision: l.typ.Precision * toInt(l.typ.Kind == pg.Char)}), r)
	case common.Kind == pg.Float4 && !slices.Contains(kinds, pg.Unknown) && l.typ != r.typ:
		common = float8
	case common.Kind.IsText() && l.typ.Kind != pg.Char && l.typ.Kind != pg.Unknown:
		common = pg.Type{Kind: pg.Text}
		l.typ = common // the same type in DuckDB, and l remains a column reference
	}
	// A constant is converted to the column's type where possible, so that the column needs no
	// cast.
	if r.typ.Kind == pg.Unknown && l.typ.Is(pg.Numeric) && !r.null {
		r = b.coerce(r, numeric)
	}
	if converted, ok := convertLossless(r, l.typ); ok && !l.constant && !l.typ.Approximate && !l.typ.Array && l.typ.Kind != pg.Char {
		r, common = constant(converted, l.typ), l.typ
	}
	exactSide := !l.typ.Approximate || !r.typ.Approximate
	prepare := func(e expr) expr {
		if e.typ.Approximate && (!e.quotient || !exactSide) {
			e = roundApproximate(e)
		}
		if e = b.coerce(e, common); op != "=" && op != "<>" {
			return sortKey(e)
		} else if e.typ.Is(pg.JSONB) {
			return call("larder_json_identity", text, e)
		}
		return e
	}
	return prepare(l), prepare(r)
}

func toInt(set bool) int {
	if set {
		return 1
	}
	return 0
}

// coerceCharOperands converts the operands of a character(n) comparison, which ignores trailing
// spaces.
func (b *binder) coerceCharOperands(op string, l, r expr) (expr, expr) {
	if r.typ.Kind != pg.Char {
		r = b.coerce(r, pg.Type{Kind: pg.Char})
	}
	trimmed := strings.TrimRight(r.text, " ")
	switch length := l.typ.Precision; {
	case length > 0 && length == r.typ.Precision:
		return l, r
	case length > 0 && r.constant && !r.null && utf8.RuneCountInString(trimmed) <= length && (op == "=" || op == "<>"):
		return l, b.parseConstant(trimmed, l.typ)
	}
	return b.toText(l, text), b.toText(r, text)
}

func (b *binder) compare(op string, l, r expr) expr {
	if l.fields != nil && r.fields != nil {
		return b.compareRows(op, l.fields, r.fields)
	}
	if l.constant && !r.constant {
		op, l, r = commutedOperators[op], r, l
	}
	if l.typ == pg.ByteChar && r.typ.Kind == pg.Unknown {
		r = b.coerce(r, l.typ)
	}
	e := expr{typ: boolean}
	if op == "=" && canPropagateFilters(l, r) {
		e.equalColumns = [][2]*column{{l.column, r.column}}
	}
	l, r = b.coerceOperands(op, l, r)
	e.sql = "(" + l.sql + " " + op + " " + r.sql + ")"
	e.comparedSQL = []string{l.sql, r.sql}
	if b.comparedBytes += len(e.sql); b.comparedBytes > 8*maxExpression {
		fail(pg.TooComplex, "the query's comparisons are too large once translated")
	}
	switch {
	case op == "=":
		return addRestriction(e, l, parts.OpIn, r)
	case op == "<>":
		return e
	case l.typ.Array: // DuckDB would merge two bounds into a BETWEEN, which it lacks for lists
		return bindOperands([]expr{l, r}, func(bound []expr) expr { return fillTemplate("($1 "+op+" $2)", boolean, bound...) })
	}
	return b.recordEdge(addRestriction(e, l, parts.Op(op), r))
}

func (b *binder) compareRows(op string, l, r []expr) expr {
	switch {
	case len(l) != len(r):
		fail(pg.Syntax, "unequal number of entries in row expressions")
	case len(l) == 0:
		failUnsupported("a comparison of rows without fields")
	case len(l) > maxDepth:
		fail(pg.TooComplex, "a compared row can have at most %d fields", maxDepth)
	}
	compareField := func(op string, l, r expr) expr {
		switch {
		case l.typ.Kind != pg.Record:
			return b.compare(op, l, r)
		case op == "=": // NULL fields of a nested row are equal
			return not(b.distinctFrom(l, r))
		case op != "<>":
			failUnsupported("operator %s on nested rows", op)
		}
		return b.distinctFrom(l, r)
	}
	if op == "=" || op == "<>" {
		conditions := make([]expr, len(l))
		for i := range l {
			conditions[i] = compareField(op, l[i], r[i])
		}
		if op == "=" {
			return and(conditions...)
		}
		return or(conditions...)
	}
	return shareOperands(2, slices.Concat(l, r), func(fields []expr) expr {
		left, right, last := fields[:len(l)], fields[len(l):], len(l)-1
		e := compareField(op, left[last], right[last])
		for i := last - 1; i >= 0; i-- {
			e = or(compareField(op[:1], left[i], right[i]), and(compareField("=", left[i], right[i]), e))
		}
		return e
	})
}

func and(conditions ...expr) expr {
	e := expr{sql: "(" + joinSQL(conditions, " and ") + ")", typ: boolean, impliesExactly: true}
	for _, c := range conditions {
		e.implies, e.impliesExactly = append(e.implies, c.implies...), e.impliesExactly && c.impliesExactly
		e.equalColumns, e.andOperands = append(e.equalColumns, c.equalColumns...), append(e.andOperands, c.conjuncts()...)
	}
	return e
}

func or(conditions ...expr) expr {
	e := expr{sql: "(" + joinSQL(conditions, " or ") + ")", typ: boolean}
	var filters []parts.Filter
	for _, c := range conditions {
		if len(c.implies) != 1 || c.implies[0].column != conditions[0].implies[0].column || c.implies[0].filter.Op == parts.OpNull {
			return e
		}
		filters = append(filters, c.implies[0].filter)
	}
	if len(filters) <= maxPushedValues {
		e.implies = []restriction{{conditions[0].implies[0].column, parts.Or(filters...)}}
		e.impliesExactly = !slices.ContainsFunc(conditions, func(c expr) bool { return !c.impliesExactly })
	}
	return e
}

func not(condition expr) expr { return fillTemplate("(not $1)", boolean, condition) }

func (b *binder) boolExpr(node *ast.BoolExpr) expr {
	word := strings.TrimSuffix(node.Boolop.String(), "_EXPR")
	args := mapSlice(node.Args, func(n *ast.Node) expr { return b.pollDuringJoin(n, b.boolean(b.expr(n), word)) })
	switch node.Boolop {
	case ast.BoolExprType_AND_EXPR:
		return and(args...)
	case ast.BoolExprType_OR_EXPR:
		return or(args...)
	}
	return not(args[0])
}

func (b *binder) nullTest(node *ast.NullTest) expr {
	subject := b.expr(node.Arg)
	test := func(e expr) expr {
		if e.textSQL != "" {
			e.sql = e.textSQL
		}
		condition, filter := fillTemplate("($1 is null)", boolean, e), parts.Null("")
		if node.Nulltesttype == ast.NullTestType_IS_NOT_NULL {
			condition, filter = fillTemplate("($1 is not null)", boolean, e), parts.Not(filter)
		}
		if e.textSQL == "" {
			b.recordNullTest(condition, e)
		}
		if e.column != nil {
			condition.implies, condition.impliesExactly = []restriction{{e.column, filter}}, true
		}
		return condition
	}
	if subject.fields != nil {
		return and(mapSlice(subject.fields, test)...)
	}
	if mayBeComposite(subject.typ) {
		return testCompositeForNull(subject, node.Nulltesttype == ast.NullTestType_IS_NOT_NULL)
	}
	return test(subject)
}

func (b *binder) distinctFrom(l, r expr) expr {
	if l.fields != nil && len(l.fields) == len(r.fields) {
		differences := make([]expr, len(l.fields))
		for i := range differences {
			differences[i] = b.distinctFrom(l.fields[i], r.fields[i])
		}
		return or(differences...)
	}
	l, r = b.coerceOperands("=", l, r)
	return fillTemplate("($1 is distinct from $2)", boolean, l, r)
}

func (b *binder) between(node *ast.A_Expr, subject expr, bounds []expr) expr {
	isSymmetric := node.Kind == ast.A_Expr_Kind_AEXPR_BETWEEN_SYM || node.Kind == ast.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM
	build := func(operands []expr) expr {
		within := func(low, high expr) expr {
			return and(b.compare(">=", operands[0], low), b.compare("<=", operands[0], high))
		}
		if isSymmetric {
			return or(within(operands[1], operands[2]), within(operands[2], operands[1]))
		}
		return within(operands[1], operands[2])
	}
	var e expr
	switch operands := append([]expr{subject}, bounds...); {
	case isSymmetric:
		e = shareOperands(4, operands, build)
	case shouldBind(subject, 2):
		e = bindOperands(operands, build)
	default:
		e = build(operands)
	}
	if node.Kind == ast.A_Expr_Kind_AEXPR_NOT_BETWEEN || node.Kind == ast.A_Expr_Kind_AEXPR_NOT_BETWEEN_SYM {
		return not(e)
	}
	return e
}
