// Package parts holds what sources pass to tiers: typed columns, immutable Parquet files, the
// writer that creates them, and filters over their rows.
package parts

import (
	"fmt"
	"slices"

	"github.com/larder-cache/larder/internal/suggest"
)

// Kind is a column's type without its parameters.
type Kind string

// The kinds. A source type with no exact equivalent here is Text, in the source's output format.
const (
	Bool        Kind = "boolean"
	Int32       Kind = "integer"
	Int64       Kind = "bigint"
	Float32     Kind = "real"
	Float64     Kind = "double precision"
	Decimal     Kind = "decimal"
	Date        Kind = "date"
	Timestamp   Kind = "timestamp"
	TimestampTZ Kind = "timestamptz"
	Text        Kind = "text"
	Binary      Kind = "bytea"
	UUID        Kind = "uuid"
)

// IsDateOrTimestamp reports whether the kind is a date or a timestamp.
func (k Kind) IsDateOrTimestamp() bool { return k == Date || k == Timestamp || k == TimestampTZ }

// MaxPrecision is the maximum number of digits of a Decimal.
const MaxPrecision = 38

// A Type is how a column is stored. A Decimal with no Precision is unconstrained: the source
// declares none, and it is inferred from the values that are read.
type Type struct {
	Kind      Kind `json:"kind"`
	Precision int  `json:"precision,omitempty"`
	Scale     int  `json:"scale,omitempty"`

	// Native is the source's own type where Kind is not specific enough, by its PostgreSQL name:
	// smallint, numeric (unconstrained), character, jsonb, interval, time, enum, integer[] and so
	// on.
	Native string `json:"native,omitempty"`
}

// SQL names the type for DuckDB and PostgreSQL.
func (t Type) SQL() string {
	if t.Kind == Decimal && t.Precision > 0 {
		return fmt.Sprintf("decimal(%d,%d)", t.Precision, t.Scale)
	}
	return string(t.Kind)
}

// Widen returns the narrowest type that can represent every value of t and of next, each formatted
// as next would format it, or false if there is none.
func (t Type) Widen(next Type) (Type, bool) {
	switch {
	case t.Kind == Decimal && next.Kind == Decimal:
		if next.Precision == 0 {
			t.Native = next.Native
			return t, true
		}
		if next.Native == "" && next.Scale < t.Scale {
			return next, false // the source rounded its old rows
		}
		integerDigits := max(t.Precision-t.Scale, next.Precision-next.Scale)
		next.Scale = max(t.Scale, next.Scale)
		next.Precision = integerDigits + next.Scale
		return next, next.Precision <= MaxPrecision
	case t.Kind == Int32 && (next.Kind == Int32 || next.Kind == Int64):
		return next, true
	default:
		return next, t == next
	}
}

// A Column is a named type. Every column may hold NULL.
type Column struct {
	Name string `json:"name"`
	Type Type   `json:"type"`
}

// A Schema is a dataset's columns, in order.
type Schema []Column

// Names lists the columns' names.
func (s Schema) Names() []string {
	names := make([]string, len(s))
	for i, column := range s {
		names[i] = column.Name
	}
	return names
}

// Find returns the column with exactly this name.
func (s Schema) Find(name string) (Column, bool) {
	i := slices.IndexFunc(s, func(c Column) bool { return c.Name == name })
	if i < 0 {
		return Column{}, false
	}
	return s[i], true
}

// Require is Find, with an error that suggests the nearest name.
func (s Schema) Require(name string) (Column, error) {
	column, ok := s.Find(name)
	if !ok {
		return column, fmt.Errorf("no column %q%s", name, suggest.DidYouMean(name, s.Names()))
	}
	return column, nil
}

// CheckPrecision rejects a schema with an unconstrained decimal, which DuckDB would round to a
// scale of 3.
func (s Schema) CheckPrecision() error {
	for _, column := range s {
		if column.Type.Kind == Decimal && column.Type.Precision == 0 {
			return fmt.Errorf("column %q: its precision is not known yet", column.Name)
		}
	}
	return nil
}

// Select returns the named columns in the order given, or all columns if names is empty.
func (s Schema) Select(names []string) Schema {
	if len(names) == 0 {
		return s
	}
	selected := make(Schema, 0, len(names))
	for _, name := range names {
		if column, ok := s.Find(name); ok {
			selected = append(selected, column)
		}
	}
	return selected
}

// Widen returns the schema that can represent rows stored as s and rows read as next. Its error
// explains why the stored rows cannot be retained.
func (s Schema) Widen(next Schema) (Schema, error) {
	for _, column := range s {
		if _, ok := next.Find(column.Name); !ok {
			return nil, fmt.Errorf("column %q no longer exists", column.Name)
		}
	}
	wide := make(Schema, len(next))
	for i, column := range next {
		old, ok := s.Find(column.Name)
		if !ok {
			return nil, fmt.Errorf("column %q is new", column.Name)
		}
		if i >= len(s) || s[i].Name != column.Name {
			return nil, fmt.Errorf("column %q has moved", column.Name)
		}
		wide[i].Name = column.Name
		if wide[i].Type, ok = old.Type.Widen(column.Type); !ok {
			return nil, fmt.Errorf("column %q changed from %s to %s", column.Name, old.Type, column.Type)
		}
	}
	return wide, nil
}

func (t Type) String() string {
	if t.Native != "" && t.Kind != Decimal {
		return t.Native
	}
	return t.SQL()
}
