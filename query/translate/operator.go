package translate

import (
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

func (b *binder) operation(node *ast.A_Expr) expr {
	op := builtInName(node.Name)
	if node.Lexpr == nil {
		operand := b.expr(node.Rexpr)
		b.setErrorPosition(node.Location)
		return b.prefix(op, operand)
	}
	l := b.expr(node.Lexpr)
	if list := node.Rexpr.GetList(); list != nil {
		values := b.exprs(list.Items)
		switch b.setErrorPosition(node.Location); {
		case node.Kind != ast.A_Expr_Kind_AEXPR_IN:
			return b.between(node, l, values)
		case op == "=":
			return b.inList(l, values)
		}
		return not(b.inList(l, values))
	}
	r := b.expr(node.Rexpr)
	switch b.setErrorPosition(node.Location); node.Kind {
	case ast.A_Expr_Kind_AEXPR_OP_ANY, ast.A_Expr_Kind_AEXPR_OP_ALL:
		return b.quantifiedArray(op, node.Kind == ast.A_Expr_Kind_AEXPR_OP_ALL, l, r)
	case ast.A_Expr_Kind_AEXPR_DISTINCT:
		return b.distinctFrom(l, r)
	case ast.A_Expr_Kind_AEXPR_NOT_DISTINCT:
		return b.notDistinctFrom(l, r)
	case ast.A_Expr_Kind_AEXPR_NULLIF:
		common := commonType("NULLIF", []expr{l, r})
		if l.typ.Kind == pg.Unknown || (!common.Kind.IsInteger() && !common.Kind.IsText() && common.Kind != l.typ.Kind) {
			l = b.coerce(l, common)
		}
		if l.typ.Is(pg.Varchar) && !r.typ.Is(pg.Char) { // varchar has no equality operator of its own
			l.typ = text
		}
		return shareOperands(2, []expr{l, r}, func(operands []expr) expr {
			return fillTemplate("(case when $2 then null else $1 end)", l.typ, operands[0], b.compare("=", operands[0], operands[1]))
		})
	}
	return b.operator(op, l, r)
}

// notDistinctFrom preserves the form that DuckDB can execute as a hash join.
func (b *binder) notDistinctFrom(l, r expr) expr {
	if l.fields != nil {
		return not(b.distinctFrom(l, r))
	}
	l, r = b.coerceOperands("=", l, r)
	e := fillTemplate("($1 is not distinct from $2)", boolean, l, r)
	e.comparedSQL = []string{l.sql, r.sql}
	return e
}

func (b *binder) prefix(op string, e expr) expr {
	signed := !e.typ.Array && (e.typ.Kind.IsNumber() || e.typ.Kind == pg.Interval)
	switch {
	case op == "+" && signed:
		return e
	case op == "-" && e.constant && (e.typ.Is(pg.Int4) || e.typ.Is(pg.Int8)): // DuckDB would widen the negation of the smallest one
		return b.arithmetic(op, integer(0), e)
	case op == "-" && signed, op == "~" && signed && e.typ.Kind.IsInteger():
		negated := checkInt2(fillTemplate("("+op+" $1)", e.typ, e))
		negated.quotient = e.quotient
		return negated
	case op == "@":
		return b.callBuiltIn("abs", e)
	case op == "|/":
		return b.callBuiltIn("sqrt", b.cast(e, float8))
	case op == "||/":
		return b.callBuiltIn("cbrt", e)
	}
	fail(pg.UndefinedFunction, "operator does not exist: %s %s", op, e.typ)
	return expr{}
}

func (b *binder) operator(op string, l, r expr) expr {
	switch {
	case isComparison(op):
		return b.compare(op, l, r)
	case op == "||":
		return b.concatenate(l, r)
	case op == "^":
		return b.callBuiltIn("power", l, r)
	case strings.HasPrefix(op, "!~"):
		return not(b.operator(op[1:], l, r))
	case strings.HasPrefix(op, "~") && len(op) <= len("~~*"):
		return b.matchPattern(op, l, r)
	case (l.typ.Array || r.typ.Array) && (op == "@>" || op == "<@" || op == "&&"):
		return b.arrayOperator(op, l, r)
	}
	if l.typ.Kind == pg.Unknown && r.typ.Kind.IsNumber() {
		l = b.coerce(l, pg.Type{Kind: r.typ.Kind})
	} else if r.typ.Kind == pg.Unknown && l.typ.Kind.IsNumber() {
		r = b.coerce(r, pg.Type{Kind: l.typ.Kind})
	}
	if l.typ.Kind.IsNumber() && r.typ.Kind.IsNumber() && !l.typ.Array && !r.typ.Array {
		return b.arithmetic(op, l, r)
	}
	// As in PostgreSQL, a literal first tries the type of the other operand.
	assumedOperands := []expr{l, r}
	if l.typ.Kind == pg.Unknown {
		assumedOperands[0].typ = r.typ
	} else if r.typ.Kind == pg.Unknown {
		assumedOperands[1].typ = l.typ
	}
	chosen, cost := selectOverload(builtIns[op], assumedOperands)
	if chosen == nil || cost > 0 {
		if chosen, _ = selectOverload(builtIns[op], []expr{l, r}); chosen == nil {
			failNoOperator(op, l, r)
		}
	}
	return b.applyOverload(chosen, []expr{l, r})
}

func (b *binder) concatenate(l, r expr) expr {
	textual := func(e expr) bool { return e.typ.Kind == pg.Unknown || e.typ.Kind.IsText() }
	either := func(kind pg.Kind) bool {
		return (l.typ.Is(kind) || r.typ.Is(kind)) && (l.typ == r.typ || l.typ.Kind == pg.Unknown || r.typ.Kind == pg.Unknown)
	}
	switch {
	case l.typ.Array || r.typ.Array:
		asArray := func(e expr) expr {
			if e.typ.Array || e.typ.Kind == pg.Unknown {
				return e
			}
			return list(e.typ, []expr{e})
		}
		return b.concatenateArrays(asArray(l), asArray(r))
	case either(pg.JSONB):
		return call("larder_json_concat", jsonb, b.unify("||", l, r)...)
	case either(pg.Bytea):
		return fillTemplate("($1 || $2)", pg.Type{Kind: pg.Bytea}, b.unify("||", l, r)...)
	case !textual(l) && !textual(r):
		failNoOperator("||", l, r)
	}
	return fillTemplate("($1 || $2)", text, b.cast(l, text), b.cast(r, text))
}

func (b *binder) concatenateArrays(l, r expr) expr {
	both := b.unify("||", l, r)
	return fillTemplate("(case when $1 is not null or $2 is not null then list_concat($1, $2) end)", both[0].typ, both...)
}

func (b *binder) arrayOperator(op string, l, r expr) expr {
	both := b.unify(op, l, r)
	checkEquality(both[0].typ)
	both = mapSlice(both, func(e expr) expr { return b.equalityKey(e.withCollation(mergeCollations(l, r))) })
	switch op {
	case "&&":
		return call("list_has_any", boolean, both...)
	case "<@":
		both[0], both[1] = both[1], both[0]
	}
	return fillTemplate("(case when $1 is not null then list_has_all($1, $2) and list_count($2) = len($2) end)", boolean, both...)
}

// matchPatternBytes is matchPattern for text whose collation needs no conversion.
func (b *binder) matchPatternBytes(op string, subject, pattern expr) expr {
	subject, pattern = b.defaultToText(subject), b.coerce(pattern, text)
	switch op {
	case "~~", "~~*":
		word := map[string]string{"~~": "like", "~~*": "ilike"}[op]
		if pattern.constant && !strings.Contains(pattern.text, `\`) {
			return fillTemplate("($1 "+word+" $2)", boolean, subject, pattern)
		}
		return fillTemplate("($1 "+word+` $2 escape '\')`, boolean, subject, pattern)
	case "~":
		return matchRegex(subject, pattern, constant("", text))
	case "~*":
		return matchRegex(subject, pattern, constant("i", text))
	}
	failNoOperator(op, subject, pattern)
	return expr{}
}

func matchRegex(subject, pattern, flags expr) expr {
	if pattern.constant && !pattern.null && flags.constant && !flags.null && !strings.Contains(flags.text, "g") {
		return call("regexp_matches", boolean, subject, constant(must(pg.CompileRegex(pattern.text, flags.text)).String(), text))
	}
	return call("larder_regexp_like", boolean, subject, pattern, flags)
}
