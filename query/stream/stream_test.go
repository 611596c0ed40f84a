package stream

import (
	"fmt"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/query/pg"
)

func TestTemplateParameterizesOnlyComparedLiterals(t *testing.T) {
	for query, expected := range map[string]template{
		`where (a = 1) and (b <> 'it''s') and (c >= cast('2024-01-01' as date)) and (d < 1)`: {
			`where (a = $1) and (b <> $2) and (c >= cast($3 as date)) and (d < $1)`, []string{"1", "'it''s'", "'2024-01-01'"},
		},
		`(a in (7, 8)), 9, (b in (cast('1' as bigint), cast('2' as bigint))) group by 1, 2`: {
			`(a in ($1, $2)), 9, (b in (cast($3 as bigint), cast($4 as bigint))) group by 1, 2`, []string{"7", "8", "'1'", "'2'"},
		},
		`cast(a as decimal(9, 2)), (b = 1.5), (c = 3000000000), (j ->> 'k'), (d = 2 + e), " = 1)", ' = 1)' limit 5`: {},
	} {
		if expected.sql == "" {
			expected.sql = query
		}
		assert.Equal(t, expected, newTemplate(query))
	}
}

func TestAPreparedQuerySeesEveryChange(t *testing.T) {
	config := engine.Config{File: filepath.Join(t.TempDir(), "memory.duckdb"), TempDir: t.TempDir()}
	e, err := engine.OpenServing(config)
	require.NoError(t, err)
	execSQL := func(sql string) {
		_, err := e.DB().Exec(sql)
		require.NoError(t, err)
	}
	// count repeats the query until it has been fast enough to be cached as a prepared statement.
	count := func(condition string) string {
		for range 1000 {
			s, err := Open(t.Context(), e, Query{SQL: "select count(*) from durable.t where " + condition, Types: []pg.Type{{Kind: pg.Int8}}, Preparable: true})
			require.NoError(t, err)
			require.True(t, s.Next())
			value := string(s.Values()[0])
			require.False(t, s.Next())
			if s.Close(); s.prepared {
				return value
			}
		}
		return "never prepared"
	}
	execSQL("create table durable.t as select n, 'it''s ' || n as s from range(10) r(n)")
	for n := range 3 {
		assert.Equal(t, fmt.Sprint(n), count(fmt.Sprintf("(n < %d)", n)))
	}
	assert.Equal(t, "1", count("(s = 'it''s 3')"))

	// DuckDB plans these as empty, from the table's statistics.
	counts := func() []string { return []string{count("(n > 50)"), count("n is null")} }
	assert.Equal(t, []string{"0", "0"}, counts())
	execSQL("insert into durable.t values (99, ''), (null, '')")
	assert.Equal(t, []string{"1", "1"}, counts())
	execSQL("create or replace table durable.t as select 60.5 as n from range(3)")
	assert.Equal(t, []string{"3", "0"}, counts())
	require.NoError(t, e.Reopen(t.Context()))
	assert.Equal(t, []string{"3", "0"}, counts())

	require.NoError(t, e.Close())
	assert.NoFileExists(t, config.File+".wal", "no idle session holds the database open")
}
