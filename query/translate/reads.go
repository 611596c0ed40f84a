package translate

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// scanMarker delimits the index of a tableScan in translated SQL. No query can contain it.
const scanMarker = "\x00"

// A tableScan is one reference in a query to stored or live rows.
type tableScan struct {
	table   *Table
	columns []*column // as in table.Schema
	filters []parts.Filter
	// sourceFilters are the filters that only a source can evaluate.
	sourceFilters []parts.Filter
	limit         int64
	fenced        bool // DuckDB pushes no filter down to it
	reachable     bool
	readIndex     int
}

// A filterSink pushes a filter on a column down to the scan that produces the column.
type filterSink func(parts.Filter)

// scanTable builds the FROM item that scans the rows of dataset.
func (b *binder) scanTable(dataset *Table) *table {
	u, alias := &tableScan{table: dataset}, b.newName("t")
	for _, stored := range dataset.Schema {
		sql, t := alias+"."+quoteName(stored.Name), pg.FromStored(stored.Type)
		value := expr{sql: sql, typ: t}
		if stored.Type.Kind == parts.Text {
			value = fromOutputText(sql, t)
		}
		sink := func(filter parts.Filter) {
			if !filter.UsesCollation() {
				u.filters = append(u.filters, onColumn(filter, stored.Name))
			} else if dataset.IsLive {
				u.sourceFilters = append(u.sourceFilters, onColumn(filter, stored.Name))
			}
		}
		u.columns = append(u.columns, &column{expr: value, name: stored.Name, sinks: []filterSink{sink}})
	}
	b.assignCollations(u)
	sql := scanMarker + strconv.Itoa(len(b.plan.scans)) + scanMarker + " as " + alias
	b.plan.scans = append(b.plan.scans, u)
	return &table{sql: sql, alias: alias, scanned: dataset, columns: u.columns, directScan: u}
}

// render returns the SQL for the scan's rows. Columns that only unneeded outputs reference are not
// read.
func (u *tableScan) render(relation string) string {
	if u.fenced && len(u.filters) > 0 {
		relation = "(select * from " + relation + " where " + engine.FilterSQL(parts.And(u.filters...), u.table.Schema) + ")"
	}
	if !slices.ContainsFunc(u.columns, func(c *column) bool { return c.mentioned && !c.needed }) {
		return relation
	}
	var items []string
	for i, c := range u.columns {
		switch stored := u.table.Schema[i]; {
		case c.needed:
			items = append(items, quoteName(stored.Name))
		case c.mentioned:
			items = append(items, cast("null", duckType(pg.FromStored(parts.Type{
				Kind: stored.Type.Kind, Precision: stored.Type.Precision, Scale: stored.Type.Scale,
			})))+" as "+quoteName(stored.Name))
		}
	}
	return "(select " + strings.Join(items, ", ") + " from " + relation + ")"
}

// collectReads merges the scans of each table into one Read, so that all see the same version.
func (p *Plan) collectReads() {
	p.Reads = nil
	for _, u := range p.scans {
		u.reachable = false
	}
	var reachable []*tableScan // the others were translated and then eliminated
	for i, pieces := 1, strings.Split(p.sql, scanMarker); i < len(pieces); i += 2 {
		index, _ := strconv.Atoi(pieces[i])
		if u := p.scans[index]; !u.reachable {
			u.reachable, reachable = true, append(reachable, u)
		}
	}
	for _, u := range reachable {
		filter := parts.And(slices.Concat(u.filters, u.sourceFilters)...)
		u.readIndex = slices.IndexFunc(p.Reads, func(r Read) bool { return r.Table.Name == u.table.Name })
		if u.readIndex < 0 {
			u.readIndex = len(p.Reads)
			p.Reads = append(p.Reads, Read{Table: u.table, Filter: filter, Limit: u.limit})
		} else if r := &p.Reads[u.readIndex]; filter.IsZero() || r.Filter.IsZero() {
			r.Filter, r.Limit = parts.Filter{}, 0
		} else {
			r.Filter, r.Limit = parts.Or(r.Filter, filter), 0
		}
	}
	for i := range p.Reads {
		r := &p.Reads[i]
		filtered := r.Filter.Columns()
		for columnIndex, stored := range r.Table.Schema {
			needs := func(u *tableScan) bool { return u.readIndex == i && u.columns[columnIndex].needed }
			if slices.ContainsFunc(reachable, needs) || slices.Contains(filtered, stored.Name) {
				r.Columns = append(r.Columns, stored.Name)
			}
		}
		if len(r.Columns) == 0 && len(r.Table.Schema) > 0 {
			cheapest := slices.MinFunc(r.Table.Schema, func(a, b parts.Column) int { return cmp.Compare(readCost(a), readCost(b)) })
			r.Columns = []string{cheapest.Name}
		}
	}
}

