package translate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// A shapeLocation identifies the block of a plan that a shape describes.
type shapeLocation struct {
	shape   *match.Shape
	block   *block
	from    string // the shape's FROM, with scan markers
	bounded map[string]*column
}

// Shape returns the shape of the plan's result, or nil if it has none.
func (p *Plan) Shape() *match.Shape {
	if shapes := p.Shapes(); len(shapes) > 0 && shapes[0].IsTopLevel && shapes[0].Join == "" {
		return shapes[0]
	}
	return nil
}

// Shapes returns the shape of each SELECT in the plan, outermost first. A join has an additional
// shape for each table that could be replaced on its own.
func (p *Plan) Shapes() []*match.Shape {
	const maxBlocks = 64
	if p.locations == nil {
		p.locations = []shapeLocation{}
		for _, k := range slices.Backward(p.blocks[max(0, len(p.blocks)-maxBlocks):]) {
			p.addShapes(k)
		}
	}
	return mapSlice(p.locations, func(location shapeLocation) *match.Shape { return location.shape })
}

func (p *Plan) addShapes(k *block) {
	usesRandom := p.Volatile && strings.Contains(k.renderedSQL, "random")
	if k.from == "" || k.renderedSQL == "" || len(k.renderedSQL) > maxShapeSQLBytes || usesRandom || !strings.Contains(p.sql, k.renderedSQL) {
		return
	}
	f := k.flatten()
	p.addShape(k, f, "")
	for _, t := range f.leaves {
		if ownScope, join := f.isolateTable(t); ownScope != nil {
			p.addShape(k, ownScope, join)
		}
	}
}

func (p *Plan) addShape(k *block, f *flatBlock, join string) {
	rename := newAliasRenamer(f.from)
	if rename == nil {
		return
	}
	write := func(sql string) string { return rename(f.expand(sql)) }
	location := shapeLocation{block: k, from: rename(f.from), bounded: map[string]*column{}}
	s := &match.Shape{
		From: p.replaceScanMarkers(location.from, func(u *tableScan) string { return quoteName(u.table.Name) }), Join: rename(join),
		Where:   mapSlice(f.where, func(c match.Condition) match.Condition { return rewriteCondition(c, rename) }),
		Periods: rewritePeriods(f.periods, rename), IsTopLevel: k.selection == p.result,
		Having: write(k.having), Order: mapSlice(k.order, write), Limit: k.limit,
	}
	if f.table != nil {
		s.Dataset = f.table.Name
	}
	k.setShapeGroups(s, write)
	k.setShapeColumns(s, write)
	for _, a := range k.level.calls {
		a.SQL, a.Argument, a.Filter = write(a.SQL), write(a.Argument), write(a.Filter)
		a.Case = match.Case{When: write(a.Case.When), Then: write(a.Case.Then), Else: a.Case.Else}
		s.Aggregates = append(s.Aggregates, a)
	}
	// A subquery's own aggregates could be confused with the block's.
	nested := hasSubquery(s.Having+s.Distinct+s.Limit+strings.Join(s.Order, "")+strings.Join(s.Groups, "")) ||
		slices.ContainsFunc(s.Columns, func(c match.Column) bool { return hasSubquery(c.SQL) })
	if f.tooLong || (nested && s.Grouped) {
		return
	}
	switch {
	case nested || slices.ContainsFunc(s.Where, func(c match.Condition) bool { return hasSubquery(c.SQL) }):
		s.NotReusableReason = "a subquery"
	case k.level.windowCount > 0:
		s.NotReusableReason = "a window function"
	case k.level.setFunctionCount > 0:
		s.NotReusableReason = "a function that returns a set"
	}
	for of, c := range f.boundedColumns {
		location.bounded[rename(of)] = c
	}
	location.shape = s
	p.locations = append(p.locations, location)
}

// setShapeGroups copies the block's grouping to s. DISTINCT over unaggregated rows is a GROUP BY.
func (k *block) setShapeGroups(s *match.Shape, write func(string) string) {
	if k.distinct == "distinct " && !k.isAggregated() && k.level.windowCount+k.level.setFunctionCount == 0 {
		s.Grouped, s.Groups = true, mapSlice(k.outputs, func(out *column) string { return write(nonPositionalSQL(out)) })
		return
	}
	s.Grouped, s.Groups, s.Distinct = k.isAggregated(), mapSlice(k.groups.keys, write), write(k.distinct)
	if k.groups.sets {
		s.Sets = write(strings.Join(k.groups.terms, ", "))
	}
}

