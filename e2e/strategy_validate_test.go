package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

func TestValidateRepairsChangesThatCDCMisses(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, timestampedTableSQL, cdc)
	c.refreshAndCompare()
	before := c.sourceRows()
	c.requireNote(c.runAndCompare(validateWork), "equal to the source")
	c.exec(`delete from t where id in (1, 2); insert into t values (50, 'backdated', '2001-01-01Z');
		update t set v = 'backdated', at = '2001-01-01Z' where id = 3; update t set v = 'unstamped' where id = 4`)

	dry := c.runAll(model.Work{Operation: model.Validate, DryRun: true})
	c.requireNote(dry, "dry run: 2 deleted from the source, 1 missing, 2 different")
	c.requireRowCounts(dry, 0, 0)
	c.requireRows(before)

	runs := c.runAndCompare(validateWork)
	c.requireRowCounts(runs, 3, 2)
	c.requireNote(runs, `writes bypass the watermark "at"`)
}

func TestMassDeleteNeedsForce(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, "create table t (id uuid primary key, n int); insert into t select gen_random_uuid(), generate_series(1, 1000)", "refresh: full")
	c.refreshAndCompare()
	before := c.sourceRows()
	c.exec("delete from t where n > 499")
	c.requireAllFail(validateWork, "501 of the cache's 1000 rows", "--force")
	c.requireRows(before)
	c.requireRowCounts(c.runAndCompare(model.Work{Operation: model.Validate, Force: true}), 0, 501)
}

func TestRebuildDoesNotBypassMassDeleteGuard(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, "create table t (id int primary key, at int); insert into t select i, i from generate_series(1, 1500) i")
	c := newCacheSet(t, db, db.URL, map[string]string{"in_database": allTiers["in_database"]}).define("table: t", eagerCDC)
	c.refreshAndCompare()
	before := c.sourceRows()
	c.exec("delete from t where id > 100")
	c.requireAllFail(model.Work{}, "1400 of the cache's 1500 rows")
	c.exec("alter table t add note text")
	c.requireAllFail(validateWork, "1400 of the cache's 1500 rows")
	c.requireRows(before)
	c.runAndCompare(model.Work{Operation: model.Validate, Force: true})
}

func TestMappingCannotWriteToItsSource(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, "create table t as select 1 as a; create function zap() returns int language sql as 'delete from t returning a'")
	c := newCacheSet(t, db, db.URL, allTiers).define("sql: select zap() as a", "refresh: full")
	c.requireAllFail(model.Work{}, "read-only")
	require.Len(t, c.sourceRows(), 1)
}

func TestIncompleteScanDeletesNothing(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, "create table t (id int primary key); insert into t select generate_series(1, 120000)")
	proxy := testenv.Proxy(t, db.Server.Addr())
	c := cacheInMemory(t, db, strings.Replace(db.URL, db.Server.Addr(), proxy.Addr, 1), "refresh: full")
	c.runAll(model.Work{})
	proxy.CutAfter(1_000_000)
	c.requireAllFail(validateWork)
	require.Equal(t, [][]string{{"120000"}}, c.queryRows(t, "select count(*) from in_memory"))

	// More keys than one fetch takes.
	c.exec("insert into t select generate_series(120001, 180000)")
	c.requireRowCounts(c.runAndCompare(validateWork), 60_000, 0)
}

func TestSchemaChangesEndEqualToTheSourceUnderEveryStrategy(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"refresh: full", cdc, "refresh: partitions, partition: {column: at, by: year}, window: 1d"} {
		c := cacheInAllTiers(t, timestampedTableSQL+"alter table t add n int default 1, add price numeric default 0.1", strategy)
		c.refreshAndCompare()
		for _, change := range []struct{ sql, note string }{
			{"alter table t alter n type bigint; insert into t values (21, 'big', now(), 1099511627776, 0.5)", ""},
			{"alter table t alter n type bigint using n * 1000", ""},
			{"insert into t values (22, 'fine', now(), 1, 12345678901234567890.123456789)", ""},
			{"alter table t add colour text default 'red'", `column "colour" is new`},
			{"alter table t drop colour, add colour text default 'blue'", ""},
			{"alter table t rename v to w", `column "v" no longer exists`},
			{"alter table t alter n type text", `column "n" changed from bigint to text`},
			{"alter table t drop price", `column "price" no longer exists`},
		} {
			c.exec(change.sql)
			c.requireNote(c.refreshAndCompare(), change.note)
		}
	}
}

func TestCacheWidensColumnsWithoutRebuildWhenOldRowsStayValid(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, timestampedTableSQL+"alter table t add n int default 1, add price numeric default 0.1")
	c := newCacheSet(t, db, db.URL, allTiers).define("sql: select * from t, key: [id]", cdc)
	c.refreshAndCompare()
	c.exec("alter table t alter n type bigint; insert into t values (21, 'big', now(), 1099511627776, 0.00001)")
	runs := c.refreshAndCompare()
	c.requireNote(runs, `widened column "n" from integer to bigint`)
	c.requireRowCounts(runs, 1, 0)

	// 30 fractional digits and 20 integer digits each fit in a decimal, but not together.
	c.exec("insert into t values (22, 'fine', now(), 1, 1e-30)")
	c.refreshAndCompare()
	c.exec("update t set price = 1e19, at = now() where id = 22")
	c.refreshAndCompare()
}

func TestChangedDefinitionRebuilds(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, timestampedTableSQL, cdc)
	c.refreshAndCompare()
	plan := c.apply(t, c.yaml("table: t, where: id > 10, exclude_columns: [v]", cdc))
	c.requireNote(plan.Jobs[0].Runs, "rebuilt because its definition changed")
	c.requireRows(c.db.Rows(t, "select id, at from t where id > 10"))
}

func TestUnchangedFullRefreshCreatesNoNewVersion(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, timestampedTableSQL)
	c := newCacheSet(t, db, db.URL, map[string]string{"in_memory": "tier: memory", "in_lake": "tier: lake"}).define("table: t", "refresh: full")
	versions := func(expected int64, runs []model.Run) {
		for _, run := range runs {
			require.Equal(t, expected, run.Version, run.Dataset)
			require.EqualValues(t, 20, run.RowsRead)
		}
	}
	versions(1, c.refreshAndCompare())
	first := c.cacheStatus(t, "in_lake").FreshAsOf
	c.exec("update t set v = v where id = 1")
	versions(1, c.refreshAndCompare())
	require.NotEqual(t, first, c.cacheStatus(t, "in_lake").FreshAsOf)
	c.exec("update t set v = 'other' where id = 1")
	versions(2, c.refreshAndCompare())
}
