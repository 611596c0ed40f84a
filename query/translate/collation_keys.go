package translate

import (
	"slices"
	"strconv"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/engine/collate"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// keyType is the type of a collation's key, which supports only comparisons. No filter on a value of
// this type is pushed down.
var keyType = pg.Type{Kind: pg.Bytea}

// isInexact reports whether e can equal a value with different bytes: because of its collation,
// because it is citext, or because of the trailing zeros of jsonb or the padding of a character.
func isInexact(e expr) bool {
	if e.fields != nil {
		return slices.ContainsFunc(e.fields, isInexact)
	}
	return e.typ.Kind == pg.JSONB || (e.typ.Kind == pg.Char && e.typ.Precision == 0) || ignoresSpelling(e)
}

// ignoresSpelling reports whether e is citext or has a nondeterministic collation.
func ignoresSpelling(e expr) bool {
	return e.typ.Kind.IsText() && (e.typ.IsCitext() || e.collation.isNondeterministic())
}

// buildKey applies keySQL to the text e, or to each element of the array e. It returns e itself if
// that is the key.
func (b *binder) buildKey(e expr, keySQL func(parts.Collation, string) (string, error)) expr {
	value := e
	if e.typ.Array {
		value = lambdaValue(e.typ.Element())
	}
	operand := value
	if e.typ.IsCitext() {
		operand = b.changeCase(collate.Lower, b.resolveRules(collation{}), value)
	} else if e.typ.Kind == pg.Char {
		operand = b.toText(value, text)
	}
	key := expr{sql: mustCollate(keySQL(b.resolveRules(e.collation), operand.sql)), typ: keyType, keyOf: &e}
	switch {
	case key.sql == operand.sql && !isInexact(e):
		return e
	case e.typ.Array:
		return mapList(e, key)
	}
	return key
}

// equalityKey returns a value that is identical for all values that equal e.
func (b *binder) equalityKey(e expr) expr {
	switch {
	case !isInexact(e):
		return e
	case e.fields != nil:
		return e.ifPresent(newRecord(mapSlice(e.fields, b.equalityKey)))
	case e.typ.Kind == pg.JSONB && e.typ.Array:
		return mapList(e, b.equalityKey(lambdaValue(e.typ.Element())))
	case e.typ.Kind == pg.JSONB:
		return call("larder_json_identity", text, e)
	}
	return b.buildKey(e, collate.EqualityKeySQL)
}

// collatedSortKey is sortKey, with text in the order of its collation.
func (b *binder) collatedSortKey(e expr) expr {
	switch {
	case e.fields != nil:
		return sortKey(newRecord(mapSlice(e.fields, b.collatedSortKey)))
	case e.typ.Kind.IsText():
		return b.buildKey(e, collate.SortKeySQL)
	}
	return sortKey(e)
}

// orderByKey is collatedSortKey for ORDER BY, in which MySQL sorts an enum or a set by its labels.
// topRowCount is as for collate.TopKeySQL.
func (b *binder) orderByKey(e expr, topRowCount int) expr {
	if !e.typ.Kind.IsText() || e.typ.Array {
		return b.collatedSortKey(e)
	}
	rules := b.resolveRules(e.collation)
	if rules.Provider == parts.ProviderConflict {
		fail(collationMismatch, "collation mismatch between implicit collations %s; choose one with a COLLATE clause", rules.Name)
	}
	enum := rules.Enum
	if enum == nil {
		return b.buildKey(e, func(c parts.Collation, sql string) (string, error) { return collate.TopKeySQL(c, sql, topRowCount) })
	}
	if len(enum.Labels) == 0 {
		fail(pg.NotSupported, "MySQL does not report the order of an enum or a set in a mapping's sql; map its table instead, or cast the column to text to sort its labels")
	}
	labels := list(text, mapSlice(enum.Labels, func(label string) expr { return constant(label, text) }))
	if enum.IsSet { // its value is a bit mask, in which the last label is the most significant
		return fillTemplate("list_reverse_sort(list_transform(string_split($2, ','), lambda label: coalesce(list_position($1, label), 0)))", int4.List(), labels, e)
	}
	return fillTemplate("(case when $2 is not null then coalesce(list_position($1, $2), 0) end)", int4, labels, e)
}

// countTopRows returns how many rows of the statement's result its LIMIT and OFFSET need, negated if
// the first key is descending, or 0 if the key's input rows do not all compete for them.
func (b *binder) countTopRows(node *ast.SelectStmt, s *selection) (rowCount int) {
	if node != b.outermostQuery || node.LimitCount == nil || s.distinct != "" || b.scope.level.setFunctionCount > 0 {
		return 0
	}
	for _, bound := range []*ast.Node{node.LimitCount, node.LimitOffset} {
		if bound == nil {
			continue
		}
		if bound.GetAConst() == nil && bound.GetParamRef() == nil {
			return 0
		}
		count, err := strconv.ParseUint(b.expr(bound).text, 10, 16)
		if err != nil {
			return 0
		}
		rowCount += int(count)
	}
	if node.SortClause[0].GetSortBy().SortbyDir == ast.SortByDir_SORTBY_DESC {
		return -rowCount
	}
	return rowCount
}

// isCitextOperation reports whether PostgreSQL would choose citext's version of an operator or a
// function for these operands.
func isCitextOperation(l, r expr) bool {
	fits := func(e expr) bool { return e.typ.IsCitext() || e.typ.Kind == pg.Unknown }
	return fits(l) && fits(r) && (l.typ.IsCitext() || r.typ.IsCitext())
}

// coerceOperands converts l and r so that DuckDB compares them as PostgreSQL does.
func (b *binder) coerceOperands(op string, l, r expr) (expr, expr) {
	merged := mergeCollations(l, r)
	if isCitextOperation(l, r) {
		both := b.unify(op, l, r)
		l, r = both[0], both[1]
	} else {
		l, r = b.coerceOperandTypes(op, l, r)
	}
	if !l.typ.Kind.IsText() {
		return l, r
	}
	buildKey := b.collatedSortKey
	if op == "=" || op == "<>" {
		buildKey = b.equalityKey
	}
	return buildKey(l.withCollation(merged)), buildKey(r.withCollation(merged))
}

// hasOwnEquality reports whether e is a column that equals other values as it does in its source.
func hasOwnEquality(e expr) bool {
	return e.column != nil && e.typ.IsCitext() == e.column.typ.IsCitext() &&
		(e.collation.sameAs(e.column.collation) || !e.collation.isNondeterministic() && !e.column.collation.isNondeterministic())
}

// haveSameEquality reports whether the same strings equal a and b.
func haveSameEquality(a, b expr) bool {
	return !isInexact(a) && !isInexact(b) || a.typ.IsCitext() == b.typ.IsCitext() && a.collation.sameAs(b.collation)
}

// addEquivalence is addRestriction for keys. It records a filter that only a source can evaluate.
func addEquivalence(condition, subject expr, op parts.Op, values []expr) expr {
	filter := parts.Filter{Op: parts.OpEquivalent}
	for _, value := range values {
		if value.keyOf == nil || !value.keyOf.constant || value.keyOf.null {
			return condition
		}
		filter.Values = append(filter.Values, value.keyOf.text)
	}
	if op == parts.OpIn && len(values) <= maxPushedValues && subject.keyOf.typ.Kind != pg.Char && hasOwnEquality(*subject.keyOf) {
		condition.implies = []restriction{{subject.keyOf.column, filter}}
	}
	return condition
}

// pairWithKey returns a row that sorts as the text e does and whose second field is e, or NULL.
func (b *binder) pairWithKey(e expr) expr {
	return bindOperands([]expr{e}, func(bound []expr) expr {
		return fillTemplate("(case when $2 is not null then row($1, $2) end)", pg.Type{Kind: pg.Record}, b.collatedSortKey(bound[0]), bound[0])
	})
}

// needsSortKey reports whether e is text that does not sort by its bytes.
func (b *binder) needsSortKey(e expr) bool {
	return e.typ.Kind.IsText() && b.collatedSortKey(e).sql != e.sql
}

// selectByCollation translates GREATEST or LEAST of text that does not sort by its bytes.
func (b *binder) selectByCollation(function string, args []expr) (expr, bool) {
	merged := mergeCollations(args...)
	if function == "coalesce" || !b.needsSortKey(args[0].withCollation(merged)) {
		return expr{}, false
	}
	pairs := mapSlice(args, func(e expr) expr { return b.pairWithKey(e.withCollation(merged)) })
	return fillTemplate("struct_extract_at($1, 2)", args[0].typ, call(function, pg.Type{Kind: pg.Record}, pairs...)), true
}

// minMaxByCollation translates min or max of text that does not sort by its bytes.
func (a *aggregation) minMaxByCollation(e expr) expr {
	t := e.typ
	if t.Is(pg.Varchar) || t.Is(pg.Name) {
		t = text
	}
	key := a.collatedSortKey(e)
	if isInexact(e) {
		key = newRecord([]expr{key, e}) // every layer returns the same one of equal values
	}
	return a.emitCall("arg_"+a.name, t, e, key)
}

// distinctOrderKey returns the key by which an aggregate with DISTINCT sorts its argument e.
func (b *binder) distinctOrderKey(e expr) expr {
	if e = b.defaultToText(e); e.typ.Kind.IsText() {
		return b.collatedSortKey(e)
	}
	return e
}

// collatedOrderedSet translates mode or percentile_disc of text that does not sort by its bytes.
func (a *aggregation) collatedOrderedSet(e expr) expr {
	if a.name == "mode" && isInexact(e) {
		failInexact("mode")
	}
	pair := a.pairWithKey(e)
	pair.typ = keyType
	selected := a.orderedSetOf(pair)
	if selected.typ.Array {
		return mapList(selected, fillTemplate("struct_extract_at($1, 2)", e.typ, lambdaValue(keyType)))
	}
	return fillTemplate("struct_extract_at($1, 2)", e.typ, selected)
}

func failInexact(construct string) {
	fail(pg.NotSupported, `%s is not supported for jsonb, character without a length, citext or a nondeterministic collation; compare bytes with value::text COLLATE "C"`, construct)
}
