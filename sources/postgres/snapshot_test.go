package postgres_test

import (
	"context"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

const accounts = "create table t (id int primary key, balance int); insert into t select n, 100 from generate_series(1, 5000) n"

// execInBackground runs sql in a goroutine, and returns a channel for its error.
func execInBackground(t *testing.T, db *testenv.Database, sql string) <-chan error {
	conn, ended := db.Connect(t), make(chan error, 1)
	go func() {
		_, err := conn.Exec(t.Context(), sql)
		ended <- err
	}()
	return ended
}

func TestTotalIsConstantDuringConcurrentTransfers(t *testing.T) {
	db, source := setUpSource(t, accounts)
	ended := execInBackground(t, db, `do $$ begin
		while pg_try_advisory_xact_lock(1) loop
			update t set balance = balance + case when id % 2 = 0 then 7 else -7 end
				where id = any(array(select 2 * (random() * 2000)::int + side from generate_series(1, 2) side));
			commit;
		end loop; end $$`)
	waitUntil(t, db, "exists (select from t where balance <> 100)")
	// The second source does not own the snapshot, like a worker on another machine.
	for _, reader := range []sources.Source{source, openSource(t, db.URL, 4)} {
		snapshot := splitQuery(t, source, tableT, 4)
		require.Len(t, snapshot.Chunks, 4)
		rows, total := readSnapshotRows(t, reader, snapshot), 0
		for _, row := range rows {
			balance, err := strconv.Atoi(row[1])
			require.NoError(t, err)
			total += balance
		}
		require.Equal(t, []int{5000, 500_000}, []int{len(rows), total})
	}
	openSession(t, db)("select pg_advisory_lock(1)")
	require.NoError(t, <-ended)
}

func TestMigrationBetweenChunksProceedsAndPreventsAPartialRead(t *testing.T) {
	for _, migration := range []string{
		"truncate t; insert into t values (1, 1)",
		"alter table t alter balance type int using balance + 1",
		"drop table t; create table t as select 1 id, 1 balance",
	} {
		t.Run(migration, func(t *testing.T) {
			t.Parallel()
			db, source := setUpSource(t, accounts)
			snapshot, otherWorker := splitQuery(t, source, tableT, 2), openSource(t, db.URL, 1)
			target := parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema}
			_, err := source.Read(t.Context(), snapshot.Chunks[0], target)
			require.NoError(t, err)

			require.NoError(t, <-execInBackground(t, db, migration))
			<-snapshot.Lost
			for _, reader := range []sources.Source{source, otherWorker} {
				_, err = reader.Read(t.Context(), snapshot.Chunks[1], target)
				require.Error(t, err)
				require.False(t, fault.IsPermanent(err), "%v", err)
			}
			requireSameRows(t, db.Rows(t, "table t"), readRows(t, source, tableT))
		})
	}
}

func TestReadThatWaitedForAReloadSeesTheNewRows(t *testing.T) {
	for name, c := range map[string]struct {
		reload string
		query  sources.Query
	}{
		"a table":             {"truncate t; insert into t values (1, 1)", tableT},
		"a view":              {"truncate t; insert into t values (1, 1)", sources.Query{Table: "v"}},
		"SQL":                 {"truncate t; insert into t values (1, 1)", sources.Query{SQL: "table t"}},
		"a materialized view": {"delete from t; insert into t values (1, 1); refresh materialized view m", sources.Query{Table: "m"}},
		"a swap":              {"insert into next values (1, 1); alter table t rename to old; alter table next rename to t", tableT},
	} {
		t.Run(name, func(t *testing.T) {
			db, source := setUpSource(t, accounts+"; create view v as table t; create materialized view m as table t; create table next (like t)")
			ended := execInBackground(t, db, c.reload+`; select pg_advisory_xact_lock(2); do $$ begin
				while not exists (select from pg_locks where not granted and pg_backend_pid() = any(pg_blocking_pids(pid))) loop
					perform pg_sleep(0.01);
				end loop; end $$`)
			waitUntil(t, db, "exists (select from pg_locks l, pg_database d where locktype = 'advisory' and l.database = d.oid and datname = current_database())")
			require.Equal(t, [][]string{{"1", "1"}}, readRows(t, source, c.query))
			require.NoError(t, <-ended)
		})
	}
}

