package sources

import (
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/parts"
)

// ErrNoTable is wrapped by the error for a name that matches no table of the source.
var ErrNoTable = errors.New("no table")

const namePattern = `("(?:[^"]|"")+"|` + "`(?:[^`]|``)+`" + `|[^.]+)`

var qualifiedName = regexp.MustCompile(`^(?:` + namePattern + `\.)??` + namePattern + `$`)

// SplitName parses a Query.Table, in which either name may be in double quotes or backticks. schema
// is empty if rawName is unqualified.
func SplitName(rawName string) (schema, name string) {
	match := qualifiedName.FindStringSubmatch(rawName)
	if match == nil {
		return "", rawName
	}
	return unquote(match[1]), unquote(match[2])
}

func unquote(name string) string {
	if n := len(name); n > 2 && name[0] == name[n-1] && (name[0] == '"' || name[0] == '`') {
		return strings.ReplaceAll(name[1:n-1], name[:1]+name[:1], name[:1])
	}
	return name
}

// FindTable returns the index in tables of the table that rawName, a Query.Table, refers to.
func FindTable(tables []Table, rawName string) (int, error) {
	schema, name := SplitName(rawName)
	for _, equal := range []func(a, b string) bool{func(a, b string) bool { return a == b }, strings.EqualFold} {
		var found []int
		for i, t := range tables {
			inSchema := schema == "" && t.Default || schema != "" && equal(t.Schema, schema)
			if inSchema && equal(t.Name, name) || t.Default && equal(t.Name, rawName) {
				found = append(found, i)
			}
		}
		if len(found) == 1 {
			return found[0], nil
		}
		if len(found) > 1 {
			return 0, fault.Permanentf("table %q could be %q or %q; write its name exactly", rawName, tables[found[0]].displayName(), tables[found[1]].displayName())
		}
	}
	names := make([]string, len(tables))
	for i, t := range tables {
		names[i] = t.displayName()
	}
	return 0, fault.Permanentf("%w %q%s", ErrNoTable, Table{Schema: schema, Name: name}.displayName(), suggest.DidYouMean(name, names))
}

func (t Table) displayName() string {
	if t.Default || t.Schema == "" {
		return t.Name
	}
	return t.Schema + "." + t.Name
}

// Project returns the columns that q selects from all, the columns of its table or SQL. A name in
// Exclude that matches no column is an error: a typo would copy the column that it should hide.
func (q Query) Project(all parts.Schema) (parts.Schema, error) {
	newUnknownColumnError := func(name string, in parts.Schema) error {
		return fault.Permanentf("no column %q%s", name, suggest.DidYouMean(name, in.Names()))
	}
	for _, name := range q.Exclude {
		if _, ok := all.Find(name); !ok {
			return nil, fault.Permanentf("exclude_columns: %w", newUnknownColumnError(name, all))
		}
	}
	filterColumns := q.Filter.Columns()
	if q.Keys != nil {
		filterColumns = append(filterColumns, q.Keys.Columns...)
	}
	for _, name := range filterColumns {
		if _, ok := all.Find(name); !ok {
			return nil, newUnknownColumnError(name, all)
		}
	}
	included := slices.DeleteFunc(slices.Clone(all), func(c parts.Column) bool { return slices.Contains(q.Exclude, c.Name) })
	for _, name := range q.Columns {
		if _, ok := included.Find(name); !ok {
			return nil, newUnknownColumnError(name, included)
		}
	}
	if len(included) == 0 {
		return nil, fault.Permanentf("there is no column to read")
	}
	return included.Select(q.Columns), nil
}
