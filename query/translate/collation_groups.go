package translate

import (
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/match"
)

// Different strings fall in one group if isInexact is true of them. The functions here group them by
// their equality key, and return one of them for the group.

// groupingKey returns the expression by which e is grouped.
func (b *binder) groupingKey(e expr) expr {
	if rules := e.collation.rules; rules != nil && rules.Enum != nil {
		return e // no two labels are equal
	}
	return b.equalityKey(e)
}

// addKey returns the expression by which g groups e.
func (g *grouping) addKey(b *binder, e expr) expr {
	key := b.groupingKey(e)
	if key.sql != e.sql && e.fields != nil {
		failInexact("grouping by a row")
	} else if key.sql != e.sql && !e.constant {
		g.inexact = append(g.inexact, e)
	}
	return key
}

// selectRepresentatives replaces each inexactly grouped expression in the block's outputs and later
// clauses with the smallest value in its group, so that every layer returns the same one.
func (b *binder) selectRepresentatives(k *block) {
	if len(k.groups.inexact) == 0 {
		return
	}
	retained := append(mapSlice(k.level.calls, func(call match.Aggregate) string { return call.SQL }), k.groups.keys...)
	representatives := map[string]string{}
	for _, e := range k.groups.inexact {
		representative := (&aggregation{binder: b}).emitCall("min", e.typ, e)
		if k.groups.sets {
			representative = fillTemplate("(case when grouping($2) = 0 then $1 end)", e.typ, representative, b.groupingKey(e))
		}
		representatives[e.sql] = representative.sql
	}
	rewrite := func(sql string) string {
		return match.Replace(sql, func(rest string) (length int, replacement string) {
			if i := slices.IndexFunc(retained, func(retainedSQL string) bool { return match.StartsWith(rest, retainedSQL) }); i >= 0 {
				return len(retained[i]), retained[i]
			}
			for original, representative := range representatives {
				if len(original) > length && match.StartsWith(rest, original) {
					length, replacement = len(original), representative
				}
			}
			return length, replacement
		})
	}
	for _, out := range k.outputs {
		if rewritten := rewriteExpr(out.expr, rewrite); rewritten.sql != out.sql {
			out.expr, out.sinks = rewritten, nil
		}
	}
	k.distinct, k.having, k.order = rewrite(k.distinct), rewrite(k.having), mapSlice(k.order, rewrite)
}

func rewriteExpr(e expr, rewrite func(string) string) expr {
	e.sql, e.textSQL, e.notNullSQL = rewrite(e.sql), rewrite(e.textSQL), rewrite(e.notNullSQL)
	if e.fields != nil {
		e.fields = mapSlice(e.fields, func(field expr) expr { return rewriteExpr(field, rewrite) })
	}
	return e
}

// distinctByCollation converts DISTINCT over inexact outputs to DISTINCT ON their keys. It
// extends the block's order so that the smallest of equal values is returned.
func (b *binder) distinctByCollation(k *block) {
	s := k.selection
	if s.distinct != "distinct " || !slices.ContainsFunc(s.outputs, func(out *column) bool { return isInexact(out.expr) }) {
		return
	}
	s.distinct = "distinct on (" + strings.Join(mapSlice(s.outputs, func(out *column) string {
		if isInexact(out.expr) {
			out.sinks, k.order = nil, append(k.order, s.keySQL(out.expr)+" asc nulls last")
		}
		return s.keySQL(b.groupingKey(out.expr))
	}), ", ") + ") "
}

// deriveSetCollation sets the collation of out, a column of a set operation over inputs.
func deriveSetCollation(out *column, inputs []*column) {
	out.collation = mergeCollations(mapSlice(inputs, func(in *column) expr { return in.expr })...).implicit()
	for _, in := range inputs {
		if !haveSameEquality(in.expr, out.expr) {
			out.sinks = nil
		}
	}
}

// combineByCollation returns the relation for a set operation other than UNION ALL of queries, if it
// has inexact outputs.
func (b *binder) combineByCollation(node *ast.SelectStmt, queries []string, outputs []*column) (relation string, ok bool) {
	isUnion := node.Op == ast.SetOperation_SETOP_UNION
	if isUnion && node.All || !slices.ContainsFunc(outputs, func(out *column) bool { return isInexact(out.expr) }) {
		return "", false
	}
	if node.All {
		failInexact(strings.ToUpper(strings.TrimSpace(setOperator(node))))
	}
	if isUnion {
		queries = []string{"(" + strings.Join(queries, " union all ") + ")"}
	}
	listKeys := func(t *table) []expr {
		return mapSlice(t.columns, func(c *column) expr { return b.equalityKey(c.expr) })
	}
	first := b.wrapRelation(queries[0], outputs)
	keys, conditions := listKeys(first), []expr{constant("t", boolean)}
	for _, query := range queries[1:] {
		other := b.wrapRelation(query, outputs)
		equalities := listKeys(other)
		for i, key := range keys {
			equalities[i] = fillTemplate("($1 is not distinct from $2)", boolean, key, equalities[i])
		}
		condition := expr{sql: "exists (select 1 from " + other.sql + " where " + and(equalities...).sql + ")"}
		if node.Op == ast.SetOperation_SETOP_EXCEPT {
			condition = not(condition)
		}
		conditions = append(conditions, condition)
	}
	for _, out := range outputs {
		out.sinks = nil
	}
	return "(select distinct on (" + joinSQL(keys, ", ") + ") * from " + first.sql + " where " + and(conditions...).sql + ")", true
}

// emitDistinctCall builds a call of an aggregate with DISTINCT over the inexact value args[0]. It
// reports false if the ordinary call has the same result.
func (a *aggregation) emitDistinctCall(function string, args []expr) (expr, bool) {
	if a.distinct == "" || len(args) == 0 || !isInexact(a.args[0]) || args[0].sql != a.args[0].sql {
		return expr{}, false
	}
	value := a.args[0]
	switch function {
	case "count":
		return a.emitCall(function, bigint, a.equalityKey(value)), true
	case "list", "string_agg":
	default:
		return expr{}, false
	}
	if value.typ.Array || value.fields != nil {
		failInexact("DISTINCT over arrays or rows")
	}
	// The values are sorted, so equal ones are adjacent.
	sorted := a.emitCall("list", value.typ.List(), expr{sql: "(" + value.sql + ")"})
	distinct := bindOperands([]expr{sorted}, func(bound []expr) expr {
		getKey := func(index string) string {
			return a.equalityKey(expr{sql: bound[0].sql + "[" + index + "]", typ: value.typ, collation: value.collation}).sql
		}
		const template = "list_filter($1, lambda item, ordinal: ordinal = 1 or $2 is distinct from $3)"
		return expr{sql: substitute(template, []expr{bound[0], {sql: getKey("ordinal")}, {sql: getKey("ordinal - 1")}}), typ: sorted.typ}
	})
	if function == "string_agg" {
		return call("list_aggregate", text, distinct, constant(function, text), args[1]), true
	}
	return distinct, true
}
