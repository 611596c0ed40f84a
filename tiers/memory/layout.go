package memory

import (
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A layout describes how a cache's columns are stored. They are named by position, so that none can
// shadow DuckDB's rowid or the column mark, which a keyed table adds. mark is a hash of the row,
// which lets an upsert detect a change without reading the other columns.
type layout struct {
	names  []string     // the dataset's
	stored parts.Schema // c0, c1 and so on
	key    []string     // among stored
}

func layoutOf(schema parts.Schema, key []string) layout {
	l := layout{names: schema.Names(), stored: slices.Clone(schema)}
	for i := range l.stored {
		l.stored[i].Name = "c" + strconv.Itoa(i)
	}
	l.key = l.storedNames(key)
	return l
}

// storedName returns the stored name of a column. For an unknown column it returns a name that is
// not stored either, so that DuckDB's error shows it.
func (l layout) storedName(name string) string {
	if i := slices.Index(l.names, name); i >= 0 {
		return l.stored[i].Name
	}
	return "[" + name + "]"
}

func (l layout) storedNames(names []string) []string {
	stored := make([]string, len(names))
	for i, name := range names {
		stored[i] = l.storedName(name)
	}
	return stored
}

// selectListSQL returns a select list that aliases stored columns to their dataset names.
func (l layout) selectListSQL(schema parts.Schema) string {
	items := make([]string, len(schema))
	for i, column := range schema {
		items[i] = l.storedName(column.Name) + " as " + sqltext.Name(column.Name)
	}
	return strings.Join(items, ", ")
}

// storedRowsSQL returns a query for rows in their stored form. from is a table expression with the
// dataset's columns in order.
func (l layout) storedRowsSQL(from string) string {
	columns := sqltext.Names(l.stored.Names())
	from += " as given(" + columns + ")"
	if len(l.key) == 0 {
		return "select " + columns + " from " + from
	}
	return "select " + columns + ", " + engine.RowHashSQL(l.stored) + " as mark from " + from
}

func (l layout) orderByKey() string {
	if len(l.key) == 0 {
		return ""
	}
	return " order by " + sqltext.Names(l.key)
}

// filterSQL returns f as a condition on the stored columns.
func (l layout) filterSQL(f parts.Filter) string {
	return engine.FilterSQL(l.renameFilterColumns(f), l.stored)
}

func (l layout) renameFilterColumns(f parts.Filter) parts.Filter {
	if f.Column != "" {
		f.Column = l.storedName(f.Column)
	}
	f.Operands = slices.Clone(f.Operands)
	for i, operand := range f.Operands {
		f.Operands[i] = l.renameFilterColumns(operand)
	}
	return f
}
