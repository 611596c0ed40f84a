package e2e

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/larder-cache/larder/testenv"
)

const externalFile = `
storage: {lake: "${LAKE}"}
sources: {shop: {url: "${SHOP_URL}", max_connections: 1, live: false}}
mappings:
  hot: {source: shop, table: orders, cache: {tier: memory}}
  cold: {source: shop, table: orders, cache: {tier: lake}}
`

const bothCounts = "select (select count(*) from hot), (select count(*) from cold)"

// The subtests share one installation and run in order, since starting a server is slow.
func TestAnEmbeddedStackBecomesAFleetAndIsRestored(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	first := newProject(t, externalFile, s.baseEnv...)
	first.mustRun(t, "refresh", "--all")
	require.Eventually(t, func() bool { server, _ := first.dataDir().ReadServerInfo(); return server == nil }, waitTimeout, pollInterval)
	addOrder := func() { s.shop.Exec(t, `insert into orders select max(id) + 1 from orders`) }
	addOrder()

	one, firstServer := first.withEnv(s.fleetEnv).serve(t)
	require.Equal(t, [][]string{{"2", "2"}}, first.queryRows(t, bothCounts), "the caches are retained, not reloaded")
	require.Contains(t, one.stderr.String(), "its caches are retained")
	require.Contains(t, first.mustRun(t, "runs"), "succeeded")

	second := newProject(t, strings.Replace(externalFile, "max_connections: 1", "max_connections: 9", 1), s.baseEnv...)
	two, secondServer := second.withEnv(s.fleetEnv).serve(t)
	require.Equal(t, firstServer.Token, secondServer.Token)
	worker := newProject(t, "", s.fleetEnv...)
	workerProcess := worker.spawn(t, "worker", "--json", "--data-dir", "scratch")
	workerProcess.waitUntil(t, func() bool { return strings.Contains(workerProcess.stdout.String(), "}") })
	require.Contains(t, two.stderr.String(), "differs from the definitions of the running fleet")
	second.writeConfig(t, externalFile)
	require.NotContains(t, second.run(t, "status").Stderr, "differs", "the same file in another directory")

	t.Run("a worker has probes and no frontends", func(t *testing.T) {
		address := parseJSON[map[string]string](t, workerProcess.stdout.String())["http"]
		for path, expected := range map[string][2]int{"/healthz": {200, 200}, "/readyz": {200, 200}, "/metrics": {401, 200}, "/v1/caches": {404, 404}} {
			for i, token := range []string{"wrong", firstServer.Token} {
				status, _, err := sendRequest(t, http.MethodGet, address+path, "", "Authorization", "Bearer "+token)
				require.NoError(t, err)
				assert.Equal(t, expected[i], status, path)
			}
		}
	})

	t.Run("each coordinator sees its own refresh immediately", func(t *testing.T) {
		for i, via := range []*project{second, first, second} {
			via.mustRun(t, "refresh", "cold")
			require.Equal(t, [][]string{{fmt.Sprint(3 + i)}}, via.queryRows(t, "select count(*) from cold"))
			addOrder()
		}
	})

	t.Run("commands through both lose none of each other's changes", func(t *testing.T) {
		var commands []*process
		for i, via := range []*project{first, second, first, second} {
			s.shop.Exec(t, fmt.Sprintf("create table extra%d as select 1 as id", i))
			commands = append(commands, via.spawn(t, "cache", fmt.Sprint("shop.extra", i), "--tier", "lake"))
		}
		for _, command := range commands {
			result := command.wait(t)
			require.Zero(t, result.Status, result.Stderr)
		}
		assert.Equal(t, 4, strings.Count(second.mustRun(t, "status", "--json"), `"shop.extra`))
	})

	t.Run("one server deletes a schedule that the other created", func(t *testing.T) {
		describe := func() error {
			entries, err := s.temporal.Client.ScheduleClient().List(t.Context(), client.ScheduleListOptions{})
			if err == nil && !entries.HasNext() {
				err = os.ErrNotExist
			}
			return err
		}
		second.writeConfig(t, externalFile+"jobs: {often: {schedule: yearly, refresh: [cold]}}")
		second.mustRun(t, "apply")
		require.Eventually(t, func() bool { return describe() == nil }, waitTimeout, pollInterval)
		first.mustRun(t, "apply")
		require.Eventually(t, func() bool { return os.IsNotExist(describe()) }, waitTimeout, pollInterval)
	})

	var printed strings.Builder
	t.Run("options that would split the installation's state are rejected", func(t *testing.T) {
		newFleetProject := func(env ...string) *project { return newProject(t, "", s.fleetEnv...).withEnv(s.fleetEnv, env...) }
		other := "LARDER_CATALOG=" + s.catalogDB.URL + "&schema=other"
		serve := []string{"serve", "--ports", "auto"}
		printed.WriteString(newFleetProject("LARDER_STAGING=mine").requireFailure(t, 2, "--staging must lead every process to the same files", "worker"))
		printed.WriteString(newFleetProject("LARDER_NATS=").requireFailure(t, 2, "several servers all need --nats", serve...))
		printed.WriteString(newFleetProject(other).requireFailure(t, 1, "belongs to another larder installation", "worker"))
		printed.WriteString(newFleetProject(other, "LARDER_STAGING=mine").requireFailure(t, 1, "namespace larder: it belongs to another larder installation", "worker"))
		printed.WriteString(newFleetProject("LARDER_CATALOG=", "LARDER_STAGING=").requireFailure(t, 1, "name another --temporal-namespace", serve...))
		printed.WriteString(newFleetProject("LARDER_TEMPORAL_API_KEY=x"+s.secret).requireFailure(t, 1, "temporal 127.0.0.1", "worker"))
		printed.WriteString(newFleetProject("LARDER_TEMPORAL_NAMESPACE=typo").requireFailure(t, 1, "temporal operator namespace create --namespace typo", "worker"))
		printed.WriteString(newFleetProject("LARDER_NATS=nats://x"+s.secret+"@"+s.natsRelay.Addr).requireFailure(t, 1, "Authorization Violation", serve...))
		second.writeConfig(t, strings.Replace(externalFile, "${SHOP_URL}", s.shop.URL, 1))
		printed.WriteString(second.requireFailure(t, 2, "sources.shop.url: a fleet stores no typed password", "apply"))
		second.writeConfig(t, strings.Replace(externalFile, `lake: "${LAKE}"`, "", 1))
		printed.WriteString(second.requireFailure(t, 2, "its lake is in one data directory", "plan"))
		second.writeConfig(t, externalFile)
	})

	t.Run("every run has one event after an outage of NATS and a server shutdown", func(t *testing.T) {
		s.natsRelay.SetOutage(true)
		s.natsRelay.Cut()
		second.mustRun(t, "refresh", "--all")
		second.requireFailure(t, 1, "events cannot be followed: NATS is unreachable", "events")
		require.Zero(t, one.stop(t, syscall.SIGTERM).Status)
		first.requireFailure(t, 1, "is for a server with --temporal, --nats, --catalog, --staging, and none is running", "status")
		first.requireFailure(t, 2, "belongs to a fleet", "serve", "--ports", "auto")
		printed.WriteString(one.stdout.String() + one.stderr.String())
		one, _ = first.withEnv(s.fleetEnv).serve(t)
		s.natsRelay.SetOutage(false)

		require.NoError(t, s.nats.Conn.Publish("larder.requests.refresh", []byte(`{"dataset": "cold", "id": "by-nats"}`)))
		require.Eventually(t, func() bool { return second.run(t, "wait", "by-nats").Status == 0 }, waitTimeout, pollInterval)
		require.EventuallyWithT(t, func(c *assert.CollectT) {
			expected := map[string]int{}
			// The embedded stack published the events of the first two runs.
			for _, run := range s.catalogDB.Rows(t, `select id from larder_catalog.runs where seq > 2`) {
				expected[run[0]] = 1
			}
			assert.Equal(c, expected, s.countRunEvents(t))
		}, waitTimeout, pollInterval)
	})

	for _, larder := range []*process{workerProcess, two, one} {
		result := larder.stop(t, syscall.SIGTERM)
		require.Zero(t, result.Status, result.Stderr)
		printed.WriteString(result.Stdout + result.Stderr)
	}
	assert.Empty(t, s.catalogDB.Rows(t, `table larder_catalog.leases`))
	assert.Empty(t, findFiles(t, worker.Dir, "*"))
	dump := filepath.Join(t.TempDir(), "catalog.sql")
	runPostgresProgram(t, s.catalogDB, "pg_dump", "--schema", "larder_catalog", "--file", dump)
	dumped, err := os.ReadFile(dump)
	require.NoError(t, err)
	assert.NotContains(t, string(dumped), firstServer.Token)
	for _, secret := range []string{s.secret, testenv.PostgresPassword + "@"} {
		assert.NotContains(t, printed.String()+string(dumped)+fmt.Sprint(firstServer), secret)
	}

	t.Run("a backup is restored although the lake has newer commits", func(t *testing.T) {
		restore := first.backUp(t)
		one, _ := first.withEnv(s.fleetEnv).serve(t)
		addOrder()
		first.mustRun(t, "refresh", "--all")
		require.Zero(t, one.stop(t, syscall.SIGTERM).Status)

		restore()
		s.catalogDB.Exec(t, `drop schema larder_catalog cascade`)
		runPostgresProgram(t, s.catalogDB, "psql", "--set", "ON_ERROR_STOP=1", "--file", dump)
		_, restored := first.withEnv(s.fleetEnv).serve(t)
		assert.Equal(t, firstServer.Token, restored.Token)
		assert.Equal(t, [][]string{{"6"}}, first.queryRows(t, "select count(*) from hot"))
		first.requireFailure(t, 1, "larder apply --adopt", "refresh", "cold")
		first.mustRun(t, "apply", "--adopt")
		addOrder()
		first.mustRun(t, "refresh", "--all")
		assert.Equal(t, [][]string{{"8", "8"}}, first.queryRows(t, bothCounts))
	})
}

