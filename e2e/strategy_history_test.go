package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

// purge deletes the rows of t that match predicate, and expects the caches to retain them.
func (c *cacheSet) purge(predicate string) {
	c.t.Helper()
	c.exec("create table purged as select * from t where " + predicate + "; delete from t where " + predicate)
	c.expectedFrom = "(table t union all table purged) as expected"
}

func TestValidateAndBackfillRetainPurgedRows(t *testing.T) {
	t.Parallel()
	for name, key := range map[string]string{"keyed": "primary key", "keyless": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// Row i is in month i / 4 of 2024. Row 48 is the newest, so it starts the window.
			c := cacheInAllTiers(t, `create table t (id int `+key+`, at timestamptz, region text, v int);
				insert into t select i, timestamptz '2024-01-02Z' + i / 4 * interval '1 month' + i % 4 * interval '5 days', 'EMEA', 0 from generate_series(0, 48) i`,
				"refresh: partitions, partition: [{column: at, by: month}, {column: region, by: value}], timezone: Asia/Tokyo")
			c.refreshAndCompare()
			c.purge("id < 6 or id between 16 and 23") // January, half of February, May and June
			c.exec("delete from t where id = 30; update t set v = 1 where id in (7, 40)")
			c.requireNote(c.runAndCompare(validateWork), "the source no longer has 14 rows in 4 of its partitions")

			c.exec("update t set v = 2")
			c.runAndCompare(model.Work{Partition: map[string]string{"region": "EMEA"}})

			c.expectedFrom = "t"
			c.runAndCompare(model.Work{Operation: model.Validate, Force: true})
		})
	}
}

func TestValidateRepairsKeylessRowsThatCrossTheWindow(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, "create table t (id int, day date); insert into t values (1, current_date), (2, current_date - 30), (3, current_date - 1)", weekWindow)
	c.refreshAndCompare()
	c.exec("update t set day = current_date - 20 where id = 1; update t set day = current_date where id = 2")
	c.runAll(model.Work{})
	require.Equal(t, [][]string{{"2"}, {"2"}, {"3"}}, c.queryRows(t, "select id from in_memory order by id"))
	c.requireNote(c.runAndCompare(validateWork), "the checksums of 2 partitions differ")

	c.exec("insert into t values (3, current_date - 1), (4, null)")
	c.requireNote(c.runAndCompare(validateWork), "the checksums of 2 partitions differ")
	runs := c.runAndCompare(validateWork)
	c.requireNote(runs, "equal to the source")
	c.requireRowCounts(runs, 0, 0)
}

func TestValidateRepairsKeylessCacheWithoutPartitions(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, "create table t as select i % 3 as n from generate_series(1, 9) i", "refresh: full, validate: weekly")
	c.refreshAndCompare()
	c.requireNote(c.runAndCompare(validateWork), "equal to the source")
	c.exec("update t set n = null where n = 1")
	c.requireNote(c.runAndCompare(validateWork), "its checksum differs")
}

func TestPurgedRowsSurviveMovesAndStrategyChanges(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, dailyTableSQL)
	c := newCacheSet(t, db, db.URL, map[string]string{"t": "tier: lake, part_count: 4"}).define("table: t", weekWindow)
	c.refreshAndCompare()
	c.purge("id between 20 and 29")
	expected := c.sourceRows()

	db.Server.Stop(t)
	for _, tierSettings := range []string{"tier: lake, part_count: 2", "tier: memory"} {
		c.tiers["t"] = tierSettings
		require.Equal(t, model.Move, c.apply(t, c.yaml("table: t", weekWindow)).Jobs[0].Runs[0].Operation)
		c.requireRows(expected)
	}
	db.Server.Start(t)
	c.exec("update t set v = 1 where id = 1")
	c.requireRowCounts(c.refreshAndCompare(), 1, 0)

	plan, err := c.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), c.file(c.yaml("table: t", "refresh: full")), definitions.ApplyOptions{NoWait: true})
	require.NoError(t, err)
	require.Contains(t, errorText(c.await(t, plan.Jobs[0].ID).Runs[0].Error), "the source no longer has 10 rows in 10 of its partitions")
	c.requireRows(c.sourceRows())
	c.expectedFrom = "t"
	c.runAndCompare(model.Work{Full: true})
}

func TestAdoptAcceptsUpgradedSourceOnceAndRetainsPurgedRows(t *testing.T) {
	db := testenv.DedicatedPostgres(t).NewDatabase(t)
	db.Exec(t, dailyTableSQL)
	t.Setenv("UPGRADED_URL", db.URL)
	c := cacheInMemory(t, db, "${UPGRADED_URL}", weekWindow)
	c.refreshAndCompare()
	c.purge("id between 20 and 29")
	db.Server.Upgrade(t)
	c.restart(t)
	c.exec("update t set v = 1 where id in (1, 15)")
	c.requireAllFail(model.Work{}, "another database", "apply --adopt")

	c.applyWith(t, c.yaml("table: t", weekWindow), definitions.ApplyOptions{Adopt: true})
	c.requireRowCounts(c.refreshAndCompare(), 2, 0)
	require.Empty(t, c.refreshAndCompare()[0].Note)

	other := db.Server.NewDatabase(t)
	other.Exec(t, dailyTableSQL)
	t.Setenv("UPGRADED_URL", other.URL)
	c.restart(t)
	c.requireAllFail(model.Work{}, "another database")
}
