package query_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/stream"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/testenv"
)

// Region "one" has 1 sale and "many" has 99. Sales come every 29 hours from the start of 2024.
const salesRows = `select cast(i as integer) id, case when i = 0 then 'one' when i < 100 then 'many' when i % 7 > 0 then 'r' || i % 3 end region,
	cast(i % 4 as integer) shop, cast(nullif(i * 37 % 101, 5) * 1.37 as decimal(12,2)) total, cast(i as double) / 7 weight,
	case when i % 50 <> 3 then make_timestamptz(1704067200000000 + i * 104400000000) end sold_at,
	date '2024-01-01' + cast(i as integer) sold_on from range(400) r(i)`

// A matchFixture matches queries against stored results, over one small table.
type matchFixture struct {
	t      *testing.T
	engine *engine.Engine
	sales  translate.Table
}

// A queryCase is a query with the settings that affect its result.
type queryCase struct{ sql, zone, rule string }

func newMatchFixture(t *testing.T) *matchFixture {
	l := newLarder(t, "")
	l.queryRows(newRequest("select 1"))
	m := &matchFixture{t: t, engine: l.backends.Serving}
	_, err := m.engine.DB().Exec("create table sales as " + salesRows)
	require.NoError(t, err)
	m.sales.Name = "sales"
	m.sales.Schema, err = m.engine.Describe(t.Context(), "select * from sales")
	require.NoError(t, err)
	return m
}

type salesCatalog translate.Table

func (c salesCatalog) Table(_, name string, _ bool) (*translate.Table, error) {
	if name == "large" {
		return &translate.Table{Name: name, SQL: "select *, total * 2 as twice from sales where total > 20"}, nil
	}
	return new(translate.Table(c)), nil
}

func (m *matchFixture) buildPlan(qc queryCase) *translate.Plan {
	statement, err := translate.Parse(qc.sql)
	require.NoError(m.t, err, qc.sql)
	zone, err := pg.LoadZone(qc.zone)
	require.NoError(m.t, err)
	sales := salesCatalog(m.sales)
	sales.Where = qc.rule
	plan, err := translate.Translate(statement, sales, translate.Options{Zone: zone})
	require.NoError(m.t, err, qc.sql)
	return plan
}

// run reads only the rows and columns that plan requests.
func (m *matchFixture) run(plan *translate.Plan, zoneName string) (rows [][]string) {
	var relations []string
	for _, read := range plan.Reads {
		relations = append(relations, "(select "+sqltext.Names(read.Columns)+" from sales where "+engine.FilterSQL(read.Filter, m.sales.Schema)+")")
	}
	var types []pg.Type
	for _, column := range plan.Columns {
		types = append(types, column.Type)
	}
	zone, err := pg.LoadZone(zoneName)
	require.NoError(m.t, err)
	s, err := stream.Open(m.t.Context(), m.engine, stream.Query{SQL: plan.SQL(relations), Types: types, Zone: zone})
	require.NoError(m.t, err, plan.SQL(relations))
	defer s.Close()
	for s.Next() {
		rows = append(rows, valuesToStrings(s.Values()))
	}
	require.NoError(m.t, s.Err())
	return rows
}

// buildRelation returns a relation that decodes the text form of plan's result.
func (m *matchFixture) buildRelation(plan *translate.Plan, zone string) string {
	tuples, names := []string{}, []string{}
	for i := range plan.Columns {
		names = append(names, match.ColumnName(i))
	}
	for _, row := range append(m.run(plan, zone), slices.Repeat([]string{testenv.Null}, len(names))) {
		tuples = append(tuples, "("+strings.ReplaceAll(sqltext.Strings(row), sqltext.String(testenv.Null), "null::varchar")+")")
	}
	return fmt.Sprintf("(select %s from (values %s) v(%s) limit %d)", plan.DecodeResultSQL(), strings.Join(tuples, ", "), strings.Join(names, ", "), len(tuples)-1)
}

// checkMatch returns why stored cannot serve query, or else checks the rewritten result against
// that of the detail rows.
func (m *matchFixture) checkMatch(stored, query queryCase) (reason string) {
	storedPlan, plan := m.buildPlan(stored), m.buildPlan(query)
	require.NotEmpty(m.t, plan.Shapes(), query.sql)
	for _, shape := range plan.Shapes() {
		rewrite, shapeReason := match.RewriteWithRemainder(shape, storedPlan.Shape())
		if reason = shapeReason; rewrite == nil {
			continue
		}
		expected := m.run(plan, query.zone)
		require.True(m.t, plan.Substitute(rewrite, m.buildRelation(storedPlan, stored.zone)))
		if rewrite.Remainder == nil && shape.Join == "" {
			assert.Empty(m.t, plan.Reads, query.sql)
		}
		if actual := m.run(plan, query.zone); len(shape.Order) > 0 {
			assert.Equal(m.t, expected, actual, "%v\nfrom %v", query, stored)
		} else {
			assert.ElementsMatch(m.t, expected, actual, "%v\nfrom %v", query, stored)
		}
		break
	}
	return reason
}

