package e2e

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

const (
	// defaultCDC leaves `validate` at its default, so refreshes repair drift.
	defaultCDC = "refresh: cdc, watermark: at, lookback: 0s"
	// flushCountersSQL publishes the session's write counters as soon as its transaction ends.
	flushCountersSQL = "; select pg_stat_force_next_flush()"
	thousandRowsSQL  = `create table t (id int primary key, balance int, at timestamptz);
		insert into t select i, 100, timestamptz '2026-01-01Z' + i * interval '1s' from generate_series(1, 1000) i`
)

func TestRefreshRepairsDeletesAndWritesThatBypassTheWatermark(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct{ sql, note string }{
		"delete":           {"delete from t where id <= 10; insert into t select i, 0, now() from generate_series(2001, 2010) i", "10 deleted from the source"},
		"update":           {"update t set balance = 150 where id <= 7; update t set balance = 0, at = now() where id = 8", `writes bypass the watermark "at" in 7 rows`},
		"backdated insert": {"insert into t values (0, 0, '2001-01-01Z')", `writes bypass the watermark "at" in 1 rows`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newIsolatedDatabase(t, thousandRowsSQL+flushCountersSQL)
			c := newCacheSet(t, db, db.URL, map[string]string{"in_memory": "tier: memory", "in_database": "tier: database"}).define("table: t", defaultCDC)
			c.refreshAndCompare()
			loadedAt := *c.cacheStatus(t, "in_memory").ValidatedAt
			c.exec(test.sql + flushCountersSQL)
			c.requireNote(c.refreshAndCompare(), test.note)
			require.True(t, c.cacheStatus(t, "in_memory").ValidatedAt.After(loadedAt))
			for _, run := range c.refreshAndCompare() {
				require.Empty(t, run.Note, run.Dataset)
			}
		})
	}
}

func TestRefreshReadsOnlyChangedRowsIfTheWatermarkExplainsEveryWrite(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, thousandRowsSQL+flushCountersSQL)
	c := cacheInMemory(t, db, db.URL, defaultCDC)
	c.refreshAndCompare()
	for _, sql := range []string{
		"update t set balance = 1, at = now() where id <= 3",
		"update t set balance = 2, at = now() where id <= 2; insert into t values (1001, 0, now())",
		"begin; insert into t values (0, 0, now()); rollback; update t set balance = 3, at = now() where id <= 3",
	} {
		c.exec(sql + flushCountersSQL)
		require.EqualValues(t, 3, c.refreshAndCompare()[0].RowsRead, sql)
	}
}

func TestRefreshFindsDeletesInMariaDBByRowCount(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (id int primary key, at int); insert into t select seq, seq from seq_1_to_50")
	c := cacheInMemory(t, nil, db.URL, defaultCDC)
	c.runAll(model.Work{})
	db.Exec(t, "delete from t where id <= 10")
	c.requireRowCounts(c.runAll(model.Work{}), 0, 10)
	c.requireRows(db.Rows(t, "select * from t"))
}

func TestCacheIsStaleWhileItsMassDeleteGuardRetainsRows(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, thousandRowsSQL+flushCountersSQL)
	c := newCacheSet(t, db, db.URL, map[string]string{"in_memory": "tier: memory", "in_lake": "tier: lake"}).define("table: t", defaultCDC)
	requireStale := func(expected bool) {
		t.Helper()
		for name := range c.tiers {
			require.Equal(t, expected, c.cacheStatus(t, name).Stale, name)
		}
	}
	c.refreshAndCompare()
	c.purge("id <= 600")
	c.requireAllFail(validateWork, "600 of the cache's 1000 rows", "--force, which deletes them permanently")
	requireStale(true)

	c.exec("update t set balance = 0, at = now() where id = 700")
	c.requireNote(c.refreshAndCompare(), "no row was deleted")
	requireStale(true)

	c.expectedFrom = "t"
	c.requireRowCounts(c.runAndCompare(model.Work{Operation: model.Validate, Force: true}), 0, 600)
	requireStale(false)
}

func TestTruncatedTableIsServedEmptyOnlyIfItStaysEmpty(t *testing.T) {
	t.Parallel()
	for name, cache := range map[string]string{"full": "refresh: full", "cdc": defaultCDC, "partitions": "refresh: partitions, partition: {column: at, by: day}"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := newIsolatedDatabase(t, timestampedTableSQL+"create table saved as table t")
			c := newCacheSet(t, db, db.URL, map[string]string{"in_memory": "tier: memory", "in_database": "tier: database"}).define("table: t", cache)
			c.refreshAndCompare()

			stopMemory, stopDatabase := startCountLoop(t, c.stack, "in_memory", "20", "19"), startCountLoop(t, c.stack, "in_database", "20", "19")
			c.exec("truncate t")
			job := c.startJob(model.Work{})
			time.Sleep(3 * time.Second) // the ETL job's delay
			c.exec("insert into t select * from saved where id <> 5")
			requireSucceeded(t, c.await(t, job))
			stopMemory()
			stopDatabase()
			c.requireRows(c.sourceRows())

			c.exec("truncate t")
			c.requireNote(c.refreshAndCompare(), "the source is empty")
		})
	}
}
