package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/workflows"
)

// allTiers maps the name of a mapping to the tier and format settings of its cache.
var allTiers = map[string]string{
	"in_memory":   "tier: memory",
	"in_iceberg":  "tier: lake",
	"in_delta":    "tier: ssd, format: delta",
	"in_database": "tier: database",
}

// A cacheSet is one PostgreSQL query, cached in several tiers. The source is never read live, so
// every result comes from a cache.
type cacheSet struct {
	*stack
	t     *testing.T
	db    *testenv.Database
	url   string
	tiers map[string]string
	// expectedFrom is the FROM clause whose rows the caches must equal.
	expectedFrom string
}

// cacheInAllTiers runs setUp in a new database and caches its table t in each of allTiers.
func cacheInAllTiers(t *testing.T, setUp, cache string) *cacheSet {
	db := testenv.Postgres(t)
	db.Exec(t, setUp)
	return newCacheSet(t, db, db.URL, allTiers).define("table: t", cache)
}

// cacheInMemory caches the table t of db in memory only, for behavior that is independent of the
// tier.
func cacheInMemory(t *testing.T, db *testenv.Database, url, cache string) *cacheSet {
	return newCacheSet(t, db, url, map[string]string{"in_memory": allTiers["in_memory"]}).define("table: t", cache)
}

func newCacheSet(t *testing.T, db *testenv.Database, url string, tiers map[string]string) *cacheSet {
	return &cacheSet{stack: startStack(t, ""), t: t, db: db, url: url, tiers: tiers, expectedFrom: "t"}
}

func (c *cacheSet) yaml(mapping, cache string) string {
	if !strings.Contains(cache, "retry:") {
		cache += ", retry: {count: 0}"
	}
	yaml := fmt.Sprintf("sources:\n  db: {url: %q, live: false}\nmappings:\n", c.url)
	for name, tierSettings := range c.tiers {
		yaml += fmt.Sprintf("  %s: {source: db, %s, cache: {%s, %s}}\n", name, mapping, tierSettings, cache)
	}
	return yaml
}

func (c *cacheSet) define(mapping, cache string) *cacheSet {
	c.t.Helper()
	c.apply(c.t, c.yaml(mapping, cache))
	return c
}

func (c *cacheSet) exec(sql string) { c.t.Helper(); c.db.Exec(c.t, sql) }

// beginTx runs sql in a transaction that stays open.
func (c *cacheSet) beginTx(sql string) pgx.Tx {
	c.t.Helper()
	tx, err := c.db.Connect(c.t).Begin(c.t.Context())
	require.NoError(c.t, err)
	_, err = tx.Exec(c.t.Context(), sql)
	require.NoError(c.t, err)
	return tx
}

func (c *cacheSet) startJob(work model.Work) string {
	if work.Operation == "" {
		work.Operation = model.Refresh
	}
	return c.submit(c.t, workflows.JobRequest{All: true, Work: work}).ID
}

// runAll runs work, by default a refresh, on every cache and returns the runs.
func (c *cacheSet) runAll(work model.Work) []model.Run {
	c.t.Helper()
	job := requireSucceeded(c.t, c.await(c.t, c.startJob(work)))
	require.Len(c.t, job.Runs, len(c.tiers))
	return job.Runs
}

// runAndCompare runs work on every cache, and requires that each then equals the source.
func (c *cacheSet) runAndCompare(work model.Work) []model.Run {
	c.t.Helper()
	runs := c.runAll(work)
	c.requireRows(c.sourceRows())
	return runs
}

func (c *cacheSet) refreshAndCompare() []model.Run {
	c.t.Helper()
	return c.runAndCompare(model.Work{})
}

// requireAllFail requires that work fails on every cache with a message that contains all texts.
func (c *cacheSet) requireAllFail(work model.Work, texts ...string) {
	c.t.Helper()
	job := c.await(c.t, c.startJob(work))
	require.Len(c.t, job.Runs, len(c.tiers))
	for _, run := range job.Runs {
		require.Equal(c.t, model.Failed, run.Status, run.Dataset)
		for _, text := range append(texts, run.Dataset) {
			require.Contains(c.t, errorText(run.Error), text)
		}
	}
}

func (c *cacheSet) sourceRows() [][]string {
	c.t.Helper()
	return c.db.Rows(c.t, "select * from "+c.expectedFrom)
}

// requireRows requires that every cache has the expected rows, in any order.
func (c *cacheSet) requireRows(expected [][]string) {
	c.t.Helper()
	for name := range c.tiers {
		require.Equal(c.t, sortedLines(expected), sortedLines(c.queryRows(c.t, "select * from "+name)), name)
	}
}

// requireRowCounts requires that each run wrote and deleted the given numbers of rows.
func (c *cacheSet) requireRowCounts(runs []model.Run, written, deleted int64) {
	c.t.Helper()
	for _, run := range runs {
		require.Equal(c.t, [2]int64{written, deleted}, [2]int64{run.RowsWritten, run.RowsDeleted}, "%s: written and deleted", run.Dataset)
	}
}

func (c *cacheSet) requireNote(runs []model.Run, text string) {
	c.t.Helper()
	for _, run := range runs {
		require.Contains(c.t, run.Note, text, run.Dataset)
	}
}

func sortedLines(rows [][]string) []string {
	lines := []string{}
	for _, row := range rows {
		lines = append(lines, strings.Join(row, "|"))
	}
	slices.Sort(lines)
	return lines
}

var validateWork = model.Work{Operation: model.Validate}
