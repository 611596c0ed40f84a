package query_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/statistics"
)

// salesModel has the columns of salesRows. Its rows are computed, so it needs no source.
func salesModel(rows string) string {
	return `
defaults: {cache: {tier: memory}}
views:
  sales:
    sql: >
      select i as id, case when i = 0 then 'one' when i < 100 then 'many' when i % 7 > 0 then 'r' || i % 3 end region, i % 4 shop,
      (nullif(i * 37 % 101, 5) * 1.37)::numeric(12,2) total, i::float8 / 7 weight, (i::bigint * 7919 % 100003)::int buyer,
      case when i % 50 <> 3 then timestamptz '2024-01-01' + interval '29 hours' * (i % 400) end sold_at,
      date '2024-01-01' + i % 400 sold_on from generate_series(0, ` + rows + ` - 1) i
  shops: {sql: "select * from (values (0, 'north'), (1, 'north'), (2, 'south')) s(shop, side)"}
roles:
  regional: {read: {sales: {where: "region = user_attribute('region')", hide: [total]}}}
  early: {read: {sales: {where: "id < 50"}}}
users:
  r1: {role: regional, attributes: {region: r1}, password: x}
  r2: {role: regional, attributes: {region: r2}, password: x}
  early: {role: early, password: x}
`
}

// runProjected runs a query without the result cache, checks it against the caches' base tables,
// and reports whether a projection served it.
func (l *larder) runProjected(request query.Request) bool {
	l.t.Helper()
	request.NoResultCache = true
	before := l.Layers().All[query.LayerProjection].Hits
	actual := l.queryRows(request)
	hit := l.Layers().All[query.LayerProjection].Hits > before
	require.NoError(l.t, l.WaitForProjections(l.t.Context()))
	if request.NoProjections = true; hit {
		assert.ElementsMatch(l.t, l.queryRows(request), actual, request.SQL)
	}
	return hit
}

func (l *larder) explainFirstRead(request query.Request) string {
	request.NoResultCache = true
	reads, err := l.Explain(l.t.Context(), request)
	require.NoError(l.t, err)
	return reads[0].From + ": " + reads[0].Reason
}

func (l *larder) listProjections() (list []string) {
	for _, p := range l.Projections(l.t.Context(), "sales") {
		list = append(list, p.String())
	}
	return list
}

func TestProjectionsAreBuiltForFrequentQueriesWithSufficientGain(t *testing.T) {
	l := newLarder(t, salesModel("300000"))
	l.load("*")
	runUnprojected := func(count int, text string) {
		for range count {
			require.False(t, l.runProjected(newRequest(text)), text)
		}
	}
	const monthly = "select date_trunc('month', sold_at), avg(total) from sales where region = 'r1' and sold_at >= '2024-03-05' group by 1"
	runUnprojected(2, monthly)
	l.ResetAdvisor()
	assert.Contains(t, l.explainFirstRead(newRequest(monthly)), "has not run often enough")
	runUnprojected(3, monthly)
	assert.True(t, l.runProjected(newRequest(strings.ReplaceAll(monthly, "'r1'", "'r2'"))))
	assert.Contains(t, l.explainFirstRead(newRequest(monthly)), "projection: the rollup by region, day of sold_at in UTC")
	noon := newRequest(strings.Replace(monthly, "03-05", "03-05 12:00", 1))
	assert.Contains(t, l.explainFirstRead(noon), "cannot be used: it stores sold_at only by day in UTC")
	assert.False(t, l.runProjected(noon))

	const perBuyer = "select count(*) from (select buyer from sales group by 1 having count(*) > 2) t"
	runUnprojected(4, perBuyer)
	assert.Contains(t, l.explainFirstRead(newRequest(perBuyer)), "would save too little")
	runUnprojected(7, "select total from sales where id = 77") // the rows are already in that order
	runUnprojected(7, "select max(weight - id) from sales where sold_on > '2024-01-09' and weight > 3")
	runUnprojected(6, "select id, total from sales where buyer = 7919")
	assert.False(t, l.runProjected(newRequest("select shop from sales where buyer = 5")), "it lacks a column")
	assert.True(t, l.runProjected(newRequest("select total from sales where buyer between 5 and 9")))
	assert.Equal(t, []string{"the rollup by region, day of sold_at in UTC", "the copy sorted by buyer"}, l.listProjections())

	l.load("sales")
	assert.True(t, l.runProjected(newRequest(monthly)), "after a full refresh")
	projections := l.Projections(t.Context(), "sales")
	assert.EqualValues(t, 2, projections[0].Hits)
	assert.Positive(t, projections[0].Bytes)
}

