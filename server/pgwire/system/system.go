// Package system exposes a user's datasets through pg_catalog and information_schema, to the extent
// that clients need for browsing. Each dataset is a table, and each relationship a foreign key.
package system

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
)

// Database is the name of the one database. Clients may connect by any name.
const Database = "larder"

// A Session is what a connection's user can see.
type Session struct {
	User     string
	ID       uint32
	Settings map[string]string
	Datasets func() ([]query.Dataset, error)
}

var systemNameFragments = []string{
	"pg_", "information_schema", "current_setting", "current_schemas", "format_type", "_description", "_privilege",
	"regclass", "regtype", "regproc", "regnamespace",
}

// MayReference reports whether sql may reference a system table or function. Other queries need no
// Session.
func MayReference(sql string) bool {
	sql = strings.ToLower(sql)
	return slices.ContainsFunc(systemNameFragments, func(fragment string) bool { return strings.Contains(sql, fragment) })
}

// The JDBC driver reads a key through a set-returning function, which queries do not support. These
// replacements are equivalent.
var jdbcKeys = strings.NewReplacer(
	"(information_schema._pg_expandarray(i.indkey)).n", "array_position(i.indkey, a.attnum)",
	"information_schema._pg_expandarray(i.indkey) AS KEYS", "i.indkey AS KEYS",
	"A_ATTNUM = (result.KEYS).x", "A_ATTNUM = any(result.KEYS)",
)

// Extend returns request with the system tables and functions added.
func (s Session) Extend(request query.Request) (query.Request, error) {
	c := &catalog{Session: s, functions: translate.Functions{}}
	if err := c.addFunctions(strings.ToLower(request.SQL)); err != nil {
		return request, err
	}
	request.SQL, request.System = jdbcKeys.Replace(request.SQL), query.System{Table: c.table, Functions: c.functions}
	return request, nil
}

// A catalog serves one query, and loads the datasets only if the query needs them.
type catalog struct {
	Session
	functions translate.Functions
	loaded    bool
	relations []*relation
}

// A table is a system table. Each entry of columns is "name type", which takes the next value of a
// row, or "name type=value" for a constant. An empty constant is NULL.
type table struct {
	columns string
	rows    func(c *catalog, add func(values ...any))
	fixed   bool // its rows do not depend on the datasets
}

func (c *catalog) table(schema, name string) (*translate.Table, error) {
	tables := map[string]map[string]table{"": pgCatalog, "pg_catalog": pgCatalog, "information_schema": informationSchema}[schema]
	t, ok := tables[name]
	switch {
	case !ok && (schema == "" || tables == nil):
		return nil, nil
	case !ok:
		return nil, pg.Errorf(pg.UndefinedTable, "larder has no table %s.%s%s", schema, name, suggest.DidYouMean(name, slices.Sorted(maps.Keys(tables))))
	case t.rows != nil && !t.fixed:
		if err := c.loadRelations(); err != nil {
			return nil, err
		}
	}
	return &translate.Table{Name: cmp.Or(schema, "pg_catalog") + "." + name, SQL: c.selectFrom(name, t)}, nil
}

// A table's rows are encoded as one string, since a VALUES list would quickly exceed the query
// limits.
const nullMark, rowEnd, valueEnd = "\x1d", "\x1e", "\x1f"

var separatorSanitizer = strings.NewReplacer(nullMark, "?", rowEnd, "?", valueEnd, "?")

func (c *catalog) selectFrom(name string, t table) string {
	var rows []string
	if t.rows != nil {
		t.rows(c, func(values ...any) {
			texts := make([]string, len(values))
			for i, value := range values {
				if texts[i] = separatorSanitizer.Replace(fmt.Sprint(value)); value == nil {
					texts[i] = nullMark
				}
			}
			rows = append(rows, strings.Join(texts, valueEnd))
		})
	}
	var items []string
	position := 0
	for column := range strings.SplitSeq(t.columns, ",") {
		column, value, isConstant := strings.Cut(strings.TrimSpace(column), "=")
		column, typ, _ := strings.Cut(column, " ")
		switch {
		case rows == nil || (isConstant && value == ""):
			value = "null"
		case isConstant:
			value = sqltext.String(strings.Trim(value, "'"))
		default:
			position++
			value = fmt.Sprintf("nullif(split_part(line, chr(31), %d), chr(29))", position)
		}
		items = append(items, fmt.Sprintf("cast(%s as %s) as %s", value, typ, sqltext.Name(column)))
	}
	if rows == nil {
		return "select " + strings.Join(items, ", ") + " where false"
	}
	c.functions.Add("rows_of_"+name+"() text[]", "string_split("+quoteTemplateLiteral(strings.Join(rows, rowEnd))+", chr(30))")
	return "select " + strings.Join(items, ", ") + " from unnest(rows_of_" + name + "()) as lines(line)"
}

// quoteTemplateLiteral quotes text for a function template, in which $1 would be an argument.
func quoteTemplateLiteral(text string) string {
	return "replace(" + sqltext.String(strings.ReplaceAll(text, "$", "$_")) + ", '$_', '$')"
}
