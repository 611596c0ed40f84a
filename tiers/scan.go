package tiers

import (
	"slices"

	"github.com/larder-cache/larder/parts"
)

// RequiredColumns returns the columns of schema that s reads or filters by, in schema order. If
// there are none, it returns all columns.
func (s Scan) RequiredColumns(schema parts.Schema) parts.Schema {
	if len(s.Columns) == 0 {
		return schema
	}
	names := slices.Concat(s.Columns, s.Filter.Columns())
	required := slices.DeleteFunc(slices.Clone(schema), func(c parts.Column) bool { return !slices.Contains(names, c.Name) })
	if len(required) == 0 {
		return schema
	}
	return required
}
