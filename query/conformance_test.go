package query_test

import (
	"errors"
	"fmt"
	"math"
	"math/big"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

// tierSettings lists the configurations in which a query must return the same result.
var tierSettings = map[string]string{
	"live":     "",
	"memory":   "defaults: {cache: {tier: memory}}\n",
	"iceberg":  "defaults: {cache: {tier: lake}}\n",
	"delta":    "defaults: {cache: {tier: ssd, format: delta}}\n",
	"database": "defaults: {cache: {tier: database}}\n",
}

func readQueries(t *testing.T, file string) []string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return slices.DeleteFunc(strings.Split(string(text), "\n"), func(line string) bool { return line == "" || strings.HasPrefix(line, "--") })
}

// A referenceResult is PostgreSQL's own result.
type referenceResult struct {
	sql    string
	fields []pgconn.FieldDescription
	rows   [][]string
	code   string
}

func queryPostgres(t testing.TB, conn *pgx.Conn, text string) referenceResult {
	reader := conn.PgConn().ExecParams(t.Context(), text, nil, nil, nil, nil)
	expected := referenceResult{sql: text, fields: slices.Clone(reader.FieldDescriptions())}
	for reader.NextRow() {
		expected.rows = append(expected.rows, valuesToStrings(reader.Values()))
	}
	_, err := reader.Close()
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		expected.code = pgErr.Code
	} else {
		require.NoError(t, err)
	}
	return expected
}

var finalOrderPattern = regexp.MustCompile(`(?is)order\s+by\s+([^()]|\([^()]*\))*$`)

// diff describes how actual differs from PostgreSQL's result, or returns "".
func (expected referenceResult) diff(actual queryResult, err error) string {
	switch {
	case err != nil && pg.Code(err) == expected.code:
		return ""
	case err != nil:
		return fmt.Sprintf("error %s (%v), expected %q", pg.Code(err), err, expected.code)
	case expected.code != "":
		return "no error, expected " + expected.code
	case len(actual.columns) != len(expected.fields) || len(actual.rows) != len(expected.rows):
		return fmt.Sprintf("%d columns and %d rows, expected %d and %d", len(actual.columns), len(actual.rows), len(expected.fields), len(expected.rows))
	}
	for i, field := range expected.fields {
		expectedType, isKnownType := pg.TypeByOID(field.DataTypeOID)
		if c := actual.columns[i]; c.Name != field.Name || (isKnownType && c.Type.OID() != field.DataTypeOID) {
			return fmt.Sprintf("column %d is %s %s, expected %s %s", i+1, c.Name, c.Type, field.Name, expectedType)
		}
	}
	expectedRows := slices.Clone(expected.rows)
	if !finalOrderPattern.MatchString(expected.sql) {
		for _, rows := range [][][]string{expectedRows, actual.rows} {
			slices.SortStableFunc(rows, func(a, b []string) int { return compareRows(a, b, actual.columns) })
		}
	}
	for i := range expectedRows {
		for j, column := range actual.columns {
			if compareValues(actual.rows[i][j], expectedRows[i][j], column.Type) != 0 {
				return fmt.Sprintf("row %d, column %d is %q, expected %q", i+1, j+1, actual.rows[i][j], expectedRows[i][j])
			}
		}
	}
	return ""
}

func compareRows(a, b []string, columns []query.Column) int {
	for i, column := range columns {
		if order := compareValues(a[i], b[i], column.Type); order != 0 {
			return order
		}
	}
	return 0
}

// compareValues compares text, with the tolerance that docs/sql.md allows for numbers: trailing
// zeros, and the digits beyond 15 of inexact values.
func compareValues(a, b string, t pg.Type) int {
	if a == b || t.Array || !t.Kind.IsNumber() {
		return strings.Compare(a, b)
	}
	x, okX := new(big.Rat).SetString(a)
	y, okY := new(big.Rat).SetString(b)
	if !okX || !okY {
		return strings.Compare(a, b)
	}
	if t.Approximate || t.Kind == pg.Float8 {
		p, _ := strconv.ParseFloat(a, 64)
		q, _ := strconv.ParseFloat(b, 64)
		tolerance := 1e-14 * math.Abs(q)
		if _, fraction, _ := strings.Cut(b, "."); t.Approximate && len(b) >= 8 {
			tolerance = max(tolerance, math.Pow10(-len(fraction))) // PostgreSQL rounds an inexact numeric too
		}
		if math.Abs(p-q) <= tolerance {
			return 0
		}
	}
	return x.Cmp(y)
}

