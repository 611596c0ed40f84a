package translate

import (
	"slices"
	"strconv"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

// findOutput returns the output that a GROUP BY or ORDER BY item references by name or position.
func (b *binder) findOutput(node *ast.Node, s *selection, clause string) (found *column) {
	if constant := node.GetAConst(); constant != nil {
		b.setErrorPosition(constant.Location)
		if constant.GetIval() == nil {
			fail(pg.Syntax, "non-integer constant in %s", clause)
		}
		position := int(constant.GetIval().Ival)
		if position < 1 || position > len(s.outputs) {
			fail(pg.InvalidReference, "%s position %d is not in select list", clause, position)
		}
		found = s.outputs[position-1]
	} else if path := stringValues(node.GetColumnRef().GetFields()); len(path) == 1 {
		if clause == "GROUP BY" && b.scope.ownColumn(path[0]) != nil {
			return nil
		}
		for _, out := range s.outputs {
			if out.name == path[0] && found != nil && found.sql != out.sql {
				fail(pg.AmbiguousColumn, "%s %q is ambiguous", clause, path[0])
			} else if out.name == path[0] {
				found = out
			}
		}
	}
	if found != nil {
		if found.typ.Kind == pg.Unknown {
			b.resolveOutputType(found)
		}
		found.markNeeded()
	}
	return found
}

// keySQL returns the SQL of a GROUP BY or ORDER BY key. A key that equals an output is referenced
// by position, so that it is computed once.
func (s *selection) keySQL(key expr) string {
	same := func(out *column) bool { return out.sql == key.sql && out.textSQL == "" && out.fields == nil }
	if i := slices.IndexFunc(s.outputs, same); i >= 0 {
		return strconv.Itoa(i + 1)
	}
	if key.constant {
		return cast(key.sql, duckType(key.typ))
	}
	return key.sql
}

type grouping struct {
	terms   []string
	keys    []string // the expressions in the terms
	columns []*column
	inexact []expr // the expressions that are grouped by their collation's key
	sets    bool
}

func (s *selection) findEqualOutput(e expr) *column {
	if i := slices.IndexFunc(s.outputs, func(out *column) bool { return out.sql == e.sql && out.fields == nil }); i >= 0 {
		return s.outputs[i]
	}
	return nil
}

// outputsBySQL holds the first output with each expression that grouping sets reference.
type outputsBySQL map[string]*column

// separate returns the grouping key for the output at index. Two outputs with equal expressions are
// different keys, of which a grouping set can omit one, so the second gets a different expression.
func (seen outputsBySQL) separate(out *column, index int) expr {
	if first := seen[out.sql]; first != nil && first != out {
		if out.fields != nil {
			failUnsupported("a row that is repeated in grouping sets")
		}
		parameter := "key" + strconv.Itoa(index)
		out.sql, out.textSQL, out.constant, out.column = "invoke(lambda "+parameter+": "+parameter+", "+out.sql+")", "", false, nil
	}
	seen[out.sql] = out
	return out.expr
}

func (b *binder) groupBy(node *ast.SelectStmt, s *selection) (g grouping) {
	if node.GroupDistinct {
		failUnsupported("GROUP BY DISTINCT")
	}
	hasSets := slices.ContainsFunc(node.GroupClause, func(n *ast.Node) bool { return n.GetGroupingSet() != nil })
	groupedOutputs := outputsBySQL{}
	var term func(node *ast.Node, inSet bool) string
	list := func(nodes []*ast.Node, inSet bool) string {
		return strings.Join(mapSlice(nodes, func(n *ast.Node) string { return term(n, inSet) }), ", ")
	}
	term = func(node *ast.Node, inSet bool) string {
		if set := node.GetGroupingSet(); set != nil {
			s.disablePushdown()
			g.sets = true
			return groupingSetKeywords[set.Kind] + "(" + list(set.Content, true) + ")"
		}
		if row := node.GetRowExpr(); row != nil && inSet {
			return "(" + list(row.Args, true) + ")"
		} else if row != nil {
			return list(row.Args, false)
		}
		var key expr
		out := b.findOutput(node, s, "GROUP BY")
		if out == nil {
			key = b.defaultToText(b.exprInClause("GROUP BY", node))
			out = s.findEqualOutput(key)
		}
		if out != nil && hasSets {
			key = groupedOutputs.separate(out, slices.Index(s.outputs, out))
		} else if key.sql == "" {
			key = out.expr
		}
		if checkEquality(key.typ); key.column != nil {
			g.columns = append(g.columns, key.column)
		}
		key = g.addKey(b, key)
		g.keys = append(g.keys, nonPositionalSQL(&column{expr: expr{sql: key.sql, typ: key.typ, constant: key.constant}}))
		return s.keySQL(key)
	}
	g.terms = mapSlice(node.GroupClause, func(n *ast.Node) string { return term(n, false) })
	return g
}

var groupingSetKeywords = map[ast.GroupingSetKind]string{
	ast.GroupingSetKind_GROUPING_SET_ROLLUP: "rollup ", ast.GroupingSetKind_GROUPING_SET_CUBE: "cube ",
	ast.GroupingSetKind_GROUPING_SET_SETS: "grouping sets ",
}

// sql returns the GROUP BY clause. Grouping by a table's key also groups by all of its referenced
// columns.
func (g *grouping) sql(ownScope *scope) string {
	if len(g.terms) == 0 {
		return ""
	}
	for _, item := range ownScope.items {
		for _, t := range item.namedTables() {
			ungrouped := func(name string) bool { return !slices.Contains(g.columns, t.find(name)) }
			if g.sets || t.dataset == nil || len(t.dataset.Key) == 0 || slices.ContainsFunc(t.dataset.Key, ungrouped) {
				continue
			}
			for _, c := range t.columns {
				if slices.Contains(ownScope.level.referenced, c) && !slices.Contains(g.columns, c) {
					g.terms, g.keys = append(g.terms, c.sql), append(g.keys, c.sql)
				}
			}
		}
	}
	return " group by " + strings.Join(g.terms, ", ")
}

func (b *binder) distinct(node *ast.SelectStmt, s *selection) {
	if len(node.DistinctClause) == 0 {
		return
	}
	if node.DistinctClause[0].GetNode() == nil {
		s.distinct, s.directScan = "distinct ", nil
		for _, out := range s.outputs {
			checkEquality(out.typ)
			out.textSQL = ""
			out.markNeeded()
		}
		return
	}
	s.disablePushdown()
	terms := mapSlice(node.DistinctClause, func(n *ast.Node) string {
		key := b.sortExpr(n, s, "DISTINCT ON")
		checkEquality(key.typ)
		return s.keySQL(b.groupingKey(key))
	})
	s.distinct = "distinct on (" + strings.Join(terms, ", ") + ") "
}

func (b *binder) sortExpr(node *ast.Node, s *selection, clause string) expr {
	if out := b.findOutput(node, s, clause); out != nil {
		return out.expr
	}
	return b.defaultToText(b.expr(node))
}

func (b *binder) orderBy(node *ast.SelectStmt, s *selection) []string {
	return mapSlice(node.SortClause, func(n *ast.Node) string {
		key := b.sortExpr(n.GetSortBy().Node, s, "ORDER BY")
		if s.distinct == "distinct " && !slices.ContainsFunc(s.outputs, func(out *column) bool { return out.sql == key.sql }) {
			fail(pg.InvalidReference, "for SELECT DISTINCT, ORDER BY expressions must appear in select list")
		}
		topRowCount := 0
		if n == node.SortClause[0] && key.typ.Kind.IsText() {
			topRowCount = b.countTopRows(node, s)
		}
		return s.keySQL(b.orderByKey(key, topRowCount)) + sortDirection(n.GetSortBy())
	})
}

// innerOrderBy returns the ORDER BY clause of an aggregate or a window.
func (b *binder) innerOrderBy(nodes []*ast.Node) string {
	if len(nodes) == 0 {
		return ""
	}
	return " order by " + strings.Join(mapSlice(nodes, func(n *ast.Node) string {
		return (&selection{}).keySQL(b.orderByKey(b.defaultToText(b.expr(n.GetSortBy().Node)), 0)) + sortDirection(n.GetSortBy())
	}), ", ")
}

func sortDirection(by *ast.SortBy) string {
	order, nullsFirst := " asc", by.SortbyNulls == ast.SortByNulls_SORTBY_NULLS_FIRST
	switch by.SortbyDir {
	case ast.SortByDir_SORTBY_USING:
		failUnsupported("ORDER BY ... USING")
	case ast.SortByDir_SORTBY_DESC:
		order, nullsFirst = " desc", by.SortbyNulls != ast.SortByNulls_SORTBY_NULLS_LAST
	}
	if nullsFirst {
		return order + " nulls first"
	}
	return order + " nulls last"
}

func (b *binder) limit(node *ast.SelectStmt, s *selection) (sql string) {
	if node.LimitCount == nil && node.LimitOffset == nil {
		return ""
	}
	ownScope := b.scope
	b.scope = &scope{parent: ownScope.parent, level: ownScope.level}
	defer func() { b.scope = ownScope }()
	rows, bounded := int64(0), node.LimitCount != nil
	for i, bound := range []*ast.Node{node.LimitCount, node.LimitOffset} {
		if bound == nil {
			continue
		}
		clause := [...]string{"LIMIT", "OFFSET"}[i]
		count := b.exprInClause(clause, bound)
		if kind := count.typ.Kind; kind != pg.Unknown && !kind.IsNumber() {
			fail(pg.TypeMismatch, "argument of %s must be type bigint, not type %s", clause, count.typ)
		}
		count = b.cast(count, bigint)
		n, err := strconv.ParseInt(count.text, 10, 64)
		if n < 0 {
			fail([...]string{pg.InvalidLimit, "2201X"}[i], "%s must not be negative", clause)
		}
		rows, bounded = rows+n, bounded && err == nil && n < 1<<40
		if !count.null {
			sql += " " + clause + " " + count.sql
		}
	}
	s.block.hasSmallLimit = bounded && rows <= smallResultRows
	if bounded && s.directScan != nil {
		s.directScan.limit = max(rows, 1)
	}
	s.disablePushdown()
	return sql
}