func TestAdvisorResumesFromQueryStatisticsAfterRestart(t *testing.T) {
	l := newLarder(t, salesModel("30000"))
	l.load("*")
	const twice, once = "select shop, count(*) from sales where region = 'r1' group by 1", "select sold_on, count(*) from sales group by 1"
	var recorder statistics.Recorder
	for _, text := range []string{twice, strings.Replace(twice, "r1", "r2", 1), once} {
		recorder.Count("", text, []string{"sales"})
	}
	queries, tables := recorder.Take()
	require.NoError(t, l.backends.Catalog.Usage.AddStatistics(t.Context(), queries, tables))

	l.Router = query.New(l.backends)
	assert.Equal(t, []bool{false, true}, []bool{l.runProjected(newRequest(twice)), l.runProjected(newRequest(twice))})
	assert.Equal(t, []bool{false, false, true}, []bool{l.runProjected(newRequest(once)), l.runProjected(newRequest(once)), l.runProjected(newRequest(once))})
}

func TestProjectionResultsMatchBaseTable(t *testing.T) {
	l := newLarder(t, salesModel("1000"))
	l.ProjectEagerly()
	l.load("*")
	for text, served := range map[string]bool{
		"select side, sum(total), count(*), max(side) from sales left join shops using (shop) where sold_on >= '2024-02-01' group by 1": true,
		"select (select count(*) from sales s where s.shop = shops.shop), (select sum(id) from sales where region is null) from shops":  true,
		"select floor(total / 20), count(distinct region), sum(total) filter (where sold_on > '2024-05-05') from sales group by 1":      true,
		"with t as (select shop, count(*) n from sales where shop < id group by 1) select id, n from t join sales using (shop)":         true,
		"select distinct region from (select upper(region) region, 1 one from sales) t":                                                 true,
		"select sum(weight) from sales where shop = 1":                                                                                  false,
		"select sum(10 / shop) from sales where shop <> 0 and weight < 9 and random() < 2":                                              false,
		"select region, percentile_disc(0.5) within group (order by total) from sales group by 1":                                       false,
	} {
		l.runProjected(newRequest(text))
		assert.Equal(t, served, l.runProjected(newRequest(text)), text)
	}

	// No rollup can be computed for the rows that this query filters out.
	inverse := newRequest("select sum(10 / shop) from sales where shop <> 0")
	l.runProjected(inverse)
	assert.Contains(t, l.explainFirstRead(inverse), "could not be computed")
	l.assertFails(newRequest("select 1 / (count(*) - 1000) from sales"), "22012", "division by zero")
}

func TestRandomProjectionResultsMatchBaseTable(t *testing.T) {
	const rounds = 14
	l, random, hits := newLarder(t, salesModel("1000")), rand.New(rand.NewPCG(8, 9)), 0
	l.ProjectEagerly()
	l.load("*")
	for range rounds {
		testCase := randomQueryCase(random, 0.3, 0.2)
		for range 2 {
			if l.runProjected(query.Request{SQL: testCase.sql, TimeZone: testCase.zone}) {
				hits++
			}
		}
	}
	assert.GreaterOrEqual(t, hits, rounds)
	assert.LessOrEqual(t, len(l.listProjections()), 16)
}

