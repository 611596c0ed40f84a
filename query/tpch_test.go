package query_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/testenv"
)

var tpchKeys = map[string]string{
	"region": "r_regionkey", "nation": "n_nationkey", "supplier": "s_suppkey", "customer": "c_custkey", "part": "p_partkey",
	"partsupp": "ps_partkey, ps_suppkey", "orders": "o_orderkey", "lineitem": "l_orderkey, l_linenumber",
}

// newTPCH loads TPC-H into PostgreSQL, and returns the definitions and the 22 queries.
func newTPCH(t testing.TB, scale float64) (db *testenv.Database, file string, queries []string, duck *engine.Engine) {
	ctx, dir := t.Context(), t.TempDir()
	duck, err := engine.OpenFiles(engine.Config{TempDir: dir})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, duck.Close()) })
	_, err = duck.DB().ExecContext(ctx, fmt.Sprintf("call dbgen(sf = %g)", scale))
	require.NoError(t, err)

	db = testenv.Postgres(t)
	conn := db.Connect(t)
	file = shopSource(db.URL) + "mappings:\n"
	for table, key := range tpchKeys {
		columns, err := duck.QueryStrings(ctx, "select string_agg(column_name || ' ' || column_type, ', ') from (describe "+table+")")
		require.NoError(t, err)
		db.Exec(t, "create table "+table+" ("+columns[0][0]+")")
		path := filepath.Join(dir, table+".csv")
		_, err = duck.DB().ExecContext(ctx, "copy "+table+" to "+sqltext.String(path)+" (header false)")
		require.NoError(t, err)
		rows, err := os.Open(path)
		require.NoError(t, err)
		_, err = conn.PgConn().CopyFrom(ctx, rows, "copy "+table+" from stdin (format csv)")
		require.NoError(t, err)
		require.NoError(t, rows.Close())
		db.Exec(t, "alter table "+table+" add primary key ("+key+"); analyze "+table)
		file += fmt.Sprintf("  %s: {source: shop, table: %[1]s}\n", table)
	}
	db.Exec(t, "create index on lineitem (l_partkey, l_suppkey)")
	texts, err := duck.QueryStrings(ctx, "select query from tpch_queries() order by query_nr")
	require.NoError(t, err)
	for _, text := range texts {
		queries = append(queries, strings.TrimRight(text[0], ";\n"))
	}
	require.Len(t, queries, 22)
	return db, file, queries, duck
}

func TestTPCHMatchesPostgreSQLOnEveryTier(t *testing.T) {
	db, file, queries, _ := newTPCH(t, 0.01)
	conn := db.Connect(t)
	var references []referenceResult
	for _, text := range queries {
		expected := queryPostgres(t, conn, text)
		require.Empty(t, expected.code, text)
		references = append(references, expected)
	}
	for tier, settings := range tierSettings {
		t.Run(tier, func(t *testing.T) {
			l := newLarder(t, file+settings)
			if settings != "" {
				l.load("*")
			}
			for _, expected := range references {
				l.assertConforms(t, expected, query.Request{})
			}
		})
	}
}
