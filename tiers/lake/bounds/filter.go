package bounds

import (
	"slices"

	"github.com/larder-cache/larder/parts"
)

// A Coverage is how many of a file's rows a filter selects, as far as its bounds determine.
type Coverage int

// The values are ordered so that AND is the minimum and OR the maximum.
const (
	None Coverage = iota
	Some          // or none, or all: the rows must be read
	All
)

// A Filter returns the Coverage of any file of one schema.
type Filter func(File) Coverage

func constantFilter(s Coverage) Filter { return func(File) Coverage { return s } }

// Compile prepares a filter over the columns of a schema.
func Compile(f parts.Filter, schema parts.Schema) Filter {
	switch f.Op {
	case "":
		return constantFilter(All)
	case parts.OpAnd, parts.OpOr, parts.OpNot:
		return compileLogical(f, schema)
	}
	position := slices.Index(schema.Names(), f.Column)
	if position < 0 {
		return constantFilter(Some)
	}
	if f.Op == parts.OpNull {
		return func(file File) Coverage {
			nulls := file.Columns[position].NullCount
			return coverageOf(nulls != 0, nulls == file.Rows)
		}
	}
	values := make([]Value, len(f.Values))
	for i, text := range f.Values {
		var ok bool
		if values[i], ok = parseValue(text, schema[position].Type); !ok {
			return constantFilter(Some)
		}
	}
	slices.Sort(values)
	return func(file File) Coverage {
		column := file.Columns[position]
		switch {
		case column.NullCount == file.Rows || len(values) == 0:
			return None
		case !column.HasRange:
			return Some
		case column.NullCount != 0:
			return min(Some, column.compare(f.Op, values))
		default:
			return column.compare(f.Op, values)
		}
	}
}

func compileLogical(f parts.Filter, schema parts.Schema) Filter {
	if len(f.Operands) == 0 {
		return constantFilter(None)
	}
	operands := make([]Filter, len(f.Operands))
	for i, operand := range f.Operands {
		operands[i] = Compile(operand, schema)
	}
	return func(file File) Coverage {
		result := operands[0](file)
		if f.Op == parts.OpNot {
			return All - result
		}
		for _, operand := range operands[1:] {
			if f.Op == parts.OpAnd {
				result = min(result, operand(file))
			} else {
				result = max(result, operand(file))
			}
		}
		return result
	}
}

// compare evaluates op between the column's non-NULL range and the sorted operands in values.
func (c Column) compare(op parts.Op, values []Value) Coverage {
	v := values[0]
	switch op {
	case parts.OpIn:
		i, found := slices.BinarySearch(values, c.Min)
		return coverageOf(i < len(values) && values[i] <= c.Max, found && c.Min == c.Max)
	case parts.OpLess:
		return coverageOf(c.Min < v, c.Max < v)
	case parts.OpLessOrEqual:
		return coverageOf(c.Min <= v, c.Max <= v)
	case parts.OpGreater:
		return coverageOf(c.Max > v, c.Min > v)
	case parts.OpGreaterOrEqual:
		return coverageOf(c.Max >= v, c.Min >= v)
	default:
		return Some
	}
}

func coverageOf(some, all bool) Coverage {
	switch {
	case all:
		return All
	case some:
		return Some
	default:
		return None
	}
}
