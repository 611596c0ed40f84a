//go:build interop

package spark_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/sources/spark"
	"github.com/larder-cache/larder/testenv"
)

const waitTimeout, pollInterval = time.Minute, 50 * time.Millisecond

func TestMain(m *testing.M) { testenv.Main(m) }

var sharedEngine, readParts = sourcetest.Engine, sourcetest.Rows

func openCluster(t *testing.T, inputs spark.InputResolver) *spark.Source {
	source, err := spark.Open(testenv.Spark(t), 2, inputs)
	require.NoError(t, err)
	return source
}

func openJDBC(t *testing.T, url string) *spark.Source {
	source, err := spark.OpenJDBC(testenv.Spark(t), spark.JDBC{URL: url}, 3)
	require.NoError(t, err)
	return source
}

func postgresURL(db *testenv.Database) string {
	return "jdbc:postgresql://" + db.Server.Addr() + "/" + db.Name + "?user=postgres&password=" + testenv.PostgresPassword + "&ApplicationName=spark"
}

func readRows(t *testing.T, source sources.Source, q sources.Query) ([][]string, []parts.Part) {
	t.Helper()
	schema, written, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.NoError(t, err)
	return readParts(t, schema, written), written
}

func requirePermanentError(t *testing.T, source sources.Source, q sources.Query) string {
	t.Helper()
	_, _, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.Error(t, err)
	assert.True(t, fault.IsPermanent(err), err)
	return err.Error()
}

func TestInteropEveryTypeIsReadExactlyWithItsFieldID(t *testing.T) {
	source := openCluster(t, nil)
	snapshot, err := source.Split(t.Context(), sources.Query{SQL: `select 127Y as ` + "`a.b c`" + `, 9223372036854775807 l, 0.1F f, 1e-7 d,
		12345678901234567890.123456789 n, date '1000-01-01' day, timestamp_ntz '1500-01-01 00:00:00.000001' wall,
		timestamp '2026-03-01 10:00:00.25+01' at, '${x}😀' s, x'00ff' b, true t, null z, named_struct('a', array(1, null), 'b', null) j; `}, 4)
	require.NoError(t, err)
	target := parts.Target{Dir: filepath.Join(t.TempDir(), "odd [1] %20"), Schema: snapshot.Schema, Final: true}
	for i := range target.Schema {
		target.FieldIDs = append(target.FieldIDs, 10+i)
	}
	written, err := source.Read(t.Context(), snapshot.Chunks[0], target)
	require.NoError(t, err)
	assert.Equal(t, [][]string{{
		"127", "9223372036854775807", "0.1", "1e-07", "12345678901234567890.123456789", "1000-01-01", "1500-01-01 00:00:00.000001",
		"2026-03-01 09:00:00.25+00", "${x}😀", `\x00ff`, "true", testenv.Null, `{"a":[1,null],"b":null}`,
	}}, readParts(t, target.Schema, written))
	ids, err := sharedEngine(t).QueryStrings(t.Context(), "select name, field_id::text from parquet_schema("+
		sqltext.String(strings.ReplaceAll(written[0].Path, "[", "[[]"))+") where field_id in (10, 22)")
	require.NoError(t, err)
	assert.Equal(t, [][]string{{"a.b c", "10"}, {"j", "22"}}, ids)
	remaining, err := os.ReadDir(filepath.Dir(written[0].Path))
	require.NoError(t, err)
	assert.Len(t, remaining, 1)
}

func TestInteropSQLReadsTheCachesThatItDependsOn(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "a,b {c}")
	export := func(subdirectory, rows string) []parts.Part {
		written, err := sharedEngine(t).Export(t.Context(), rows, parts.Target{Dir: filepath.Join(dir, subdirectory)})
		require.NoError(t, err)
		return written
	}
	const id = "123e4567-e89b-12d3-a456-426614174000"
	wide := "select 5000000000 as n, 0.25::decimal(20,2) as total, '" + id + "'::uuid as id, timestamp '1500-01-01' as wall"
	schema, err := sharedEngine(t).Describe(t.Context(), wide)
	require.NoError(t, err)
	input := spark.Input{Schema: schema, Parts: append(export("", wide), export("old", "select 1 as n, 1.5::decimal(4,1) as total, null::uuid as id, null::timestamp as wall")...)}
	export("", wide) // a part of another version
	openInputs := 0
	input.Release = func() { openInputs-- }
	source := openCluster(t, func(context.Context, string) (spark.Input, error) { openInputs++; return input, nil })

	q := sources.Query{SQL: "select sum(n) n, sum(total) total, max(id) id, max(wall) wall from shop_orders", Reading: model.ReadOptions{DependsOn: []string{"shop.orders"}}}
	rows, _ := readRows(t, source, q)
	assert.Equal(t, [][]string{{"5000000001", "1.75", id, "1500-01-01 00:00:00"}}, rows)
	require.NoError(t, os.Remove(input.Parts[1].Path))
	_, _, err = sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.ErrorContains(t, err, "1 of the 2 rows")
	assert.Zero(t, openInputs)
}