func (l *larder) assertConforms(t *testing.T, expected referenceResult, request query.Request) {
	t.Helper()
	request.SQL = expected.sql
	if difference := expected.diff(l.runQuery(request)); difference != "" {
		t.Errorf("%s\n\t%s", expected.sql, difference)
	}
}

var tableNamePattern = regexp.MustCompile(`(?i)orders|customers|kinds|lines`)

func TestResultsMatchPostgreSQLOnEveryTier(t *testing.T) {
	db := newShop(t)
	conn := db.Connect(t)
	var references []referenceResult
	for _, text := range readQueries(t, "testdata/conformance.sql") {
		references = append(references, queryPostgres(t, conn, text))
	}
	require.GreaterOrEqual(t, len(references), 300)
	for tier, settings := range tierSettings {
		t.Run(tier, func(t *testing.T) {
			l := newLarder(t, shopSource(db.URL)+shopMappings+settings)
			if settings != "" {
				l.load("*")
				require.NotContains(t, l.explainOrigins(newRequest("table orders")), "live")
			}
			for _, expected := range references {
				if tier == "live" || tableNamePattern.MatchString(expected.sql) {
					l.assertConforms(t, expected, query.Request{})
				}
			}
		})
	}
}

var timeZonePattern = regexp.MustCompile(`ordered_at|timestamptz|moment|time zone|generate_series\(date|to_timestamp|date_trunc`)

func TestResultsUseSessionTimeZone(t *testing.T) {
	db := newShop(t)
	l := newLarder(t, shopSource(db.URL)+shopMappings+tierSettings["memory"])
	l.load("*")
	for _, zone := range []string{"America/New_York", "Asia/Kathmandu"} {
		conn := db.Connect(t)
		queryPostgres(t, conn, "set timezone = '"+zone+"'")
		for _, text := range readQueries(t, "testdata/conformance.sql") {
			if timeZonePattern.MatchString(text) {
				l.assertConforms(t, queryPostgres(t, conn, text), query.Request{TimeZone: zone})
			}
		}
	}
}

// A view's cache must preserve the names, types and values of its SQL.
func TestCachedViewMatchesItsSQL(t *testing.T) {
	db := newShop(t)
	conn := db.Connect(t)
	file := shopSource(db.URL) + shopMappings + tierSettings["memory"] + "views:\n"
	var references []referenceResult
	for i, text := range readQueries(t, "testdata/conformance.sql") {
		expected := queryPostgres(t, conn, text)
		if i%6 != 0 || expected.code != "" || finalOrderPattern.MatchString(text) || strings.Contains(text, "current_user") {
			continue
		}
		names := make([]string, len(expected.fields))
		for j := range names {
			names[j] = fmt.Sprint("c", j)
			expected.fields[j].Name = names[j]
		}
		file += fmt.Sprintf("  v%d: {sql: %q}\n", i, "select * from ("+text+") t("+strings.Join(names, ", ")+")")
		expected.sql = fmt.Sprintf("table v%d -- %s", i, text)
		references = append(references, expected)
	}
	l := newLarder(t, file)
	l.load("*")
	for _, expected := range references {
		l.assertConforms(t, expected, query.Request{})
	}
}

func TestUnsupportedQueriesAreRejected(t *testing.T) {
	db := newShop(t)
	conn, l := db.Connect(t), newLarder(t, shopSource(db.URL)+shopMappings)
	for _, text := range readQueries(t, "testdata/rejected.sql") {
		require.Empty(t, queryPostgres(t, conn, text).code, text)
		_, err := l.runQuery(newRequest(text))
		if assert.Error(t, err, text) {
			assert.NotEqual(t, pg.Internal, pg.Code(err), "%s: %v", text, err)
		}
	}
}
