package bounds

import "github.com/larder-cache/larder/parts"

// UnknownNullCount is Column.Nulls for a column whose footer has no NULL count.
const UnknownNullCount = -1

// A Column holds the bounds of one column of a file. Floating-point columns have no range, because
// footer statistics exclude NaN.
type Column struct {
	HasRange  bool // no value is below Min or above Max
	Min, Max  Value
	NullCount int64
}

// A File is the bounds of a file's columns, in the order of their schema.
type File struct {
	Rows    int64
	Columns []Column
}

// ConstantColumn returns the bounds of a column whose rows all equal v.
func ConstantColumn(v Value) Column { return Column{HasRange: true, Min: v, Max: v} }

// Truncate widens the range of a text or binary column so that Min and Max are at most size bytes
// long, where such bounds exist.
func (c Column) Truncate(kind parts.Kind, size int) Column {
	if kind != parts.Text && kind != parts.Binary {
		return c
	}
	c.Min = Value(parts.TruncateLowerBound([]byte(c.Min), kind, size))
	if above, ok := parts.TruncateUpperBound([]byte(c.Max), kind, size); ok {
		c.Max = Value(above)
	}
	return c
}

// Overlaps reports whether two files may have rows that are equal in these columns.
func (f File) Overlaps(other File, columns []int) bool {
	for _, i := range columns {
		a, b := f.Columns[i], other.Columns[i]
		if a.HasRange && b.HasRange && (a.Max < b.Min || b.Max < a.Min) {
			return false
		}
	}
	return true
}