// readCost ranks the columns that could be read only to count rows.
func readCost(c parts.Column) int {
	switch c.Type.Kind {
	case parts.Bool, parts.Int32, parts.Int64:
		return 0
	case parts.Text, parts.Binary, parts.Decimal:
		return 2
	default:
		return 1
	}
}

// A restriction is a filter on one column that a condition implies.
type restriction struct {
	column *column
	filter parts.Filter
}

const maxPushedValues = 1000

// isFilterable reports whether every source and tier compares values of t as a query does.
func isFilterable(t pg.Type) bool {
	switch t.Kind {
	case pg.Int2, pg.Int4, pg.Int8, pg.Date, pg.Timestamp, pg.TimestampTZ, pg.UUID, pg.Bool, pg.Text, pg.Varchar:
		return !t.Array
	case pg.Numeric:
		return !t.Array && !t.Approximate
	case pg.Char:
		return !t.Array && t.Precision > 0
	}
	return false
}

// addRestriction records that condition compares subject with constants of the same type.
func addRestriction(condition, subject expr, op parts.Op, values ...expr) expr {
	if subject.keyOf != nil {
		return addEquivalence(condition, subject, op, values)
	}
	ordered := subject.typ.Kind.IsNumber() || subject.typ.Kind.IsDateOrTimestamp()
	if !isFilterable(subject.typ) || len(values) > maxPushedValues || (op != parts.OpIn && !ordered) {
		return condition
	}
	filter := parts.Filter{Op: op}
	for _, value := range values {
		text, ok := convertLossless(value, subject.typ)
		if !ok {
			return condition
		}
		filter.Values = append(filter.Values, text)
	}
	condition.bound = &match.Bound{Of: subject.sql, Kind: subject.typ.Kind, Op: op, Values: filter.Values}
	if subject.column != nil {
		condition.implies, condition.impliesExactly = []restriction{{subject.column, filter}}, true
	}
	return condition
}

// push pushes r down to the scans that produce its column, and reports whether there were any.
func (r restriction) push() bool {
	if r.column.nullExtended && r.filter.Op == parts.OpNull {
		return false
	}
	for _, sink := range r.column.sinks {
		sink(r.filter)
	}
	return len(r.column.sinks) > 0
}

func onColumn(filter parts.Filter, name string) parts.Filter {
	if len(filter.Operands) == 0 {
		filter.Column = name
	}
	filter.Operands = mapSlice(filter.Operands, func(operand parts.Filter) parts.Filter { return onColumn(operand, name) })
	return filter
}

// pushDown pushes the filters that condition implies down to the scans of tables. It reports
// whether those scans then select exactly the condition's rows.
func pushDown(condition expr, tables ...*table) bool {
	containsColumn := func(c *column) bool {
		var has func(t *table) bool
		has = func(t *table) bool { return slices.Contains(t.columns, c) || slices.ContainsFunc(t.members, has) }
		return slices.ContainsFunc(tables, has)
	}
	for _, pair := range condition.equalColumns {
		for i, to := range pair {
			if from := pair[1-i]; containsColumn(to) && from.level == to.level {
				propagateFilters(from, to)
			}
		}
	}
	exact := condition.impliesExactly
	for _, r := range condition.implies {
		exact = containsColumn(r.column) && r.push() && exact
	}
	return exact
}

// propagateFilters applies the filters on the column from also to the equi-joined column to.
func propagateFilters(from, to *column) {
	target := &column{sinks: to.sinks}
	from.sinks = append(slices.Clip(from.sinks), func(filter parts.Filter) {
		if isInexact(from.expr) && filter.Op != parts.OpEquivalent {
			return // equal values can have other bytes
		}
		propagated := parts.Filter{Op: filter.Op}
		for _, value := range filter.Values {
			if text, ok := convertLossless(expr{typ: from.typ, constant: true, text: value}, to.typ); ok {
				propagated.Values = append(propagated.Values, text)
			}
		}
		if len(propagated.Values) > 0 && len(propagated.Values) == len(filter.Values) {
			restriction{target, propagated}.push()
		}
	})
}

// canPropagateFilters reports whether a filter on one of two equal columns means the same on the
// other.
func canPropagateFilters(l, r expr) bool {
	isFilterableColumn := func(e expr) bool { return hasOwnEquality(e) && isFilterable(e.typ) && e.typ.Kind != pg.Char }
	return isFilterableColumn(l) && isFilterableColumn(r) && haveSameEquality(l, r) && (l.typ.Kind == r.typ.Kind || (l.typ.Kind.IsInteger() && r.typ.Kind.IsInteger()))
}
