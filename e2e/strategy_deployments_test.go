package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

// waitUntilTrue returns once the SQL expression condition is true in db.
func waitUntilTrue(t *testing.T, db *testenv.Database, condition string) {
	t.Helper()
	conn := db.Connect(t)
	require.Eventually(t, func() (satisfied bool) {
		return conn.QueryRow(t.Context(), "select "+condition).Scan(&satisfied) == nil && satisfied
	}, waitTimeout, 20*time.Millisecond, condition)
}

func waitForReplay(t *testing.T, primary, standby *testenv.Database) {
	t.Helper()
	waitUntilTrue(t, standby, "pg_last_wal_replay_lsn() >= '"+primary.Rows(t, "select pg_current_wal_lsn()")[0][0]+"'")
}

func pauseReplay(t *testing.T, standby *testenv.Database) {
	t.Helper()
	standby.Exec(t, "select pg_wal_replay_pause()")
	waitUntilTrue(t, standby, "pg_get_wal_replay_pause_state() = 'paused'")
}

// createReaderURL creates a role that may only read t.
func createReaderURL(t *testing.T, db *testenv.Database) string {
	db.Exec(t, fmt.Sprintf("create role %s login password '%s'; grant select on t to %[1]s", db.Name, testenv.PostgresPassword))
	return strings.Replace(db.URL, "//postgres:", "//"+db.Name+":", 1)
}

func TestEveryTierRefreshesThroughATransactionPooler(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, timestampedTableSQL)
	pooled := db.PgBouncer(t, "pool_mode=transaction", "server_round_robin=1")
	c := newCacheSet(t, pooled, pooled.URL, allTiers).define("table: t", cdc)
	c.refreshAndCompare()
	c.exec("update t set v = 'second', at = now() where id <= 3")
	c.requireRowCounts(c.refreshAndCompare(), 3, 0)

	live := startStack(t, fmt.Sprintf("sources: {db: %q}\nmappings: {t: {source: db, table: t}}", pooled.URL))
	require.Equal(t, [][]string{{"3"}}, live.queryRows(t, "select count(*) from t where v = 'second'"))
	c.exec("delete from t")
}

func TestRowSecurityFailsTheRunAndRetainsTheRows(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, timestampedTableSQL)
	c := cacheInMemory(t, db, createReaderURL(t, db), "refresh: full")
	c.refreshAndCompare()
	c.exec("alter table t enable row level security")
	c.requireAllFail(model.Work{}, "row security", "row_security: true")
	c.requireRows(c.sourceRows())

	c.exec("create policy most on t using (id > 1)")
	c.expectedFrom = "t where id > 1"
	runs := c.define("table: t, row_security: true", "refresh: full").refreshAndCompare()
	require.NotContains(t, runs[0].Note, "definition changed")
}

func TestMoneyIsQueriedAsItsAmountUnderAnotherLocale(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	require.NoError(t, db.Server.AddLocale("es_AR.UTF-8"))
	db.Exec(t, "alter database "+db.Name+" set lc_monetary = 'es_AR.UTF-8'")
	db.Exec(t, "create table t as select n::money as amount from unnest(array[1500, 2.5, 900]) n")
	c := newCacheSet(t, db, db.URL, allTiers).define("table: t", "refresh: full")
	c.runAll(model.Work{})
	for name := range allTiers {
		require.Equal(t, [][]string{{"2.50"}, {"900.00"}, {"1500.00"}}, c.queryRows(t, "select amount::numeric(9,2) as n from "+name+" order by amount"), name)
		require.Equal(t, [][]string{{"2402.50"}}, c.queryRows(t, "select sum(amount)::numeric(9,2) from "+name), name)
	}
}

func TestCDCFollowsDetachedAndAttachedPartitions(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, `create table t (id int primary key, v text, at timestamptz) partition by range (id);
		create table t0 partition of t for values from (0) to (10); create table t1 partition of t for values from (10) to (20);
		insert into t select i, 'first', timestamptz '2026-01-01 09:00Z' + i * interval '1s' from generate_series(1, 19) i;
		create table t2 (like t); insert into t2 values (20, 'old', '2025-01-01')`)
	c := cacheInMemory(t, db, createReaderURL(t, db), eagerCDC)
	c.refreshAndCompare()
	for _, change := range []string{
		"alter table t detach partition t0",
		"alter table t attach partition t2 for values from (20) to (30)",
		"alter table t detach partition t2; update t2 set v = 'changed'; alter table t attach partition t2 for values from (20) to (30)",
		"truncate t2",
	} {
		c.exec(change)
		c.requireNote(c.refreshAndCompare(), "a partition was")
	}
	c.exec("create table t3 partition of t for values from (30) to (40); insert into t values (30, 'new', now())")
	require.EqualValues(t, 1, c.refreshAndCompare()[0].RowsRead, "a new partition with new rows needs no rebuild")
}

func TestMySQLCDCFollowsTruncatePartition(t *testing.T) {
	db := testenv.MariaDB(t)
	db.Exec(t, `create table t (id int primary key, n int) partition by range (id)
			(partition p0 values less than (10), partition p1 values less than (20), partition p2 values less than (30));
		insert into t select seq, seq from seq_1_to_29`)
	s := startStack(t, mysqlProject(db, "t: {source: shop, table: t, cache: {refresh: cdc, watermark: n, validate: none}}"))
	s.refresh(t, "t")
	db.Exec(t, "alter table t truncate partition p1")
	s.refresh(t, "t")
	require.ElementsMatch(t, db.Rows(t, "select * from t"), s.queryRows(t, "select * from t"))
}

