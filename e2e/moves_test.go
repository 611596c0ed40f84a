package e2e

import (
	"context"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

// listParts lists the parts under the given subdirectories of the data directory.
func listParts(s *stack, dirs ...string) (files []string) {
	for _, dir := range dirs {
		_ = filepath.WalkDir(filepath.Join(s.Dir, ".larder", dir), func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && strings.HasSuffix(path, ".parquet") {
				files = append(files, path)
			}
			return nil
		})
	}
	return files
}

// startCountLoop counts the rows of dataset repeatedly until stop is called. Every result must be
// in counts.
func startCountLoop(t *testing.T, s *stack, dataset string, counts ...string) (stop func()) {
	running, cancel := context.WithCancel(t.Context())
	var loop errgroup.Group
	loop.Go(func() error {
		for running.Err() == nil {
			rows, err := s.query(t.Context(), httpapi.SQLRequest{SQL: "select count(*) from " + dataset})
			if err != nil {
				return err
			}
			if !slices.Contains(counts, rows[0][0]) {
				return fmt.Errorf("a reader counted %s rows", rows[0][0])
			}
		}
		return nil
	})
	return func() { cancel(); require.NoError(t, loop.Wait()) }
}

func TestCDCCacheMovesThroughEveryTierWithItsSourceStopped(t *testing.T) {
	t.Parallel()
	db := newIsolatedDatabase(t, timestampedTableSQL+`alter table t add price numeric default 1.25, add doc jsonb default '{"a": [1]}', add span interval default '1 mon 2 days'`)
	warehouse := testenv.Postgres(t)
	yaml := func(tierSettings string) string {
		return fmt.Sprintf("sources: {db: {url: %q}, warehouse: {url: %q}}\nmappings: {t: {source: db, table: t, cache: {%s, %s}}}",
			db.URL, warehouse.URL, tierSettings, eagerCDC)
	}
	s := startStack(t, yaml("tier: memory"))
	s.refresh(t, "t")
	expected, before := db.Rows(t, "select * from t order by id"), s.cacheStatus(t, "t")
	db.Server.Stop(t)

	stop := startCountLoop(t, s, "t", "20")
	for _, tierSettings := range []string{"tier: lake", "tier: lake, format: delta", "tier: database, database: warehouse", "tier: ssd", "tier: memory"} {
		run := s.apply(t, yaml(tierSettings)).Jobs[0].Runs[0]
		require.Equal(t, model.Move, run.Operation)
		require.Contains(t, tierSettings, string(run.Tier))
		require.Equal(t, expected, s.queryRows(t, "select * from t order by id"), tierSettings)
		after := s.cacheStatus(t, "t")
		require.Equal(t, []any{before.Version, before.Watermark, before.FreshAsOf}, []any{after.Version, after.Watermark, after.FreshAsOf})
	}
	stop()
	require.Empty(t, listParts(s, "lake", "ssd", "staging"))
	require.Empty(t, warehouse.Rows(t, "select from pg_attribute where attname = 'span'"))

	db.Server.Start(t)
	db.Exec(t, "update t set v = 'second', at = now() where id = 1")
	run := s.refresh(t, "t")
	require.Equal(t, [2]int64{1, 1}, [2]int64{run.RowsRead, run.RowsWritten})
}

func TestFailedMoveLeavesOldMaterializationInService(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, timestampedTableSQL+"update t set at = 'infinity' where id = 1")
	c := cacheInMemory(t, db, db.URL, "refresh: full")
	c.refreshAndCompare()
	c.tiers["in_memory"] = "tier: lake"
	plan, err := c.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), c.file(c.yaml("table: t", "refresh: full")), definitions.ApplyOptions{NoWait: true})
	require.NoError(t, err)
	require.Contains(t, errorText(c.await(t, plan.Jobs[0].ID).Runs[0].Error), `column "at"`)
	c.requireRows(c.sourceRows())
	require.Empty(t, listParts(c.stack, "lake", "staging"))

	c.exec("update t set at = now() where id = 1")
	require.Equal(t, model.Lake, c.runAndCompare(model.Work{Full: true})[0].Tier)
}

func TestReadersSeeOneCompleteVersionDuringFullRefreshes(t *testing.T) {
	t.Parallel()
	c := cacheInAllTiers(t, "create table t (id int primary key); insert into t select generate_series(1, 5000)", "refresh: full")
	c.runAll(model.Work{})
	for name := range c.tiers {
		defer startCountLoop(t, c.stack, name, "5000", "7000")()
	}
	for _, change := range []string{"insert into t select generate_series(5001, 7000)", "delete from t where id > 5000"} {
		c.exec(change)
		c.runAll(model.Work{})
	}
}

func TestSharedSnapshotMakesTablesConsistentOnOneConnection(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, `create table a (id int primary key, money int, at timestamptz); create table b (like a including all);
		insert into a values (1, 100, now()); insert into b table a`)
	s := startStack(t, fmt.Sprintf(`
sources: {db: {url: %q, live: false, max_connections: 1}}
mappings:
  a: {source: db, table: a, cache: {%s}}
  b: {source: db, table: b, cache: {tier: lake}}
jobs: {both: {snapshot: shared, pool: 1, refresh: [a, b]}}`, db.URL, eagerCDC))
	moving, stop := context.WithCancel(t.Context())
	var mover errgroup.Group
	conn := db.Connect(t)
	mover.Go(func() (err error) {
		for moving.Err() == nil && err == nil {
			_, err = conn.Exec(t.Context(), "update a set money = money - 1, at = now(); update b set money = money + 1; select pg_sleep(0.005)")
		}
		return err
	})
	for range 3 {
		requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{Job: "both"}).ID))
		require.Equal(t, [][]string{{"200"}}, s.queryRows(t, "select a.money + b.money from a, b"))
	}
	stop()
	require.NoError(t, mover.Wait())
}

func TestRunThatResumesAfterDefinitionChangeCannotCommit(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, gatedViewSQL)
	c := cacheInMemory(t, db, db.URL, "refresh: full")
	c.refreshAndCompare()
	gate := c.beginTx("select pg_advisory_xact_lock(4)")
	c.exec("update real set v = 'second'")
	frozen := c.startJob(model.Work{})
	require.Eventually(t, func() bool {
		return len(db.Rows(t, "select from pg_stat_activity where datname = current_database() and wait_event = 'advisory'")) > 0
	}, waitTimeout, pollInterval)
	plan, err := c.Coordinator.Definitions.Apply(t.Context(), authz.Owner(), c.file(c.yaml("table: t, where: id < 10", "refresh: full")), definitions.ApplyOptions{NoWait: true})
	require.NoError(t, err)
	require.NoError(t, gate.Rollback(t.Context()))
	require.Contains(t, errorText(c.await(t, frozen).Runs[0].Error), "definition changed during the run")
	require.EqualValues(t, 2, requireSucceeded(t, c.await(t, plan.Jobs[0].ID)).Runs[0].Version)
	c.requireRows(db.Rows(t, "select * from t where id < 10"))
}