func TestChunkFailsIfItsTableWasTruncatedSinceTheSnapshot(t *testing.T) {
	db, source := setUpSource(t, accounts)
	exporter := db.Connect(t) // It has no locks, like a snapshot owner that has just been killed.
	_, err := exporter.Exec(t.Context(), "begin isolation level repeatable read")
	require.NoError(t, err)
	chunk := sources.Chunk{Query: tableT}
	require.NoError(t, exporter.QueryRow(t.Context(), "select pg_export_snapshot()").Scan(&chunk.Snapshot))
	d, err := source.Describe(t.Context(), tableT)
	require.NoError(t, err)
	db.Exec(t, "truncate t; insert into t values (1, 1)")

	_, err = source.Read(t.Context(), chunk, parts.Target{Dir: t.TempDir(), Schema: d.Schema})
	require.ErrorContains(t, err, "truncated")
	require.False(t, fault.IsPermanent(err))
}

func TestMigrationAbortsAReadInTheMiddleOfAChunk(t *testing.T) {
	db, source := setUpSource(t, accounts)
	snapshot := splitQuery(t, source, sources.Query{SQL: "select id, pg_sleep(600)::text from t"}, 1)
	failed := make(chan error, 1)
	go func() {
		_, err := readChunks(t, source, snapshot)
		failed <- err
	}()
	waitUntil(t, db, "exists (select from "+larderSessions+" and wait_event = 'PgSleep')")
	db.Exec(t, "alter table t add note text")
	require.ErrorContains(t, <-failed, "aborted to unblock a migration")
}

func TestCancelStopsTheQueryOnTheServer(t *testing.T) {
	db, source := setUpSource(t, "")
	ctx, cancel := context.WithCancel(t.Context())
	failed, dir := make(chan error, 1), t.TempDir()
	go func() {
		_, _, err := sources.ReadAll(ctx, source, sources.Query{SQL: "select pg_sleep(600)::text"}, dir)
		failed <- err
	}()
	waitUntil(t, db, "exists (select from "+larderSessions+" and wait_event = 'PgSleep')")
	cancel()
	require.ErrorIs(t, <-failed, context.Canceled)
	waitUntil(t, db, "not exists (select from "+larderSessions+" and state <> 'idle')")
	require.Equal(t, [][]string{{"1"}}, readRows(t, source, sources.Query{SQL: "select 1"}))
}

func TestOneConnectionServesEveryChunkAndASharedSnapshot(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, accounts+"; create table u as select n, case when n = 9 then 'NaN' else 1.0 end::numeric(3,1) bad from generate_series(1, 200000) n")
	source, expected := openSource(t, db.URL, 1), db.Rows(t, "table t")
	requireSameRows(t, expected, readRows(t, source, tableT))

	shared, err := source.OpenSharedSnapshot(t.Context(), []sources.Query{{Table: "missing"}, {Table: "u"}, tableT})
	require.NoError(t, err)
	defer shared.Close()
	db.Exec(t, "delete from t")
	// Datasets that fail must leave the snapshot to the others.
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "missing", AsOf: shared.ID}), "no table")
	require.Contains(t, requirePermanentError(t, source, sources.Query{SQL: "select 1 / (id - 99) from t", AsOf: shared.ID}), "division by zero")
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "u", AsOf: shared.ID}), "NaN")
	q := sources.Query{Table: "t", AsOf: shared.ID}
	requireSameRows(t, expected, readRows(t, source, q))
	maxValue, err := source.Max(t.Context(), q, "id")
	require.NoError(t, err)
	require.Equal(t, "5000", maxValue)
	require.Equal(t, [][]string{{"1"}}, db.Rows(t, "select count(*) from "+larderSessions))
}

func TestBrokenConnectionFailsTheReadAndLosesTheSnapshot(t *testing.T) {
	db := testenv.Postgres(t)
	db.Exec(t, accounts)
	proxy := testenv.Proxy(t, db.Server.Addr())
	source := openSource(t, strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1), 1)
	snapshot := splitQuery(t, source, tableT, 1)
	proxy.CutAfter(50_000)
	written, err := readChunks(t, source, snapshot)
	require.Error(t, err)
	require.False(t, fault.IsPermanent(err))
	require.Empty(t, written)
	<-snapshot.Lost
	require.Len(t, readRows(t, source, tableT), 5000)
}

func TestRunningCopyHandlesNoticeResponsesAndLateErrors(t *testing.T) {
	_, source := setUpSource(t, `create function noisy(n int, last int) returns int language plpgsql as $$ begin
		if n % 100 = 0 then raise notice 'at %', n; end if;
		if n > last then raise 'past %', last; end if;
		return n; end $$`)
	require.Len(t, readRows(t, source, sources.Query{SQL: "select noisy(n, n) from generate_series(1, 30000) n"}), 30_000)
	require.Equal(t, "past 29000", requirePermanentError(t, source, sources.Query{SQL: "select noisy(n, 29000) from generate_series(1, 30000) n"}))
}
