package parts

import (
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
)

// A Filter selects rows, with the same meaning in every source and tier. The zero
// Filter selects all. A comparison with NULL is false, so Not selects exactly the
// rows that its operand does not.
//
// Values are written as PostgreSQL prints them in UTC, such as 2026-03-01 and
// 2026-03-01 10:00:00.25+00, and must fit the column's type without rounding. Text
// is only ever compared for equality, since its order depends on a collation.
type Filter struct {
	Op       Op       `json:"op,omitempty"`
	Column   string   `json:"column,omitempty"`
	Values   []string `json:"values,omitempty"`
	Operands []Filter `json:"of,omitempty"`
}

// Op is a Filter's operator.
type Op string

// The operators.
const (
	OpAnd            Op = "and"
	OpOr             Op = "or"
	OpNot            Op = "not"
	OpNull           Op = "is null"
	OpIn             Op = "in"
	OpLess           Op = "<"
	OpLessOrEqual    Op = "<="
	OpGreater        Op = ">"
	OpGreaterOrEqual Op = ">="

	// OpEquivalent is OpIn under the column's collation. Only a source that reported a
	// nondeterministic collation or citext for the column accepts it, and may select other rows too.
	OpEquivalent Op = "equivalent"
)

// Compare selects the rows for which "column op value" is true.
func Compare(column string, op Op, value string) Filter {
	return Filter{Op: op, Column: column, Values: []string{value}}
}

// In selects the rows whose column equals one of the values.
func In(column string, values ...string) Filter {
	return Filter{Op: OpIn, Column: column, Values: values}
}

// Null selects the rows whose column is NULL.
func Null(column string) Filter { return Filter{Op: OpNull, Column: column} }

// Not selects the rows that f does not.
func Not(f Filter) Filter { return Filter{Op: OpNot, Operands: []Filter{f}} }

// Or selects the rows that any filter selects.
func Or(filters ...Filter) Filter { return Filter{Op: OpOr, Operands: filters} }

// And selects the rows that every filter selects.
func And(filters ...Filter) Filter {
	var nonZero []Filter
	for _, f := range filters {
		if !f.IsZero() {
			nonZero = append(nonZero, f)
		}
	}
	switch len(nonZero) {
	case 0:
		return Filter{}
	case 1:
		return nonZero[0]
	}
	return Filter{Op: OpAnd, Operands: nonZero}
}

// IsZero reports whether f is the filter that selects all rows.
func (f Filter) IsZero() bool { return f.Op == "" }

// UsesCollation reports whether f contains OpEquivalent.
func (f Filter) UsesCollation() bool {
	return f.Op == OpEquivalent || slices.ContainsFunc(f.Operands, Filter.UsesCollation)
}

// Columns lists the columns that f references, possibly more than once.
func (f Filter) Columns() []string {
	if f.Column != "" {
		return []string{f.Column}
	}
	var columns []string
	for _, operand := range f.Operands {
		columns = append(columns, operand.Columns()...)
	}
	return columns
}

// A Dialect formats the operands of a comparison for one database.
type Dialect struct {
	Column func(name string) string
	Value  func(column, value string) string
	// Collated is Column for OpEquivalent. It returns "" if the filter must select every row.
	Collated func(name string) string
}

// SQL returns f as a condition for DuckDB and PostgreSQL, which both coerce a quoted value to the
// type of the column that it is compared with.
func (f Filter) SQL() string {
	return f.DialectSQL(Dialect{
		Column:   func(name string) string { return sqltext.Name(name) },
		Value:    func(_, value string) string { return sqltext.String(value) },
		Collated: func(name string) string { return sqltext.Name(name) },
	})
}

// DialectSQL returns f as a condition in the dialect d.
func (f Filter) DialectSQL(d Dialect) string {
	operands := make([]string, 0, len(f.Operands)+len(f.Values))
	for _, operand := range f.Operands {
		operands = append(operands, "("+operand.DialectSQL(d)+")")
	}
	for _, value := range f.Values {
		operands = append(operands, d.Value(f.Column, value))
	}
	switch {
	case f.IsZero():
		return "true"
	case f.Op == OpNull:
		return d.Column(f.Column) + " is null"
	case len(operands) == 0:
		return "false"
	case f.Op == OpNot:
		return operands[0] + " is not true"
	case f.Op == OpAnd || f.Op == OpOr:
		return "(" + strings.Join(operands, " "+string(f.Op)+" ") + ")"
	case f.Op == OpEquivalent && (d.Collated == nil || d.Collated(f.Column) == ""):
		return "true"
	case f.Op == OpEquivalent:
		return d.Collated(f.Column) + " in (" + strings.Join(operands, ", ") + ")"
	case f.Op == OpIn:
		return d.Column(f.Column) + " in (" + strings.Join(operands, ", ") + ")"
	default:
		return d.Column(f.Column) + " " + string(f.Op) + " " + operands[0]
	}
}
