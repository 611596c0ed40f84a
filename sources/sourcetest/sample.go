package sourcetest

import (
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/testenv"
)

const sampleRows = 60

// valuePools holds values that every source can store, in ascending order for each column, so that
// comparing two values is comparing their indexes. Text is unordered.
var valuePools = []struct {
	parts.Column
	values []string
}{
	{newColumn("n", parts.Int64), []string{"-9223372036854775808", "-1", "0", "9007199254740992", "9007199254740993", "9223372036854775807"}},
	{parts.Column{Name: "total", Type: parts.Type{Kind: parts.Decimal, Precision: 12, Scale: 2}}, []string{"-9999999999.99", "-0.01", "0.00", "0.10", "2.00", "10.50"}},
	{newColumn("ratio", parts.Float64), []string{"-1.5", "0", "0.3", "0.30000000000000004", "2", "1e+300"}},
	{newColumn("flag", parts.Bool), []string{"false", "true"}},
	{newColumn("day", parts.Date), []string{"1582-10-10", "1969-12-31", "2024-02-29", "2024-03-01", "9999-12-31"}},
	{newColumn("wall", parts.Timestamp), []string{"1969-12-31 23:59:59.999999", "2026-03-29 02:30:00", "2026-03-29 10:00:00.0001", "2026-03-29 10:00:00.0009"}},
	{newColumn("at", parts.TimestampTZ), []string{
		"2025-12-31 22:59:59.999999+00", "2025-12-31 23:00:00+00", "2026-10-25 00:30:00+00", "2026-10-25 01:30:00+00", "2026-10-25 22:59:59.5+00",
	}},
	{newColumn("word", parts.Text), []string{"", "007", "A", "a", "a ", "a\nb", `it's "\%_`, "á", "😀"}},
	{newColumn("bytes", parts.Binary), []string{`\x`, `\x00`, `\x0000`, `\x275c`, `\xff`}},
}

func newColumn(name string, kind parts.Kind) parts.Column {
	return parts.Column{Name: name, Type: parts.Type{Kind: kind}}
}

// buildSampleTable returns a table with each value of each pool, and NULL, in rows numbered from 0.
func buildSampleTable() Table {
	table := buildIDTable("sample", sampleRows)
	random := rand.New(rand.NewPCG(1, 1))
	for _, pool := range valuePools {
		table.Schema = append(table.Schema, pool.Column)
		values := append(slices.Clone(pool.values), testenv.Null)
		for i, index := range random.Perm(sampleRows) {
			table.Rows[i] = append(table.Rows[i], values[index%len(values)])
		}
	}
	return table
}

// buildIDTable returns a table with the single column id and rowCount rows.
func buildIDTable(name string, rowCount int) Table {
	table := Table{Name: name, Schema: parts.Schema{newColumn("id", parts.Int64)}}
	for i := range rowCount {
		table.Rows = append(table.Rows, []string{strconv.Itoa(i)})
	}
	return table
}

// filterIDs returns the ids of the sample rows that satisfy predicate.
func (s suite) filterIDs(predicate func(row []string) bool) (ids [][]string) {
	for _, row := range s.sample.Rows {
		if predicate(row) {
			ids = append(ids, row[:1])
		}
	}
	return ids
}

func findPool(name string) (index int, values []string) {
	for i, pool := range valuePools {
		if pool.Name == name {
			return i + 1, pool.values
		}
	}
	panic("no pool " + name)
}

// evaluateFilter reports whether f selects row, a row of the sample.
func evaluateFilter(f parts.Filter, row []string) bool {
	switch f.Op {
	case parts.OpAnd:
		return !slices.ContainsFunc(f.Operands, func(operand parts.Filter) bool { return !evaluateFilter(operand, row) })
	case parts.OpOr:
		return slices.ContainsFunc(f.Operands, func(operand parts.Filter) bool { return evaluateFilter(operand, row) })
	case parts.OpNot:
		return !evaluateFilter(f.Operands[0], row)
	}
	index, pool := findPool(f.Column)
	value := row[index]
	switch {
	case f.Op == parts.OpNull || value == testenv.Null:
		return f.Op == parts.OpNull && value == testenv.Null
	case f.Op == parts.OpIn:
		return slices.Contains(f.Values, value)
	}
	order := slices.Index(pool, value) - slices.Index(pool, f.Values[0])
	return map[parts.Op]bool{parts.OpLess: order < 0, parts.OpLessOrEqual: order <= 0, parts.OpGreater: order > 0, parts.OpGreaterOrEqual: order >= 0}[f.Op]
}

// randomFilter returns a filter on the column of valuePools[pool], and possibly on others.
func randomFilter(random *rand.Rand, pool, depth int) parts.Filter {
	if depth > 0 {
		first, second := randomFilter(random, pool, depth-1), randomFilter(random, random.IntN(len(valuePools)), depth-1)
		return []parts.Filter{parts.And(first, second), parts.Or(first, second), parts.Not(first)}[random.IntN(3)]
	}
	p := valuePools[pool]
	value := func() string { return p.values[random.IntN(len(p.values))] }
	choices := []parts.Filter{parts.In(p.Name, value()), parts.In(p.Name, value(), value()), parts.Null(p.Name)}
	if p.Type.Kind != parts.Text {
		for _, op := range []parts.Op{parts.OpLess, parts.OpLessOrEqual, parts.OpGreater, parts.OpGreaterOrEqual} {
			choices = append(choices, parts.Compare(p.Name, op, value()))
		}
	}
	return choices[random.IntN(len(choices))]
}
