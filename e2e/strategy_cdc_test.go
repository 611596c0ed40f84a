package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

const (
	timestampedTableSQL = `create table t (id int primary key, v text, at timestamptz);
		insert into t select i, 'first', timestamptz '2026-01-01 09:00Z' + i * interval '1s' from generate_series(1, 20) i;`
	cdc = "refresh: cdc, watermark: at, validate: none"
	// With no lookback, only open transactions delay the safe watermark.
	eagerCDC = cdc + ", lookback: 0s"
)

// newIsolatedDatabase uses a dedicated server, so no other test's transaction delays the safe
// watermark.
func newIsolatedDatabase(t *testing.T, setUp string) *testenv.Database {
	db := testenv.DedicatedPostgres(t, "autovacuum=off").NewDatabase(t)
	db.Exec(t, setUp)
	return db
}

func TestCDCCountsOnlyTheRowsThatChanged(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, timestampedTableSQL, cdc)
	c.requireRowCounts(c.refreshAndCompare(), 20, 0)
	c.exec("update t set v = 'second', at = now() where id <= 3; insert into t values (21, 'new', now())")
	c.requireRowCounts(c.refreshAndCompare(), 4, 0)
	for _, run := range c.refreshAndCompare() {
		require.Zero(t, run.RowsWritten, run.Dataset)
		require.EqualValues(t, 2, run.Version, run.Dataset)
	}
}

func TestLateCommitArrivesWithNextRefresh(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, timestampedTableSQL+"create role reader login password 'r'; grant select on t to reader")
	unprivileged := strings.Replace(db.URL, "postgres:"+testenv.PostgresPassword, "reader:r", 1)
	c := cacheInMemory(t, db, unprivileged, eagerCDC)
	c.refreshAndCompare()
	hour := 9
	insert := func(minute int) string {
		return fmt.Sprintf("insert into t values (%d, 'x', '2026-01-01 %d:%02d:00Z')", hour*100+minute, hour, minute)
	}
	// checkLateCommit leaves an earlier timestamp uncommitted through two refreshes that see a
	// later one.
	checkLateCommit := func(begin func() (commit func())) {
		hour++
		commit := begin()
		c.refreshAndCompare()
		c.refreshAndCompare()
		commit()
		c.requireRowCounts(c.refreshAndCompare(), 1, 0)
		require.Zero(t, c.refreshAndCompare()[0].RowsRead, "the watermark has caught up")
	}
	checkLateCommit(func() func() {
		a := c.beginTx(insert(0))
		c.exec(insert(1))
		return func() { require.NoError(t, a.Commit(t.Context())) }
	})
	checkLateCommit(func() func() { // A prepared transaction, with a higher ID than any completed one.
		b := c.beginTx("select pg_current_xact_id()")
		c.exec("begin; " + insert(0) + "; prepare transaction 'a'")
		_, err := b.Exec(t.Context(), insert(1))
		require.NoError(t, err)
		require.NoError(t, b.Commit(t.Context()))
		return func() { c.exec("commit prepared 'a'") }
	})
	checkLateCommit(func() func() { // A transaction that has begun but not yet written.
		a := c.beginTx("select now()")
		c.exec(insert(1))
		return func() {
			_, err := a.Exec(t.Context(), insert(0))
			require.NoError(t, err)
			require.NoError(t, a.Commit(t.Context()))
		}
	})
}

func TestLateCommitArrivesFromAStandby(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, timestampedTableSQL)
	standby := db.Server.Standby(t).Database(db.Name)
	c := cacheInMemory(t, db, standby.URL, eagerCDC)
	replicated := func() []model.Run {
		require.Eventually(t, func() bool { return len(standby.Rows(t, "table t")) == len(c.sourceRows()) }, waitTimeout, pollInterval)
		return c.refreshAndCompare()
	}
	a := c.beginTx("insert into t values (100, 'a', '2026-01-01 10:00Z')")
	c.exec("insert into t values (101, 'b', '2026-01-01 10:01Z')")
	replicated()
	replicated()
	require.NoError(t, a.Commit(t.Context()))
	c.requireRowCounts(replicated(), 1, 0)
}

