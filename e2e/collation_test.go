package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

const foldedCollationSQL = "create collation folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false);"

func TestKeyThatChangesOnlyInCaseStaysOneRow(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, foldedCollationSQL+`create table t (email text collate folded primary key, n int);
		insert into t values ('ann@x', 1), ('bob@x', 2), ('émile@x', 3), ('emile@x', 4)`, "refresh: cdc, watermark: n")
	c.refreshAndCompare()
	c.exec("update t set email = initcap(email collate \"und-x-icu\"), n = n + 10 where n in (1, 3)")
	c.refreshAndCompare()
}

func TestMySQLKeyThatGainsTrailingSpaceStaysOneRow(t *testing.T) {
	t.Parallel()
	db := testenv.MariaDB(t)
	db.Exec(t, "create table t (k varchar(9) collate utf8mb4_bin primary key, n int); insert into t values ('a', 1), ('A', 2)")
	s := startStack(t, mysqlProject(db, "t: {source: shop, table: t, cache: {tier: memory, refresh: cdc, watermark: n}}"))
	s.refresh(t, "t")
	db.Exec(t, "update t set k = 'a ', n = 3 where n = 1")
	s.refresh(t, "t")
	assert.ElementsMatch(t, [][]string{{"a ", "3"}, {"A", "2"}}, s.queryRows(t, "select * from t"))
}

func TestSplitAndBackfillByNondeterministicColumnReadEachRowOnce(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, foldedCollationSQL+"create table t (region text collate folded, n int); insert into t values ('emea', 1), ('EMEA', 2), ('Emea', 3), ('us', 4)")
	c := cacheInMemory(t, db, db.URL, "refresh: full, split: {column: region, values: [emea, EMEA]}")
	c.refreshAndCompare()
	c.define("table: t", "refresh: partitions, partition: {column: region, by: value}").refreshAndCompare()
	c.exec("update t set n = 20 where n = 2")
	c.runAndCompare(model.Work{Partition: map[string]string{"region": "EMEA"}})
}

// A head of the first release has no collations, and gains them in the same way.
func TestRefreshRecordsNewCollationWithoutRebuild(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, `create table t (id int primary key, name text); insert into t values (1, 'Zoe'), (2, 'bob')`, "refresh: cdc, watermark: id")
	requireFirstName := func(expected string) {
		for name := range c.tiers {
			require.Equal(t, [][]string{{expected}}, c.queryRows(t, "select min(name) from "+name), name)
		}
	}
	c.refreshAndCompare()
	requireFirstName("Zoe")
	c.exec(`alter table t alter name type text collate "en-US-x-icu"`)
	for _, run := range c.refreshAndCompare() {
		assert.Zero(t, run.RowsWritten, "%s: %s", run.Dataset, run.Note)
		assert.EqualValues(t, 2, run.Version, run.Dataset)
	}
	requireFirstName("bob")
}
