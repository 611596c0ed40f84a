package tiers

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A KeyCheck detects NULL and duplicate keys in any SQL dialect.
type KeyCheck struct {
	QuoteName  func(path ...string) string
	QueryTexts func(ctx context.Context, selectSQL string) ([][]string, error)
	CastToText func(expr string, t parts.Type) string
}

// CheckKey rejects rows with a NULL or duplicate key. rows is a table expression for a FROM clause.
func CheckKey(ctx context.Context, q engine.Querier, rows string, schema parts.Schema, key []string) error {
	texts := func(ctx context.Context, selectSQL string) ([][]string, error) {
		return engine.QueryStrings(ctx, q, selectSQL)
	}
	return KeyCheck{QuoteName: sqltext.Name, QueryTexts: texts, CastToText: engine.TextSQL}.Run(ctx, rows, schema, key)
}

// Run is CheckKey in k's dialect.
func (k KeyCheck) Run(ctx context.Context, rows string, schema parts.Schema, key []string) error {
	if len(key) == 0 {
		return nil
	}
	columns := schema.Select(key)
	var names, nulls, displayValues []string
	firstNull := "case"
	for i, column := range columns {
		name := k.QuoteName(column.Name)
		names, nulls = append(names, name), append(nulls, name+" is null")
		firstNull += fmt.Sprintf(" when %s is null then %d", name, i)
		displayValues = append(displayValues, "left(coalesce("+k.CastToText(name, column.Type)+", ''), 200)")
	}
	found, err := k.QueryTexts(ctx, fmt.Sprintf("select concat(%s else -1 end), %s from %s as added group by %s having count(*) > 1 or %s limit 1",
		firstNull, strings.Join(displayValues, ", "), rows, strings.Join(names, ", "), strings.Join(nulls, " or ")))
	if err != nil || len(found) == 0 {
		return err
	}
	switch i, err := strconv.Atoi(found[0][0]); {
	case err != nil:
		return err
	case i >= 0:
		return fault.Permanentf("key column %q holds NULL; filter those rows out or declare another key", columns[i].Name)
	default:
		return fault.Permanentf("key (%s) = (%s) occurs more than once; declare a key that is unique",
			strings.Join(key, ", "), strings.Join(found[0][1:], ", "))
	}
}

// SameKeySQL returns the condition that the rows with the aliases a and b have equal keys.
func SameKeySQL(a, b string, key []string) string {
	equal := make([]string, len(key))
	for i, name := range key {
		equal[i] = sqltext.Name(a, name) + " = " + sqltext.Name(b, name)
	}
	return "(" + strings.Join(equal, " and ") + ")"
}

// SameRowSQL returns the DuckDB condition that the rows with the aliases a and b have the same text
// representation.
func SameRowSQL(a, b string, schema parts.Schema) string {
	var equal []string
	for _, column := range schema {
		left, right := sqltext.Name(a, column.Name), sqltext.Name(b, column.Name)
		equal = append(equal, left+" is not distinct from "+right)
		if kind := column.Type.Kind; kind == parts.Float32 || kind == parts.Float64 {
			equal = append(equal, "("+left+" is distinct from 0 or signbit("+left+") = signbit("+right+"))")
		}
	}
	return "(" + strings.Join(equal, " and ") + ")"
}
