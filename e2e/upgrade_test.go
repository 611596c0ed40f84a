package e2e

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/server/httpapi"
)

var recordFormat = flag.String("record-format", "", "record the upgrade fixtures of this format version with the binary in LARDER_TEST_BINARY")

// openJobsFile lists the ids of a fixture's open jobs: one with a run in flight, one queued behind
// it, and one merged with the queued one.
const openJobsFile = upgradeRoot + "/jobs.json"

func TestReleasedInstallationsUpgrade(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"single", "fleet"} {
		if *recordFormat != "" {
			t.Run("record "+kind, func(t *testing.T) {
				recordUpgradeFixture(t, filepath.Join("testdata", "upgrade", "format"+*recordFormat+"-"+kind+".tar.gz"), kind == "fleet")
			})
		}
		archives, err := filepath.Glob(filepath.Join("testdata", "upgrade", "*-"+kind+".tar.gz"))
		require.NoError(t, err)
		require.NotEmpty(t, archives)
		for _, archive := range archives {
			t.Run(filepath.Base(archive), func(t *testing.T) { checkUpgrade(t, archive, kind == "fleet") })
		}
	}
}

// recordUpgradeFixture refreshes every cache twice, and kills the server with jobs open.
func recordUpgradeFixture(t *testing.T, archive string, isFleet bool) {
	e := newUpgradeEnvironment(t)
	if isFleet {
		e.joinFleet(t)
	}
	e.writeConfig(t, upgradeDefinitions())
	server, _ := e.serve(t)
	e.mustRun(t, "pause", "suspended")
	e.mustRun(t, "refresh", "--all")
	e.shop.Exec(t, upgradeSecondVersion)
	e.mustRun(t, "refresh", "--all")

	_, err := e.shop.Connect(t).Exec(t.Context(), `select pg_advisory_lock(1)`)
	require.NoError(t, err)
	var jobIDs []string
	for range 3 {
		id := parseJSON[model.JobRun](t, e.mustRun(t, "refresh", "blocked", "--no-wait", "--json")).ID
		jobIDs = append(jobIDs, id)
		server.waitUntil(t, func() bool {
			runs := e.listRuns(t, "blocked")
			return slices.Contains(runs[0].RequestIDs, id) && len(e.shop.Rows(t, `select 1 from pg_locks where locktype = 'advisory' and not granted`)) > 0
		})
	}
	server.stop(t, syscall.SIGKILL)

	text, err := json.Marshal(jobIDs)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(openJobsFile, text, 0o600))
	e.save(t, archive)
}

func checkUpgrade(t *testing.T, archive string, isFleet bool) {
	e := newUpgradeEnvironment(t)
	e.restore(t, archive)
	if isFleet {
		e.joinFleet(t)
	}
	text, err := os.ReadFile(openJobsFile)
	require.NoError(t, err)
	_, server := e.serve(t)

	var blockedRunIDs []string
	for _, id := range parseJSON[[]string](t, string(text)) {
		job := requireSucceeded(t, parseJSON[model.JobRun](t, e.mustRun(t, "wait", id, "--json")))
		require.Len(t, job.Runs, 2, "the mapping and its view")
		blockedRunIDs = append(blockedRunIDs, job.Runs[0].ID)
	}
	require.NotEqual(t, blockedRunIDs[0], blockedRunIDs[1])
	require.Equal(t, blockedRunIDs[1], blockedRunIDs[2], "the merged requests still share one run")
	e.requireCachesEqualSource(t, server)

	history := e.listRuns(t, "orders_memory_cdc")
	require.Len(t, history, 2)
	require.Equal(t, []int64{1, 100}, []int64{history[0].RowsWritten, history[1].RowsWritten})

	schedules := map[string]jobs.JobStatus{}
	for _, job := range parseJSON[struct{ Jobs []jobs.JobStatus }](t, e.mustRun(t, "jobs", "--json")).Jobs {
		schedules[job.Name] = job
	}
	require.NotNil(t, schedules["annual"].NextRunAt)
	require.True(t, schedules["suspended"].Paused)

	analyst := &project{Dir: t.TempDir(), Env: []string{"LARDER_SERVER=" + server.HTTP, "LARDER_TOKEN=" + e.analystToken}}
	require.Equal(t, e.shop.Rows(t, `select count(*) from orders where region = 'EMEA'`), analyst.queryRows(t, `select count(*) from orders_memory_full`))

	e.shop.Exec(t, `insert into orders values (101, 9.99, 'EMEA', '2026-01-05', '2026-03-01 00:00Z')`)
	for _, run := range requireSucceeded(t, parseJSON[model.JobRun](t, e.mustRun(t, "refresh", "--all", "--json"))).Runs {
		if !strings.HasPrefix(run.Dataset, "orders_") {
			continue
		}
		require.EqualValues(t, 3, run.Version, run.Dataset)
		if !strings.HasSuffix(run.Dataset, "_full") {
			require.EqualValues(t, 1, run.RowsWritten, "%s: %s", run.Dataset, run.Note)
			require.LessOrEqual(t, run.RowsRead, int64(2), "%s: %s", run.Dataset, run.Note)
		}
	}
	e.requireCachesEqualSource(t, server)
	e.mustRun(t, "status", "--check")
}

// requireCachesEqualSource also requires that no query reads the source.
func (e *upgradeEnvironment) requireCachesEqualSource(t *testing.T, server datadir.ServerInfo) {
	t.Helper()
	owner, err := client.New(server.HTTP, server.Token)
	require.NoError(t, err)
	defer func() { require.NoError(t, owner.Close(t.Context())) }()
	const columns = `id, total, coalesce(region, 'none'), ordered_on, extract(epoch from updated_at)::bigint`
	const byRegion = `select coalesce(region, 'none'), sum(total) from orders group by 1 order by 2`
	sourceQueries := map[string]string{
		`select coalesce(region, 'none'), total from revenue order by 2`: byRegion,
		`select coalesce(region, 'none'), total from sales order by 2`:   byRegion,
		`select total from blocked_total`:                                `select sum(total) from orders`,
	}
	for placement := range upgradePlacements {
		for strategy := range upgradeStrategies {
			sourceQueries[`select `+columns+` from orders_`+placement+`_`+strategy+` order by id`] = `select ` + columns + ` from orders order by id`
		}
	}
	for query, sourceQuery := range sourceQueries {
		explanation, err := owner.Explain(t.Context(), httpapi.SQLRequest{SQL: query})
		require.NoError(t, err)
		require.NotEqual(t, "live", explanation.Reads[0].From, query)
		require.Equal(t, e.shop.Rows(t, sourceQuery), (&stack{Client: owner}).queryRows(t, query), query)
	}
}

func (p *project) listRuns(t *testing.T, dataset string) []model.Run {
	return parseJSON[struct{ Runs []model.Run }](t, p.mustRun(t, "runs", dataset, "--json")).Runs
}
