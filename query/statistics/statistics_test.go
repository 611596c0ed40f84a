package statistics

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/testenv"
)

func TestRedactionRemovesValuesAndComments(t *testing.T) {
	for sql, expected := range map[string]string{
		"SELECT  a,\n b FROM t -- secret\n WHERE c = 'it''s' /* a /* secret */ b */;": "SELECT a, b FROM t WHERE c = ?",
		`select e'\'secret', x, $q$ $$ secret $q$, y, U&'secret', z, x'1F'`:           `select ?, x, ?, y, U&?, z, ?`,
		"select E'a'\n'\\'secret', b":                                                 "select ? ?, b",
		`select "it's" from t where a in (1, 2.5e-3, $1) and b = -0x1F`:               `select "it's" from t where a in (?) and b = -?`,
		`select a, f(7) from t group by 1, 2 order by 2 desc, g(b, 42) limit 10`:      `select a, f(?) from t group by 1, 2 order by 2 desc, g(b, ?) limit ?`,
	} {
		assert.Equal(t, expected, redactQuery(sql))
	}
	assert.Len(t, redactQuery("select "+strings.Repeat("a, ", 10_000)), maxTextBytes+len("…"))
}

func TestHashIgnoresValues(t *testing.T) {
	assert.Equal(t, hashQuery(`select a from t where b in (1)`), hashQuery("SELECT A\nfrom t where b in('x', $2); -- c"))
	for _, other := range []string{`select "A" from t order by 1`, `select a from t order by 2`, `select a fro mt order by 1`} {
		assert.NotEqual(t, hashQuery(`select a from t order by 1`), hashQuery(other), other)
	}
}

func TestJoinsAndAggregationsAreDetected(t *testing.T) {
	for sql, expected := range map[string][2]bool{
		`select a, b from t`: {false, false}, `select sum(a) over () from t`: {false, false},
		`select a from t, u`: {true, false}, `select t.customer.name from t`: {true, false},
		`select a from t group by a`: {false, true}, `with x as (select max(a) from t join u using (a)) table x`: {true, true},
	} {
		use := newQueryUse(key{}, sql)
		assert.Equal(t, expected, [2]bool{use.Join, use.Aggregation}, sql)
	}
}

func TestMain(m *testing.M) { testenv.Main(m) }

func TestCountsInEitherCatalog(t *testing.T) {
	for _, location := range []string{t.TempDir(), testenv.Postgres(t).URL} {
		cat, err := catalog.Open(t.Context(), location)
		require.NoError(t, err)
		assertQueryOverflowStillCountsTables(t, cat)
		assertScansCountUnlessSuspended(t, cat)
		_, err = cat.Runs.OpenLoads(t.Context())
		require.NoError(t, errors.Join(err, cat.Usage.TrimStatistics(t.Context())))
		deleted, err := cat.Usage.DeleteStatistics(t.Context())
		require.NoError(t, errors.Join(err, cat.Close()))
		assert.EqualValues(t, catalog.MaxQueriesPerUser+1, deleted)
	}
}

func assertScansCountUnlessSuspended(t *testing.T, cat *catalog.Catalog) {
	reachesThreshold := func(scans int64) bool {
		tables, err := cat.Usage.AddScans(t.Context(), model.Fact, 3, []catalog.TableUsage{{Dataset: "t", Count: scans}})
		require.NoError(t, err)
		return len(tables) > 0
	}
	assert.Equal(t, []bool{false, true}, []bool{reachesThreshold(2), reachesThreshold(1)})
	require.NoError(t, cat.Usage.ResetScans(t.Context(), []model.TableType{model.Fact}, []string{"t"}, time.Hour))
	assert.False(t, reachesThreshold(5))
	require.NoError(t, cat.Usage.DeleteScans(t.Context(), model.Fact))
	assert.Equal(t, []bool{false, true}, []bool{reachesThreshold(2), reachesThreshold(1)})
}

func assertQueryOverflowStillCountsTables(t *testing.T, cat *catalog.Catalog) {
	var recorder Recorder
	for round, queryCount := range []int{catalog.MaxQueriesPerUser + 200, 300} {
		for i := range queryCount {
			recorder.Count("ada", fmt.Sprintf("select c%d_%d from t", round, i), []string{"t"})
		}
		recorder.Count("bob", "table t", []string{"t"})
		queries, tables := recorder.Take()
		require.LessOrEqual(t, len(queries), catalog.MaxQueriesPerUser+1)
		require.NoError(t, cat.Usage.AddStatistics(t.Context(), queries, tables))
	}
	all, err := cat.Usage.QueryStatistics(t.Context(), "")
	require.NoError(t, err)
	assert.Len(t, all, catalog.MaxQueriesPerUser+1)
	assert.Equal(t, "bob 2", fmt.Sprint(all[0].User, " ", all[0].Count))
	read, err := cat.Usage.QueryTables(t.Context(), "bob", all[0].Hash)
	require.NoError(t, err)
	assert.Equal(t, map[string]int64{"t": 2}, read)
	tables, err := cat.Usage.TableStatistics(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []catalog.TableUsage{{Dataset: "t", Count: catalog.MaxQueriesPerUser + 502}}, tables)
}

func TestTypeFollowsSizeAndThenUse(t *testing.T) {
	joined, aggregated := catalog.TableUsage{Count: 3, Joined: 2}, catalog.TableUsage{Count: 3, Joined: 2, Aggregated: 2}
	assert.Equal(t, model.Dimension, Classify(MaxSmallRows, aggregated))
	assert.Equal(t, model.Fact, Classify(MinLargeRows, joined))
	assert.Equal(t, model.Dimension, Classify(MaxSmallRows+1, joined))
	assert.Equal(t, model.Fact, Classify(MaxSmallRows+1, aggregated))
	assert.Equal(t, model.Other, Classify(MaxSmallRows+1, catalog.TableUsage{Count: 3, Joined: 1}))
	assert.Equal(t, model.Other, Classify(-1, joined))
}

const dashboardQuery = `select region, date_trunc('day', ordered_at), sum(total) from orders where status = 'open' and id > 42 group by 1, 2`

func TestCountingAKnownQueryAllocatesNothing(t *testing.T) {
	var recorder Recorder
	datasets := []string{"orders"}
	assert.Zero(t, testing.AllocsPerRun(100, func() { recorder.Count("ada", dashboardQuery, datasets) }))
}

func BenchmarkCount(b *testing.B) {
	var recorder Recorder
	datasets := []string{"orders"}
	for b.Loop() {
		recorder.Count("ada", dashboardQuery, datasets)
	}
}
