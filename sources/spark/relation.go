package spark

import (
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// exactJSON preserves the NULLs and microseconds that to_json omits by default.
const exactJSON = `map('ignoreNullFields', 'false', 'timestampFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSSX', 'timestampNTZFormat', 'yyyy-MM-dd HH:mm:ss.SSSSSS')`

var (
	storedTypes = map[string]parts.Type{
		"boolean": {Kind: parts.Bool}, "int": {Kind: parts.Int32}, "bigint": {Kind: parts.Int64},
		"tinyint": {Kind: parts.Int32, Native: "smallint"}, "smallint": {Kind: parts.Int32, Native: "smallint"},
		"float": {Kind: parts.Float32}, "double": {Kind: parts.Float64}, "binary": {Kind: parts.Binary},
		"date": {Kind: parts.Date}, "timestamp_ntz": {Kind: parts.Timestamp}, "timestamp": {Kind: parts.TimestampTZ},
	}
	sparkTypes = map[parts.Kind]string{
		parts.Bool: "boolean", parts.Int32: "int", parts.Int64: "bigint", parts.Float32: "float", parts.Float64: "double",
		parts.Date: "date", parts.Timestamp: "timestamp_ntz", parts.TimestampTZ: "timestamp_ltz",
		parts.Text: "string", parts.Binary: "binary", parts.UUID: "binary",
	}
	jsonType   = parts.Type{Kind: parts.Text, Native: "json"}
	nestedType = regexp.MustCompile(`^(array<|map<|struct<|variant)`)
	dottedName = regexp.MustCompile(`^\w+(\.\w+)*$`)
)

func parseSparkType(spark string) parts.Type {
	decimal := parts.Type{Kind: parts.Decimal}
	if t, ok := storedTypes[spark]; ok {
		return t
	}
	if _, err := fmt.Sscanf(spark, "decimal(%d,%d)", &decimal.Precision, &decimal.Scale); err == nil {
		return decimal
	}
	if nestedType.MatchString(spark) {
		return jsonType
	}
	return parts.Type{Kind: parts.Text}
}

func formatSparkType(t parts.Type) string {
	if t.Kind == parts.Decimal {
		return t.SQL()
	}
	return sparkTypes[t.Kind]
}

func quoteName(identifier string) string {
	return "`" + strings.ReplaceAll(identifier, "`", "``") + "`"
}

// textLiteral returns value in hexadecimal, which does not depend on how the cluster parses
// backslashes.
func textLiteral(value string) string {
	return "cast(x'" + hex.EncodeToString([]byte(value)) + "' as string)"
}

// formatLiteral returns the SQL for value, a value of a parts.Filter.
func formatLiteral(value string, t parts.Type) string {
	switch t.Kind {
	case parts.Binary:
		return "unhex(" + textLiteral(strings.TrimPrefix(value, `\x`)) + ")"
	case parts.Date, parts.Timestamp, parts.TimestampTZ:
		if timestamp, ok := strings.CutSuffix(value, " BC"); ok {
			year, rest, _ := strings.Cut(timestamp, "-")
			n, _ := strconv.Atoi(year) // Spark rejects an invalid date
			value = fmt.Sprintf("-%04d-%s", n-1, rest)
		} else if sign, ok := strings.CutSuffix(value, "infinity"); ok {
			value = sign + "200000-01-01"
		}
	}
	return "cast(" + textLiteral(value) + " as " + formatSparkType(t) + ")"
}

// nativeSelectSQL returns the SELECT for a table or SQL that the cluster runs itself, without JDBC.
func nativeSelectSQL(q sources.Query) string {
	from := q.Table
	if q.SQL != "" {
		from = "(" + q.Statement() + "\n)"
	} else if schema, table := sources.SplitName(from); !dottedName.MatchString(from) {
		if from = quoteName(table); schema != "" {
			from = quoteName(schema) + "." + from
		}
	}
	if q.Where != "" {
		from += " where (" + q.Where + "\n)"
	}
	return "select * from " + from
}

// A relation is a query in a session, with its columns cast to the types that larder stores.
type relation struct {
	rows   string
	schema parts.Schema
}

func (s *session) describeRelation(ctx context.Context, rows string) (*relation, error) {
	described, err := s.queryStrings(ctx, "describe query "+rows, 2)
	if err != nil {
		return nil, err
	}
	r, list := &relation{}, make([]string, len(described))
	for i, row := range described {
		column, value := parts.Column{Name: row[0], Type: parseSparkType(row[1])}, quoteName(row[0])
		if column.Type == jsonType {
			value = "to_json(" + value + ", " + exactJSON + ")"
		}
		r.schema, list[i] = append(r.schema, column), "cast("+value+" as "+formatSparkType(column.Type)+") as "+quoteName(column.Name)
	}
	r.rows = "select " + strings.Join(list, ", ") + " from (" + rows + ")"
	return r, parts.CheckNames(r.schema.Names())
}

// fromClause returns the FROM and WHERE clauses for q's rows.
func (r *relation) fromClause(q sources.Query) (string, error) {
	if _, err := q.Project(r.schema); err != nil {
		return "", err
	}
	filter := q.Filter
	if q.Keys != nil {
		// An IN list for each column can be pushed down to a database, and the tuple condition
		// makes the result exact.
		for i, column := range q.Keys.Columns {
			values := make([]string, len(q.Keys.Tuples))
			for j, tuple := range q.Keys.Tuples {
				values[j] = tuple[i]
			}
			filter = parts.And(filter, parts.In(column, slices.Compact(slices.Sorted(slices.Values(values)))...))
		}
	}
	dialect := parts.Dialect{Column: quoteName, Value: func(name, value string) string {
		column, _ := r.schema.Find(name)
		return formatLiteral(value, column.Type)
	}}
	selection := " from (" + r.rows + ") where " + filter.DialectSQL(dialect)
	if q.Keys == nil || len(q.Keys.Columns) < 2 || len(q.Keys.Tuples) == 0 {
		return selection, nil
	}
	tuple := func(value func(i int, column string) string) string {
		values := make([]string, len(q.Keys.Columns))
		for i, column := range q.Keys.Columns {
			values[i] = value(i, column)
		}
		return "(" + strings.Join(values, ", ") + ")"
	}
	tuples := make([]string, len(q.Keys.Tuples))
	for j, values := range q.Keys.Tuples {
		tuples[j] = tuple(func(i int, column string) string { return dialect.Value(column, values[i]) })
	}
	return selection + " and " + tuple(func(_ int, column string) string { return quoteName(column) }) + " in (select * from values " + strings.Join(tuples, ", ") + ")", nil
}
