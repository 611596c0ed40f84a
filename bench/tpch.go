package main

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/server/httpapi"
)

var queryCap = flag.Duration("cap", time.Minute, "PostgreSQL's timeout for one TPC-H query")

var tpchLocale = flag.String("locale", "C", "the locale of the TPC-H database: C or "+glibcLocale)

func init() { workloads["tpch"] = benchmarkTPCH }

// connect opens a PostgreSQL protocol connection to larder.
func (l *larder) connect() database {
	return database{l.Postgres, must(pgconn.Connect(ctx, l.Postgres))}
}

// connectUncached is connect with the result cache and projections disabled.
func (l *larder) connectUncached() database {
	conn := l.connect()
	conn.queryText("set larder.result_cache = off; set larder.projections = off")
	return conn
}

func (d database) close() { _ = d.conn.Close(ctx) }

func benchmarkTPCH() {
	db, file := postgres().withLocale(*tpchLocale), "defaults: {cache: {tier: memory}}\nmappings:\n"
	for _, table := range slices.Sorted(maps.Keys(tpchKeys)) {
		db.ensureTPCHTable(table)
		file += fmt.Sprintf("  %s: {source: db, table: %[1]s}\n", table)
	}
	l := startServer(db.url, file)
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})
	conn, peer := l.connectUncached(), database{db.url, must(pgconn.Connect(ctx, db.url))}
	defer conn.close()
	defer peer.close()
	peer.queryText(fmt.Sprintf("set statement_timeout = %d; set work_mem = '256MB'", queryCap.Milliseconds()))
	duck := openDuckDB()
	defer func() { _ = duck.Close() }()
	duck.queryText(fmt.Sprintf("call dbgen(sf = %g)", *scale))

	const queries = 22
	var logs [3]float64
	var capped []int
	fmt.Printf("  %-5s %-28s %-28s %s\n", "query", "larder", "DuckDB", "PostgreSQL")
	for number := 1; number <= queries; number++ {
		sql := strings.TrimRight(duck.queryText(fmt.Sprintf("select query from tpch_queries() where query_nr = %d", number)), ";\n")
		times, wasCapped := timeQuery(sql, conn, duck, peer)
		if wasCapped {
			capped = append(capped, number)
		}
		fmt.Printf("  %-5d", number)
		for i, each := range times {
			logs[i] += math.Log(float64(median(each)))
			fmt.Printf(" %-28s", fmt.Sprintf("%s (%.1f to %.1f)", formatDuration(median(each)), slices.Min(each).Seconds()*1000, slices.Max(each).Seconds()*1000))
		}
		fmt.Println()
	}

	var means [3]*benchmarkCase
	for i, name := range []string{"larder over the wire", "DuckDB called directly", "PostgreSQL"} {
		means[i] = &benchmarkCase{name: name, wall: []time.Duration{time.Duration(math.Exp(logs[i] / queries))}}
		fmt.Printf("  geometric mean, %-24s %s\n", name, formatDuration(means[i].wall[0]))
	}
	fmt.Printf("  Ranges are in ms. PostgreSQL has primary keys only. Queries that it did not finish in %s count as that long: %v\n", *queryCap, capped)
	means[0].reportMinSpeedup(10, means[2])
	means[0].reportMaxRatio(1.1, means[1])
}

// timeQuery times larder, DuckDB and PostgreSQL, interleaved, after a warm-up round that also
// checks larder's result. A query that reaches -cap in that round is not sent to PostgreSQL again.
func timeQuery(sql string, conn database, duck duckDB, peer database) (times [3][]time.Duration, capped bool) {
	finishes := func() bool {
		err := peer.conn.Exec(ctx, sql).Close()
		if failure, ok := errors.AsType[*pgconn.PgError](err); ok && failure.Code == "57014" {
			return false
		}
		check(err)
		return true
	}
	checkApproxEqual(sql, conn.queryText(sql), duck.queryText("select coalesce(columns(*)::varchar, '') from ("+sql+")"))
	runs := []func(){func() { conn.queryText(sql) }, func() { duck.queryText(sql) }, func() { capped = !finishes() || capped }}
	if capped = !finishes(); capped {
		runs, times[2] = runs[:2], []time.Duration{*queryCap}
	}
	for range *rounds {
		for i, run := range runs {
			start := time.Now()
			run()
			times[i] = append(times[i], time.Since(start))
		}
	}
	return times, capped
}

// checkApproxEqual compares two results field by field, and numbers to 12 significant digits.
func checkApproxEqual(label, actual, expected string) {
	equal := slices.EqualFunc(strings.Fields(actual), strings.Fields(expected), func(a, b string) bool {
		x, errX := strconv.ParseFloat(a, 64)
		y, errY := strconv.ParseFloat(b, 64)
		return a == b || (errX == nil && errY == nil && math.Abs(x-y) <= 1e-12*math.Abs(y))
	})
	if !equal {
		check(fmt.Errorf("%s: actual %.300s, expected %.300s", label, actual, expected))
	}
}
