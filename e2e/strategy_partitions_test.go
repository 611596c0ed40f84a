package e2e

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

const (
	// Row i is i days old.
	dailyTableSQL = `create table t (id int primary key, day date, region text, v int);
		insert into t select i, current_date - i, (array['EMEA', 'APAC'])[1 + i % 2], 0 from generate_series(0, 29) i;
		insert into t values (100, null, null, 0);`
	weekWindow = "refresh: partitions, partition: {column: day, by: day}, window: 7d"
)

func TestWindowIsReplacedAndTheRestUntouched(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, dailyTableSQL, weekWindow)
	c.requireRowCounts(c.refreshAndCompare(), 31, 0)
	c.exec("update t set v = 1; delete from t where id = 3; insert into t values (101, current_date + 400, 'EMEA', 1)")
	c.expectedFrom = "(select id, day, region, case when id between 8 and 29 then 0 else v end from t) as t"
	c.requireRowCounts(c.refreshAndCompare(), 9, 1)
	for _, run := range c.refreshAndCompare() {
		require.EqualValues(t, 2, run.Version, "%s: nothing changed", run.Dataset)
	}
}

func TestWeeklyRefreshOfDaysReadsTheNewestWeek(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, "create table t as select date '2024-01-07' + i as day, 0 as v from generate_series(0, 3) i") // Sunday to Wednesday
	c := cacheInMemory(t, db, db.URL, "refresh: partitions, partition: {column: day, by: day}, schedule: weekly")
	c.refreshAndCompare()
	c.exec("update t set v = 1")
	c.expectedFrom = "(select day, (day >= '2024-01-08')::int from t) as t"
	c.refreshAndCompare()
}

func TestKeyedRowsMayMoveBetweenPartitions(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, dailyTableSQL, weekWindow)
	c.refreshAndCompare()
	c.exec(`update t set day = current_date where id = 20;
		update t set day = current_date - 100 where id in (2, 100);
		update t set day = null where id in (3, 21)`)
	c.requireRowCounts(c.refreshAndCompare(), 5, 0)
}

func TestEmptiedWindowIsEmptyWithoutAKey(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, dailyTableSQL+"alter table t drop constraint t_pkey; insert into t table t", weekWindow)
	c.refreshAndCompare()
	c.exec("delete from t where id <= 5 or day is null")
	c.refreshAndCompare()
	c.exec("delete from t where id <= 7")
	c.requireRowCounts(c.refreshAndCompare(), 0, 4)
}

func TestBackfillSwapsWholeSlicesAndMovesNoProgress(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, `create table t (id int primary key, at timestamptz, region text, v int);
		insert into t select i, timestamptz '2024-01-01 00:30Z' + i * interval '23 hours', (array['EMEA', 'APAC', null])[1 + i % 3], 0
		from generate_series(0, 130) i;
		insert into t values (200, '2024-02-29 23:30Z', 'EMEA', 0), (201, '2024-01-31 23:30Z', 'APAC', 0)`,
		"refresh: partitions, partition: [{column: at, by: month}, {column: region, by: value}], timezone: Europe/Paris, window: 1d")
	c.refreshAndCompare()
	freshAsOf := c.cacheStatus(t, "in_memory").FreshAsOf
	c.exec("update t set v = 1")
	repaired := func(where string) {
		c.expectedFrom = "(select id, at, region, case when " + where + " then 1 else 0 end from (select *, extract(month from timezone('Europe/Paris', at)) m from t) t) t"
	}

	repaired("m = 2")
	c.runAndCompare(model.Work{From: "2024-02-10", To: "2024-02-11"})
	repaired("m = 2 or m = 3 and region = 'EMEA'")
	c.runAndCompare(model.Work{From: "2024-03", To: "2024-04", Partition: map[string]string{"region": "EMEA"}})
	repaired("m = 2 or m = 3 and region = 'EMEA' or region is null")
	c.runAndCompare(model.Work{Partition: map[string]string{"region": "NULL"}})
	require.Equal(t, freshAsOf, c.cacheStatus(t, "in_memory").FreshAsOf)

	for message, work := range map[string]model.Work{
		`did you mean "region"?`:                   {Partition: map[string]string{"regoin": "EMEA"}},
		`--partition: "soon" is not a date`:        {Partition: map[string]string{"at": "soon"}},
		`--from: "yesterday" is not a date`:        {From: "yesterday"},
		"--to 2026 must be later than --from 2027": {From: "2027", To: "2026"},
	} {
		_, err := c.Coordinator.Jobs.Submit(t.Context(), authz.Owner(), workflows.JobRequest{All: true, Work: work})
		require.ErrorAs(t, err, &apierror.Usage{})
		require.ErrorContains(t, err, message)
	}
}

func TestWindowExtendsOverRefreshGap(t *testing.T) {
	t.Parallel()
	// The source's clock is five days slow for the first refresh.
	c := cacheInAllTiers(t, dailyTableSQL+`alter function pg_catalog.now rename to true_now;
		create function pg_catalog.now() returns timestamptz return true_now() - interval '5 days'`,
		"refresh: partitions, partition: {column: day, by: day}, window: 1d")
	c.refreshAndCompare()
	c.exec(`create or replace function pg_catalog.now() returns timestamptz return true_now();
		update t set v = 1 where id <= 6`)
	c.requireRowCounts(c.refreshAndCompare(), 7, 0)
	c.exec("update t set v = 2 where id between 3 and 6")
	c.requireRowCounts(c.runAll(model.Work{}), 0, 0)
}

func TestPurgedPartitionsAreDiscardedOnlyByFullRefresh(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, dailyTableSQL, weekWindow)
	c.refreshAndCompare()
	c.exec("alter table t add note text default 'old rows too'")
	c.requireNote(c.refreshAndCompare(), `rebuilt because column "note" is new`)

	allRows := c.sourceRows()
	c.exec("delete from t where id between 20 and 29")
	c.exec("vacuum full t")
	c.requireNote(c.runAll(model.Work{}), "older partitions were retained")
	c.requireRows(allRows)
	c.exec("alter table t drop note")
	c.requireAllFail(model.Work{}, `column "note" no longer exists`, "10 of its partitions", "--full")
	c.requireRows(allRows)
	c.runAndCompare(model.Work{Full: true})
}