func TestClockSkewNullsAndExtremeTimestampsLoseNoRow(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, timestampedTableSQL+"insert into t values (30, 'none', null), (31, 'far', '9999-01-01Z'), (32, 'now', now())", cdc)
	c.refreshAndCompare()
	c.refreshAndCompare()
	c.exec(`insert into t values (40, 'slow', now() - interval '2 minutes'), (41, 'none', null), (42, 'never', '0001-01-01Z');
		update t set v = 'changed' where id in (30, 31)`)
	c.requireRowCounts(c.refreshAndCompare(), 5, 0)
}

func TestInfiniteTimestampsNeitherLoseRowsNorStall(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, timestampedTableSQL+"insert into t values (30, 'x', 'infinity')")
	c := cacheInMemory(t, db, db.URL, eagerCDC)
	c.refreshAndCompare()
	c.exec("insert into t values (31, 'y', '-infinity'), (32, 'z', '2026-01-01 10:00:00.000100Z')")
	c.refreshAndCompare()
	c.exec("update t set v = 'again', at = '2026-01-01 10:00:00.000900Z' where id = 32")
	c.requireRowCounts(c.refreshAndCompare(), 1, 0)
	require.EqualValues(t, 2, c.refreshAndCompare()[0].RowsRead)
}

func TestTimestampsWithoutZoneAreNeitherMissedNorShifted(t *testing.T) {
	t.Parallel()
	const newYork = "timezone('America/New_York', clock_timestamp())"
	db := newIsolatedDatabase(t, "create table t (id int primary key, at timestamp); insert into t values (1, "+newYork+"), (2, "+newYork+" + interval '3h')")
	p := newProject(t, fmt.Sprintf("sources: {db: {url: %q, live: false}}\nmappings: {t: {source: db, table: t, cache: {%s}}}", db.URL, eagerCDC), "TZ=Asia/Tokyo")
	p.serve(t)
	for id := range 3 {
		db.Exec(t, fmt.Sprintf("insert into t values (%d, %s)", 10+id, newYork))
		p.mustRun(t, "refresh", "t")
		require.Equal(t, db.Rows(t, "select * from t order by id"), p.queryRows(t, "select * from t order by id"))
	}
}

func TestRowsBelowSafeWatermarkAreNotReread(t *testing.T) {
	t.Parallel()
	for kind, value := range map[string]string{"timestamptz": "'2020-01-01Z'", "timestamp": "'2020-01-01'", "date": "'2020-01-01'", "bigint": "7"} {
		t.Run(kind, func(t *testing.T) {
			rows := map[bool]int{true: 1_000_000, false: 1000}[kind == "timestamptz"]
			db := newIsolatedDatabase(t, fmt.Sprintf("create table t (id int primary key, at %s); insert into t select generate_series(1, %d), %s", kind, rows, value))
			c := cacheInMemory(t, db, db.URL, eagerCDC)
			require.EqualValues(t, rows, c.runAll(model.Work{})[0].RowsWritten)
			again := c.runAll(model.Work{})[0]
			require.Zero(t, again.RowsRead)
			require.EqualValues(t, 1, again.Version)
			c.exec("insert into t values (0, " + strings.NewReplacer("01-01", "01-02", "7", "8").Replace(value) + ")")
			c.requireRowCounts(c.runAll(model.Work{}), 1, 0)
		})
	}
}

