package translate

import (
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// A column is a column of a table or an output of a query.
type column struct {
	expr
	name string

	level *level // the query in whose FROM it is
	deps  []*column
	// sinks are the scanned columns that a filter on this one may be pushed down to.
	sinks []filterSink

	mentioned, needed bool
	key               bool   // part of its dataset's key, so NULL only when null-extended
	nullExtended      bool   // an outer join may make it NULL
	aggregate         bool   // an output with an aggregate, and no column outside one
	forbidden         *error // the error that reading it raises
}

// markNeeded records that the result depends on c.
func (c *column) markNeeded() {
	if c.needed {
		return
	}
	if c.forbidden != nil {
		panic(failure{*c.forbidden})
	}
	c.needed = true
	for _, dep := range c.deps {
		dep.markNeeded()
	}
}

func (c *column) forbid(err error) { c.forbidden = &err }

// isHidden reports whether c is hidden from the user, or computed from a hidden column.
func (c *column) isHidden(seen map[*column]bool) bool {
	if c.needed || seen[c] {
		return false
	}
	seen[c] = true
	return c.forbidden != nil || slices.ContainsFunc(c.deps, func(dep *column) bool { return dep.isHidden(seen) })
}

// A table is an item of FROM.
type table struct {
	sql          string
	schema, name string
	columns      []*column

	alias      string
	inner      *block // the SELECT that produces its rows
	scanned    *Table // set if it is only a scan of this table
	dataset    *Table
	members    []*table   // of a join: the tables that can still be referenced by name
	directScan *tableScan // set if its rows map one-to-one to those of one scan
	scalar     bool       // a function whose single column can also be referenced by the table's name
	toMany     bool       // the target of a relationship that may match several rows
	path       string     // the relationship path of the column reference that joined it
	followed   map[string]*table

	// A cube has one of these.
	detail   *detail
	partials map[string]*column
}

func (t *table) find(name string) (found *column) {
	for _, c := range t.columns {
		if c.name == name && found != nil {
			fail(pg.AmbiguousColumn, "column reference %q is ambiguous", name)
		} else if c.name == name {
			found = c
		}
	}
	return found
}

func (t *table) mustFind(name string) *column {
	c := t.find(name)
	if c == nil {
		fail(pg.UndefinedColumn, "column %q does not exist%s%s", name, t.errorLocation(), suggest.DidYouMean(name, columnNames(t.visible())))
	}
	return c
}

func (t *table) errorLocation() string {
	if t.name == "" {
		return ""
	}
	return " in " + quoteName(t.name)
}

func (t *table) visible() []*column {
	seen := map[*column]bool{}
	return slices.DeleteFunc(slices.Clone(t.columns), func(c *column) bool {
		clear(seen)
		return c.isHidden(seen)
	})
}

func (t *table) namedTables() []*table {
	if t.name == "" {
		return t.members
	}
	return []*table{t}
}

func columnNames(columns []*column) []string {
	return mapSlice(columns, func(c *column) string { return c.name })
}

// A level holds the state of one SELECT while it is being translated.
type level struct {
	clause       string // the current clause, if it allows no aggregate
	joins        string // the joins that follow relationships
	toMany       string // one of those relationships, if it may repeat rows
	fromComplete bool   // FROM is complete

	grouped, inAggregate                          bool
	aggregateCount, windowCount, setFunctionCount int
	referenced                                    []*column // outside aggregates
	namedWindows                                  []*ast.Node

	leaves  []*table // the datasets and subqueries in FROM
	calls   []match.Aggregate
	periods []match.Period

	readsDetail, needsDetail bool
	measureCount             int
	rolledUpCalls            map[*ast.FuncCall]expr // the aggregates of a measure, over the cube's rows
	measureFilter            string                 // a filter on the aggregates of a measure
}

// A scope holds the names that are visible at one point in a query.
type scope struct {
	parent       *scope
	level        *level
	items        []*table
	commonTables map[string]*commonTable
}

// detached returns a scope of the same query with no visible names.
func (s *scope) detached() *scope { return &scope{level: s.level} }

func (s *scope) table(schema, name string) *table {
	for ; s != nil; s = s.parent {
		for _, item := range s.items {
			for _, t := range item.namedTables() {
				if t.name == name && (schema == "" || schema == t.schema) {
					return t
				}
			}
		}
	}
	return nil
}

func (s *scope) column(name string) *column {
	for ; s != nil; s = s.parent {
		if c := s.ownColumn(name); c != nil {
			return c
		}
	}
	return nil
}

func (s *scope) ownColumn(name string) (found *column) {
	for _, item := range s.items {
		if c := item.find(name); c != nil && found != nil {
			fail(pg.AmbiguousColumn, "column reference %q is ambiguous", name)
		} else if c != nil {
			found = c
		}
	}
	return found
}

// resolveQualifier returns the table that path, the qualifier of a column reference, refers to.
func (b *binder) resolveQualifier(path []string) *table {
	if t := b.scope.table("", path[0]); t != nil {
		for _, relationship := range path[1:] {
			t = b.followPath(t, relationship)
		}
		return t
	}
	if len(path) > 2 {
		failUnsupported("a database name before a column name")
	}
	if len(path) == 2 {
		if t := b.scope.table(path[0], path[1]); t != nil {
			return t
		}
	}
	var names []string
	for _, item := range b.scope.items {
		names = append(names, mapSlice(item.namedTables(), func(t *table) string { return t.name })...)
	}
	name := strings.Join(path, ".")
	fail(pg.UndefinedTable, "missing FROM-clause entry for table %q%s", name, suggest.DidYouMean(name, names))
	return nil
}

func isStar(ref *ast.ColumnRef) bool {
	return ref != nil && ref.Fields[len(ref.Fields)-1].GetAStar() != nil
}

// expandStar lists the columns of * or t.*. In a definition, hidden columns are retained at their
// positions.
func (b *binder) expandStar(ref *ast.ColumnRef) (columns []*column) {
	b.setErrorPosition(ref.Location)
	tables := b.scope.items
	if len(ref.Fields) > 1 {
		tables = []*table{b.resolveQualifier(stringValues(ref.Fields[:len(ref.Fields)-1]))}
	} else if len(tables) == 0 {
		fail(pg.Syntax, "SELECT * with no tables specified is not valid")
	}
	for _, t := range tables {
		columns = append(columns, b.accessibleColumns(t)...)
	}
	return columns
}

func (b *binder) accessibleColumns(t *table) []*column {
	if b.inView {
		return t.columns
	}
	return t.visible()
}

func (b *binder) columnRef(ref *ast.ColumnRef) expr {
	b.setErrorPosition(ref.Location)
	if isStar(ref) {
		return b.wholeRow(b.expandStar(ref))
	}
	path := stringValues(ref.Fields)
	name := path[len(path)-1]
	if len(path) > 1 {
		return b.referenceColumn(b.resolveQualifier(path[:len(path)-1]).mustFind(name))
	}
	if c := b.scope.column(name); c != nil {
		return b.referenceColumn(c)
	}
	t := b.scope.table("", name)
	if t == nil {
		all := &table{}
		for _, item := range b.scope.items {
			all.columns = append(all.columns, item.columns...)
		}
		all.mustFind(name)
	}
	if t.scalar {
		return b.referenceColumn(t.columns[0])
	}
	return b.wholeRow(b.accessibleColumns(t))
}

func (b *binder) wholeRow(columns []*column) expr {
	row := newRecord(mapSlice(columns, b.referenceColumn))
	if row.fieldNames = columnNames(columns); slices.ContainsFunc(columns, func(c *column) bool { return !c.nullExtended }) {
		return row
	}
	key := slices.IndexFunc(columns, func(c *column) bool { return c.key })
	if key < 0 {
		fail(pg.NotSupported, "a whole row that an outer join may leave out needs a key; name its columns instead")
	}
	row.notNullSQL = row.fields[key].sql + " is not null"
	row.sql = row.ifPresent(row).sql
	return row
}

// referenceColumn returns the value of c, and records that it is used.
func (b *binder) referenceColumn(c *column) expr {
	c.mentioned = true
	b.addDependency(c)
	if !b.inView && (c.forbidden != nil || (b.hasHiddenColumns && c.isHidden(map[*column]bool{}))) {
		c.markNeeded()
	}
	e := expr{sql: c.sql, typ: c.typ, textSQL: c.textSQL, quotient: c.quotient, collation: c.collation, column: c}
	if l := c.level; l != nil && l.fromComplete && l.clause == "" && !l.inAggregate {
		l.referenced = append(l.referenced, c)
	}
	if c.level != nil && c.level.grouped {
		e.textSQL = "" // grouping is by value, not by source text
	}
	return e
}

func (b *binder) addDependency(c *column) {
	if b.collectedDeps == nil {
		c.markNeeded()
	} else {
		*b.collectedDeps = append(*b.collectedDeps, c)
	}
}
