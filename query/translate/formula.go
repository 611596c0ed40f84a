package translate

import (
	"cmp"
	"maps"
	"slices"

	"github.com/maypok86/otter/v2"
	ast "github.com/pganalyze/pg_query_go/v6"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/larder-cache/larder/query/match"
)

// A formula is a measure's definition, split into aggregate calls and the expression over them. The
// arguments stay in PostgreSQL syntax, so that a cached cube can serve queries while its source is
// down.
type formula struct {
	definition *ast.Node
	nodes      []*ast.FuncCall
	calls      []match.Aggregate
	nested     bool // it has a subquery or a window function

	partials []partialAggregate
}

var formulaCache = otter.Must(&otter.Options[string, *formula]{MaximumSize: 10_000})

func parseFormula(definition string) *formula {
	f, ok := formulaCache.GetIfPresent(definition)
	if !ok {
		f = &formula{definition: parseExpression(definition)}
		f.collectAggregates(f.definition.ProtoReflect())
		f.partials = f.findPartialAggregates()
		formulaCache.Set(definition, f)
	}
	return f
}

func (f *formula) collectAggregates(message protoreflect.Message) {
	switch node := message.Interface().(type) {
	case *ast.SubLink, *ast.WindowDef, *ast.ColumnRef, *ast.GroupingFunc:
		f.nested = true
	case *ast.FuncCall:
		if name := builtInName(node.Funcname); aggregates[name] != nil && node.Over == nil {
			call := match.Aggregate{Function: name, Argument: deparse(node.Args...), Distinct: node.AggDistinct}
			if node.AggFilter != nil {
				call.Filter = deparse(node.AggFilter)
			}
			f.nodes, f.calls = append(f.nodes, node), append(f.calls, call)
			return
		}
	}
	visitChildren(message, f.collectAggregates)
}

// deparse returns the canonical SQL text of nodes, regardless of their original spelling.
func deparse(nodes ...*ast.Node) string {
	tree := must(ast.Parse("select"))
	tree.Stmts[0].Stmt.GetSelectStmt().TargetList = mapSlice(nodes, func(n *ast.Node) *ast.Node { return ast.MakeResTargetNodeWithVal(n, 0) })
	return must(ast.Deparse(tree))
}

func (f *formula) isAggregate() bool {
	return len(f.nodes) == 1 && f.nodes[0] == f.definition.GetFuncCall()
}

// storedMeasuresShape returns the shape of a cube's rows: the measures that are single aggregates
// and visible to the user, and the partial aggregates. Each column's SQL is its name.
func storedMeasuresShape(cube *Table) *match.Shape {
	stored := &match.Shape{Grouped: true}
	addColumn := func(call match.Aggregate) {
		stored.Columns, stored.Aggregates = append(stored.Columns, match.Column{SQL: call.SQL}), append(stored.Aggregates, call)
	}
	for _, name := range slices.Sorted(maps.Keys(cube.Cube.Measures)) {
		if f := parseFormula(cube.Cube.Measures[name]); f.isAggregate() && !slices.Contains(cube.Hide, name) {
			call := f.calls[0]
			call.SQL = name
			addColumn(call)
		}
	}
	for _, i := range cube.Cube.partialAggregates() {
		addColumn(i.Aggregate)
	}
	return stored
}

// rollUpMeasure computes a measure from the cube's own rows, if each of its aggregates is derivable
// from them.
func (b *binder) rollUpMeasure(cube *table, name string) (value expr, ok bool) {
	f, stored, l := parseFormula(cube.dataset.Cube.Measures[name]), storedMeasuresShape(cube.dataset), b.scope.level
	type merge struct {
		column   *column
		function string
	}
	merges := make([][]merge, len(f.calls))
	for i, call := range f.calls {
		for _, required := range decomposeAggregate(call) {
			index, function := stored.RollUp(required)
			if index < 0 || f.nested {
				return value, false
			}
			c := cmp.Or(cube.partials[stored.Columns[index].SQL], cube.find(stored.Columns[index].SQL))
			// An expression over a sum of inexact numbers would amplify its rounding error.
			if c == nil || (function == "sum" && !hasExactSum(c.typ) && (!f.isAggregate() || call.Function == "avg")) {
				return value, false
			}
			merges[i] = append(merges[i], merge{c, function})
		}
	}
	l.rolledUpCalls = map[*ast.FuncCall]expr{}
	for i, node := range f.nodes {
		values := mapSlice(merges[i], func(m merge) expr { return b.mergeColumn(m.column, m.function) })
		switch f.calls[i].Function {
		case "avg":
			l.rolledUpCalls[node] = b.mean(values[0], values[1])
		case "count":
			l.rolledUpCalls[node] = fillTemplate("coalesce($1, 0)", bigint, values[0])
		default:
			l.rolledUpCalls[node] = values[0]
		}
	}
	b.bindDefinition(func() { value = b.expr(f.definition) })
	l.rolledUpCalls = nil
	return value, len(f.nodes) > 0
}

// mergeColumn aggregates the measure column c with function, preserving its type.
func (b *binder) mergeColumn(c *column, function string) expr {
	l := b.scope.level
	l.inAggregate = true
	value := b.referenceColumn(c)
	l.inAggregate, l.aggregateCount = false, l.aggregateCount+1
	return b.cast(aggregates[function](&aggregation{binder: b, name: function, args: []expr{value}}), value.typ).withCollation(value.collation)
}