func TestRestoredSourceIsRebuiltAndAnotherDatabaseRejected(t *testing.T) {
	db := newIsolatedDatabase(t, timestampedTableSQL)
	t.Setenv("RESTORED_URL", db.URL)
	c := cacheInMemory(t, db, "${RESTORED_URL}", eagerCDC)
	c.refreshAndCompare()

	c.exec("update t set v = 'older', at = at - interval '1 day'")
	c.requireNote(c.refreshAndCompare(), "rebuilt because the source no longer reaches the watermark 2026-01-01 09:00:20+00")

	c.exec("drop table t;" + timestampedTableSQL)
	c.requireNote(c.refreshAndCompare(), "rebuilt because the table was restored, recreated")

	other := db.Server.NewDatabase(t)
	other.Exec(t, timestampedTableSQL+"delete from t where id = 1")
	t.Setenv("RESTORED_URL", other.URL)
	c.restart(t)
	c.requireAllFail(model.Work{}, "another database", "--adopt")
	c.requireAllFail(validateWork, "another database")
	c.requireRows(c.sourceRows())
	c.db = other
	c.runAndCompare(model.Work{Full: true})
}

func TestRowsOfAFailedCommitAreReadAgain(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, "create table t (id int, v text, at timestamptz); insert into t values (1, 'a', '2026-01-01Z')")
	c := newCacheSet(t, db, db.URL, allTiers).define("table: t, key: [id]", eagerCDC)
	c.refreshAndCompare()
	before := c.sourceRows()
	c.exec("insert into t values (2, 'valid', '2026-01-02Z'), (3, 'once', '2026-01-03Z'), (3, 'twice', '2026-01-03Z')")
	c.requireAllFail(model.Work{}, "(id) = (3)")
	c.requireAllFail(model.Work{Full: true}, "(id) = (3)")
	c.requireAllFail(validateWork, "(id) = (3)")
	c.exec("update t set id = null where v = 'twice'")
	c.requireAllFail(model.Work{}, `"id" holds NULL`)
	c.requireRows(before)
	c.exec("delete from t where id is null")
	c.requireRowCounts(c.refreshAndCompare(), 2, 0)
}

func TestCompositeKeysAreCaseSensitive(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, `create table t (name text, n int, v text, at bigint, primary key (name, n));
		insert into t values ('a', 1, 'x', 1), ('a', 2, 'x', 2), ('o''b"\', 1, 'x', 3)`, cdc)
	c.refreshAndCompare()
	c.exec("insert into t values ('A', 1, 'y', 4); update t set v = 'z', at = 5 where n = 2")
	c.requireRowCounts(c.refreshAndCompare(), 2, 0)
	c.exec("update t set v = 'unstamped', at = 0 where name like 'o%'; delete from t where name = 'A'")
	c.requireRowCounts(c.runAndCompare(validateWork), 1, 1)
}

func TestRowThatLeavesTheFilterLeavesTheCache(t *testing.T) {
	t.Parallel()
	for _, mapping := range []string{
		"table: t, where: deleted_at is null",
		"sql: 'select id, v, at, deleted_at from t where deleted_at is null', key: [id]",
	} {
		db := testenv.Postgres(t)
		db.Exec(t, timestampedTableSQL+"alter table t add deleted_at timestamptz")
		c := newCacheSet(t, db, db.URL, allTiers).define(mapping, cdc)
		c.expectedFrom = "t where deleted_at is null"
		c.refreshAndCompare()
		c.exec("update t set deleted_at = now(), at = now() where id in (5, 20); update t set v = 'new', at = now() where id = 6")
		c.requireRowCounts(c.refreshAndCompare(), 1, 2)
		c.requireRowCounts(c.refreshAndCompare(), 0, 0)
		c.exec("update t set deleted_at = null, at = now() where id = 5")
		c.requireRowCounts(c.refreshAndCompare(), 1, 0)
	}
}

func TestBrokenCDCDefinitionFailsBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, timestampedTableSQL, cdc)
	c.refreshAndCompare()
	before := c.sourceRows()
	c.exec("alter table t rename at to at2")
	c.requireAllFail(model.Work{}, `watermark: no column "at"; did you mean "at2"?`)
	c.exec("alter table t add at text")
	c.requireAllFail(model.Work{}, `column "at" is text`)
	c.exec("alter table t drop constraint t_pkey")
	c.requireAllFail(model.Work{}, "needs a key")
	c.requireRows(before)
}