func runPostgresProgram(t *testing.T, db *testenv.Database, program string, args ...string) {
	output, err := exec.Command(db.Server.Program(program), append(args, "--dbname", db.URL)...).CombinedOutput()
	require.NoError(t, err, string(output))
}

func TestOneServerUsesANewNamespaceNATSAndABucketWithItsOwnCatalog(t *testing.T) {
	t.Parallel()
	s := startServices(t)
	_, err := s.temporal.Client.WorkflowService().RegisterNamespace(t.Context(), &workflowservice.RegisterNamespaceRequest{
		Namespace: "bare", WorkflowExecutionRetentionPeriod: durationpb.New(24 * time.Hour),
	})
	require.NoError(t, err)
	const token = "a token of the owner's own"
	certificate := testenv.NewCertificate(t)
	secured, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: t.TempDir(), NoSigs: true,
		Username: "larder", Password: "a/b@c", TLSConfig: certificate.Mutual, TLSVerify: true, TLSTimeout: waitTimeout.Seconds(), AuthTimeout: waitTimeout.Seconds(),
	})
	require.NoError(t, err)
	secured.Start()
	t.Cleanup(secured.Shutdown)
	require.True(t, secured.ReadyForConnections(waitTimeout))
	nats := []string{
		"LARDER_NATS=tls://larder:${NATS_PASSWORD}@" + secured.Addr().String(), "NATS_PASSWORD=a/b@c",
		"LARDER_NATS_CA=" + certificate.CertFile, "LARDER_NATS_CERT=" + certificate.CertFile, "LARDER_NATS_KEY=" + certificate.KeyFile,
	}
	p := newProject(t, externalFile, s.baseEnv...)
	serverProcess, serverInfo := p.withEnv(slices.Concat(s.fleetEnv, nats), "LARDER_CATALOG=", "LARDER_TEMPORAL_NAMESPACE=bare", "LARDER_OWNER_TOKEN="+token).serve(t)
	assert.Equal(t, token, serverInfo.Token)
	p.mustRun(t, "refresh", "--all")
	assert.Equal(t, [][]string{{"2", "2"}}, p.queryRows(t, bothCounts))
	assert.Equal(t, "tls://"+secured.Addr().String(), serverInfo.NATS)
	require.Eventually(t, func() bool { return secured.GlobalAccount().JetStreamUsage().Store > 0 }, waitTimeout, pollInterval)
	newProject(t, "", nats...).requireFailure(t, 1, "give each an account of its own", "serve", "--ports", "auto")

	// A copy of a stopped server's data directory is a complete backup.
	require.Zero(t, serverProcess.stop(t, syscall.SIGTERM).Status)
	p.backUp(t)()
	p.requireFailure(t, 1, "none is running there", "sql", bothCounts)
	p.serve(t)
	assert.Equal(t, [][]string{{"2", "2"}}, p.queryRows(t, bothCounts))
}
