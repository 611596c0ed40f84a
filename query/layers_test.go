package query_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/testenv"
)

const generatedRowsSQL = `select n, case when n % 11 > 0 then (array['r0', 'r1', 'r2', 'r1', 'R2', '_z'])[1 + n % 6] end, n * 7 % 5, case when n % 13 > 0 then n * 37 % 1000 / 8.0 end, n / 7.0,
	case when n % 29 > 0 then timestamptz '2024-01-01 00:00+00' + n * 7919 % 8784 * interval '61 minutes' end,
	case when n % 31 > 0 then date '2024-01-01' + n * 13 % 366 end from generate_series($1::int, $2::int) n`

const layerModel = `
mappings:
  hot: {source: shop, table: changing, cache: {tier: memory}}
  cold: {source: shop, table: changing, cache: {tier: lake}}
  fixed: {source: shop, table: fixed, mutability: immutable}
  growing: {source: shop, table: growing, mutability: append_only}
views:
  busy: {sql: "select * from hot where shop < 3"}
roles:
  regional: {read: {"*": {}, hot: &own {where: "region = user_attribute('region')", hide: [weight]}, cold: *own, fixed: *own, growing: *own}}
  recent: {read: {"*": {}, hot: &late {where: "day >= '2024-04-01'"}, cold: *late, fixed: *late, growing: *late}}
users:
  one: {role: regional, attributes: {region: r1}, password: x}
  twin: {role: regional, attributes: {region: r1}, password: x}
  two: {role: regional, attributes: {region: r2}, password: x}
  late: {role: recent, password: x}
`

// A querySpec is a query split into clauses, so that the next one can be a variation of it, as in
// an analyst's session.
type querySpec struct {
	table, user, zone          string
	timeColumn                 string // the column of its window, if any
	from, to                   int    // in half months
	filters                    []string
	groups, aggregates         []string
	columns, tailClause, outer string
}

type queryGenerator struct{ *rand.Rand }

func (g queryGenerator) pickOne(options ...string) string { return options[g.IntN(len(options))] }

func (g queryGenerator) pickSubset(probability float64, options ...string) []string {
	return slices.DeleteFunc(slices.Clone(options), func(string) bool { return g.Float64() >= probability })
}

var (
	sampleFilters = []string{
		"region = 'r1'", "region is null", "region in ('r0', 'r2')", "region <> 'r0'", "region > 'r1'", "shop = 2", "shop >= 1", "shop > 9", "shop in (1, 3)",
		"amount > 50", "amount is not null", "(shop = 0 or region = 'r2')", "id <= 300", "day is null", "extract(dow from day) = 1",
	}
	sampleGroups = []string{
		"region", "shop", "day", "date_trunc('month', day)", "date_trunc('quarter', day)", "extract(year from day)",
		"at::date", "date_trunc('day', at)", "date_trunc('month', at)", "date_trunc('week', at)", "shop % 2",
	}
	sampleAggregates = []string{
		"count(*)", "sum(amount)", "count(amount)", "min(at)", "max(amount)", "avg(amount)", "sum(shop)", "avg(shop)", "max(region)",
		"count(distinct region)", "count(*) filter (where shop = 1)", "bool_or(amount > 100)",
	}
	rareAggregates = []string{"sum(weight)", "percentile_disc(0.5) within group (order by amount)", "sum(10 / (shop - 4))", "max(weight)"}
)

func (g queryGenerator) generateQuery() querySpec {
	q := querySpec{table: g.pickOne("hot", "hot", "hot", "hot", "busy", "cold", "fixed", "growing"), filters: g.pickSubset(0.04, sampleFilters...)}
	q.user, q.zone = g.pickOne("", "", "", "one", "late"), g.pickOne("", "", "America/New_York", "Asia/Kolkata")
	q.timeColumn, q.from = g.pickOne("", "day", "at"), 2*g.IntN(6)
	if q.to = q.from + 2 + 2*g.IntN(6); g.IntN(5) == 0 {
		q.columns = g.pickOne("*", "id, region, shop, amount, at, day")
		return q
	}
	q.groups, q.aggregates = g.pickSubset(0.2, sampleGroups...), append(g.pickSubset(0.3, sampleAggregates[1:]...), "count(*)")
	return q
}

