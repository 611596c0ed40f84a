package engine

import (
	"context"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// OpenParts returns a relation over the parts in list, in order, with the named columns of schema,
// or all of them if columns is empty. The parts may have narrower types.
func (e *Engine) OpenParts(ctx context.Context, list []parts.Part, schema parts.Schema, columns []string) (Relation, error) {
	selected := schema.Select(columns)
	if len(selected) == 0 {
		return Relation{}, fault.Permanentf("none of the columns %s is in the cache", sqltext.Names(columns))
	}
	if err := parts.CheckNames(schema.Names()); err != nil {
		return Relation{}, err
	}
	if err := selected.CheckPrecision(); err != nil {
		return Relation{}, fault.Permanent(err)
	}
	if len(list) == 0 {
		return EmptyRelation(selected), nil
	}
	paths, release, err := e.Fetch(ctx, list, selected.Names())
	if err != nil {
		return Relation{}, err
	}
	return Relation{SQL: "(select " + CastListSQL(selected) + " from " + readParquet(paths) + ")", Schema: selected, Close: release}, nil
}

// readParquet unions the files by column name; otherwise DuckDB would round the values of every
// file to the types of the first.
func readParquet(paths []string, options ...string) string {
	patterns := make([]string, len(paths))
	for i, path := range paths {
		patterns[i] = globEscaper.Replace(path)
	}
	options = append(options, "union_by_name = true", "hive_partitioning = false")
	return "read_parquet([" + sqltext.Strings(patterns) + "], " + strings.Join(options, ", ") + ")"
}

var globEscaper = strings.NewReplacer("[", "[[]", "*", "[*]", "?", "[?]")

// ReadWithFilenameSQL returns SQL that reads paths, as returned by Fetch, with each row's file path
// in an additional column.
func ReadWithFilenameSQL(paths []string, column string) string {
	return readParquet(paths, "filename = "+sqltext.String(column))
}

// EmptyRelation returns a relation with the columns of schema and no rows.
func EmptyRelation(schema parts.Schema) Relation {
	columns := selectList(schema, func(c parts.Column) string { return "cast(null as " + c.Type.SQL() + ")" })
	return Relation{SQL: "(select " + columns + " where false)", Schema: schema, Close: func() {}}
}

// CastListSQL returns a select list that casts each column to its type in schema.
func CastListSQL(schema parts.Schema) string {
	return selectList(schema, func(c parts.Column) string {
		return "cast(" + sqltext.Name(c.Name) + " as " + c.Type.SQL() + ")"
	})
}

func selectList(schema parts.Schema, value func(parts.Column) string) string {
	items := make([]string, len(schema))
	for i, column := range schema {
		items[i] = value(column) + " as " + sqltext.Name(column.Name)
	}
	return strings.Join(items, ", ")
}
