package engine_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

func decimal(precision, scale int) parts.Schema {
	return parts.Schema{{Name: "v", Type: parts.Type{Kind: parts.Decimal, Precision: precision, Scale: scale}}}
}

func TestExportedValuesReadBackAsPostgreSQLPrintsThem(t *testing.T) {
	dir := t.TempDir()
	e := openServing(t, engine.Config{ReadableDirs: []string{dir}})
	for value, expected := range map[string]string{
		"sum(5)":                             "5",
		"200::utinyint":                      "200",
		"18446744073709551615::ubigint":      "18446744073709551615",
		"'infinity'::date":                   "infinity",
		"'2026-01-01 10:00:00'::timestamp_s": "2026-01-01 10:00:00",
		"interval 14 month + interval 3 day": "1 year 2 mons 3 days",
		"time '10:00:01.5'":                  "10:00:01.5",
		"[1, null]":                          "{1,NULL}",
		"[]::integer[]":                      "{}",
		`['a b', '', 'null', 'q"\', 'c']`:    `{"a b","","null","q\"\\",c}`,
		"{a: [1]}":                           `{"a":[1]}`,
		"'b'::enum('a', 'b')":                "b",
		"null":                               "NULL",
		"null::integer[]":                    "NULL",
	} {
		query := "select " + value + ` as "a""b" -- a comment`
		schema, err := e.Describe(t.Context(), query)
		require.NoError(t, err, value)
		written, err := e.Export(t.Context(), query, parts.Target{Dir: dir, Schema: schema})
		require.NoError(t, err, value)
		read, err := e.OpenParts(t.Context(), written, schema, nil)
		require.NoError(t, err)
		require.Equal(t, [][]string{{expected}}, queryStrings(t, e, `select coalesce("a""b"::text, 'NULL') from `+read.SQL), value)
		read.Close()
	}
}

func TestExportRejectsUnrepresentableValues(t *testing.T) {
	e, dir := openServing(t, engine.Config{}), t.TempDir()
	for value, to := range map[string]parts.Target{
		"1.005":         {Schema: decimal(5, 2)},
		"1000":          {Schema: decimal(5, 2)},
		"'nan'::double": {Schema: decimal(5, 2)},
		"(1::hugeint << 126) - 1 + (1::hugeint << 126)": {},
		"'2026-01-01 00:00:00.000000001'::timestamp_ns": {},
		"'infinity'::date":         {Final: true},
		"'-infinity'::timestamptz": {Final: true},
	} {
		to.Dir = dir
		_, err := e.Export(t.Context(), "select "+value+" as v", to)
		require.Regexp(t, `^column "v": .* cast it to text`, err, value)
		require.True(t, fault.IsPermanent(err))
	}
	remaining, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Empty(t, remaining)
	_, err = e.Describe(t.Context(), `select 1 id, 2 "ID"`)
	require.ErrorContains(t, err, `"id" and "ID"`)
}

func TestExportSetsRowCountsDigestsAndFieldIDs(t *testing.T) {
	dir := t.TempDir()
	e := openServing(t, engine.Config{ReadableDirs: []string{dir}})
	var reportedRows int64
	export := func(query string) []parts.Part {
		written, err := e.Export(t.Context(), query, parts.Target{Dir: dir, Final: true, FieldIDs: []int{7, 3}, OnRowsWritten: func(n int64) { reportedRows += n }})
		require.NoError(t, err)
		return written
	}
	digest := func(list []parts.Part) uint64 {
		sum, hasDigest := parts.Digest(list)
		require.True(t, hasDigest)
		return sum
	}
	const rows = `select i, i % 7 as "it's" from range(1000) t(i)`
	allParts := export(rows)
	require.EqualValues(t, 1000, reportedRows)
	require.EqualValues(t, 1000, parts.CountRows(allParts))
	require.Equal(t, [][]string{{"i", "7"}, {"it's", "3"}},
		queryStrings(t, e, "select name, field_id::text from parquet_schema("+sqltext.String(allParts[0].Path)+") where field_id > 0"))
	require.Equal(t, digest(allParts), digest(append(export(rows+" where i < 10"), export(rows+" where i >= 10 order by i desc")...)))
	require.NotEqual(t, digest(allParts), digest(export(`select i, (999 - i) % 7 as "it's" from range(1000) t(i)`)))
	require.Empty(t, export(rows+" where false"))
}

func TestPartsOfDifferentWidthsAreReadExactly(t *testing.T) {
	dir := t.TempDir() + "/v=1 [a]"
	e := openServing(t, engine.Config{ReadableDirs: []string{dir}})
	var list []parts.Part
	for _, value := range []string{"1.5", "12345.125"} {
		written, err := e.Export(t.Context(), "select "+value+" as v", parts.Target{Dir: dir})
		require.NoError(t, err)
		list = append(list, written...)
	}
	read, err := e.OpenParts(t.Context(), list, decimal(10, 4), nil)
	require.NoError(t, err)
	defer read.Close()
	require.Equal(t, [][]string{{"1.5000"}, {"12345.1250"}}, queryStrings(t, e, "select v::text from "+read.SQL+" as r"))
	none, err := e.OpenParts(t.Context(), nil, decimal(10, 4), nil)
	require.NoError(t, err)
	require.Empty(t, queryStrings(t, e, "select v::text from "+none.SQL+" as r"))
}
