package translate

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/query/pg"
)

const toManyReason = "does not join on a key and so can match many rows"

// followRelationship returns the target table of the relationship name, and its join condition.
func (b *binder) followRelationship(from *table, name string) (to *table, on string) {
	var relationships map[string][]Step
	if from.dataset != nil {
		relationships = from.dataset.Relationships
	}
	if relationships[name] == nil {
		fail(pg.UndefinedTable, "%q has no relationship %q%s", from.name, name, suggest.DidYouMean(name, slices.Sorted(maps.Keys(relationships))))
	}
	collect, l := b.collectedDeps, b.scope.level
	clause := l.clause
	b.collectedDeps, l.clause = nil, "JOIN"
	defer func() { b.collectedDeps, l.clause = collect, clause }()
	var sql string
	var toMany bool
	for i, step := range relationships[name] {
		to = b.dataset("", step.Name, false)
		toMany = toMany || !step.joinsOn(to.dataset.Key)
		conditions := strings.Join(mapSlice(step.On, func(pair [2]string) string {
			return b.compare("=", b.referenceColumn(from.mustFind(pair[0])), b.referenceColumn(to.mustFind(pair[1]))).sql
		}), " and ")
		if from = to; i == 0 {
			sql, on = to.sql, conditions
		} else {
			sql = "(" + sql + " join " + to.sql + " on " + conditions + ")"
		}
	}
	to.sql, to.schema, to.name, to.directScan, to.toMany = sql, "", name, nil, toMany
	return to, on
}

// joinsOn reports whether the step matches every column of key, and so at most one row.
func (s Step) joinsOn(key []string) bool {
	joinColumns := mapSlice(s.On, func(pair [2]string) string { return pair[1] })
	return len(key) > 0 && !slices.ContainsFunc(key, func(name string) bool { return !slices.Contains(joinColumns, name) })
}

// followPath joins the target of a relationship used in a column reference, once per query.
func (b *binder) followPath(from *table, name string) *table {
	if to := from.followed[name]; to != nil {
		return to
	}
	if len(from.columns) == 0 || !from.columns[0].level.fromComplete {
		fail(pg.NotSupported, "relationship %q cannot be followed inside FROM; join %s.%s instead", name, from.name, name)
	}
	owner := from.columns[0].level
	to, on := b.followRelationship(from, name)
	for _, c := range to.columns {
		c.level, c.nullExtended = owner, true
	}
	owner.joins += " left join " + to.sql + " on " + on
	if to.path = cmp.Or(from.path, from.name) + "." + name; to.toMany && owner.toMany == "" {
		owner.toMany = to.path
	}
	if from.followed == nil {
		from.followed = map[string]*table{}
	}
	from.followed[name] = to
	return to
}

// cube translates the query for a cube's rows, and fails if its measures could not be rolled up
// from them.
func (b *binder) cube(dataset *Table) (t *table) {
	b.bindDefinition(func() {
		partials := dataset.Cube.partialAggregates()
		s := b.queryWithDefaultCollation(withPartialAggregates(must(Parse(dataset.SQL)).checkedQuery(), partials))
		if s.toMany != "" {
			fail(pg.NotSupported, "cube %s would count rows more than once, since %s %s; build the cube on a view or on the link dataset", dataset.Name, s.toMany, toManyReason)
		}
		for _, out := range s.outputs {
			if dataset.Cube.Measures[out.name] != "" && !out.aggregate {
				failNotAggregate(dataset, out.name)
			}
		}
		t = b.deriveTable(s, "")
		t.dropInexact(partials)
	})
	return t
}

func failNotAggregate(cube *Table, measure string) {
	fail(pg.Grouping, "measure %q of %s is not an aggregate; put each of its columns inside one, such as sum()", measure, cube.Name)
}

// A detail is the unaggregated input rows of a cube.
type detail struct {
	rows    *table
	present *column // NULL where an outer join found no row
}

// detailTable reads a cube as its detail rows, each with its dimensions.
func (b *binder) detailTable(dataset *Table) *table {
	cube := dataset.Cube
	names := slices.Sorted(maps.Keys(cube.Dimensions))
	dimensions := mapSlice(names, func(name string) string { return "(" + cube.Dimensions[name] + "\n) as " + quoteName(name) + ", " })
	t := b.view("select " + strings.Join(dimensions, "") + "true, * from " + cube.From)
	inner := t.columns[len(names):]
	innerNames := columnNames(inner)
	for _, c := range inner {
		c.name = "" // the cube's access rule refers to the cube's columns
	}
	for _, name := range slices.Sorted(maps.Keys(cube.Measures)) {
		measure := &column{name: name, expr: null(text)}
		measure.forbid(pg.Errorf(pg.NotSupported, "write measure(%s): another measure needs the detail rows, so the aggregated rows of %s are not read", name, dataset.Name))
		t.columns = append(t.columns, measure)
	}
	t = b.applyAccessRules(t, dataset)
	b.assignLevel(t)
	end := len(names) + len(inner)
	inner = t.columns[len(names):end]
	for i, c := range inner {
		c.name = innerNames[i]
	}
	from := must(Parse("select from " + cube.From)).checkedQuery().FromClause[0].GetRangeVar()
	t.detail = &detail{present: inner[0], rows: &table{name: from.GetRelname(), columns: inner[1:]}}
	t.columns, t.directScan = slices.Concat(t.columns[:len(names)], t.columns[end:]), nil
	return t
}