func TestFullBudgetEvictsOnlyForMoreFrequentProjection(t *testing.T) {
	l := newLarder(t, salesModel("1000"))
	l.ProjectEagerly()
	l.load("*")
	byRemainder := func(n int) query.Request {
		return newRequest(fmt.Sprintf("select id %% %d, count(*) from sales group by 1", n))
	}
	for n := 2; n <= 18; n++ {
		l.runProjected(byRemainder(n))
	}
	assert.Contains(t, l.explainFirstRead(byRemainder(18)), "budget is used by more useful ones")
	for range 7 {
		assert.False(t, l.runProjected(byRemainder(18)))
	}
	assert.True(t, l.runProjected(byRemainder(18)))
	assert.Len(t, l.listProjections(), 16)
}

func TestUsersGetOnlyTheirOwnRowsFromProjections(t *testing.T) {
	l := newLarder(t, salesModel("1000"))
	l.ProjectEagerly()
	l.load("*")
	l.runProjected(newRequest("select region, shop, sum(total) from sales group by 1, 2"))
	// The cast fails for a row of any other region, and its error would show that.
	const text = "select region, count(*) from sales where substr(region, 2)::int > 0 group by 1"
	for _, user := range []string{"r1", "r2"} {
		request := query.Request{SQL: text, User: user}
		require.True(t, l.runProjected(request))
		rows := l.queryRows(request)
		assert.True(t, len(rows) == 1 && rows[0][0] == user, rows)
		assert.NotContains(t, l.explainFirstRead(request), "shop")
	}
	l.assertFails(query.Request{SQL: "select sum(total) from sales", User: "r1"}, pg.Denied, `column "total"`)
	early := query.Request{SQL: "select count(*) from sales", User: "early"}
	assert.False(t, l.runProjected(early))
	assert.Equal(t, [][]string{{"50"}}, l.queryRows(early))
}

func TestCubeReplacesDetailRowsOnlyAtSameVersion(t *testing.T) {
	const cube = `
cubes:
  monthly:
    from: sales
    dimensions: {month: "date_trunc('month', sold_on)::date", region: region}
    measures: {revenue: sum(total), priced: count( total ), sold: count(*), average: avg(total), buyers: count(distinct buyer), each: sum(total) / count(*)}
`
	l := newLarder(t, salesModel("1000")+cube)
	l.load("*")
	yearly := newRequest("select extract(year from sold_on), avg(total), count(*) from sales where region in ('one', 'many') group by 1")
	assert.True(t, l.runProjected(yearly))
	assert.Contains(t, l.explainFirstRead(yearly), "projection: the cube monthly serves the query")
	assert.True(t, l.runProjected(query.Request{SQL: "select count(*) from sales", User: "r1"}))
	assert.Contains(t, l.explainFirstRead(newRequest("select count(distinct buyer) from sales")), "the cube monthly cannot be used")
	assert.False(t, l.runProjected(newRequest("select count(distinct buyer) from sales")))

	measures := newRequest("select measure(average), measure(each) from monthly where region in ('one', 'many')")
	assert.Equal(t, "monthly:memory", l.explainOrigins(measures))
	assert.Equal(t, l.queryRows(newRequest("select avg(total), sum(total) / count(*) from sales where id < 100")), l.queryRows(measures))

	withDetail := newRequest("select (select count(*) from sales), (select max(id) from sales where id % 7 = 0)")
	assert.True(t, l.runProjected(withDetail), "the cube and the detail rows are at one version")

	// The catalog still lists the version that the cube was computed from.
	outdated, err := l.backends.Catalog.Definitions.Materializations(t.Context(), "sales")
	require.NoError(t, err)
	l.load("sales")
	require.NoError(t, l.backends.Catalog.Definitions.PutMaterialization(t.Context(), outdated[0]))
	assert.False(t, l.runProjected(withDetail))

	l.load("sales")
	assert.False(t, l.runProjected(yearly))
	assert.Contains(t, l.explainFirstRead(yearly), "not computed from the current version of sales")
	l.load("monthly")
	assert.True(t, l.runProjected(yearly))
	assert.Empty(t, l.listProjections(), "the table is too small for one")
}
