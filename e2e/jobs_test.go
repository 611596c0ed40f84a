package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

// newGatedShop creates two tables and a mapping whose query blocks while the test holds advisory
// lock 1.
func newGatedShop(t *testing.T, more string) (db *testenv.Database, yaml string) {
	db = testenv.Postgres(t)
	db.Exec(t, `create table orders (id int primary key); insert into orders select generate_series(1, 10);
		create table lines (id int primary key); insert into lines select generate_series(1, 10)`)
	return db, fmt.Sprintf(`
sources: {shop: {url: %q}}
mappings:
  orders: {source: shop, table: orders, cache: {}}
  lines: {source: shop, table: lines, cache: {}}
  gated:
    source: shop
    sql: select id from orders where pg_try_advisory_xact_lock_shared(1) or pg_sleep(3600) is null
    cache: {}
`, db.URL) + more
}

func awaitSleepingQueries(t *testing.T, db *testenv.Database, expected string) {
	t.Helper()
	const sleepers = `select count(*) from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`
	require.Eventually(t, func() bool { return db.Rows(t, sleepers)[0][0] == expected }, waitTimeout, 5*pollInterval)
}

func TestStoppedRefreshReleasesSourceAndCache(t *testing.T) {
	db, yaml := newGatedShop(t, "")
	s, gate := startStack(t, yaml), db.Connect(t)
	terminate := func(workflowID string) error {
		return s.Temporal.Client.TerminateWorkflow(t.Context(), workflowID, "", "test")
	}
	for name, stop := range map[string]func(job model.JobRun) error{
		"cancelled": func(job model.JobRun) error {
			_, err := s.Client.Cancel(t.Context(), job.ID)
			return err
		},
		"run terminated": func(job model.JobRun) error { return terminate(workflows.RunWorkflowID(job.Runs[0].ID)) },
		"job terminated": func(job model.JobRun) error { return terminate(workflows.JobWorkflowID(job.ID)) },
	} {
		t.Run(name, func(t *testing.T) {
			_, err := gate.Exec(t.Context(), `select pg_advisory_lock(1)`)
			require.NoError(t, err)
			stuck := s.submit(t, workflows.JobRequest{Names: []string{"gated"}})
			awaitSleepingQueries(t, db, "1")
			_, err = gate.Exec(t.Context(), `select pg_advisory_unlock(1)`)
			require.NoError(t, err)
			next := s.submit(t, workflows.JobRequest{Names: []string{"gated"}})

			require.NoError(t, stop(stuck))
			require.Equal(t, model.Cancelled, s.await(t, stuck.ID).Status)
			requireSucceeded(t, s.await(t, next.ID))
			awaitSleepingQueries(t, db, "0")
			require.Equal(t, [][]string{{"10"}}, s.queryRows(t, `select count(*) from gated`))
		})
	}
}

func TestJobResumesAfterRestart(t *testing.T) {
	db, yaml := newGatedShop(t, `views: {total: {sql: select count(*) as n from gated, cache: {}}}`)
	s, gate := startStack(t, yaml), db.Connect(t)
	_, err := gate.Exec(t.Context(), `select pg_advisory_lock(1)`)
	require.NoError(t, err)
	job := s.submit(t, workflows.JobRequest{Names: []string{"gated"}})
	awaitSleepingQueries(t, db, "1")
	s.stop(t)
	awaitSleepingQueries(t, db, "0")
	require.NoError(t, gate.Close(t.Context()))
	s.start(t)
	require.Len(t, requireSucceeded(t, s.await(t, job.ID)).Runs, 2)
	require.Equal(t, [][]string{{"10"}}, s.queryRows(t, `select n from total`))
}

