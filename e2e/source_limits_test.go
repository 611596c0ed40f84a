package e2e

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

var minOutage = flag.Duration("outage", 0, "minimum duration of the source outage")

// createTables creates count tables t0, t1… and returns their mappings in the source shop. Their
// caches cycle through settings.
func createTables(t *testing.T, db *testenv.Database, count int, settings ...string) string {
	var sql, yaml strings.Builder
	for i := range count {
		fmt.Fprintf(&sql, `create table t%d (id int primary key, at timestamptz default now()); insert into t%[1]d select generate_series(1, 100);`, i)
		fmt.Fprintf(&yaml, "  t%d: {source: shop, table: t%[1]d, cache: {%s}}\n", i, settings[i%len(settings)])
	}
	db.Exec(t, sql.String())
	return "mappings:\n" + yaml.String()
}

// runPeriodically runs each action every interval until stop is called.
func runPeriodically(t *testing.T, interval time.Duration, actions ...func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var loops sync.WaitGroup
	for _, action := range actions {
		loops.Go(func() {
			ticker := time.NewTicker(interval)
			defer ticker.Stop()
			for ; ctx.Err() == nil; <-ticker.C {
				action()
			}
		})
	}
	return func() { cancel(); loops.Wait() }
}

func TestSourceConnectionsNeverExceedMaxConnections(t *testing.T) {
	for budget, tables := range map[int]int{3: 50, 1: 10} {
		t.Run(fmt.Sprint(budget), func(t *testing.T) {
			t.Parallel()
			db := testenv.Postgres(t)
			mappings := createTables(t, db, tables, "tier: memory", "refresh: cdc, watermark: at", "tier: database", "tier: lake",
				"refresh: cdc, watermark: at, split: {column: id, by: value, values: [1, 2, 3]}")
			yaml := func(connections int) string {
				return fmt.Sprintf("sources: {shop: {url: %q, max_connections: %d}}\njobs: {all: {pool: 16, refresh: ['t*']}}\n%s", db.URL, connections, mappings)
			}
			s := startStack(t, yaml(budget))

			watcher, maxCount := db.Connect(t), 0
			stopWatching := runPeriodically(t, 5*time.Millisecond, func() {
				var now int
				assert.NoError(t, watcher.QueryRow(t.Context(), `select count(*) from pg_stat_activity
					where datname = current_database() and application_name = 'larder' and backend_type = 'client backend'`).Scan(&now))
				maxCount = max(maxCount, now)
			})
			defer stopWatching()
			stopQuerying := runPeriodically(t, 200*time.Millisecond, func() {
				_, err := s.Coordinator.Definitions.Plan(t.Context(), authz.Owner(), s.file(yaml(8)))
				assert.NoError(t, err)
			}, func() {
				rows, err := s.query(t.Context(), httpapi.SQLRequest{SQL: "select count(*) from t0 join t1 using (id) join t2 using (id) join t3 using (id)", Live: true})
				assert.NoError(t, err)
				assert.Equal(t, [][]string{{"100"}}, rows)
			})
			defer stopQuerying()

			job := requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{Job: "all"}).ID))
			require.Len(t, job.Runs, tables)
			requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{Names: []string{"t1", "t2", "t3", "t4"}}).ID))
			stopQuerying()
			stopWatching()
			require.Equal(t, budget, maxCount)
		})
	}
}

func TestJobRetriesThroughOutageWhileCachesServe(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	relay := testenv.Proxy(t, db.Server.Addr())
	s := startStack(t, fmt.Sprintf("sources: {shop: {url: %q}}\njobs: {together: {snapshot: shared, refresh: [t5]}}\n%s",
		strings.Replace(db.URL, db.Server.Addr(), relay.Addr, 1), createTables(t, db, 6, "retry: {count: 1, interval: 1s}")))
	requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{All: true}).ID))
	db.Exec(t, "insert into t0 values (101)")

	relay.SetOutage(true)
	startedAt, before := time.Now(), relay.AcceptedCount()
	live := httpapi.SQLRequest{SQL: "select count(*) from t0", Live: true}
	stop := runPeriodically(t, pollInterval, func() {
		rows, err := s.query(t.Context(), httpapi.SQLRequest{SQL: live.SQL})
		assert.NoError(t, err)
		assert.Equal(t, [][]string{{"100"}}, rows)
		_, err = s.query(t.Context(), live)
		assert.Error(t, err)
	})
	defer stop()
	id := s.submit(t, workflows.JobRequest{Names: []string{"t0", "t1", "t2", "t3", "t4"}}).ID
	require.Eventually(t, func() bool {
		runs, err := s.Coordinator.Jobs.ListRuns(t.Context(), authz.Owner(), "t0", 1)
		return err == nil && runs[0].RetryAt != nil && strings.Contains(errorText(runs[0].Error), "source shop is down")
	}, waitTimeout, pollInterval)
	shared := s.submit(t, workflows.JobRequest{Job: "together"}).ID
	require.Eventually(t, func() bool {
		runs, err := s.Coordinator.Jobs.ListRuns(t.Context(), authz.Owner(), "t0", 1)
		return err == nil && runs[0].Attempt > 2 && time.Since(startedAt) > *minOutage
	}, waitTimeout, pollInterval, "the run continues beyond retry.count")
	require.True(t, slices.ContainsFunc(s.cacheStatus(t, "t0").Notes, func(note string) bool { return strings.HasPrefix(note, "source shop is down since") }))
	stop()

	// Up to 8 attempts may have started before the third failed, and then there is one after each
	// cooldown. The driver also dials to cancel each of the 8 broken connections.
	dials, cooldowns := relay.AcceptedCount()-before, int(time.Since(startedAt)/(5*time.Second))
	t.Logf("%d dials in %s", dials, time.Since(startedAt))
	require.LessOrEqual(t, dials, 8+3+cooldowns+8)

	relay.SetOutage(false)
	requireSucceeded(t, s.await(t, id))
	requireSucceeded(t, s.await(t, shared))
	require.Equal(t, [][]string{{"101"}}, s.queryRows(t, live.SQL))
	require.NotContains(t, fmt.Sprint(s.cacheStatus(t, "t0").Notes), "down")
}

