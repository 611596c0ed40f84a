package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

// A member is a server of a fleet, with its own process and data directory.
type member struct {
	*project
	process *process
	api     *stack
}

func newMember(t *testing.T, yaml string, env []string, flags ...string) *member {
	m := &member{project: newProject(t, yaml, env...)}
	m.start(t, flags...)
	return m
}

// start returns once the server is ready.
func (m *member) start(t *testing.T, flags ...string) {
	t.Helper()
	serverProcess, server := m.serve(t, flags...)
	apiClient, err := client.New(server.HTTP, server.Token)
	require.NoError(t, err)
	m.process, m.api = serverProcess, &stack{Client: apiClient}
	serverProcess.waitUntil(t, func() bool { return isReady(server.HTTP) })
}

func isReady(address string) bool {
	response, err := http.Get(address + "/readyz")
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

func (m *member) requireRows(t *testing.T, expected [][]string, datasets ...string) {
	t.Helper()
	for _, name := range datasets {
		require.Equal(t, sortedLines(expected), sortedLines(m.api.queryRows(t, "select * from "+name)), name)
	}
}

func (m *member) runJobCommand(t *testing.T, args ...string) model.JobRun {
	t.Helper()
	return parseJSON[model.JobRun](t, m.mustRun(t, append(args, "--json")...))
}

func (m *member) roles(t *testing.T) (roles []string) {
	list, err := m.api.Client.Nodes(t.Context())
	require.NoError(t, err)
	for _, listed := range list.Members {
		if listed.Alive {
			roles = append(roles, listed.Role())
		}
	}
	return roles
}

func startWorker(t *testing.T, env []string, flags ...string) *process {
	worker := newProject(t, "", env...).spawn(t, append([]string{"worker"}, flags...)...)
	worker.waitUntil(t, func() bool { return strings.Contains(worker.stdout.String(), "ready") })
	return worker
}

const hundredDays = `create table t (id int primary key, day date, at int, v text);
	insert into t select i, date '2024-01-01' + i, 1, 'first' from generate_series(1, 100) i`

func TestReplicaFollowsItsPrimaryAndIsPromoted(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	s.shop.Exec(t, hundredDays)
	proxy := testenv.Proxy(t, s.shop.Server.Addr())
	env := append(slices.Clip(s.fleetEnv), "SHOP_URL="+strings.Replace(s.shop.URL, s.shop.Server.Addr(), proxy.Addr, 1))
	const mappings = `
storage: {lake: "${LAKE}"}
sources: {db: {url: "${SHOP_URL}", live: false}}
mappings:
  hot: {source: db, table: t, cache: {refresh: cdc, watermark: at}}
  warm: {source: db, table: t, cache: {tier: ssd, refresh: cdc, watermark: at}}
`
	const yaml = mappings + "views: {echo: {sql: select * from hot, cache: {tier: memory}}}"
	all := []string{"hot", "warm", "echo"}
	source := func() [][]string { return s.shop.Rows(t, "select * from t") }
	exports := func() int {
		return len(s.catalogDB.Rows(t, "select from larder_catalog.runs where operation = 'maintain'"))
	}

	first := newMember(t, yaml, env)
	first.mustRun(t, "refresh", "--all")
	proxy.SetOutage(true) // A new replica needs nothing of the source.
	proxy.Cut()
	second := newMember(t, yaml, env)
	second.requireRows(t, source(), all...)
	proxy.SetOutage(false)
	require.Equal(t, []string{"primary", "replica"}, second.roles(t))
	require.Contains(t, first.process.stdout.String(), "primary of node main\n")
	require.Contains(t, second.process.stdout.String(), "replica of node main, whose primary is at 127.0.0.1:")

	exported := exports()
	require.Positive(t, exported)
	s.shop.Exec(t, "update t set v = 'second', at = 2 where id < 10; delete from t where id = 50")
	first.mustRun(t, "refresh", "--all")
	second.mustRun(t, "validate", "hot", "warm") // The view follows its deletes too.
	second.requireRows(t, source(), all...)
	require.Equal(t, exported, exports(), "changes arrive without an export")

	second.process.stop(t, syscall.SIGTERM)
	s.shop.Exec(t, "update t set v = 'missed', at = 3 where id = 20")
	missed := first.runJobCommand(t, "refresh", "--all").Runs[0].Version
	first.process.stop(t, syscall.SIGTERM)
	emptyProject := newProject(t, "", env...)
	emptyProject.requireFailure(t, 1, "and 2 more, which all of node main would lose", "serve", "--ports", "auto", "--promote")
	second.start(t, "--promote")
	s.shop.Exec(t, "update t set v = 'promoted', at = 4 where id = 21")
	require.Greater(t, second.runJobCommand(t, "refresh", "--all").Runs[0].Version, missed)
	second.requireRows(t, source(), all...)

	first.start(t)
	first.requireRows(t, source(), all...)
	require.Equal(t, []string{"primary", "replica"}, first.roles(t))

	second.process.stop(t, syscall.SIGTERM)
	require.NoError(t, os.Remove(second.dataDir().Path("memory.duckdb")))
	second.start(t)
	first.requireRows(t, source(), all...) // A primary that has lost its rows does not remove its replica's.

	second.writeConfig(t, mappings)
	second.mustRun(t, "apply", "--prune")
	require.EventuallyWithT(t, func(t *assert.CollectT) {
		entries, err := os.ReadDir(filepath.Join(string(first.dataDir()), "held"))
		assert.NoError(t, err)
		assert.Len(t, entries, 2, "a replica drops what its primary has dropped")
	}, waitTimeout, pollInterval)

	first.process.stop(t, syscall.SIGTERM)
	second.process.stop(t, syscall.SIGTERM)
	last := &member{project: emptyProject}
	last.writeConfig(t, mappings)
	last.start(t, "--promote", "--accept-loss")
	last.mustRun(t, "refresh", "--all")
	last.requireRows(t, source(), "hot", "warm")
}

func TestReplicaServesNoStaleRowsAfterMove(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	s.shop.Exec(t, hundredDays)
	inTier := func(tier string) string {
		return fmt.Sprintf(`{storage: {lake: "${LAKE}"}, sources: {db: {url: "${SHOP_URL}", live: false}},
  mappings: {back: {source: db, table: t, cache: {tier: %s}}, stays: {source: db, table: t, cache: {tier: memory}}}}`, tier)
	}
	primary := newMember(t, inTier("memory"), s.fleetEnv)
	primary.mustRun(t, "refresh", "--all")
	replica := newMember(t, "", s.fleetEnv)
	old := s.shop.Rows(t, "select * from t")
	replica.process.stop(t, syscall.SIGTERM)

	s.shop.Exec(t, "update t set v = 'second'")
	for _, tier := range []string{"lake", "memory"} {
		primary.writeConfig(t, inTier(tier))
		primary.mustRun(t, "apply")
		primary.mustRun(t, "refresh", "--all")
	}
	primary.process.stop(t, syscall.SIGTERM) // prevents an export to the replica

	replica.serve(t)
	require.ElementsMatch(t, old, replica.queryRows(t, "select * from stays"))
	replica.requireFailure(t, 1, "its cache is not loaded yet", "sql", "select * from back")
	primary.start(t)
	require.Eventually(t, func() bool { return replica.run(t, "sql", "select id from back").Status == 0 }, waitTimeout, pollInterval)
	require.ElementsMatch(t, s.shop.Rows(t, "select * from t"), replica.queryRows(t, "select * from back"))
}

func TestReplacedServerRejectsQueriesAndServerStopsWithoutCatalog(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	relay := testenv.Proxy(t, s.catalogDB.Server.Addr())
	env := append(slices.Clip(s.fleetEnv), "LARDER_CATALOG="+strings.Replace(s.catalogDB.URL, s.catalogDB.Server.Addr(), relay.Addr, 1))
	const yaml = `{sources: {db: {url: "${SHOP_URL}", live: false}}, mappings: {orders: {source: db, table: orders, cache: {tier: memory}}}, storage: {lake: "${LAKE}"}}`
	original := newMember(t, yaml, env)
	original.mustRun(t, "refresh", "orders")
	original.requireRows(t, s.shop.Rows(t, "select * from orders"), "orders")

	clone := &member{project: newProject(t, yaml, env...)}
	require.NoError(t, os.CopyFS(string(clone.dataDir()), os.DirFS(string(original.dataDir()))))
	require.NoError(t, os.Remove(clone.dataDir().Path("server.json")))
	clone.start(t, "--drain", "0s")
	s.shop.Exec(t, "insert into orders values (3)")
	clone.mustRun(t, "refresh", "orders")
	clone.requireRows(t, s.shop.Rows(t, "select * from orders"), "orders")
	server, err := original.dataDir().ReadServerInfo()
	require.NoError(t, err)
	original.process.waitUntil(t, func() bool { return !isReady(server.HTTP) })
	_, err = original.api.query(t.Context(), httpapi.SQLRequest{SQL: "select * from orders"})
	require.ErrorContains(t, err, "a copy of this data directory")
	require.Zero(t, original.process.stop(t, syscall.SIGTERM).Status)

	relay.SetDelay(time.Hour)
	require.NoError(t, clone.process.command.Process.Signal(syscall.SIGTERM))
	result := clone.process.wait(t)
	require.Zero(t, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, "stopping without waiting for unresponsive services")
}

func TestRunsWaitForTheWorkersThatReachTheirSource(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	s.shop.Exec(t, hundredDays)
	closed, err := testenv.FreePort()
	require.NoError(t, err)
	unreachableEnv := append(slices.Clip(s.fleetEnv), fmt.Sprintf("SHOP_URL=postgres://nobody@127.0.0.1:%d/shop", closed))
	yaml := func(node string) string {
		return `
storage: {lake: "${LAKE}"}
sources: {db: {url: "${SHOP_URL}", live: false, queue: plant, max_connections: 1}}
mappings:
  hot: {source: db, table: t, cache: {refresh: cdc, watermark: at, node: ` + node + `}}
  sliced: {source: db, table: t, cache: {tier: ssd, refresh: partitions, partition: {column: day, by: month}, split: {by: month}}}
jobs: {together: {snapshot: shared, refresh: [hot, sliced]}}`
	}
	source := func() [][]string { return s.shop.Rows(t, "select * from t") }
	server := newMember(t, yaml("main"), unreachableEnv)

	waiting := server.runJobCommand(t, "refresh", "--all", "--no-wait")
	server.process.waitUntil(t, func() bool { return strings.Contains(server.mustRun(t, "status"), "no worker listens on queue plant") })
	piped := server.spawn(t, "wait", waiting.ID)
	piped.waitUntil(t, func() bool { return strings.Contains(piped.stderr.String(), "retrying: no worker listens") })
	startWorker(t, s.fleetEnv, "--queue", "plant")
	waited := piped.wait(t)
	require.Zero(t, waited.Status, waited.Stderr)
	require.Equal(t, 1, strings.Count(waited.Stderr, "no worker listens"), "a reason is given once")
	server.requireRows(t, source(), "hot", "sliced")

	s.shop.Exec(t, "update t set v = 'moved', at = 2, day = '2024-03-15' where id < 10; delete from t where id = 50")
	server.mustRun(t, "run", "together")
	server.mustRun(t, "validate", "hot", "sliced")
	server.requireRows(t, source(), "hot", "sliced")

	other := newMember(t, yaml("main"), unreachableEnv, "--node", "clicks")
	expected := source()
	s.shop.Exec(t, "delete from t")
	server.writeConfig(t, yaml("clicks"))
	server.mustRun(t, "apply")
	other.process.waitUntil(t, func() bool {
		_, err := other.api.query(t.Context(), httpapi.SQLRequest{SQL: "select 1 from hot"})
		return err == nil
	})
	other.requireRows(t, expected, "hot")
	_, err = server.api.query(t.Context(), httpapi.SQLRequest{SQL: "select id from hot", NoResultCache: true})
	require.ErrorContains(t, err, "node clicks holds its cache")
}

func TestWorkersShareAMySQLLoadOnlyIfItsRowsNeverChange(t *testing.T) {
	t.Parallel()
	s, db := startServices(t), testenv.MariaDB(t)
	db.Exec(t, "create table t (id int primary key, day date, total decimal(9,2)); insert into t select seq, date '2024-01-01' + interval seq * 15 day, seq / 4 from seq_1_to_12")
	env := append(slices.Clip(s.fleetEnv), "SHOP_URL="+db.URL)
	const mapping = `source: db, sql: "select t.*, connection_id() + sleep(0.1) as reader from t", ` +
		`cache: {split: {column: day, by: month, from: 2024-01-01, to: 2024-06-01}}`
	server := newMember(t, `
storage: {lake: "${LAKE}"}
sources: {db: {url: "${SHOP_URL}", live: false, max_connections: 6}}
mappings:
  fixed: {mutability: immutable, `+mapping+`}
  growing: {mutability: append_only, `+mapping+`}`, env)
	for range 2 {
		startWorker(t, env, "--slots", "1")
	}
	for name, shared := range map[string]bool{"fixed": true, "growing": false} {
		require.LessOrEqual(t, server.runJobCommand(t, "refresh", name).Runs[0].Attempt, 1)
		require.ElementsMatch(t, db.Rows(t, "select * from t"), server.api.queryRows(t, "select id, day, total from "+name))
		require.Equal(t, shared, len(server.api.queryRows(t, "select distinct reader from "+name)) > 1, name)
	}
}

func TestStoppedWorkerFinishesItsLoad(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	s.shop.Exec(t, gatedViewSQL)
	server := newMember(t, `
storage: {lake: "${LAKE}"}
sources: {db: {url: "${SHOP_URL}", live: false, max_connections: 2}}
mappings: {t: {source: db, table: t, cache: {split: {column: day, by: month, from: 2024-01-01, to: 2024-06-01}}}}`, s.fleetEnv)
	worker := startWorker(t, s.fleetEnv, "--drain", "3m")
	gate := s.shop.Connect(t)
	_, err := gate.Exec(t.Context(), "select pg_advisory_lock(4)")
	require.NoError(t, err)

	job := server.runJobCommand(t, "refresh", "t", "--no-wait")
	worker.waitUntil(t, func() bool {
		return len(s.shop.Rows(t, "select from pg_stat_activity where datname = current_database() and wait_event = 'advisory'")) > 0
	})
	require.NoError(t, worker.command.Process.Signal(syscall.SIGTERM))
	worker.waitUntil(t, func() bool { return !slices.Contains(server.roles(t), "worker") })
	require.NoError(t, gate.Close(t.Context()))
	require.Zero(t, worker.wait(t).Status)

	run := server.runJobCommand(t, "wait", job.ID).Runs[0]
	require.LessOrEqual(t, run.Attempt, 1)
	server.requireRows(t, s.shop.Rows(t, "select * from real"), "t")
}