func TestInteropInvalidQueryErrorsArePermanentAndAnOutageIsNot(t *testing.T) {
	source := openCluster(t, nil)
	assert.Contains(t, requirePermanentError(t, source, sources.Query{Table: "No Such"}), "cannot be found")
	assert.Contains(t, requirePermanentError(t, source, sources.Query{SQL: "drop table x"}), "Syntax error")
	assert.Contains(t, requirePermanentError(t, source, sources.Query{SQL: "select 1 / id n from range(1)"}), "DIVIDE_BY_ZERO")

	proxy := testenv.Proxy(t, strings.TrimPrefix(testenv.Spark(t), "sc://"))
	proxy.SetOutage(true)
	unreachable, err := spark.Open("sc://"+proxy.Addr, 1, nil)
	require.NoError(t, err)
	_, err = unreachable.Tables(t.Context())
	require.ErrorContains(t, err, proxy.Addr)
	assert.False(t, fault.IsPermanent(err))
}

func TestInteropCancelInterruptsSpark(t *testing.T) {
	db := testenv.Postgres(t)
	connected := func() bool {
		return len(db.Rows(t, "select from pg_stat_activity where datname = current_database() and query like '%generate_series%' and query not like '%1=0%' and application_name = 'spark'")) > 0
	}
	source, dir := openJDBC(t, postgresURL(db)), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() {
		_, _, err := sources.ReadAll(ctx, source, sources.Query{SQL: "select generate_series(1, 1e15::bigint) as endless"}, dir)
		done <- err
	}()
	require.Eventually(t, connected, waitTimeout, pollInterval)
	cancel()
	require.ErrorIs(t, <-done, context.Canceled)
	require.Eventually(t, func() bool { return !connected() }, waitTimeout, pollInterval)
}

func TestInteropJDBCReadsPostgreSQLInRanges(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, `create table "Order Lines" as select n as id, nullif(n, 5) as "By", n / 4.0::numeric(3,1) as open, md5(n::text)::uuid as u,
		timestamp '2026-03-29 02:30:00.000001' as wall, timestamptz '2026-01-01 00:00:00.5+00' as at, date '1000-01-01' as day from generate_series(1, 300) n`)
	source := openJDBC(t, postgresURL(db))
	rows, written := readRows(t, source, sources.Query{Table: `"Order Lines"`, Where: "id <> 7", Reading: model.ReadOptions{ReadBy: "By"}})
	assert.ElementsMatch(t, db.Rows(t, `select id, "By", open::numeric(38,18), u, wall, at, day from "Order Lines" where id <> 7 order by id`), rows)
	assert.Len(t, written, 3)

	assert.Contains(t, requirePermanentError(t, source, sources.Query{SQL: "select 0.1234567890123456789 + n as fine from generate_series(1, 2) n"}), `column "fine"`)
	assert.Contains(t, requirePermanentError(t, source, sources.Query{Table: "absent"}), "absent")
	message := requirePermanentError(t, openJDBC(t, strings.Replace(postgresURL(db), "&App", "-wrong&App", 1)), sources.Query{Table: "t"})
	assert.Contains(t, message, "authentication failed")
	assert.NotContains(t, message, testenv.PostgresPassword)
}

func TestInteropJDBCReadsMariaDBInRanges(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, `create table t (id int primary key, name text, flag tinyint(1), big bigint unsigned, y year, total decimal(9,2), wall datetime(6));
		insert into t select seq, md5(seq), 2, 18446744073709551615, 2024, seq / 4, '2026-03-29 02:30:00.000001' from seq_1_to_300`)
	source := openJDBC(t, "jdbc:mariadb://"+db.Server.Addr()+"/"+db.Name+"?password="+testenv.MariaDBPassword+"&user=admin")
	rows, written := readRows(t, source, sources.Query{Table: "t", Reading: model.ReadOptions{ReadBy: "id"}})
	assert.ElementsMatch(t, db.Rows(t, "select * from t"), rows)
	assert.Len(t, written, 3)

	tables, err := source.Tables(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []sources.Table{{Schema: db.Name, Name: "t", Default: true, Rows: -1, Bytes: -1}}, tables)
	keys, err := source.PrimaryKeys(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[string][]string{"t": {"id"}}, keys)
}