func (g queryGenerator) mutateQuery(q querySpec) querySpec {
	switch g.IntN(12) {
	case 0, 1:
		q.user = g.pickOne("", "one", "twin", "two", "late")
	case 2:
		q.zone = g.pickOne("", "America/New_York", "Asia/Kolkata")
	case 3, 4:
		q.filters = append(slices.Clip(q.filters), g.pickOne(sampleFilters...))
	case 5, 6:
		q.from, q.to = q.from+g.IntN(5)-2, q.to+g.IntN(5)-2
	case 7, 8:
		q.groups, q.aggregates = g.pickSubset(0.5, q.groups...), append(g.pickSubset(0.6, q.aggregates...), "count(*)")
	case 9:
		q.columns, q.groups = "", []string{g.pickOne(sampleGroups...)}
		q.aggregates = []string{g.pickOne(sampleAggregates...), g.pickOne(slices.Concat(sampleAggregates, rareAggregates)...)}
	case 10:
		q.tailClause = g.pickOne("", "order", "order desc", "limit", "having")
	default:
		q.outer = g.pickOne("", "select count(*) from (#) t", "select distinct c1 from (#) t")
	}
	return q
}

// windowBound formats the start of a month or, for an odd halfMonths, noon on its 15th day.
func windowBound(halfMonths int, timeColumn string) string {
	timestamp := time.Date(2024, time.Month(1+halfMonths>>1), 1+14*(halfMonths&1), 12*(halfMonths&1), 0, 0, 0, time.UTC)
	if timeColumn == "day" {
		return timestamp.Format(time.DateOnly)
	}
	return timestamp.Format(time.DateTime)
}

func (q querySpec) buildRequest() query.Request {
	filters, items := slices.Clone(q.filters), slices.Concat(q.groups, q.aggregates)
	var params []query.Param
	if q.timeColumn != "" {
		filters, params = append(filters, q.timeColumn+" >= $1", q.timeColumn+" < $2"), []query.Param{{Text: windowBound(q.from, q.timeColumn)}, {Text: windowBound(q.to, q.timeColumn)}}
	}
	ordinals := make([]string, len(items))
	for i := range items {
		items[i], ordinals[i] = items[i]+" c"+strconv.Itoa(i+1), strconv.Itoa(i+1)
	}
	text := "select " + strings.Join(items, ", ")
	if q.columns != "" {
		text, ordinals = "select id c1, "+q.columns, []string{"1"}
	}
	if text += " from " + q.table; len(filters) > 0 {
		text += " where " + strings.Join(filters, " and ")
	}
	if q.columns == "" && len(q.groups) > 0 {
		text += " group by " + strings.Join(ordinals[:len(q.groups)], ", ")
	}
	switch {
	case q.tailClause == "having" && q.columns == "":
		text += " having count(*) > 5"
	case q.tailClause == "order desc":
		text += " order by " + strings.Join(ordinals, " desc, ")
	case q.tailClause == "limit":
		text += " order by " + strings.Join(ordinals, ", ") + " limit 4"
	case q.tailClause == "order":
		text += " order by " + strings.Join(ordinals, ", ")
	}
	if q.outer != "" {
		text = strings.Replace(q.outer, "#", text, 1)
	}
	return query.Request{SQL: text, Params: params, User: q.user, TimeZone: q.zone}
}

// A layerFixture is a model whose sources change between queries.
type layerFixture struct {
	*larder
	queryGenerator
	db       *testenv.Database
	rowCount int
}

// A layerLocale is the database of a layerFixture, and the type of its text column.
type layerLocale struct {
	createDatabase func(testing.TB) *testenv.Database
	regionType     string
}

var layerLocales = map[string]layerLocale{
	"C": {testenv.Postgres, "text"}, "glibc": {testenv.GlibcPostgres, "text"}, "ICU": {testenv.ICUPostgres, "text collate folded"},
}

