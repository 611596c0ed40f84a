package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"time"

	"github.com/larder-cache/larder/server/httpapi"
)

func init() {
	workloads["dashboard"] = benchmarkDashboard
	workloads["cdc-projections"] = benchmarkCDCProjections
}

const (
	revenue    = "l_extendedprice * (1 - l_discount)"
	dateFilter = "l_shipdate >= date '{from}' and l_shipdate < date '{to}'"
)

// tiles are the queries of a shipping dashboard. Its date picker accepts any date range.
var tiles = []struct{ name, sql string }{
	{"totals", "select sum(" + revenue + "), count(*), avg(l_quantity) from lineitem where " + dateFilter},
	{"against the period before", "select sum(case when l_shipdate >= date '{from}' then " + revenue + " else 0 end), " +
		"sum(case when l_shipdate < date '{from}' then " + revenue + " else 0 end) from lineitem where l_shipdate >= date '{before}' and l_shipdate < date '{to}'"},
	{"by month", "select cast(date_trunc('month', l_shipdate) as date), sum(" + revenue + ") from lineitem where l_shipmode = '{mode}' group by 1 order by 1"},
	{"by day and return flag", "select l_shipdate, l_returnflag, count(*) from lineitem where " + dateFilter + " and l_shipmode in ('{mode}', 'AIR') group by 1, 2 order by 1, 2"},
	{"share of each mode", "select l_shipmode, sum(l_quantity), 100 * sum(l_quantity) / sum(sum(l_quantity)) over () from lineitem where " + dateFilter + " group by 1 order by 1"},
	{"pricing summary", "select l_returnflag, l_linestatus, sum(l_quantity), sum(" + revenue + "), sum(" + revenue + " * (1 + l_tax)), avg(l_extendedprice), " +
		"max(l_extendedprice), count(*) from lineitem where l_shipdate <= date '{to}' group by 1, 2 order by 1, 2"},
	{"late by week", "select cast(date_trunc('week', l_receiptdate) as date), count(*) filter (where l_receiptdate > l_commitdate), count(*) from lineitem " +
		"where l_receiptdate >= date '{from}' and l_receiptdate < date '{to}' and l_shipmode = '{mode}' group by 1 order by 1"},
	{"discount histogram", "select l_discount, count(*) from lineitem where " + dateFilter + " and l_returnflag = '{flag}' group by 1 order by 1"},
	{"top suppliers of a quarter", "select l_suppkey, sum(" + revenue + ") from lineitem " +
		"where l_shipdate >= date '{quarter}' and l_shipdate < date '{quarter}' + interval '3 months' group by 1 order by 2 desc, 1 limit 10"},
	{"by nation, with two joins", "select n_name, sum(" + revenue + ") from lineitem join supplier on s_suppkey = l_suppkey join nation on n_nationkey = s_nationkey " +
		"where l_shipmode = '{mode}' group by 1 order by 1"},
	{"a filter's choices", "select distinct l_shipinstruct from lineitem where l_shipmode = '{mode}' order by 1"},
	{"the lines of one part", "select l_orderkey, l_linenumber, l_shipdate, l_quantity, l_extendedprice from lineitem where l_partkey = {part} " +
		"order by l_shipdate desc, l_orderkey, l_linenumber limit 20"},
}

// randomParameters returns random values for the placeholders in tiles.
func randomParameters() *strings.Replacer {
	days := 7 + rand.IntN(174)
	from := time.Date(1993, 1, 1+rand.IntN(5*365), 0, 0, 0, 0, time.UTC)
	day := func(t time.Time) string { return t.Format(time.DateOnly) }
	return strings.NewReplacer(
		"{from}", day(from), "{to}", day(from.AddDate(0, 0, days)), "{before}", day(from.AddDate(0, 0, -days)),
		"{quarter}", day(time.Date(from.Year(), time.Month(1+3*rand.IntN(4)), 1, 0, 0, 0, 0, time.UTC)),
		"{mode}", []string{"RAIL", "SHIP", "TRUCK", "MAIL", "FOB", "REG AIR"}[rand.IntN(6)], "{flag}", []string{"A", "N", "R"}[rand.IntN(3)],
		"{part}", fmt.Sprint(1+rand.IntN(int(*scale*200_000))))
}

// serveDashboard loads the tiles' tables into memory.
func serveDashboard(db database, lineitem, cache string) *larder {
	db.ensureTPCHTable("supplier").ensureTPCHTable("nation")
	l := startServer(db.url, "defaults: {cache: {tier: memory}}\nmappings:\n  supplier: {source: db, table: supplier}\n  nation: {source: db, table: nation}\n"+
		fmt.Sprintf("  lineitem: {source: db, table: %s, cache: {%s}}\n", lineitem, cache))
	l.refresh(httpapi.RefreshOptions{})
	return l
}

