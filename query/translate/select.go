package translate

import (
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

// A selection is a translated query whose outputs can still be given a type.
type selection struct {
	with, distinct string
	outputs        []*column
	rest           string     // the SQL from FROM onwards
	directScan     *tableScan // set if its rows map one-to-one to those of one scan
	toMany         string     // a relationship that may repeat its rows
	block          *block
}

func (s *selection) sql() string {
	var sql strings.Builder
	sql.WriteString(s.with + "select " + s.distinct)
	for i, out := range s.outputs {
		if i > 0 {
			sql.WriteString(", ")
		}
		sql.WriteString(out.outputSQL() + " as " + outputName(i))
	}
	if len(s.outputs) == 0 {
		sql.WriteString("1")
	}
	sql.WriteString(s.rest)
	checkSize(sql.String())
	if s.block != nil {
		s.block.renderedSQL = sql.String()[len(s.with):]
	}
	return sql.String()
}

// disablePushdown prevents outer filters and limits from being pushed down to the scans of s.
func (s *selection) disablePushdown() {
	s.directScan = nil
	for _, out := range s.outputs {
		out.sinks = nil
	}
}

// resolveOutputType gives out a concrete type, so that it can be used by an outer query.
func (b *binder) resolveOutputType(out *column) {
	switch {
	case out.typ.Kind == pg.Unknown:
		out.expr = b.coerce(out.expr, text)
	case out.typ.Kind == pg.Record && out.fields != nil:
		out.expr = expr{sql: b.formatOutput(out.expr).sql, typ: out.typ}
	}
}

// query translates a query of any form in a scope of its own.
func (b *binder) query(node *ast.SelectStmt) *selection {
	b.enter()
	defer b.leave()
	if node.LimitOption == ast.LimitOption_LIMIT_OPTION_WITH_TIES {
		fail(pg.NotSupported, "FETCH ... WITH TIES is not supported; filter on rank() instead")
	}
	outer, collect := b.scope, b.collectedDeps
	defer func() { b.scope, b.collectedDeps = outer, collect }()
	b.scope, b.collectedDeps = &scope{parent: outer, level: outer.level}, nil
	with := b.with(node.WithClause)

	common := b.scope
	s := b.queryBody(node, &scope{parent: common, level: &level{}})
	if b.scope.level.needsDetail {
		s = b.queryBody(node, &scope{parent: common, level: &level{readsDetail: true}})
	}
	s.with = with
	return s
}

func (b *binder) queryBody(node *ast.SelectStmt, ownScope *scope) *selection {
	b.scope = ownScope
	l := ownScope.level
	var from string
	var outputs []*column
	if input := b.valuesOrSetOperation(node); input != nil {
		from, ownScope.items = input.sql, []*table{input}
		outputs = mapSlice(input.columns, b.projectColumn)
	} else {
		from = b.from(node.FromClause)
	}
	l.fromComplete, l.grouped, l.namedWindows = true, len(node.GroupClause) > 0, node.WindowClause
	s := &selection{outputs: append(outputs, b.targets(node.TargetList)...)}
	if len(ownScope.items) == 1 {
		s.directScan = ownScope.items[0].directScan
	}

	k := &block{selection: s, level: l}
	var clauses string
	if node.WhereClause != nil {
		where := b.condition(node.WhereClause, "WHERE")
		k.where = where.conjuncts()
		if clauses = " where " + where.sql; !pushDown(where, ownScope.items...) {
			s.directScan = nil
		}
	}
	k.groups = b.groupBy(node, s)
	var having, order string
	if node.HavingClause != nil {
		k.having = b.boolean(b.expr(node.HavingClause), "HAVING").sql
	}
	b.distinct(node, s)
	k.order = b.orderBy(node, s)
	b.distinctByCollation(k)
	if b.selectRepresentatives(k); k.having != "" {
		having = " having " + k.having
	}
	if len(k.order) > 0 {
		order = " order by " + strings.Join(k.order, ", ")
	}
	b.checkMeasures()

	if l.windowCount > 0 {
		s.disablePushdown()
	}
	if l.grouped || l.aggregateCount > 0 || l.setFunctionCount > 0 || l.joins != "" || order != "" || having != "" {
		s.directScan = nil
	}
	if s.toMany = l.toMany; from != "" {
		k.from = from + l.joins
		s.rest = " from " + k.from
	}
	s.rest += clauses + k.groups.sql(ownScope) + having + order
	s.block = k
	k.limit = b.limit(node, s)
	s.rest += k.limit
	b.plan.Groups = b.plan.Groups || k.isAggregated() || s.distinct != ""
	b.plan.blocks = append(b.plan.blocks, k)
	return s
}

// valuesOrSetOperation translates VALUES or a set operation, from which the query selects every
// column.
func (b *binder) valuesOrSetOperation(node *ast.SelectStmt) *table {
	switch {
	case len(node.ValuesLists) > 0:
		return b.values(node.ValuesLists)
	case node.Larg != nil:
		return b.setOperation(node)
	}
	return nil
}

func (b *binder) targets(nodes []*ast.Node) (outputs []*column) {
	for _, node := range nodes {
		target := node.GetResTarget()
		if ref := target.Val.GetColumnRef(); isStar(ref) {
			outputs = append(outputs, mapSlice(b.expandStar(ref), b.projectColumn)...)
			continue
		}
		l := b.scope.level
		name, sets, aggregates, referenced := target.Name, l.setFunctionCount, l.aggregateCount, len(l.referenced)
		out := b.newOutput(func() expr { return b.expr(target.Val) })
		out.aggregate = l.aggregateCount > aggregates && len(l.referenced) == referenced
		if out.name = name; name == "" {
			out.name = defaultColumnName(target.Val, out.expr)
		}
		if l.setFunctionCount > sets {
			out.markNeeded() // it determines the row count
		}
		outputs = append(outputs, out)
	}
	if len(outputs) > maxColumns {
		fail(pg.TooLarge, "a query can have at most %d columns", maxColumns)
	}
	return outputs
}

func (b *binder) projectColumn(c *column) *column {
	out := b.newOutput(func() expr { return b.referenceColumn(c) })
	out.name = c.name
	return out
}

// newOutput creates an output whose input columns are read only if it is later marked as needed.
func (b *binder) newOutput(bind func() expr) *column {
	out, collect := &column{}, b.collectedDeps
	b.collectedDeps = &out.deps
	out.expr = bind()
	b.collectedDeps = collect
	if c := out.column; c != nil && (c.level == nil || c.level == b.scope.level) {
		out.sinks, out.nullExtended = c.sinks, c.nullExtended
	}
	return out
}

// condition translates a clause that allows no aggregate.
func (b *binder) condition(node *ast.Node, clause string) expr {
	l := b.scope.level
	defer func(before string) { l.clause = before }(l.clause)
	l.clause = clause
	return b.pollDuringJoin(node, b.boolean(b.expr(node), clause))
}

func (b *binder) exprInClause(clause string, node *ast.Node) expr {
	l := b.scope.level
	before := l.clause
	l.clause = clause
	e := b.expr(node)
	l.clause = before
	return e
}

// defaultColumnName returns the name that PostgreSQL assigns to an output without an alias.
func defaultColumnName(node *ast.Node, e expr) string {
	if name, _ := inferColumnName(node, e); name != "" {
		return name
	}
	return "?column?"
}

// inferColumnName also reports whether the name is strong, so that an enclosing cast does not
// replace it.
func inferColumnName(node *ast.Node, e expr) (name string, strong bool) {
	last := func(path []*ast.Node) string {
		names := slices.DeleteFunc(stringValues(path), func(name string) bool { return name == "" })
		return append([]string{""}, names...)[len(names)]
	}
	switch n := node.GetNode().(type) {
	case *ast.Node_ColumnRef:
		return last(n.ColumnRef.Fields), true
	case *ast.Node_AIndirection:
		if field := last(n.AIndirection.Indirection); field != "" {
			return field, true
		}
		return inferColumnName(n.AIndirection.Arg, e)
	case *ast.Node_FuncCall:
		return last(n.FuncCall.Funcname), true
	case *ast.Node_CollateClause:
		return inferColumnName(n.CollateClause.Arg, e)
	case *ast.Node_TypeCast:
		if name, strong := inferColumnName(n.TypeCast.Arg, e); strong {
			return name, true
		}
		return last(n.TypeCast.TypeName.Names), false
	case *ast.Node_CaseExpr:
		if name, strong := inferColumnName(n.CaseExpr.Defresult, e); strong {
			return name, true
		}
		return "case", false
	case *ast.Node_AExpr:
		if n.AExpr.Kind == ast.A_Expr_Kind_AEXPR_NULLIF {
			return "nullif", true
		}
	case *ast.Node_SubLink:
		return subqueryName(n.SubLink, e)
	case *ast.Node_MinMaxExpr:
		return strings.ToLower(strings.TrimPrefix(n.MinMaxExpr.Op.String(), "IS_")), true
	case *ast.Node_SqlvalueFunction:
		return valueFunctionName(n.SqlvalueFunction), true
	case *ast.Node_CoalesceExpr:
		return "coalesce", true
	case *ast.Node_AArrayExpr:
		return "array", true
	case *ast.Node_RowExpr:
		return "row", true
	case *ast.Node_GroupingFunc:
		return "grouping", true
	}
	return "", false
}

func subqueryName(link *ast.SubLink, e expr) (string, bool) {
	switch link.SubLinkType {
	case ast.SubLinkType_EXISTS_SUBLINK:
		return "exists", true
	case ast.SubLinkType_ARRAY_SUBLINK:
		return "array", true
	case ast.SubLinkType_EXPR_SUBLINK:
		return e.label, e.label != ""
	}
	return "", false
}
