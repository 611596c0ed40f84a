package engine

import (
	"context"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/parts"
)

// storedTypes maps a DuckDB type to the stored type that can represent all of its values.
var storedTypes = map[string]parts.Type{
	"BOOLEAN":                  {Kind: parts.Bool},
	"TINYINT":                  {Kind: parts.Int32, Native: "smallint"},
	"UTINYINT":                 {Kind: parts.Int32, Native: "smallint"},
	"SMALLINT":                 {Kind: parts.Int32, Native: "smallint"},
	"USMALLINT":                {Kind: parts.Int32},
	"INTEGER":                  {Kind: parts.Int32},
	"UINTEGER":                 {Kind: parts.Int64},
	"BIGINT":                   {Kind: parts.Int64},
	"UBIGINT":                  {Kind: parts.Decimal, Precision: 20},
	"HUGEINT":                  {Kind: parts.Decimal, Precision: parts.MaxPrecision},
	"UHUGEINT":                 {Kind: parts.Decimal, Precision: parts.MaxPrecision},
	"FLOAT":                    {Kind: parts.Float32},
	"DOUBLE":                   {Kind: parts.Float64},
	"DATE":                     {Kind: parts.Date},
	"TIMESTAMP":                {Kind: parts.Timestamp},
	"TIMESTAMP_S":              {Kind: parts.Timestamp},
	"TIMESTAMP_MS":             {Kind: parts.Timestamp},
	"TIMESTAMP_NS":             {Kind: parts.Timestamp},
	"TIMESTAMP WITH TIME ZONE": {Kind: parts.TimestampTZ},
	"BLOB":                     {Kind: parts.Binary},
	"UUID":                     {Kind: parts.UUID},
	"JSON":                     {Kind: parts.Text, Native: "json"},
	"INTERVAL":                 {Kind: parts.Text, Native: "interval"},
	"TIME":                     {Kind: parts.Text, Native: "time"},
	"TIME WITH TIME ZONE":      {Kind: parts.Text, Native: "timetz"},
}

// A duckType is a type as DuckDB's DESCRIBE names it.
type duckType string

const nullType duckType = `"NULL"`

func (d duckType) storedType() parts.Type {
	if t, ok := storedTypes[string(d)]; ok {
		return t
	}
	if element, ok := d.element(); ok {
		return parts.Type{Kind: parts.Text, Native: element.storedType().String() + "[]"}
	}
	if d.isNested() {
		return parts.Type{Kind: parts.Text, Native: "json"}
	}
	t := parts.Type{Kind: parts.Decimal}
	if _, err := fmt.Sscanf(string(d), "DECIMAL(%d,%d)", &t.Precision, &t.Scale); err == nil {
		return t
	}
	return parts.Type{Kind: parts.Text}
}

// element returns the element type of a list of scalar values.
func (d duckType) element() (duckType, bool) {
	element, ok := strings.CutSuffix(string(d), "[]")
	return duckType(element), ok && !duckType(element).isNested()
}

func (d duckType) isNested() bool {
	name, _, _ := strings.Cut(string(d), "(")
	return strings.HasSuffix(string(d), "]") || name == "STRUCT" || name == "TUPLE" || name == "MAP" || name == "UNION"
}

// textSQL returns SQL that formats expr, a value of this type, as PostgreSQL would.
func (d duckType) textSQL(expr string) string {
	if element, ok := d.element(); ok {
		item := element.textSQL("item")
		quoted := `'"' || replace(replace(` + item + `, '\', '\\'), '"', '\"') || '"'`
		return `'{' || array_to_string(list_transform(` + expr + `, lambda item: case when item is null then 'NULL'` +
			` when regexp_matches(` + item + `, '(?i)^$|^null$|[\s{},"\\]') then ` + quoted + ` else ` + item + ` end), ',') || '}'`
	}
	switch {
	case d.isNested():
		return "cast(to_json(" + expr + ") as text)"
	case d == "INTERVAL":
		return "replace(cast(" + expr + " as text), 'month', 'mon')"
	default:
		return TextSQL(expr, d.storedType())
	}
}

// Describe returns the schema in which a query's columns would be stored. It reads no rows.
func (e *Engine) Describe(ctx context.Context, selectSQL string) (parts.Schema, error) {
	schema, _, err := e.describe(ctx, selectSQL)
	return schema, err
}

func (e *Engine) describe(ctx context.Context, selectSQL string) (parts.Schema, map[string]duckType, error) {
	rows, err := e.db.QueryContext(ctx, "describe "+subquery(selectSQL))
	if err != nil {
		return nil, nil, ClassifyError(err)
	}
	defer func() { _ = rows.Close() }()
	var schema parts.Schema
	types := map[string]duckType{}
	for rows.Next() {
		var name string
		var t duckType
		var unused *string
		if err := rows.Scan(&name, &t, &unused, &unused, &unused, &unused); err != nil {
			return nil, nil, err
		}
		schema, types[name] = append(schema, parts.Column{Name: name, Type: t.storedType()}), t
	}
	if err := rows.Err(); err != nil {
		return nil, nil, ClassifyError(err)
	}
	return schema, types, parts.CheckNames(schema.Names())
}

// subquery parenthesizes a query that may end in a comment or a semicolon.
func subquery(selectSQL string) string {
	return "(" + strings.TrimRight(selectSQL, "; \t\r\n") + "\n)"
}