func TestStoredRowsMatchOnlyWhenEquivalentToDetailRows(t *testing.T) {
	const (
		byRegion     = "select region, shop, count(*), sum(total), count(total), min(total), max(sold_at) from sales group by 1, 2"
		daily        = "select cast(sold_at as date), region, count(*), sum(total) from sales group by 1, 2"
		nonMergeable = "select region, avg(total), count(distinct shop), percentile_cont(0.5) within group (order by total), sum(weight) from sales group by 1"
		spring       = "select sold_on, count(*), sum(total) from sales where sold_on >= '2024-03-01' and sold_on < '2024-06-01' group by 1"
		paris        = "Europe/Paris"
	)
	m := newMatchFixture(t)
	for _, c := range []struct{ stored, query, rejection, storedZone, zone, storedRule, rule string }{
		{stored: "select * from sales", query: "select s.id, total + 1 from sales s where region like 'r%' order by 1 desc limit 5"},
		{stored: "select id, total from sales where total > 10", query: "select sum(total), count(distinct total) from sales where total between 20 and 30"},
		{stored: "select id from sales where total > 10", query: "select id from sales where total > 20", rejection: "does not store total"},
		{stored: "select id, total from sales where total > 10", query: "select id from sales", rejection: "only some of the rows"},
		{stored: "select id, shop from sales where shop in (1, 2)", query: "select id from sales where shop = 2"},
		{stored: "select id, shop from sales where shop in (1, 2)", query: "select id from sales where shop in (2, 3)", rejection: "only some of the rows"},
		{stored: "select id from sales order by 1 limit 500", query: "select id from sales where id < 5", rejection: "computed with LIMIT"},
		{stored: byRegion + " having count(*) > 1", query: "select count(*) from sales", rejection: "computed with HAVING"},
		{stored: "select distinct on (shop) shop, id from sales", query: "select id from sales", rejection: "computed with DISTINCT"},
		{stored: "select distinct shop, region from sales", query: "select count(distinct shop) from sales"},
		{stored: "select distinct shop, region from sales", query: "select count(*) from sales", rejection: "does not store count(*)"},

		{stored: byRegion, query: "select avg(total), count(*), count(region), max(sold_at) from sales where region in ('one', 'many')"},
		{stored: byRegion, query: "select count(*), sum(total), avg(total), max(1) from sales where region = 'none'"},
		{stored: byRegion, query: "select upper(region), sum(total) filter (where shop = 1), rank() over (order by count(*)) from sales group by 1 having min(total) < 9"},
		{stored: byRegion, query: "select region, shop, grouping(shop), sum(total) from sales group by rollup (1, 2)"},
		{stored: byRegion, query: "select count(*) from (select sum(id) from sales) t"},
		{stored: byRegion, query: "select name, sum(total), count(name) from sales left join (values (1, 'a'), (1, 'b'), (2, 'a')) n(shop, name) using (shop) group by 1"},
		{stored: byRegion, query: "select sum(n) from sales join generate_series(1, 2) n on n = shop", rejection: "does not store"},
		{stored: byRegion, query: "select count(*) from generate_series(1, 9) n left join sales on n = shop", rejection: "other rows"},
		{stored: byRegion, query: "select region from sales", rejection: "needs the detail rows"},
		{stored: "select count(*) from sales where id < 0", query: "select count(*) from sales where id < 0 group by 1 + 1", rejection: "only totals"},
		{stored: nonMergeable, query: "select avg(total) from sales", rejection: "does not store"},
		{stored: nonMergeable, query: "select count(distinct shop) from sales", rejection: "cannot be rolled up"},
		{stored: nonMergeable, query: "select percentile_cont(0.5) within group (order by total) from sales", rejection: "cannot be rolled up"},
		{stored: nonMergeable, query: "select sum(weight) from sales", rejection: "depends on the order"},
		{stored: nonMergeable, query: "select count(distinct shop), avg(total), sum(weight) from sales where region <> 'one' group by region"},

		{stored: daily, query: "select date_trunc('month', sold_at), extract(year from sold_at), sum(total) from sales where sold_at >= '2024-03-01' group by 1, 2"},
		{stored: daily, query: "select to_char(sold_at, 'YYYY-MM'), count(*) from sales where sold_at <= '2024-03-01 23:59:59.999999' or sold_at is null group by 1"},
		{stored: daily, query: "select count(*) from sales where sold_at >= '2024-03-01 12:00'", rejection: "only by day in UTC"},
		{stored: daily, query: "select count(*) from sales where sold_at <= '2024-03-01'", rejection: "only by day in UTC"},
		{stored: daily, query: "select region, sum(case when sold_at < '2024-03-01' then total else 0 end), sum(case when region = 'r1' then total end) from sales group by 1"},
		{stored: daily, query: "select sum(case when region = 'r1' then total else 1 end) from sales", rejection: "does not store"},
		{stored: daily, query: "select min(sold_at) from sales", rejection: "does not store min"},
		{stored: daily, query: "select date_trunc('month', sold_at), count(*) from sales group by 1", zone: paris, rejection: "only by day in UTC"},
		{stored: daily, query: "select date_trunc('week', sold_at), count(*) from sales where sold_at >= '2024-03-31' group by 1", storedZone: paris, zone: paris},
		{stored: "select date_trunc('week', sold_on), count(*) from sales group by 1", query: "select date_trunc('month', sold_on), count(*) from sales group by 1", rejection: "only by week"},
		{stored: "select date_trunc('quarter', sold_on)::date, sum(total) from sales group by 1", query: "select sum(total) from sales where sold_on between '2024-01-01' and '2024-12-31'"},

		{stored: spring, query: "select sum(total) from sales where sold_on >= '2024-02-20' and sold_on <= '2024-06-20'"},
		{stored: spring, query: "select sold_on, count(*) from sales where sold_on >= '2024-04-01' group by 1", rule: "sold_on <> '2024-07-01'"},
		{stored: spring, query: "select count(*) from sales where sold_on >= '2024-06-01'", rejection: "only some of the rows"},
		{stored: "select sum(total) from sales where id >= 10 and id < 20", query: "select sum(total) from sales where id >= 10 and id < 30"},
		{stored: "select sum(total) from sales where id >= 10 and id < 20", query: "select sum(total) from sales where id >= 15 and id < 30", rejection: "does not store id"},

		{stored: byRegion, query: "select sum(total) from sales where 1 / shop = 1", rule: "shop > 0"},
		{stored: byRegion, query: "select sum(total) from sales", rule: "id > 7", rejection: "does not store id"},
		{stored: byRegion, query: "select sum(total) from sales", storedRule: "region = 'r1'", rule: "region = 'r2'", rejection: "only some of the rows"},
		{stored: "select id, total from sales", query: "select max(twice) from large where id < 50"},
	} {
		reason := m.checkMatch(queryCase{c.stored, c.storedZone, c.storedRule}, queryCase{c.query, c.zone, c.rule})
		assert.Contains(t, cmp.Or(reason, "matched"), cmp.Or(c.rejection, "matched"), c.query)
	}
}