func TestSharedSnapshotMakesTablesConsistent(t *testing.T) {
	db, yaml := newGatedShop(t, `jobs: {together: {refresh: [orders, lines], snapshot: shared, pool: 1}}`)
	s, writer := startStack(t, yaml), db.Connect(t)
	done, written := make(chan struct{}), make(chan error)
	go func() {
		for id := 11; ; id++ {
			select {
			case <-done:
				written <- nil
				return
			default:
			}
			const both = `with o as (insert into orders values ($1)), pause as (select pg_sleep(0.002)) insert into lines select $1 from pause`
			if _, err := writer.Exec(t.Context(), both, id); err != nil {
				written <- err
				return
			}
		}
	}()
	for range 3 {
		requireSucceeded(t, s.await(t, s.submit(t, workflows.JobRequest{Job: "together"}).ID))
		require.Equal(t, s.queryRows(t, `select count(*) from orders`), s.queryRows(t, `select count(*) from lines`))
	}
	close(done)
	require.NoError(t, <-written)
}

func TestRetryIsVisibleWhileItWaitsAndCanBeCancelled(t *testing.T) {
	db, _ := newGatedShop(t, "")
	down := testenv.DedicatedPostgres(t)
	url := down.NewDatabase(t).URL
	down.Stop(t)
	s := startStack(t, fmt.Sprintf(`
sources: {shop: {url: %q}, down: {url: %q}}
mappings:
  orders: {source: shop, table: orders, cache: {}}
  absent: {source: down, table: orders, cache: {retry: {count: 5, interval: 1h}}}
`, db.URL, url))
	id := s.submit(t, workflows.JobRequest{All: true}).ID
	var waiting model.Run
	require.Eventually(t, func() bool {
		runs, err := s.Coordinator.Jobs.ListRuns(t.Context(), authz.Owner(), "absent", 1)
		if err == nil && len(runs) == 1 {
			waiting = runs[0]
		}
		return waiting.RetryAt != nil
	}, waitTimeout, pollInterval)
	require.Equal(t, 1, waiting.Attempt)
	require.Contains(t, errorText(waiting.Error), "refresh absent")
	require.Contains(t, waiting.Link, "/namespaces/larder/workflows/run%2F"+waiting.ID)

	_, err := s.Coordinator.Jobs.Cancel(t.Context(), authz.Owner(), waiting.ID)
	require.NoError(t, err)
	require.Equal(t, map[model.Status]int{model.Succeeded: 1, model.Cancelled: 1}, s.await(t, id).Summary().Counts)
}

func TestOnlyServeFiresSchedules(t *testing.T) {
	_, yaml := newGatedShop(t, `jobs: {often: {schedule: every 1s, refresh: [orders]}}`)
	s := serveStack(t, yaml)
	latest := func() string {
		jobs, err := s.Coordinator.Jobs.List(t.Context(), authz.Owner())
		if err != nil || jobs[0].Last == nil {
			return ""
		}
		return jobs[0].Last.ID
	}
	require.Eventually(t, func() bool { return latest() != "" }, waitTimeout, pollInterval)
	require.NotNil(t, s.cacheStatus(t, "orders").NextRunAt)

	s.schedules = false
	s.restart(t)
	before := latest()
	// Temporal continues to trigger the schedule, but no worker runs the workflow that it starts.
	schedule := s.Temporal.Client.ScheduleClient().GetHandle(t.Context(), "larder job often")
	passed := func() int {
		described, err := schedule.Describe(t.Context())
		if err != nil {
			return 0
		}
		return described.Info.NumActionsSkippedOverlap
	}
	first := passed()
	require.Eventually(t, func() bool { return passed() > first+1 }, waitTimeout, 10*pollInterval)
	require.Equal(t, before, latest())

	s.schedules = true
	s.restart(t)
	require.Eventually(t, func() bool { return latest() != before }, waitTimeout, pollInterval)
}

func TestOlderFileChangesNothingOnARunningServer(t *testing.T) {
	_, older := newGatedShop(t, "")
	p := newProject(t, older+`views: {added: {sql: select * from orders, cache: {tier: lake}}}`)
	p.serve(t)
	p.mustRun(t, "refresh", "orders")
	before := p.mustRun(t, "status", "--json")

	p.writeConfig(t, older)
	require.Equal(t, [][]string{{"10"}}, p.queryRows(t, `select count(*) from added`))
	status := p.run(t, "status", "--json")
	require.Contains(t, status.Stderr, "apply")
	require.JSONEq(t, before, status.Stdout)
}
