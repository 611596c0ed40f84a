package postgres_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/testenv"
)

func TestEveryKindOfRelationIsReadCompletely(t *testing.T) {
	db, source := setUpSource(t, `
		create table plain as select n as id, md5(n::text) as label from generate_series(1, 6000) n;
		create table parted (like plain, primary key (id)) partition by range (id);
		create table parted_few partition of parted for values from (0) to (50);
		create table parted_rest partition of parted default partition by hash (id);
		create table parted_even partition of parted_rest for values with (modulus 2, remainder 0);
		create table parted_odd partition of parted_rest for values with (modulus 2, remainder 1);
		insert into parted table plain;
		create table parent (like plain, primary key (id)); create table child (more int) inherits (parent);
		insert into parent table plain; insert into child table plain;
		create view seen as select * from plain where id % 2 = 0; create materialized view materialized as table plain;
		create table empty (like plain); create table leafless (like plain) partition by list (id);
		create schema larder; create table larder.own (id int)`)
	for table, chunks := range map[string]int{"plain": 4, "parted": 4, "parent": 4, "materialized": 4, "seen": 1, "empty": 1, "leafless": 1} {
		snapshot := splitQuery(t, source, sources.Query{Table: table}, 4)
		require.Len(t, snapshot.Chunks, chunks, table)
		requireSameRows(t, db.Rows(t, "table "+table), readSnapshotRows(t, source, snapshot))
		snapshot.Close()
	}
	for table, key := range map[string][]string{"parted": {"id"}, "parent": nil, "seen": nil} {
		d, err := source.Describe(t.Context(), sources.Query{Table: table})
		require.NoError(t, err)
		require.Equal(t, key, d.Key, table)
	}
	tables, err := source.Tables(t.Context())
	require.NoError(t, err)
	var names []string
	for _, table := range tables {
		names = append(names, table.Name)
	}
	require.Equal(t, []string{"child", "empty", "leafless", "materialized", "parent", "parted", "plain", "seen"}, names)
}

func TestSplitFollowsThePlan(t *testing.T) {
	db, source := setUpSource(t, "create table t (id int primary key, label text); insert into t select n, md5(n::text) from generate_series(1, 40000) n")
	db.Exec(t, "vacuum analyze t")
	for name, c := range map[string]struct {
		query        sources.Query
		chunks, rows int
	}{
		"a narrow filter with an index": {sources.Query{Filter: parts.Compare("id", parts.OpLess, "101")}, 1, 100},
		"a wide filter with an index":   {sources.Query{Filter: parts.Compare("id", parts.OpLess, "16001")}, 4, 16_000},
		"a filter with no index":        {sources.Query{Where: "id % 400 = 0 or id < 0 -- rare"}, 4, 100},
		"only the key":                  {sources.Query{Columns: []string{"id"}}, 4, 40_000},
		"a limit":                       {sources.Query{Limit: 5}, 1, 5},
	} {
		c.query.Table = "t"
		snapshot := splitQuery(t, source, c.query, 4)
		written, err := readChunks(t, source, snapshot)
		require.NoError(t, err)
		require.Equal(t, []int{c.chunks, c.rows}, []int{len(snapshot.Chunks), int(parts.CountRows(written))}, name)
		snapshot.Close()
	}
}

func TestOnlyScatteredRowsAreReadByParallelWorkers(t *testing.T) {
	db := testenv.DedicatedPostgres(t, "shared_preload_libraries=auto_explain", "auto_explain.log_min_duration=0").NewDatabase(t)
	db.Exec(t, `create table t (id int primary key, day int, label text) with (fillfactor = 50);
		insert into t select n, n % 50, md5(n::text) from generate_series(1, 100000) n; create index on t (day); analyze t`)
	countParallelCopies := func() (count int) {
		require.NoError(t, db.Connect(t).QueryRow(t.Context(), "select regexp_count(pg_read_file('../log'), 'Query Text: [^\\n]*copy [^\\n]*\\s+Gather')").Scan(&count))
		return count
	}
	source := openSource(t, db.URL, 1)
	shared, err := source.OpenSharedSnapshot(t.Context(), []sources.Query{tableT})
	require.NoError(t, err)
	defer shared.Close()
	scattered, adjacent := parts.In("day", "7"), parts.Compare("id", parts.OpLessOrEqual, "2000")
	for _, filter := range []parts.Filter{adjacent, scattered, adjacent} {
		requireSameRows(t, db.Rows(t, "select * from t where "+filter.SQL()), readRows(t, source, sources.Query{Table: "t", Filter: filter, AsOf: shared.ID}))
	}
	require.Equal(t, 1, countParallelCopies())

	shared.Close()
	snapshot := splitQuery(t, source, sources.Query{Table: "t", Filter: scattered}, 4)
	expected := db.Rows(t, "select * from t where day = 7")
	db.Exec(t, "update t set label = 'later' where day = 7")
	requireSameRows(t, expected, readSnapshotRows(t, source, snapshot))
	require.Equal(t, 2, countParallelCopies())
}