func TestCDCContinuesWhenFunctionsAreRevoked(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, timestampedTableSQL)
	c := cacheInMemory(t, db, createReaderURL(t, db), eagerCDC)
	c.refreshAndCompare()
	for i, function := range []string{"pg_walfile_name", "pg_control_checkpoint", "pg_control_system", "pg_prepared_xact", "pg_last_xact_replay_timestamp", "pg_stat_get_subscription"} {
		c.exec(fmt.Sprintf("revoke execute on function %s from public; insert into t values (%d, 'new', now())", function, 100+i))
		require.Less(t, c.refreshAndCompare()[0].RowsRead, int64(10), function)
	}
	c.define("table: t", "refresh: partitions, partition: [{column: at, by: day}]").refreshAndCompare()
}

// requireLateCommitArrives has a transaction on writer take a timestamp, and commit after refreshes
// that saw a later one for longer than lookback. interrupt runs once that later row is visible, and
// the function that it returns once the transaction has committed.
func requireLateCommitArrives(t *testing.T, writer, source *testenv.Database, interrupt func() (resume func())) {
	const lookback = 2 * time.Second
	c := cacheInMemory(t, source, source.URL, cdc+", lookback: "+lookback.String())
	c.refreshAndCompare()
	writer.Exec(t, "insert into t values (22, 'later', '2026-01-02 09:00:01Z')")
	waitUntilTrue(t, source, "exists (select from t where id = 22)")
	resume := interrupt()
	late := (&cacheSet{t: t, db: writer}).beginTx("insert into t values (21, 'earlier', '2026-01-02 09:00:00Z')")
	c.refreshAndCompare()
	time.Sleep(lookback)
	c.refreshAndCompare()
	require.NoError(t, late.Commit(t.Context()))
	resume()
	waitUntilTrue(t, source, "exists (select from t where id = 21)")
	require.Less(t, c.refreshAndCompare()[0].RowsRead, int64(10))
}

func TestLateCommitArrivesFromAnotherServer(t *testing.T) {
	t.Parallel()
	noInterruption := func() func() { return func() {} }
	t.Run("a paused standby", func(t *testing.T) {
		primary := newIsolatedDatabase(t, timestampedTableSQL)
		standby := primary.Server.Standby(t).Database(primary.Name)
		requireLateCommitArrives(t, primary, standby, func() func() {
			pauseReplay(t, standby)
			return func() { standby.Exec(t, "select pg_wal_replay_resume()") }
		})
	})
	t.Run("a logical subscriber", func(t *testing.T) {
		publisher := testenv.DedicatedPostgres(t, "wal_level=logical").NewDatabase(t)
		publisher.Exec(t, timestampedTableSQL+"create publication p for table t")
		subscriber := newIsolatedDatabase(t, "create table t (id int primary key, v text, at timestamptz)")
		subscriber.Exec(t, "create subscription s connection '"+publisher.URL+"' publication p")
		waitUntilTrue(t, subscriber, "exists (select from t)")
		requireLateCommitArrives(t, publisher, subscriber, noInterruption)
	})
}

func TestLateCommitArrivesThroughAForeignTable(t *testing.T) {
	t.Parallel()
	remote := testenv.Postgres(t)
	remote.Exec(t, timestampedTableSQL)
	host, port, _ := strings.Cut(remote.Server.Addr(), ":")
	db := newIsolatedDatabase(t, fmt.Sprintf(`create extension postgres_fdw;
		create server remote foreign data wrapper postgres_fdw options (host '%s', port '%s', dbname '%s');
		create user mapping for postgres server remote options (user 'postgres', password '%s');
		create foreign table remote_t (id int, v text, at timestamptz) server remote options (table_name 't'); create view t as table remote_t`,
		host, port, remote.Name, testenv.PostgresPassword))
	c := newCacheSet(t, db, db.URL, map[string]string{"in_memory": allTiers["in_memory"]}).define("table: t, key: [id]", eagerCDC)
	late := (&cacheSet{t: t, db: remote}).beginTx("insert into t values (21, 'earlier', '2026-01-02 09:00:00Z')")
	remote.Exec(t, "insert into t values (22, 'later', '2026-01-02 09:00:01Z')")
	c.refreshAndCompare()
	c.refreshAndCompare()
	require.NoError(t, late.Commit(t.Context()))
	require.EqualValues(t, 2, c.refreshAndCompare()[0].RowsRead)
}

func TestLaggingStandbyNeverRewindsACache(t *testing.T) {
	t.Parallel()
	primary := newIsolatedDatabase(t, timestampedTableSQL)
	standby := primary.Server.Standby(t).Database(primary.Name)
	pauseReplay(t, standby)
	primary.Exec(t, "update t set v = 'second', at = now()")
	// The address stays the same while the server behind it changes.
	relay := testenv.Proxy(t, primary.Server.Addr())
	c := newCacheSet(t, primary, strings.Replace(primary.URL, primary.Server.Addr(), relay.Addr, 1), map[string]string{
		"whole": "refresh: full", "incremental": eagerCDC,
	}).define("table: t", "tier: memory")
	c.refreshAndCompare()
	relay.SetTarget(standby.Server.Addr())
	c.requireAllFail(model.Work{}, "the standby has not yet replayed")
	c.requireRows(c.sourceRows())

	standby.Exec(t, "select pg_wal_replay_resume()")
	waitForReplay(t, primary, standby)
	c.requireRowCounts(c.refreshAndCompare(), 0, 0)
}