func TestReadInterruptedByOutageCompletesAfterRecovery(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, `create table t as select 1 as id; create function gate() returns int language sql as 'select pg_advisory_xact_lock(1); select 1'`)
	relay := testenv.Proxy(t, db.Server.Addr())
	s := startStack(t, fmt.Sprintf("sources: {shop: {url: %q}}\nmappings: {t: {source: shop, sql: 'select id, gate() from t', cache: {retry: {count: 1, interval: 10ms}}}}",
		strings.Replace(db.URL, db.Server.Addr(), relay.Addr, 1)))
	gate := db.Connect(t)
	_, err := gate.Exec(t.Context(), "select pg_advisory_lock(1)")
	require.NoError(t, err)
	id := s.submit(t, workflows.JobRequest{All: true}).ID
	require.Eventually(t, func() bool {
		return len(db.Rows(t, "select from pg_stat_activity where datname = current_database() and wait_event = 'advisory'")) > 0
	}, waitTimeout, pollInterval)

	relay.SetOutage(true)
	require.Eventually(t, func() bool {
		runs, err := s.Coordinator.Jobs.ListRuns(t.Context(), authz.Owner(), "t", 1)
		return err == nil && runs[0].Attempt > 2
	}, waitTimeout, pollInterval)
	require.NoError(t, gate.Close(t.Context()))
	relay.SetOutage(false)
	requireSucceeded(t, s.await(t, id))
	require.Equal(t, [][]string{{"1", "1"}}, s.queryRows(t, "select * from t"))
}

func TestWholeDatabaseRefreshRetriesThroughOutage(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.Exec(t, "create table t as select 1 as id")
	relay := testenv.Proxy(t, db.Server.Addr())
	s := startStack(t, fmt.Sprintf("sources: {shop: {url: %q, cache: {tier: memory}}}", strings.Replace(db.URL, db.Server.Addr(), relay.Addr, 1)))
	requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{All: true}).ID))
	db.Exec(t, "insert into t values (2)")

	relay.SetOutage(true)
	id := s.submit(t, workflows.JobRequest{All: true}).ID
	require.Eventually(t, func() bool {
		runs, err := s.Coordinator.Jobs.ListRuns(t.Context(), authz.Owner(), "shop.t", 1)
		return err == nil && runs[0].RetryAt != nil
	}, waitTimeout, pollInterval)
	relay.SetOutage(false)
	require.Contains(t, fmt.Sprint(requireSucceeded(t, s.await(t, id)).Notes), "new tables were not looked for")
	require.Equal(t, [][]string{{"2"}}, s.queryRows(t, "select count(*) from shop.t"))
}

func TestNeverReachedSourceFailsAfterRetryLimit(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	relay := testenv.Proxy(t, db.Server.Addr())
	relay.SetOutage(true)
	s := startStack(t, fmt.Sprintf("sources: {shop: {url: %q}}\n%s",
		strings.Replace(db.URL, db.Server.Addr(), relay.Addr, 1), createTables(t, db, 1, "retry: {count: 3, interval: 10ms}")))
	run := s.runWork(t, model.Work{Dataset: "t0", Operation: model.Refresh})
	require.Equal(t, model.Failed, run.Status)
	require.LessOrEqual(t, run.Attempt, 4)
	require.Regexp(t, `^refresh t0: .*cannot reach PostgreSQL at .*$`, errorText(run.Error))
}
