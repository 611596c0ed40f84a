package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

// A history changes a table at random, like the applications that use a database.
type history struct {
	*cacheSet
	server historyServer
	random *rand.Rand
	proxy  *testenv.Relay
	// mutablePredicate selects the rows whose changes the strategy guarantees to detect.
	mutablePredicate string

	open    []openWrite
	nextID  int
	columns int
	deleted bool
}

// An openWrite is a transaction, and the rows that it has locked.
type openWrite struct {
	commit func() error
	ids    []string
}

// TestRandomHistoriesEndEqualToTheSource takes more seeds from LARDER_TEST_SEEDS.
func TestRandomHistoriesEndEqualToTheSource(t *testing.T) {
	t.Parallel()
	seeds, _ := strconv.Atoi(os.Getenv("LARDER_TEST_SEEDS"))
	for name, strategy := range map[string]struct{ cache, mutablePredicate string }{
		"full":       {"refresh: full, split: {column: day, by: year}", "true"},
		"cdc":        {eagerCDC + ", partition: {column: day, by: month}", "true"},
		"partitions": {"refresh: partitions, partition: {column: day, by: month}, window: 20d", "(day > current_date - interval '19' day or day is null)"},
	} {
		for seed := range uint64(max(seeds, 1)) {
			for kind, start := range historyServers {
				t.Run(fmt.Sprint(kind, "/", name, seed), func(t *testing.T) {
					t.Parallel()
					h := &history{server: start(t), random: rand.New(rand.NewPCG(seed, 3)), mutablePredicate: strategy.mutablePredicate, nextID: 100}
					h.proxy = testenv.Proxy(t, h.server.addr)
					h.cacheSet = newCacheSet(t, nil, strings.Replace(h.server.url, h.server.addr, h.proxy.Addr, 1), allTiers)
					h.define("table: t, where: not deleted", strategy.cache)
					h.checkCaches(name == "cdc")
					for range h.server.steps + 30*min(seeds, 1) {
						h.runRandomStep(name == "cdc")
					}
					h.commitAll()
					h.checkCaches(name == "cdc")
				})
			}
		}
	}
}

func (h *history) runRandomStep(missesDeletes bool) {
	switch n := h.random.IntN(100); {
	case n < 45:
		sql, _ := h.randomWrite()
		h.server.exec(sql)
	case n < 52:
		h.server.exec("delete from t where " + idPredicate(h.pickUnlockedIDs()))
		h.deleted = true
	case n < 62 && len(h.open) < 3:
		sql, ids := h.randomWrite()
		h.open = append(h.open, openWrite{h.server.begin(sql), ids})
	case n < 70 && len(h.open) > 0:
		require.NoError(h.t, h.open[0].commit())
		h.open = h.open[1:]
	case n < 75:
		h.commitAll()
		h.server.exec(h.randomMigration())
		h.deleted = true
	case n < 84:
		// The job may succeed or fail. Its leftover state must not affect the next job.
		h.proxy.CutAfter(h.random.Int64N(20_000))
		job := h.startJob(model.Work{})
		if h.random.IntN(3) == 0 {
			_, _ = h.Coordinator.Jobs.Cancel(h.t.Context(), authz.Owner(), job)
		}
		h.await(h.t, job)
		h.proxy.CutAfter(1 << 60)
	default:
		h.checkCaches(missesDeletes)
	}
}

// checkCaches is valid with open transactions too: neither the caches nor the source show their
// rows.
func (h *history) checkCaches(missesDeletes bool) {
	h.t.Helper()
	job := h.await(h.t, h.startJob(model.Work{}))
	for _, run := range job.Runs {
		if strings.Contains(errorText(run.Error), "--full to discard") {
			h.mustRunWork(h.t, model.Work{Dataset: run.Dataset, Operation: model.Refresh, Full: true})
		} else {
			require.Equal(h.t, model.Succeeded, run.Status, errorText(run.Error))
		}
	}
	if h.deleted && missesDeletes {
		h.runAll(validateWork)
	}
	h.deleted = false
	h.requireRows(h.server.rows("select * from t where not deleted"))
}

// pickUnlockedIDs chooses among the rows that no open transaction has locked.
func (h *history) pickUnlockedIDs() []string {
	free := slices.Concat(h.server.rows("select id from t where " + h.mutablePredicate + " order by id")...)
	for _, tx := range h.open {
		free = slices.DeleteFunc(free, func(id string) bool { return slices.Contains(tx.ids, id) })
	}
	h.random.Shuffle(len(free), func(i, j int) { free[i], free[j] = free[j], free[i] })
	return free[:min(len(free), 1+h.random.IntN(4))]
}

func idPredicate(ids []string) string {
	if len(ids) == 0 {
		return "false"
	}
	return "id in (" + strings.Join(ids, ", ") + ")"
}

// randomWrite timestamps its rows before its transaction commits, as applications do.
func (h *history) randomWrite() (sql string, ids []string) {
	now := h.server.now
	day := pickRandom(h.random, "null", "current_date", fmt.Sprintf("current_date - interval '%d' day", h.random.IntN(18)))
	price := pickRandom(h.random, "null", "0", "-1.5", "123456789.125", "0.0000001")
	if h.random.IntN(3) == 0 {
		h.nextID++
		return fmt.Sprintf("insert into t (id, day, n, price, deleted, at) values (%d, %s, 0, %s, false, %s)", h.nextID, day, price, pickRandom(h.random, now, now, "null")), nil
	}
	ids = h.pickUnlockedIDs()
	change := pickRandom(h.random, "n = n + 1", "price = "+price, "day = "+day, "deleted = not deleted")
	return fmt.Sprintf("update t set %s, at = %s where %s", change, now, idPredicate(ids)), ids
}

func (h *history) randomMigration() string {
	h.columns++
	return pickRandom(h.random,
		fmt.Sprintf("alter table t add c%d text default 'd%[1]d'", h.columns),
		fmt.Sprintf("alter table t drop if exists c%d", h.columns-1),
		"alter table t "+h.server.widen)
}

func (h *history) commitAll() {
	for _, tx := range h.open {
		require.NoError(h.t, tx.commit())
	}
	h.open = nil
}

func pickRandom(random *rand.Rand, choices ...string) string {
	return choices[random.IntN(len(choices))]
}
