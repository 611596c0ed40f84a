package e2e

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/datadir"
	"github.com/larder-cache/larder/testenv"
)

func ordersConfig(tier string) string {
	return `
storage: {keep_versions: 1s}
sources:
  shop: {url: "${SHOP_URL}"}
mappings:
  orders: {source: shop, table: orders, cache: {tier: ` + tier + `}}
`
}

// awaitTemporaryServer waits for the server that a command has started.
func (p *project) awaitTemporaryServer(t testing.TB, command *process) datadir.ServerInfo {
	t.Helper()
	var server *datadir.ServerInfo
	command.waitUntil(t, func() bool {
		server, _ = p.dataDir().ReadServerInfo()
		return server != nil
	})
	return *server
}

func findFiles(t testing.TB, dir, pattern string) (files []string) {
	t.Helper()
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return nil // a deleted directory has no files
		}
		matches, err := filepath.Match(pattern, entry.Name())
		if matches && entry.Type().IsRegular() {
			files = append(files, path)
		}
		return err
	}))
	return files
}

// requireMaintenanceLeavesOnlyLiveParts runs the maintenance that larder would schedule within
// minutes.
func requireMaintenanceLeavesOnlyLiveParts(t *testing.T, p *project) {
	s := &stack{Dir: p.Dir}
	s.start(t)
	defer s.stop(t)
	for deadline := time.Now().Add(waitTimeout); ; {
		s.mustRunWork(t, model.Work{Dataset: "orders", Operation: model.Maintain})
		files := findFiles(t, p.dataDir().Path("lake"), "*parquet*")
		if totalFileSize(files) == s.cacheStatus(t, "orders").Bytes {
			return
		}
		require.True(t, time.Now().Before(deadline), "some of these belong to no version: %v", files)
	}
}

func totalFileSize(files []string) (total int64) {
	for _, path := range files {
		if info, err := os.Stat(path); err == nil {
			total += info.Size()
		}
	}
	return total
}

func TestKillAtAnyPointOfLoadLeavesOneCompleteVersion(t *testing.T) {
	t.Parallel()
	const rows, kills = 100_000, 4
	const summary = `select count(*), count(distinct id), min(generation), max(generation) from orders`
	expectedSummary := func(generation int) [][]string {
		return [][]string{{strconv.Itoa(rows), strconv.Itoa(rows), strconv.Itoa(generation), strconv.Itoa(generation)}}
	}

	for seed, tier := range []string{"memory", "lake"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			shop := testenv.Postgres(t)
			shop.Exec(t, fmt.Sprintf(`create table orders as
				select id, 0 as generation, md5(id::text) as note from generate_series(1, %d) id;
				alter table orders add primary key (id)`, rows))
			p := newProject(t, ordersConfig(tier), "SHOP_URL="+shop.URL)
			server, _ := p.serve(t)
			startedAt := time.Now()
			p.mustRun(t, "refresh", "orders")
			loadDuration := time.Since(startedAt)

			random := rand.New(rand.NewPCG(uint64(seed), 2))
			for generation := 1; generation <= kills; generation++ {
				shop.Exec(t, `update orders set generation = generation + 1`)
				id := parseJSON[model.JobRun](t, p.mustRun(t, "refresh", "orders", "--no-wait", "--json")).ID
				// Kill at one random point in each quarter of the load's duration.
				<-time.After(time.Duration((float64(generation-1) + random.Float64()) / kills * float64(loadDuration)))
				server.stop(t, syscall.SIGKILL)

				require.Contains(t, [][][]string{expectedSummary(generation - 1), expectedSummary(generation)}, p.queryRows(t, summary))
				p.mustRun(t, "wait", id)
				require.Equal(t, expectedSummary(generation), p.queryRows(t, summary))
				server, _ = p.serve(t)
			}

			require.Zero(t, server.stop(t, syscall.SIGTERM).Status)
			require.Empty(t, findFiles(t, p.dataDir().Path("staging"), "*"))
			require.Empty(t, findFiles(t, p.dataDir().Path("tmp"), "*"))
			if tier == "lake" {
				requireMaintenanceLeavesOnlyLiveParts(t, p)
			}
		})
	}
}

func TestMemoryCacheServesAfterKillWithSourceStopped(t *testing.T) {
	t.Parallel()
	postgres := testenv.DedicatedPostgres(t)
	shop := postgres.NewDatabase(t)
	shop.Exec(t, `create table orders as select id, id / 7.0::float8 as share from generate_series(1, 1000) id`)
	const all = `select * from orders order by id`
	expected := shop.Rows(t, all)

	p := newProject(t, ordersConfig("memory"), "SHOP_URL="+shop.URL)
	server, _ := p.serve(t)
	p.mustRun(t, "refresh", "orders")
	server.stop(t, syscall.SIGKILL)
	postgres.Stop(t)

	require.FileExists(t, p.dataDir().Path("server.json"), "the killed server's stale server.json remains and must be ignored")
	require.Equal(t, expected, p.queryRows(t, all))
	live := p.run(t, "sql", "--live", all)
	require.Equal(t, 1, live.Status)
	require.Regexp(t, `^orders: .*connection refused\n$`, live.Stderr)
}
