package e2e

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

func newSmallShop(t testing.TB) (*project, *testenv.Database) {
	shop := testenv.Postgres(t)
	shop.Exec(t, `create table orders (id int primary key); insert into orders values (1), (2), (3)`)
	return newProject(t, ordersConfig("memory"), "SHOP_URL="+shop.URL), shop
}

// newBlockedShop returns a project whose orders cannot be read until release is called.
func newBlockedShop(t testing.TB) (p *project, reading func() bool, release func()) {
	shop := testenv.Postgres(t)
	shop.Exec(t, `create function gate() returns int language plpgsql as $$
		begin while not pg_try_advisory_xact_lock_shared(1) loop perform pg_sleep(0.02); end loop; return 1; end $$;
		create view orders as select gate() as id`)
	lockConn := shop.Connect(t)
	lock := func(sql string) {
		_, err := lockConn.Exec(t.Context(), sql)
		require.NoError(t, err)
	}
	lock(`select pg_advisory_lock(1)`)
	reading = func() bool {
		return len(shop.Rows(t, `select pid from pg_stat_activity where datname = current_database() and wait_event = 'PgSleep'`)) > 0
	}
	return newProject(t, ordersConfig("memory"), "SHOP_URL="+shop.URL), reading, func() { lock(`select pg_advisory_unlock(1)`) }
}

func (p *project) requireNoServer(t testing.TB) {
	t.Helper()
	lock, err := p.dataDir().AcquireServerLock(t.Context())
	require.NoError(t, err)
	require.NoError(t, lock.Release())
}

func TestConcurrentCommandsSucceed(t *testing.T) {
	t.Parallel()
	p, _ := newSmallShop(t)
	commands := []*process{
		p.spawn(t, "refresh", "orders"), p.spawn(t, "refresh", "--all"), p.spawn(t, "sql", "select count(*) from orders"),
	}
	for _, command := range commands {
		result := command.wait(t)
		require.Zero(t, result.Status, result.Stderr)
		require.Contains(t, result.Stdout, "3")
	}
	p.requireNoServer(t)
	log, err := os.ReadFile(p.dataDir().Path("server.log"))
	require.NoError(t, err)
	require.Empty(t, string(log))
}

func TestServeWaitsForATemporaryServerWhichEndsWithItsKilledClient(t *testing.T) {
	t.Parallel()
	p, _ := newSmallShop(t)
	events := p.spawn(t, "events")
	temporary := p.awaitTemporaryServer(t, events)
	require.True(t, temporary.Temporary)

	// The refresh command does not stop the server that the events command started. The
	// subscription may start late, so refresh until it receives an event.
	events.waitUntil(t, func() bool {
		p.mustRun(t, "refresh", "orders")
		return strings.Contains(events.stdout.String(), `larder.events.run.succeeded.orders {`)
	})
	require.Equal(t, temporary.PID, p.awaitTemporaryServer(t, events).PID)

	serve := p.spawn(t, "serve", "--ports", "auto")
	serve.waitUntil(t, func() bool { return strings.Contains(serve.stderr.String(), "waiting for the commands") })
	events.stop(t, syscall.SIGKILL)
	serve.waitUntil(t, func() bool { return strings.Contains(serve.stdout.String(), "larder is ready") })
	result := serve.stop(t, syscall.SIGTERM)
	require.Zero(t, result.Status)
	require.NotRegexp(t, `\?(key|token)=`, result.Stdout, "the log must not contain a sign-in link")
}

func TestErrorAtStartReachesTheUser(t *testing.T) {
	t.Parallel()
	p, _ := newSmallShop(t)
	require.NoError(t, os.Mkdir(string(p.dataDir()), 0o700))
	require.NoError(t, os.WriteFile(p.dataDir().Path("temporal.db"), []byte(strings.Repeat("not a database ", 100)), 0o600))
	result := p.run(t, "status")
	require.Equal(t, 1, result.Status)
	require.Regexp(t, `^temporal: .*temporal.db: file is not a database.*\n$`, result.Stderr)
	p.requireNoServer(t)
}

func TestInterruptCancelsTheRunOfATemporaryServer(t *testing.T) {
	t.Parallel()
	p, reading, _ := newBlockedShop(t)
	refresh := p.spawn(t, "refresh", "orders")
	refresh.waitUntil(t, reading)
	result := refresh.stop(t, syscall.SIGINT)
	require.Equal(t, 130, result.Status)
	require.Contains(t, result.Stderr, "was cancelled")
	p.requireNoServer(t)
	require.Equal(t, model.Cancelled, parseJSON[httpapi.Runs](t, p.mustRun(t, "runs", "orders", "--json")).Runs[0].Status)
}

func TestInterruptLeavesTheRunToARunningServer(t *testing.T) {
	t.Parallel()
	p, reading, release := newBlockedShop(t)
	p.serve(t)
	refresh := p.spawn(t, "refresh", "orders")
	refresh.waitUntil(t, reading)
	result := refresh.stop(t, syscall.SIGINT)
	require.Equal(t, 130, result.Status)
	id, rest, _ := strings.Cut(result.Stderr, " ")
	require.Contains(t, rest, "continues in the server")

	release()
	require.Contains(t, p.mustRun(t, "wait", id), "1 row read")
}

func TestNextCommandFinishesTheRunOfAKilledOne(t *testing.T) {
	t.Parallel()
	p, reading, release := newBlockedShop(t)
	refresh := p.spawn(t, "refresh", "orders")
	refresh.waitUntil(t, reading)
	refresh.stop(t, syscall.SIGKILL)
	require.Eventually(t, func() bool {
		server, err := p.dataDir().ReadServerInfo()
		return err == nil && server == nil
	}, waitTimeout, pollInterval)
	p.requireNoServer(t)

	release()
	p.mustRun(t, "refresh", "orders")
	for _, run := range parseJSON[httpapi.Runs](t, p.mustRun(t, "runs", "orders", "--json")).Runs {
		require.Equal(t, model.Succeeded, run.Status)
	}
}

func TestDemoMatchesSourceAndCleansUp(t *testing.T) {
	t.Parallel()
	tempDir := t.TempDir()
	p := newProject(t, "", "TMPDIR="+tempDir, "LARDER_DATA_DIR=mine")
	result := p.run(t, "demo")
	require.Zero(t, result.Status, result.Stderr)
	require.Empty(t, result.Stderr)

	var results []string
	for step := range strings.SplitSeq(result.Stdout, "$ larder ") {
		if strings.HasPrefix(step, "sql ") {
			_, printed, _ := strings.Cut(step, "\n")
			queryOutput, _, _ := strings.Cut(printed, "\n\n")
			results = append(results, queryOutput)
		}
	}
	require.Len(t, results, 3)
	require.NotEqual(t, results[0], results[1], "the refresh brings the changes")
	require.Equal(t, results[2], results[1], "the cache equals the shop")
	for _, dir := range []string{tempDir, p.Dir} {
		remaining, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Empty(t, remaining)
	}
}