func TestKeysAreFoundThroughTheirIndex(t *testing.T) {
	db, source := setUpSource(t, `create table t (tenant char(4), id int, primary key (tenant, id));
		insert into t select n % 7, n from generate_series(1, 60000) n; analyze t`)
	keys := &sources.Keys{Columns: []string{"tenant", "id"}}
	for n := 1; n <= 50_000; n++ {
		keys.Tuples = append(keys.Tuples, []string{fmt.Sprintf("%-4d", n%7), fmt.Sprint(n)})
	}
	q := sources.Query{Table: "t", Keys: keys}
	requireSameRows(t, keys.Tuples, readRows(t, source, q))
	statement, err := source.SQL(t.Context(), q)
	require.NoError(t, err)
	require.Contains(t, fmt.Sprint(db.Rows(t, "explain "+statement)), "Index Cond")
}

func TestDigestDependsOnRowsAndNotOnOrderOrChunks(t *testing.T) {
	db, source := setUpSource(t, accounts)
	digest := func(q sources.Query, expected int) uint64 {
		written, err := readChunks(t, source, splitQuery(t, source, q, expected))
		require.NoError(t, err)
		sum, hasDigest := parts.Digest(written)
		require.True(t, hasDigest)
		return sum
	}
	first := digest(tableT, 1)
	require.Equal(t, first, digest(tableT, 3))
	require.Equal(t, first, digest(sources.Query{SQL: "select * from t order by id desc"}, 1))
	db.Exec(t, "update t set balance = null where id = 77")
	require.NotEqual(t, first, digest(tableT, 1))
}

func TestSpecialNamesWorkAndConflictingOnesAreRejected(t *testing.T) {
	_, source := setUpSource(t, `create table "Order Lines" as select 1 "select", 2 größe, 3 "a""b", 4 "100%s";
		create schema "a.b"; create table "a.b"."c'd" as select 5 n; create table twins as select 6 id, 7 "ID"`)
	for table, expected := range map[string][]string{
		"Order Lines": {"1", "2", "3", "4"}, "order lines": {"1", "2", "3", "4"}, `public."Order Lines"`: {"1", "2", "3", "4"}, `"a.b"."c'd"`: {"5"},
	} {
		require.Equal(t, [][]string{expected}, readRows(t, source, sources.Query{Table: table}))
	}
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "twins"}), `"ID"`)
	require.Contains(t, requirePermanentError(t, source, sources.Query{SQL: "select 1 id, 2 id"}), `"id"`)
	require.Equal(t, [][]string{{"7"}}, readRows(t, source, sources.Query{Table: "twins", Exclude: []string{"id"}}))
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "twinz"}), `did you mean "twins"?`)
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "Order Lines", Columns: []string{"selekt"}}), `did you mean "select"?`)
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "Order Lines", Keys: &sources.Keys{Columns: []string{"selekt"}}}), `did you mean "select"?`)
}

func TestMappingIsOneStatementThatOnlyReads(t *testing.T) {
	db, source := setUpSource(t, accounts+"; create sequence counter")
	for _, sql := range []string{"select ';' as c;", "select ';' as c -- comment", "select ';' as c; -- comment\n/* and; so */ ;\n", "with x as (select $$;$$ as c) table x;"} {
		require.Equal(t, [][]string{{";"}}, readRows(t, source, sources.Query{SQL: sql}), sql)
	}
	for _, q := range []sources.Query{
		{SQL: "select 1; delete from t"},
		{SQL: "with deleted as (delete from t returning *) table deleted"},
		{SQL: "select nextval('counter')"},
		{Table: "t", Where: "id = 1) or (id = 2"}, // It would escape each chunk's range condition.
	} {
		requirePermanentError(t, source, q)
	}
	require.Equal(t, [][]string{{"5000"}}, db.Rows(t, "select count(*) from t"))
}

func TestReaderGetsWhatItsGrantsAndPoliciesAllow(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, accounts+"; alter table t enable row level security; create policy even on t using (id % 2 = 0)")
	source := openSource(t, createReader(t, db, "select (id) on t"), 4)
	visibleRows := model.ReadOptions{RowSecurity: true}
	requireSameRows(t, db.Rows(t, "select id from t where id % 2 = 0"), readRows(t, source, sources.Query{Table: "t", Exclude: []string{"balance"}, Reading: visibleRows}))
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "t", Reading: visibleRows}), "permission denied")
}

func TestErrorsNeverShowThePassword(t *testing.T) {
	addr := testenv.Postgres(t).Server.Addr()
	outage := testenv.Proxy(t, addr)
	outage.SetOutage(true)
	for url, permanent := range map[string]bool{
		"postgres://postgres:hunter2@" + addr + "/postgres":                  true,
		"postgres://postgres:hunter2@" + addr + "/postgres?sslmode=sideways": true,
		"postgres://postgres:hunter2%zz@" + addr + "/postgres":               true,
		"postgres://postgres@" + addr + "/postgres?password=hunter2&port=x":  true,
		"postgres://" + addr + "/hunter2@" + addr + "/postgres":              true,
		"postgres://postgres:hunter2@" + outage.Addr + "/postgres":           false,
	} {
		source, err := postgres.Open(url, 1)
		if err == nil {
			_, err = source.Tables(t.Context())
			require.NoError(t, source.Close())
		}
		require.Error(t, err, url)
		require.Equal(t, permanent, fault.IsPermanent(err), "%v", err)
		require.False(t, strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), "\n"), "%v", err)
	}
}
