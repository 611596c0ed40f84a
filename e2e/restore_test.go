package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

// A counterCache is a one-row table cached in some tier, with a view over it cached in the lake.
type counterCache struct {
	*stack
	db *testenv.Database
}

// cacheCounter loads both caches with the value 1.
func cacheCounter(t *testing.T, tier model.Tier) counterCache {
	db := testenv.Postgres(t)
	db.Exec(t, `create table counter (id int primary key, value int); insert into counter values (1, 0)`)
	c := counterCache{db: db, stack: startStack(t, formatCounterModel(db, tier))}
	c.setAndRefresh(t, 1)
	return c
}

func formatCounterModel(db *testenv.Database, tier model.Tier) string {
	return fmt.Sprintf(`
sources: {db: {url: %q, live: false}}
mappings: {counter: {source: db, table: counter, cache: {tier: %s}}}
views: {total: {sql: "select sum(value) as value from counter", cache: {tier: lake, schedule: upstream}}}
`, db.URL, tier)
}

// setAndRefresh requires that both caches follow the source, also through the result cache.
func (c counterCache) setAndRefresh(t *testing.T, value int) {
	t.Helper()
	c.db.Exec(t, `update counter set value = $1`, value)
	c.refresh(t, "counter") // the view joins the job
	for _, dataset := range []string{"counter", "total", "counter", "total"} {
		require.Equal(t, [][]string{{fmt.Sprint(value)}}, c.queryRows(t, "select value from "+dataset), dataset)
		require.False(t, c.cacheStatus(t, dataset).Stale, dataset)
	}
}

func TestRestoredDatabaseTierNeverReusesAVersion(t *testing.T) {
	c := cacheCounter(t, model.Database)
	c.db.Exec(t, `create table heads_backup as table larder._heads; create table rows_backup as table larder.counter`)
	restore := func() {
		c.db.Exec(t, `delete from larder._heads; insert into larder._heads table heads_backup;
			delete from larder.counter; insert into larder.counter table rows_backup`)
	}
	c.setAndRefresh(t, 2)
	restore()
	require.Equal(t, [][]string{{"1", "1"}}, c.queryRows(t, "select id, value from counter"))
	c.requireDamaged(t, "counter", "reverted from version 2 to 1")
	c.setAndRefresh(t, 3)

	// The same backup is restored again, and other runs precede the refresh.
	restore()
	c.mustRunWork(t, model.Work{Dataset: "counter", Operation: model.Maintain})
	c.setAndRefresh(t, 4)
	restore()
	c.apply(t, formatCounterModel(c.db, model.Memory))
	c.setAndRefresh(t, 5)
	require.EqualValues(t, 8, c.cacheStatus(t, "counter").Version, "each restore and each change has its own number")
}

func TestLostWriteAheadLogNeverReusesAVersion(t *testing.T) {
	c := cacheCounter(t, model.Memory)
	c.restart(t) // which checkpoints
	c.setAndRefresh(t, 2)
	file := filepath.Join(c.Dir, ".larder", "memory.duckdb")
	require.FileExists(t, file+".wal")
	withoutLog, err := os.ReadFile(file)
	require.NoError(t, err)
	c.stop(t)
	require.NoError(t, os.WriteFile(file, withoutLog, 0o600))
	require.NoError(t, os.RemoveAll(file+".wal"))
	c.start(t)

	require.Equal(t, [][]string{{"1", "1"}}, c.queryRows(t, "select id, value from counter"))
	c.requireDamaged(t, "counter", "reverted from version 2 to 1")
	c.setAndRefresh(t, 3)
}

func (s *stack) requireDamaged(t *testing.T, dataset, note string) {
	t.Helper()
	status := s.cacheStatus(t, dataset)
	require.True(t, status.Stale)
	require.Contains(t, strings.Join(status.Notes, "\n"), note)
}

func TestDeletedMemoryFileIsStaleUntilTheNextRefresh(t *testing.T) {
	c := cacheCounter(t, model.Memory)
	c.stop(t)
	require.NoError(t, os.Remove(filepath.Join(c.Dir, ".larder", "memory.duckdb")))
	c.start(t)
	c.requireDamaged(t, "counter", "lost all its rows")
	c.setAndRefresh(t, 2)
}

func TestMissingLakeFileIsStaleUntilTheNextRefreshRebuildsIt(t *testing.T) {
	db, shop := newOrdersAndUsers(t)
	formatModel := func(fullTier model.Tier) string {
		return shop + fmt.Sprintf(`mappings:
  whole: {source: shop, table: orders, cache: {tier: %s}}
  changes: {source: shop, table: orders, cache: {tier: ssd, format: delta, refresh: cdc, watermark: updated_at}}
  history: {source: shop, table: orders, cache: {tier: lake, refresh: partitions, partition: {column: updated_at, by: day}}}
`, fullTier)
	}
	s := startStack(t, formatModel(model.Lake))
	deleteFile := func(dataset string) {
		files, err := filepath.Glob(filepath.Join(*s.cacheStatus(t, dataset).Location, "data", "*.parquet"))
		require.NoError(t, err)
		require.NotEmpty(t, files)
		for _, file := range files {
			require.NoError(t, os.Remove(file))
		}
		s.requireDamaged(t, dataset, ".parquet is missing")
	}
	requireRepaired := func(dataset string) {
		require.Equal(t, db.Rows(t, "select * from orders order by id"), s.queryRows(t, "select * from "+dataset+" order by id"))
		require.False(t, s.cacheStatus(t, dataset).Stale)
	}
	for _, dataset := range []string{"whole", "changes"} {
		s.refresh(t, dataset)
		deleteFile(dataset)
		_, err := s.query(t.Context(), httpapi.SQLRequest{SQL: "select * from " + dataset})
		require.ErrorContains(t, err, "a data file of its cache is missing; `larder refresh "+dataset+"` loads it again")
		require.Contains(t, s.refresh(t, dataset).Note, ".parquet is missing")
		requireRepaired(dataset)
	}

	deleteFile("whole")
	s.apply(t, formatModel(model.Memory))
	requireRepaired("whole")

	s.refresh(t, "history")
	deleteFile("history")
	require.Contains(t, s.requireFailure(t, model.Work{Dataset: "history", Operation: model.Refresh}), "would delete any partitions that the source no longer has")
	s.requireDamaged(t, "history", ".parquet is missing")
	s.mustRunWork(t, model.Work{Dataset: "history", Operation: model.Refresh, Full: true})
	requireRepaired("history")
}
