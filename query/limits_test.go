package query_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
)

func TestSQLIsReadOnlyAndReachesOnlyDatasets(t *testing.T) {
	db := newShop(t)
	l := newLarder(t, shopSource(db.URL)+shopMappings+tierSettings["database"])
	l.load("orders")
	catalogPath := l.dir + "/catalog.db"
	for code, texts := range map[string][]string{
		pg.ReadOnly: {
			"delete from orders", "create table t (a int)", "set threads = 1", "copy orders to '" + l.dir + "/out'",
			"select * into t from orders", "with deleted as (delete from orders returning id) table deleted",
		},
		pg.Syntax: {"select 1; select 2", "attach '" + catalogPath + "'", "pragma version", "select * from '" + catalogPath + "'", ""},
		pg.UndefinedFunction: {
			"select * from read_blob('" + catalogPath + "')", "select * from duckdb_tables()", "select getenv('HOME')",
			"select * from query('select 1')", "select larder_input('1', 'int4', 'UTC')", "select main.abs(1)",
		},
		pg.UndefinedTable: {
			`table "` + catalogPath + `"`, "table main.orders_1", "table duckdb_settings", "table information_schema.tables",
			"table shop.pg_authid", "table shop_pg_catalog.pg_authid", "table shop_information_schema.tables", "table shop_larder.orders",
			"table shop_public.orders",
		},
		pg.NotSupported:    {"table durable.main.orders_1"},
		pg.UndefinedColumn: {"select rowid from orders", "select c1 from (select 1 as a) t"},
	} {
		for _, text := range texts {
			l.assertFails(newRequest(text), code, "")
		}
	}
	specialText := `x'); select 1 --$1"\`
	assert.Equal(t, [][]string{{specialText, "f"}}, l.queryRows(query.Request{
		SQL: `select $1 as "a"" from x --", $1 like any (array['%y']) from orders where id = 1`, Params: []query.Param{{Text: specialText}},
	}))
}

func TestOversizedQueriesAreRejected(t *testing.T) {
	l := newLarder(t, "")
	l.assertFails(newRequest("select '"+strings.Repeat("x", 1<<20)+"'"), pg.TooLarge, "the limit is")
	l.assertFails(newRequest("select 1"+strings.Repeat(",1", 2000)), pg.TooLarge, "at most 1664 columns")
	for _, text := range []string{
		"select 1" + strings.Repeat("+1", 400),
		"select 1" + strings.Repeat("+1", 200_000),
		"select 1" + strings.Repeat("::int", 100_000),
		"select 1, 2" + strings.Repeat(" union select 1, 2", 30_000),
		"select " + strings.Repeat("(select ", 3000) + "1" + strings.Repeat(")", 3000),
		"select " + strings.Repeat("case when true then ", 3000) + "1" + strings.Repeat(" end", 3000),
	} {
		_, err := l.runQuery(newRequest(text))
		assert.Equal(t, pg.TooComplex, pg.Code(err), "%.50s: %v", text, err)
	}
	l.assertFails(newRequest("select generate_series(1, 2000000000)"), pg.TooLarge, "must stand in FROM")
	l.assertFails(newRequest("select repeat('x', 2000000000)"), pg.TooLarge, "at most 1 MiB")
	l.assertFails(newRequest("select '\x00'"), pg.InvalidCharacter, "NUL")
	l.assertFails(query.Request{SQL: "select $1", Params: []query.Param{{Text: "\xff"}}}, pg.InvalidCharacter, "UTF-8")
	assert.Equal(t, [][]string{{"t"}}, l.queryRows(newRequest("select 5 in (0"+strings.Repeat(", 5", 5000)+")")))
}

const endlessSQL = "select count(*) from generate_series(1, 1000000000000) n where md5(n::text) = 'x'"

func TestAQueryStopsAtItsLimitsAndTheNextOneRuns(t *testing.T) {
	l := newLarder(t, "storage: {memory_limit: 64MiB}")
	l.assertFails(query.Request{SQL: endlessSQL, Timeout: 50 * time.Millisecond}, pg.Cancelled, "past its limit of 50ms")
	newLarder(t, "queries: {timeout: 1s}").assertFails(query.Request{SQL: endlessSQL, Timeout: time.Hour}, pg.Cancelled, "past its limit of 1s")
	l.assertFails(newRequest("select cardinality(array_agg(n)) from generate_series(1, 100000000) n"), pg.OutOfMemory, "memory_limit")

	ctx, cancel := context.WithCancel(t.Context())
	rows, err := l.Run(ctx, newRequest("select n from generate_series(1, 1000000000000) n"))
	require.NoError(t, err, "rows are streamed: the whole result would not fit in memory")
	defer rows.Close()
	for n := 1; rows.Next(); n++ {
		require.Equal(t, fmt.Sprint(n), string(rows.Values()[0]))
		if n == 5000 {
			cancel()
		}
	}
	cancel()
	assert.Equal(t, pg.Cancelled, pg.Code(rows.Err()))
	rows.Close()

	l.assertFails(newRequest("select 1 / (n - 3000000) from generate_series(1, 4000000) n"), pg.DivisionByZero, "division by zero")
	assert.Equal(t, [][]string{{"1"}}, l.queryRows(newRequest("select 1")))
}

// Without a check for cancellation, each of these joins would run for minutes before it returned.
func TestTimeoutStopsJoinThatProducesNoRows(t *testing.T) {
	l := newLarder(t, "")
	const big = "with big as (select md5(n::text) s from generate_series(1, 100000) n) select count(*) from "
	for _, join := range []string{
		"big a, big b where a.s < b.s and md5(repeat(a.s || b.s, 50)) = 'x'",
		"big a left join big b on md5(repeat(a.s || b.s, 50)) like 'x%' or a.s = b.s || 'x'",
	} {
		l.assertFails(query.Request{SQL: big + join, Timeout: 500 * time.Millisecond}, pg.Cancelled, "past its limit")
	}
	assert.Equal(t, [][]string{{"4"}}, l.queryRows(newRequest("with t(n) as (values (1), (2), (3), (4), (null)) select count(*) from t a, t b where a.n + b.n = 5")))
}

func TestResourceErrorNamesExceededLimit(t *testing.T) {
	l := newLarder(t, "storage: {memory_limit: 128MiB, spill_limit: 64MiB}")
	l.assertFails(newRequest("select count(distinct md5(n::text)) from generate_series(1, 1000000000) n"), pg.DiskFull, "storage.spill_limit")
	l.assertFails(newRequest("with recursive r(s) as (select 'x'::text union all select s || s from r) select max(length(s)) from r"), pg.OutOfMemory, "storage.memory_limit")
	for _, collect := range []string{"string_agg(repeat('x', 1000) || n, ',')", "array_agg(repeat('x', 1000) || n)"} {
		l.assertFails(newRequest("select "+collect+" from generate_series(1, 17000) n"), pg.TooLarge, "more than 16 MiB")
	}
	assert.Len(t, l.queryRows(newRequest("select string_agg(repeat('x', 999), ',') from generate_series(1, 15000) n"))[0][0], 15_000_000-1)
}

func TestErrorReportsPosition(t *testing.T) {
	l := newLarder(t, "")
	for text, position := range map[string]int{"select 'é', nope": 13, "select 1 +": 11, "select 1 + true": 10} {
		_, err := l.runQuery(newRequest(text))
		failure, ok := errors.AsType[*pg.Error](err)
		require.True(t, ok)
		assert.Equal(t, position, failure.Position, text)
	}
}

func TestParametersTakeTheTypesThatPostgreSQLGivesThem(t *testing.T) {
	db := newShop(t)
	conn, l := db.Connect(t), newLarder(t, shopSource(db.URL)+shopMappings)
	for text, values := range map[string]string{
		"select id from orders where id = $1 or status = $2 order by 1 limit $3 offset $4":                    `[3, "open", 4, 1]`,
		"select id from orders where id = any($1) and total > $2 order by 1":                                  `[[1, 2, 50], 0.5]`,
		"select $1::date + 1, $2 || 'x', $3::int is null, coalesce($4, 1.5), $5":                              `["2024-02-28", "a", null, 2.25, "b"]`,
		"select date_trunc($1, shipped) from orders where shipped > $2 and took < $3 order by 1":              `["month", "2024-03-01", "20 days"]`,
		"select id from customers where name like $1 and vip = $2 and profile @> $3":                          `["A%", true, {"age": 36}]`,
		"select round(total * $1, $2) from orders where $3 in (quantity, quantity - 1::smallint) order by id": `[1.075, 2, 3]`,
	} {
		statement, err := conn.PgConn().Prepare(t.Context(), "", text, nil)
		require.NoError(t, err, text)
		described, err := l.Describe(t.Context(), newRequest(text))
		require.NoError(t, err, text)
		var oids []uint32
		for _, param := range described.Params {
			oids = append(oids, param.OID())
		}
		assert.Equal(t, statement.ParamOIDs, oids, text)
		for i, field := range statement.Fields {
			assert.Equal(t, field.DataTypeOID, described.Columns[i].Type.OID(), text)
		}

		request := newRequest(text)
		require.NoError(t, json.Unmarshal([]byte(values), &request.Params))
		var raw [][]byte
		for _, param := range request.Params {
			if raw = append(raw, []byte(param.Text)); param.Null {
				raw[len(raw)-1] = nil
			}
		}
		result := conn.PgConn().ExecParams(t.Context(), text, raw, nil, nil, nil).Read()
		require.NoError(t, result.Err)
		expected := referenceResult{sql: text, fields: statement.Fields}
		for _, row := range result.Rows {
			expected.rows = append(expected.rows, valuesToStrings(row))
		}
		l.assertConforms(t, expected, request)
	}
	optional := query.Request{SQL: "select count(*) from orders where $1 is null or id = $1", Params: []query.Param{{Text: "5"}}}
	assert.Equal(t, [][]string{{"1"}}, l.queryRows(optional))
	l.assertFails(newRequest("select $1"), pg.UndefinedParameter, "$1")
}

func TestJSONRowsPreservePrecision(t *testing.T) {
	l := newLarder(t, "")
	rows, err := l.Run(t.Context(), newRequest(`select 1, 12345678901234567890.10, 0.5::float8, 'NaN'::float8, true, null, E'a"\n', array[1, null], '{"a":1}'::jsonb`))
	require.NoError(t, err)
	defer rows.Close()
	require.True(t, rows.Next())
	assert.JSONEq(t, `[1, "12345678901234567890.10", 0.5, "NaN", true, null, "a\"\n", [1, null], {"a": 1}]`, string(rows.AppendJSON(nil)))
}

func TestNumbersPrintAsInPostgreSQL(t *testing.T) {
	db := newShop(t)
	l := newLarder(t, shopSource(db.URL)+shopMappings)
	for _, text := range []string{
		"select 10 / 4.0, 1 / 8.0, 100000 / 8.0, 1.10 * 2.20, -0.05, round(2 / 3.0, 4), 1e20::float8, 1e-5::float8",
		"select sum(total), round(avg(total), 2), min(discount), extract(epoch from min(ordered_at)), avg(quantity) filter (where id < 3) from orders",
		"select free, free * 2 from kinds where id <> 1 order by id",
	} {
		assert.Equal(t, db.Rows(t, text), l.queryRows(newRequest(text)), text)
	}
}