func newLayerFixture(t *testing.T, seed uint64, locale layerLocale) *layerFixture {
	fixture := &layerFixture{queryGenerator: queryGenerator{rand.New(rand.NewPCG(seed, 7))}, db: locale.createDatabase(t), rowCount: 600}
	fixture.db.Exec(t, "create collation folded (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
	for _, table := range []string{"changing", "fixed", "growing"} {
		fixture.db.Exec(t, "create table "+table+" (id int primary key, region "+locale.regionType+", shop int, amount numeric(8,3), weight float8, at timestamptz, day date)")
		fixture.db.Exec(t, "insert into "+table+" "+generatedRowsSQL, 1, fixture.rowCount)
	}
	fixture.larder = newLarder(t, resultCacheEnabled+shopSource(fixture.db.URL)+layerModel)
	fixture.ProjectEagerly()
	fixture.load("hot", "cold")
	return fixture
}

func (f *layerFixture) mutateSources() {
	f.db.Exec(f.t, "insert into growing "+generatedRowsSQL, f.rowCount+1, f.rowCount+2)
	f.db.Exec(f.t, "insert into changing "+generatedRowsSQL, f.rowCount+1, f.rowCount+2)
	f.rowCount += 2
	f.db.Exec(f.t, fmt.Sprintf(f.pickOne(
		"update changing set amount = amount + 1, shop = (shop + 1) %% 5 where id %% 9 = %d", "update changing set region = null, day = day + 40 where id %% 40 = %d",
		"delete from changing where id %% 30 = %d",
	), f.IntN(9)))
	f.load(f.pickOne("hot", "hot", "cold"))
}

// LARDER_TEST_SEEDS tries more seeds.
func TestNoLayerChangesResults(t *testing.T) {
	seeds, _ := strconv.Atoi(os.Getenv("LARDER_TEST_SEEDS"))
	for seed := range uint64(max(seeds, 1)) {
		for name, locale := range layerLocales {
			t.Run(fmt.Sprint(name, "/seed ", seed), func(t *testing.T) { runRandomSession(t, seed, locale) })
		}
	}
}

func runRandomSession(t *testing.T, seed uint64, locale layerLocale) {
	const queryCount = 400
	fixture, servedCounts, emptyCount := newLayerFixture(t, seed, locale), map[string]int{}, 0
	history := []querySpec{fixture.generateQuery()}
	for range queryCount {
		q := history[len(history)-1-fixture.IntN(min(len(history), 3))]
		switch roll := fixture.IntN(100); {
		case roll < 5:
			fixture.mutateSources()
			q = history[fixture.IntN(len(history))]
		case roll < 25:
			q = fixture.generateQuery()
		case roll < 85:
			q = fixture.mutateQuery(q)
		}
		history = append(history, q)
		request := q.buildRequest()
		description := fmt.Sprintf("seed %d, user %q, zone %q, %v: %s", seed, q.user, q.zone, request.Params, request.SQL)
		actual, err := fixture.runQuery(request)
		expected, expectedErr := fixture.runQuery(withoutLayers(request))
		require.NoError(t, fixture.WaitForProjections(t.Context()))
		if require.Equal(t, expectedErr, err, description); err != nil {
			require.Contains(t, []string{pg.DivisionByZero, pg.Denied}, pg.Code(err), "%s: %v", description, err)
			continue
		}
		require.Equal(t, expected.columns, actual.columns, description)
		if q.outer != "" || q.tailClause == "having" || q.tailClause == "" {
			slices.SortFunc(expected.rows, slices.Compare)
			slices.SortFunc(actual.rows, slices.Compare)
		}
		require.Equal(t, expected.rows, actual.rows, "%s\nserved by %s", description, actual.layer)
		layer := string(actual.layer)
		if actual.layer == derived && (q.table == "fixed" || q.table == "growing") {
			layer += " live"
		}
		if servedCounts[layer]++; len(actual.rows) == 0 {
			emptyCount++
		}
	}
	t.Logf("seed %d: %v, %d empty", seed, servedCounts, emptyCount)
	for _, layer := range []string{"result", "derived", "derived live", "projection", "scan"} {
		assert.Greater(t, servedCounts[layer], queryCount/20, "seed %d: the share of %s in %v", seed, layer, servedCounts)
	}
	assert.True(t, emptyCount > 0 && emptyCount < queryCount/2, "seed %d: %d results are empty", seed, emptyCount)
}