func pickSubset(random *rand.Rand, probability float64, options ...string) []string {
	return slices.DeleteFunc(slices.Clone(options), func(string) bool { return random.Float64() > probability })
}

// randomQueryCase generates a query over sales that includes each group and aggregate with the
// given probability.
func randomQueryCase(random *rand.Rand, probability, filterProbability float64) queryCase {
	groups := pickSubset(random, probability, "region", "shop", "sold_on", "date_trunc('day', sold_at)", "date_trunc('month', sold_at)::date", "extract(quarter from sold_on)")
	aggregates := pickSubset(random, probability, "sum(total)", "count(total)", "avg(total)", "min(total)", "max(region)", "count(distinct shop)", "count(*) filter (where shop = 1)")
	where := pickSubset(random, filterProbability, "shop < 3", "shop = 1", "region is not null", "sold_on >= '2024-04-01'", "sold_on > '2024-02-10'", "sold_on < '2024-11-01'",
		"sold_at >= '2024-10-27'", "sold_at < '2024-11-03 12:00'", "id < 0")
	qc := queryCase{
		sql:  "select " + strings.Join(slices.Concat(groups, aggregates, []string{"count(*)"}), ", ") + " from sales where " + strings.Join(append(where, "true"), " and "),
		zone: []string{"", "", "America/Havana"}[random.IntN(3)], rule: strings.Join(pickSubset(random, filterProbability, "region <> 'r1'"), ""),
	}
	if len(groups) > 0 {
		qc.sql += " group by " + strings.Join(groups, ", ")
	}
	return qc
}

func TestRandomRewritesMatchDetailRows(t *testing.T) {
	const rounds = 120
	m, random, matchCount := newMatchFixture(t), rand.New(rand.NewPCG(3, 4)), 0
	for range rounds {
		if m.checkMatch(randomQueryCase(random, 0.9, 0.05), randomQueryCase(random, 0.2, 0.2)) == "" {
			matchCount++
		}
	}
	assert.Greater(t, matchCount, rounds/6)
}