// setShapeColumns copies the block's outputs to s. An unused output becomes NULL, so that cached
// rows need not contain it.
func (k *block) setShapeColumns(s *match.Shape, write func(string) string) {
	for _, out := range k.outputs {
		c := match.Column{SQL: write(out.outputSQL()), Inexact: s.IsTopLevel && out.typ.Approximate}
		if s.Grouped && !out.aggregate && !GroupsExactly(out.typ) {
			c.Inexact = true
		}
		if !out.needed && out.textSQL == "" && len(s.Order) == 0 && s.Distinct == "" && !slices.Contains(k.groups.keys, nonPositionalSQL(out)) {
			c.SQL = cast("null", duckType(out.typ))
		}
		s.Columns = append(s.Columns, c)
	}
}

// GroupsExactly reports whether values of type t that fall in the same group are identical.
func GroupsExactly(t pg.Type) bool {
	variablePadding := t.Kind == pg.Char && t.Precision == 0
	return !t.Approximate && !variablePadding && t.Kind != pg.Float4 && t.Kind != pg.Float8 && t.Kind != pg.Interval
}

// DecodeResultSQL returns a select list that converts the plan's result, cached as text in columns
// c1, c2 and so on, into the relation that its shape describes.
func (p *Plan) DecodeResultSQL() string {
	items := make([]string, len(p.result.outputs))
	for i, out := range p.result.outputs {
		value := outputName(i)
		switch {
		case out.textSQL != "":
		case out.typ.Approximate:
			value = fromOutputText(value, pg.Type{Kind: pg.Float8, Array: out.typ.Array}).sql
		default:
			value = fromOutputText(value, out.typ).sql
		}
		items[i] = value + " as " + outputName(i)
	}
	return strings.Join(items, ", ")
}

// Substitute applies a rewrite of one of the plan's shapes, so that the plan reads cached rows.
// relation is valid after FROM, and names its columns c1, c2 and so on. Reads then lists only what
// is still read, restricted to the remainder if there is one. Substitute returns false, and does
// nothing, if an earlier call has replaced that part of the plan.
func (p *Plan) Substitute(rewrite *match.Rewrite, relation string) bool {
	i := slices.IndexFunc(p.locations, func(location shapeLocation) bool { return location.shape == rewrite.Query() })
	if i < 0 || !p.HasShape(rewrite.Query()) {
		return false
	}
	location := p.locations[i]
	if r := rewrite.Remainder; r != nil && location.bounded[r.Of] != nil {
		restriction{location.bounded[r.Of], r.Filter}.push()
	}
	p.sql = strings.ReplaceAll(p.sql, location.block.renderedSQL, rewrite.SQL(relation, location.from))
	p.collectReads()
	return true
}

// HasShape reports whether shape is still part of the plan.
func (p *Plan) HasShape(shape *match.Shape) bool {
	return slices.ContainsFunc(p.locations, func(location shapeLocation) bool {
		return location.shape == shape && strings.Contains(p.sql, location.block.renderedSQL)
	})
}

// replaceScanMarkers replaces each scan marker in sql with the result of render.
func (p *Plan) replaceScanMarkers(sql string, render func(*tableScan) string) string {
	pieces := strings.Split(sql, scanMarker)
	for i := 1; i < len(pieces); i += 2 {
		index, _ := strconv.Atoi(pieces[i])
		pieces[i] = render(p.scans[index])
	}
	return strings.Join(pieces, "")
}

// DecodeStoredSQL returns a select list that converts those of the plan's columns that are in
// stored, a cache's schema, into columns of the relation that its shape describes.
func (p *Plan) DecodeStoredSQL(stored parts.Schema) string {
	var items []string
	for i, out := range p.result.outputs {
		column, ok := stored.Find(out.name)
		if !ok {
			continue
		}
		value := quoteName(out.name)
		if column.Type.Kind != parts.Text {
			value = cast(value, duckType(out.typ))
		} else if out.textSQL == "" {
			value = fromOutputText(value, out.typ).sql
		}
		items = append(items, value+" as "+outputName(i))
	}
	return strings.Join(items, ", ")
}
