package translate

import (
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

func (b *binder) values(lists []*ast.Node) *table {
	width := len(lists[0].GetList().Items)
	columns := make([][]expr, width)
	for _, list := range lists {
		if len(list.GetList().Items) != width {
			fail(pg.Syntax, "VALUES lists must all be the same length")
		}
		for i, item := range list.GetList().Items {
			columns[i] = append(columns[i], b.exprInClause("VALUES", item))
		}
	}
	return b.valuesTable(columns)
}

// valuesTable builds a FROM item from the values of each of its columns.
func (b *binder) valuesTable(columns [][]expr) *table {
	outputs, names := make([]*column, len(columns)), make([]string, len(columns))
	for i := range columns {
		columns[i] = b.unify("VALUES", columns[i]...)
		outputs[i], names[i] = &column{name: "column" + strconv.Itoa(i+1), expr: expr{typ: columns[i][0].typ, collation: mergeCollations(columns[i]...)}}, outputName(i)
		if outputs[i].typ.Kind == pg.Record {
			failUnsupported("a row inside VALUES")
		}
	}
	rows := make([]string, len(columns[0]))
	for row := range rows {
		rows[row] = "(" + strings.Join(mapSlice(columns, func(values []expr) string { return values[row].sql }), ", ") + ")"
	}
	t := b.wrapRelation("(values "+strings.Join(rows, ", ")+")", outputs)
	t.sql += "(" + strings.Join(names, ", ") + ")"
	return t
}

var setOperators = map[ast.SetOperation]string{
	ast.SetOperation_SETOP_UNION: "UNION", ast.SetOperation_SETOP_INTERSECT: "INTERSECT", ast.SetOperation_SETOP_EXCEPT: "EXCEPT",
}

func setOperator(node *ast.SelectStmt) string {
	if node.All {
		return " " + setOperators[node.Op] + " all "
	}
	return " " + setOperators[node.Op] + " "
}

// flattenSetOperands lists the queries of a chain of identical set operations, which then need not
// nest.
func flattenSetOperands(node *ast.SelectStmt) []*ast.SelectStmt {
	left := node.Larg
	bare := left.WithClause == nil && left.SortClause == nil && left.LimitCount == nil && left.LimitOffset == nil
	if left.Op == node.Op && left.All == node.All && bare {
		return append(flattenSetOperands(left), node.Rarg)
	}
	return []*ast.SelectStmt{left, node.Rarg}
}

func (b *binder) setOperation(node *ast.SelectStmt) *table {
	sides := mapSlice(flattenSetOperands(node), b.query)
	word, isUnionAll := setOperators[node.Op], node.All && node.Op == ast.SetOperation_SETOP_UNION
	outputs := make([]*column, len(sides[0].outputs))
	for _, side := range sides {
		checkColumnCount(word, len(outputs), side)
	}
	for i := range outputs {
		inputs := mapSlice(sides, func(side *selection) *column { return side.outputs[i] })
		values := mapSlice(inputs, func(c *column) expr { return c.expr })
		out := &column{name: inputs[0].name, expr: expr{typ: commonType(word, values)}, deps: inputs}
		if !isUnionAll && out.typ == (pg.Type{Kind: pg.Char}) { // values that differ only in their padding are equal
			for _, value := range values {
				out.typ.Precision = max(out.typ.Precision, value.typ.Precision, utf8.RuneCountInString(value.text))
			}
			if slices.ContainsFunc(values, func(e expr) bool { return e.typ.Precision == 0 && !e.constant }) {
				out.typ.Precision = 0
			}
		}
		if isUnionAll && !slices.ContainsFunc(inputs, func(c *column) bool { return c.textSQL == "" || c.typ != out.typ }) {
			out.textSQL = "present"
		}
		for _, in := range inputs {
			if in.typ == out.typ && node.Op == ast.SetOperation_SETOP_UNION {
				out.sinks, out.nullExtended = append(out.sinks, in.sinks...), out.nullExtended || in.nullExtended
			}
		}
		deriveSetCollation(out, inputs)
		if outputs[i] = out; !isUnionAll {
			checkEquality(out.typ)
			out.markNeeded()
		}
	}
	queries := mapSlice(sides, func(side *selection) string { return "(" + b.coerceOutputs(side, outputs) + ")" })
	if relation, ok := b.combineByCollation(node, queries, outputs); ok {
		return b.wrapRelation(relation, outputs)
	}
	return b.wrapRelation("("+strings.Join(queries, setOperator(node))+")", outputs)
}

func checkColumnCount(operator string, width int, side *selection) {
	if len(side.outputs) != width {
		fail(pg.Syntax, "each %s query must have the same number of columns", operator)
	}
}

// coerceOutputs returns the SQL of s with its outputs converted to the types of targets.
func (b *binder) coerceOutputs(s *selection, targets []*column) string {
	fits := true
	for i, out := range s.outputs {
		if out.typ.Kind == pg.Unknown {
			out.expr = b.coerce(out.expr, targets[i].typ)
		}
		b.resolveOutputType(out)
		fits = fits && out.typ == targets[i].typ && (out.textSQL == "") == (targets[i].textSQL == "")
	}
	if fits {
		return s.sql()
	}
	inner := b.deriveTable(s, "")
	for i, c := range inner.columns {
		if targets[i].textSQL == "" {
			c.expr = b.coerce(c.expr, targets[i].typ)
			c.textSQL = ""
		}
	}
	return (&selection{outputs: inner.columns, rest: " from " + inner.sql}).sql()
}

// A commonTable is a common table expression: a query that WITH names.
type commonTable struct {
	name, alias    string
	outputs        []*column // nil while a recursive query's first part is translated
	referenceCount int
}

func (s *scope) commonTable(name string) *commonTable {
	for ; s != nil; s = s.parent {
		if common := s.commonTables[name]; common != nil {
			return common
		}
	}
	return nil
}

func (b *binder) referenceCommonTable(common *commonTable) *table {
	if common.outputs == nil {
		fail("42P19", "recursive query %q must have the form first-part UNION [ALL] recursive-part", common.name)
	}
	common.referenceCount++
	t := b.wrapRelation(common.alias, common.outputs)
	t.name = common.name
	for _, c := range t.columns {
		sinks := c.sinks
		// Pushdown is deferred until it is known that the common table has only one reference.
		c.sinks = []filterSink{func(filter parts.Filter) {
			b.deferred = append(b.deferred, func() {
				if common.referenceCount == 1 {
					restriction{&column{sinks: sinks}, filter}.push()
				}
			})
		}}
	}
	return t
}

func (b *binder) with(clause *ast.WithClause) string {
	if clause == nil {
		return ""
	}
	b.scope.commonTables = map[string]*commonTable{}
	items := mapSlice(clause.Ctes, func(n *ast.Node) string {
		node := n.GetCommonTableExpr()
		b.setErrorPosition(node.Location)
		if b.scope.commonTables[node.Ctename] != nil {
			fail(pg.DuplicateAlias, "WITH query name %q specified more than once", node.Ctename)
		}
		common, query := &commonTable{name: node.Ctename, alias: b.newName("w")}, node.Ctequery.GetSelectStmt()
		if clause.Recursive && slices.Contains((&Statement{query: query}).Inputs(), node.Ctename) {
			b.scope.commonTables[node.Ctename] = common
			return common.alias + " as (" + b.recursive(common, node, query) + ")"
		}
		s := b.query(query)
		b.setCommonTableColumns(common, node, s)
		b.scope.commonTables[node.Ctename] = common
		return common.alias + " as (" + s.sql() + ")"
	})
	if clause.Recursive {
		return "with recursive " + strings.Join(items, ", ") + " "
	}
	return "with " + strings.Join(items, ", ") + " "
}

func (b *binder) setCommonTableColumns(common *commonTable, node *ast.CommonTableExpr, s *selection) {
	for _, out := range s.outputs {
		b.resolveOutputType(out)
	}
	(&table{columns: s.outputs}).rename(&ast.Alias{Aliasname: node.Ctename, Colnames: node.Aliascolnames})
	common.outputs = append([]*column{}, s.outputs...)
}

func (b *binder) recursive(common *commonTable, node *ast.CommonTableExpr, query *ast.SelectStmt) string {
	if query.Op != ast.SetOperation_SETOP_UNION {
		b.referenceCommonTable(common)
	}
	if query.WithClause != nil || query.SortClause != nil || query.LimitCount != nil || query.LimitOffset != nil {
		failUnsupported("WITH, ORDER BY, LIMIT or OFFSET around a recursive query")
	}
	first := b.query(query.Larg)
	b.setCommonTableColumns(common, node, first)
	common.outputs = mapSlice(first.outputs, func(out *column) *column {
		out.markNeeded()
		t := out.typ
		if t.Kind == pg.Numeric && !t.Approximate {
			t.Precision = parts.MaxPrecision
		} else if t.Kind.IsText() {
			t.Precision = 0
		}
		if !query.All && isInexact(out.expr) {
			failInexact("a recursive UNION without ALL")
		}
		return &column{name: out.name, expr: expr{typ: t, collation: out.collation.computed()}}
	})
	next := b.query(query.Rarg)
	checkColumnCount("UNION", len(first.outputs), next)
	for i, out := range next.outputs {
		out.markNeeded()
		expected := common.outputs[i].typ
		actual := commonType("UNION", []expr{common.outputs[i].expr, out.expr})
		if actual.Kind != expected.Kind || actual.Scale != expected.Scale || actual.Approximate != expected.Approximate {
			fail(pg.TypeMismatch, "recursive query %q column %d has type %s in its first part but %s overall; cast both parts to one type",
				common.name, i+1, expected.Declaration(), actual.Declaration())
		}
	}
	return "(" + b.coerceOutputs(first, common.outputs) + ")" + setOperator(query) + "(" + b.coerceOutputs(next, common.outputs) + ")"
}

// subLink translates a subquery inside an expression.
func (b *binder) subLink(link *ast.SubLink) expr {
	var subject expr
	if link.Testexpr != nil {
		subject = b.expr(link.Testexpr)
	}
	s := b.query(link.Subselect.GetSelectStmt())
	b.setErrorPosition(link.Location)
	for _, out := range s.outputs {
		b.resolveOutputType(out)
	}
	if link.SubLinkType == ast.SubLinkType_EXISTS_SUBLINK {
		return expr{sql: "exists (" + s.sql() + ")", typ: boolean}
	}
	if len(s.outputs) != max(1, len(subject.fields)) {
		fail(pg.Syntax, "subquery has %d columns where %d are expected", len(s.outputs), max(1, len(subject.fields)))
	}
	for _, out := range s.outputs {
		b.addDependency(out)
		out.textSQL = ""
	}
	switch out := s.outputs[0]; link.SubLinkType {
	case ast.SubLinkType_EXPR_SUBLINK:
		return expr{sql: "(" + s.sql() + ")", typ: out.typ, quotient: out.quotient, collation: out.collation.implicit(), label: out.name}
	case ast.SubLinkType_ARRAY_SUBLINK:
		return expr{sql: "array(" + s.sql() + ")", typ: listOf(out.typ), collation: out.collation.implicit().computed()}
	}
	return b.quantified(link, subject, s)
}

// quantified translates IN, ANY and ALL over a subquery.
func (b *binder) quantified(link *ast.SubLink, subject expr, s *selection) expr {
	op, quantifier := builtInName(link.OperName), " any "
	if op == "" {
		op = "="
	}
	if link.SubLinkType == ast.SubLinkType_ALL_SUBLINK {
		quantifier = " all "
	}
	return b.quantifiedQuery(op, quantifier, subject, s)
}

func (b *binder) quantifiedQuery(op, quantifier string, subject expr, s *selection) expr {
	subjects := subject.fields
	if subjects == nil {
		subjects = []expr{subject}
	}
	if !isComparison(op) || (len(subjects) > 1 && (op != "=" || quantifier != " any ")) {
		failUnsupported("%s%s(subquery) on these values", op, strings.ToUpper(quantifier))
	}
	inner, direct := b.deriveTable(s, ""), true
	left := make([]expr, len(subjects))
	for i, c := range inner.columns {
		before := c.sql
		left[i], c.expr = b.coerceOperands(op, subjects[i], c.expr)
		direct = direct && c.sql == before
	}
	if !direct {
		s = &selection{outputs: inner.columns, rest: " from " + inner.sql}
	}
	return expr{sql: "((" + joinSQL(left, ", ") + ") " + op + quantifier + "(" + s.sql() + "))", typ: boolean}
}
