package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

func TestServedDemoUpdatesEveryTierAndCleansUp(t *testing.T) {
	t.Parallel()
	tempDir, database := t.TempDir(), testenv.Postgres(t)
	serverProcess := newProject(t, "", "TMPDIR="+tempDir).spawn(t, "demo", "--serve", "--database", database.URL)
	serverProcess.waitUntil(t, func() bool { return strings.Contains(serverProcess.stdout.String(), "larder is ready") })
	dirs, err := filepath.Glob(filepath.Join(tempDir, "larder-demo-*"))
	require.NoError(t, err)
	demo := &project{Dir: dirs[0]}

	result := demo.run(t, "status", "--json")
	require.Empty(t, result.Stderr, "its file is the one in use")
	seen := map[string]bool{}
	for _, cache := range parseJSON[httpapi.Caches](t, result.Stdout).Caches {
		require.Positive(t, cache.Rows, cache.Dataset)
		require.Nil(t, cache.LastError, cache.Dataset)
		seen[string(cache.Tier)], seen[string(cache.Refresh)] = true, true
	}
	require.Subset(t, seen, []string{"memory", "ssd", "lake", "database", "full", "partitions", "cdc"})
	require.Equal(t, [][]string{{"200"}}, database.Rows(t, "select count(*) from larder.stock"))

	serverProcess.waitUntil(t, func() bool { return demo.queryRows(t, "select max(id) > 50500 from shop.orders")[0][0] == "t" })
	demo.mustRun(t, "refresh", "orders", "visits")
	require.Equal(t, [][]string{{"t", "t"}}, demo.queryRows(t, "select (select max(id) > 50500 from orders), (select sum(visits) > 20000 from popular)"))

	result = serverProcess.stop(t, syscall.SIGINT)
	require.Zero(t, result.Status, result.Stderr)
	remaining, err := os.ReadDir(tempDir)
	require.NoError(t, err)
	require.Empty(t, remaining)
	require.Empty(t, database.Rows(t, "select tablename from pg_tables where schemaname = 'larder'"))
}