// warmProjections runs the dashboard until every tile has a projection, or for two minutes.
func (l *larder) warmProjections() database {
	conn, start := l.connectUncached(), time.Now()
	conn.queryText("set larder.projections = on")
	hits := func() (sum int64) {
		for _, p := range must(l.Status(ctx, "lineitem")).Caches[0].Projections {
			sum += p.Hits
		}
		return sum
	}
	const minViews = 20
	for view, served := 0, false; view < minViews || (!served && time.Since(start) < 2*time.Minute); view++ {
		before, values := hits(), randomParameters()
		for _, tile := range tiles {
			conn.queryText(values.Replace(tile.sql))
		}
		served = hits()-before == int64(len(tiles))
	}
	cache := must(l.Status(ctx, "lineitem")).Caches[0]
	var bytes int64
	for _, p := range cache.Projections {
		bytes += p.Bytes
		fmt.Printf("  %9d rows: %s\n", p.Rows, p)
	}
	fmt.Printf("  built in %s; the projections use %.0f MB and the table %.0f MB\n", formatDuration(time.Since(start)), float64(bytes)/1e6, float64(cache.Bytes)/1e6)
	return conn
}

func benchmarkDashboard() {
	const views = 10
	l := serveDashboard(postgres().ensureTPCHTable("lineitem"), "lineitem", "tier: memory")
	defer l.stop()
	conn := l.warmProjections()
	defer conn.close()
	duck := openDuckDB()
	defer func() { _ = duck.Close() }()
	duck.queryText(fmt.Sprintf("call dbgen(sf = %g)", *scale))

	var parameterSets []*strings.Replacer
	newDashboardCase := func(name string, text func(string) string) (*benchmarkCase, [][]time.Duration) {
		times := make([][]time.Duration, len(tiles))
		return &benchmarkCase{name: fmt.Sprintf("%d views, %s", views, name), run: func() {
			for _, values := range parameterSets {
				for i, tile := range tiles {
					sql, start := values.Replace(tile.sql), time.Now()
					text(sql)
					times[i] = append(times[i], time.Since(start))
				}
			}
		}}, times
	}
	projected, larderSamples := newDashboardCase("larder", conn.queryText)
	detail, peerSamples := newDashboardCase("DuckDB", duck.queryText)
	projected.server = l
	projected.prepare = func() {
		parameterSets = nil
		for range views {
			parameterSets = append(parameterSets, randomParameters())
		}
	}
	projected.verify = func() {
		for _, tile := range tiles {
			sql := parameterSets[0].Replace(tile.sql)
			checkApproxEqual(sql, conn.queryText(sql), duck.queryText("select coalesce(columns(*)::varchar, '') from ("+sql+")"))
		}
	}
	runBenchmark(projected, detail)
	var logs float64
	for i, tile := range tiles {
		ratio := median(peerSamples[i]).Seconds() / median(larderSamples[i]).Seconds()
		logs += math.Log(ratio)
		fmt.Printf("  %-28s %9s against %9s  %5.1f×\n", tile.name, formatDuration(median(larderSamples[i])), formatDuration(median(peerSamples[i])), ratio)
	}
	fmt.Printf("  the geometric mean of the tiles is %.1f×\n", math.Exp(logs/float64(len(tiles))))
	projected.reportMinSpeedup(10, detail)
}

// benchmarkCDCProjections compares two servers over one table. Only one has built projections.
func benchmarkCDCProjections() {
	const cache = "tier: memory, refresh: cdc, watermark: updated_at, validate: none, lookback: 5s"
	db := postgres().ensureTrackedTable()
	plain, withProjections := serveDashboard(db, "tracked", cache), serveDashboard(db, "tracked", cache)
	defer plain.stop()
	defer withProjections.stop()
	conn := withProjections.warmProjections()
	defer conn.close()
	refresh := func(l *larder) int64 {
		return l.awaitSuccess(l.Refresh(ctx, httpapi.RefreshRequest{Selection: httpapi.Selection{Names: []string{"lineitem"}}})).Runs[0].RowsWritten
	}
	newUpdateCase := func(name, set string, l *larder) *benchmarkCase {
		var changed string
		var written int64
		return &benchmarkCase{name: name, server: l,
			prepare: func() {
				refresh(l) // applies the other case's updates
				changed = db.queryText(withRowCount("update tracked set " + set + ", updated_at = now() where " + randomRowsPredicate(db, 10_000)))
			},
			run:    func() { written = refresh(l) },
			verify: func() { checkEqual("rows changed", fmt.Sprint(written), changed) },
		}
	}
	// The first update is the same as in benchmarkCDC. The second affects most of the projections.
	const quantity = "l_quantity = l_quantity + 1"
	for _, update := range [][2]string{{"10,000 quantities", quantity}, {"10,000 quantities and prices", quantity + ", l_extendedprice = l_extendedprice - 1"}} {
		without, with := newUpdateCase(update[0], update[1], plain), newUpdateCase("the same with projections", update[1], withProjections)
		runBenchmark(without, with)
		with.reportMaxRatio(2, without)
	}
	values := randomParameters()
	for _, tile := range tiles {
		sql := values.Replace(tile.sql)
		checkEqual(tile.name, conn.queryText(sql), conn.queryText("set larder.projections = off; "+sql))
		conn.queryText("set larder.projections = on")
	}
}
