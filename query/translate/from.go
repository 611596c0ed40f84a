package translate

import (
	"slices"
	"strconv"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

// from translates FROM into the current scope.
func (b *binder) from(nodes []*ast.Node) string {
	var sql strings.Builder
	for i, node := range nodes {
		item, on := b.fromItem(node)
		checkNames(b.scope.items, item)
		b.scope.items = append(b.scope.items, item)
		switch {
		case i == 0 && on != "":
			// The relationship starts at an outer query.
			sql.WriteString("(select 1) as " + b.newName("t") + " join " + item.sql + " on " + on)
		case i == 0:
			sql.WriteString(item.sql)
		case on != "":
			sql.WriteString(" join " + item.sql + " on " + on)
		default:
			sql.WriteString(" cross join " + item.sql)
		}
	}
	return sql.String()
}

func checkNames(earlier []*table, item *table) {
	for _, t := range item.namedTables() {
		for _, other := range earlier {
			if slices.ContainsFunc(other.namedTables(), func(o *table) bool { return o.name == t.name && o.schema == t.schema }) {
				fail(pg.DuplicateAlias, "table name %q specified more than once", t.name)
			}
		}
	}
}

// fromItem translates one FROM item. If it follows a relationship, on is its join condition.
func (b *binder) fromItem(node *ast.Node) (t *table, on string) {
	b.enter()
	defer b.leave()
	switch n := node.Node.(type) {
	case *ast.Node_RangeVar:
		t, on = b.namedTable(n.RangeVar)
		t.rename(n.RangeVar.Alias)
		b.scope.level.leaves = append(b.scope.level.leaves, t)
	case *ast.Node_RangeSubselect:
		t = b.subquery(n.RangeSubselect)
		b.scope.level.leaves = append(b.scope.level.leaves, t)
	case *ast.Node_RangeFunction:
		b.operandCollation = collation{}
		t = b.functionTable(n.RangeFunction)
		for _, c := range t.columns {
			c.collation = b.operandCollation.implicit().computed()
		}
	case *ast.Node_JoinExpr:
		t = b.join(n.JoinExpr)
	default:
		failUnsupported("%s in FROM", nodeName(node))
	}
	b.assignLevel(t)
	return t, on
}

func (b *binder) assignLevel(t *table) {
	for _, c := range t.columns {
		c.level = b.scope.level
	}
	for _, c := range t.partials {
		c.level = b.scope.level
	}
}

func (t *table) rename(alias *ast.Alias) {
	if alias == nil {
		return
	}
	if len(alias.Colnames) > len(t.columns) {
		fail(pg.InvalidReference, "table %q has %d columns available but %d columns specified", alias.Aliasname, len(t.columns), len(alias.Colnames))
	}
	t.schema, t.name = "", alias.Aliasname
	if len(alias.Colnames) == 0 {
		return
	}
	// Aliases apply to the visible columns, unless there are more aliases than visible columns.
	columns := t.visible()
	if len(alias.Colnames) > len(columns) {
		columns = t.columns
	}
	for i, name := range stringValues(alias.Colnames) {
		columns[i].name = name
	}
	t.dataset = nil // its key and relationships refer to the old names
}

func (b *binder) namedTable(name *ast.RangeVar) (t *table, on string) {
	b.setErrorPosition(name.Location)
	if name.Schemaname == "" {
		if common := b.scope.commonTable(name.Relname); common != nil {
			return b.referenceCommonTable(common), ""
		}
	} else if from := b.scope.table("", name.Schemaname); from != nil && from.dataset != nil && from.dataset.Relationships[name.Relname] != nil {
		if !name.Inh {
			failUnsupported("ONLY before a relationship")
		}
		return b.followRelationship(from, name.Relname)
	}
	return b.dataset(name.Schemaname, name.Relname, !name.Inh), ""
}

// dataset builds the FROM item for a dataset. isOnly excludes the tables that inherit from it.
func (b *binder) dataset(schema, name string, isOnly bool) *table {
	dataset := must(b.catalog.Table(schema, name, b.inView))
	ruleDatasets, reader := listRuleDatasets(dataset, b.reader), b.reader
	b.reader = dataset.Name
	defer func() { b.reader = reader }()
	var t *table
	switch {
	case dataset.Cube != nil && b.scope.level.readsDetail:
		t = b.detailTable(dataset)
	case dataset.Cube != nil && dataset.SQL != "":
		t = b.applyAccessRules(b.cube(dataset), ruleDatasets...)
	case dataset.SQL != "":
		t = b.applyAccessRules(b.view(dataset.SQL), ruleDatasets...)
	case isOnly && dataset.WithoutChildren != nil:
		t = b.applyAccessRules(b.scanTable(must(dataset.WithoutChildren())), ruleDatasets...)
	default:
		t = b.applyAccessRules(b.scanTable(dataset), ruleDatasets...)
	}
	if dataset.Cube != nil && (b.Store == nil || b.Store.Dataset != dataset.Name) {
		t.partials = t.extractPartials(dataset.Cube.partialAggregates())
	}
	if t.schema, t.name, t.dataset = schema, name, dataset; schema == "" {
		t.schema = "public"
	}
	for _, c := range t.columns {
		c.key = slices.Contains(dataset.Key, c.name)
	}
	return t
}

func (b *binder) view(sql string) (t *table) {
	b.bindDefinition(func() { t = b.deriveTable(b.queryWithDefaultCollation(must(Parse(sql)).checkedQuery()), "") })
	return t
}

func (b *binder) subquery(node *ast.RangeSubselect) *table {
	ownScope := b.scope
	if !node.Lateral {
		b.scope = ownScope.parent
	}
	s := b.query(node.Subquery.GetSelectStmt())
	b.scope = ownScope
	t := b.deriveTable(s, b.newName("unnamed_subquery_"))
	t.rename(node.Alias)
	return t
}

// deriveTable wraps the query s as a FROM item.
func (b *binder) deriveTable(s *selection, name string) *table {
	for _, out := range s.outputs {
		b.resolveOutputType(out)
	}
	t := b.wrapRelation("("+s.sql()+")", s.outputs)
	t.name, t.directScan, t.inner = name, s.directScan, s.block
	return t
}

// wrapRelation builds a FROM item from a relation whose columns are c1, c2 and so on.
func (b *binder) wrapRelation(relation string, outputs []*column) *table {
	alias := b.newName("t")
	t := &table{sql: relation + " as " + alias, alias: alias}
	for i, out := range outputs {
		sql := alias + "." + outputName(i)
		value := expr{sql: sql, typ: out.typ, quotient: out.quotient}
		if out.textSQL != "" {
			value = fromOutputText(sql, out.typ)
		}
		value.collation = out.collation.implicit()
		t.columns = append(t.columns, &column{expr: value, name: out.name, deps: []*column{out}, sinks: out.sinks, nullExtended: out.nullExtended})
	}
	return t
}

func outputName(i int) string { return "c" + strconv.Itoa(i+1) }

var joinKeywords = map[ast.JoinType]string{
	ast.JoinType_JOIN_INNER: " join ", ast.JoinType_JOIN_LEFT: " left join ",
	ast.JoinType_JOIN_RIGHT: " right join ", ast.JoinType_JOIN_FULL: " full join ",
}

func (b *binder) join(node *ast.JoinExpr) *table {
	ownScope := b.scope
	defer func() { b.scope = ownScope }()
	left, outerOn := b.fromItem(node.Larg)
	if outerOn != "" {
		failUnsupported("a relationship on the left of JOIN")
	}
	b.scope = &scope{parent: ownScope.parent, level: ownScope.level, items: append(slices.Clip(ownScope.items), left)}
	right, on := b.fromItem(node.Rarg)
	checkNames([]*table{left}, right)
	b.scope = &scope{parent: ownScope.parent, level: ownScope.level, items: []*table{left, right}}

	t := &table{members: slices.Concat(left.namedTables(), right.namedTables())}
	conditions := b.mergeColumns(t, node, left, right)
	if on != "" {
		conditions = append(conditions, on)
	}
	preservesLeft := node.Jointype == ast.JoinType_JOIN_LEFT || node.Jointype == ast.JoinType_JOIN_FULL
	preservesRight := node.Jointype == ast.JoinType_JOIN_RIGHT || node.Jointype == ast.JoinType_JOIN_FULL
	if node.Quals != nil {
		condition := b.condition(node.Quals, "JOIN/ON")
		conditions = append(conditions, condition.sql)
		if !preservesLeft {
			pushDown(condition, left)
		}
		if !preservesRight {
			pushDown(condition, right)
		}
	}
	if preservesLeft {
		right.markNullExtended()
	}
	if preservesRight {
		left.markNullExtended()
	}
	if len(conditions) == 0 {
		conditions = []string{"true"}
	}
	t.sql = "(" + left.sql + joinKeywords[node.Jointype] + right.sql + " on " + strings.Join(conditions, " and ") + ")"
	t.rename(node.Alias)
	return t
}

func (t *table) markNullExtended() {
	for _, member := range append(slices.Clip(t.members), t) {
		for _, c := range member.columns {
			c.nullExtended = true
		}
	}
}

// mergeColumns sets the columns of the join t, and returns the conditions of USING or NATURAL.
func (b *binder) mergeColumns(t *table, node *ast.JoinExpr, left, right *table) (conditions []string) {
	shared := stringValues(node.UsingClause)
	if node.IsNatural {
		others := columnNames(b.accessibleColumns(right))
		shared = slices.DeleteFunc(columnNames(b.accessibleColumns(left)), func(name string) bool { return !slices.Contains(others, name) })
	}
	for _, name := range shared {
		l, r := b.referenceColumn(left.mustFind(name)), b.referenceColumn(right.mustFind(name))
		conditions = append(conditions, b.compare("=", l, r).sql)
		both := b.unify("JOIN/USING", l, r)
		merged := &column{expr: both[0], name: name}
		switch {
		case node.Jointype == ast.JoinType_JOIN_FULL:
			merged.expr = call("coalesce", both[0].typ, both...).withCollation(mergeCollations(l, r))
		case node.Jointype == ast.JoinType_JOIN_RIGHT:
			merged.expr = both[1]
		case l.typ == both[0].typ:
			merged.sinks, merged.nullExtended = l.column.sinks, l.column.nullExtended
		}
		t.columns = append(t.columns, merged)
	}
	for _, c := range slices.Concat(left.columns, right.columns) {
		if !slices.Contains(shared, c.name) {
			t.columns = append(t.columns, c)
		}
	}
	return conditions
}
