package translate

import (
	"maps"
	"slices"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/query/pg"
)

// measure translates measure(x). A measure that is derivable from the cube's measures is computed
// from the cube's own rows. Any other makes the whole query read the detail rows.
func (b *binder) measure(node *ast.FuncCall) expr {
	if len(node.Args) != 1 || node.Args[0].GetColumnRef() == nil || node.Over != nil || node.AggDistinct || node.AggFilter != nil || node.AggOrder != nil {
		fail(pg.Syntax, "measure() takes the name of a cube's measure, and nothing else")
	}
	path := stringValues(node.Args[0].GetColumnRef().Fields)
	name, l := path[len(path)-1], b.scope.level
	cube := b.findCubeByMeasure(path)
	definition := parseExpression(cube.dataset.Cube.Measures[name])
	before := l.aggregateCount
	defer func() { l.measureCount += l.aggregateCount - before }()
	if cube.detail != nil {
		value := b.detailMeasure(cube, definition)
		if l.aggregateCount == before {
			failNotAggregate(cube.dataset, name)
		}
		return value
	}
	if value, ok := b.rollUpMeasure(cube, name); ok {
		return value
	}
	l.inAggregate = true
	value := b.referenceColumn(cube.find(name))
	l.inAggregate, l.aggregateCount, l.needsDetail = false, l.aggregateCount+1, true
	return expr{sql: value.sql, typ: value.typ}
}

func (b *binder) findCubeByMeasure(path []string) (found *table) {
	name, measures := path[len(path)-1], []string(nil)
	for _, item := range b.scope.items {
		for _, t := range item.namedTables() {
			if t.dataset == nil || t.dataset.Cube == nil || (len(path) > 1 && t.name != path[len(path)-2]) {
				continue
			}
			measures = slices.AppendSeq(measures, maps.Keys(t.dataset.Cube.Measures))
			if t.dataset.Cube.Measures[name] != "" && found != nil {
				fail(pg.AmbiguousColumn, "measure %q is ambiguous", name)
			} else if t.dataset.Cube.Measures[name] != "" {
				found = t
			}
		}
	}
	if found == nil {
		slices.Sort(measures)
		fail(pg.UndefinedColumn, "no cube in FROM has a measure %q%s", name, suggest.DidYouMean(name, measures))
	}
	if slices.Contains(found.dataset.Hide, name) {
		fail(pg.Denied, "permission denied for column %q of %s", name, found.dataset.Name)
	}
	return found
}

func (b *binder) detailMeasure(cube *table, definition *ast.Node) (value expr) {
	l := b.scope.level
	if cube.columns[0].nullExtended {
		l.measureFilter = cube.detail.present.sql
		cube.detail.present.markNeeded()
	}
	b.bindDefinition(func() {
		b.scope.items = []*table{cube.detail.rows}
		value = b.expr(definition)
	})
	l.measureFilter = ""
	return value
}

func (b *binder) checkMeasures() {
	if l := b.scope.level; l.readsDetail && l.aggregateCount > l.measureCount {
		fail(pg.NotSupported, "a measure that needs the detail rows cannot be combined with other aggregates; define those as measures too")
	}
}
