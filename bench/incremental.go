package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
)

func init() {
	workloads["partition"] = benchmarkPartition
	workloads["cdc"] = benchmarkCDC
	workloads["validate"] = benchmarkValidate
}

// compareWithFullRefresh benchmarks a partial run after a change to the source against a full
// refresh of the same memory cache, and against a plain COPY if baseline is not nil.
func compareWithFullRefresh(name, cache string, minSpeedup float64, change func(database) string, run func(*larder) model.Run, baseline func(database) string) {
	db := postgres().ensureTrackedTable()
	l := startServer(db.url, mappingYAML("tracked", "tier: memory, "+cache))
	defer l.stop()
	totals := func() string { return db.queryText("select count(*), sum(l_quantity) from tracked") }
	full := l.newLoadCase("a full refresh", "count(*), sum(l_quantity)", totals)
	var changed string
	var partialRun model.Run
	var read []int64
	partial := &benchmarkCase{name: name, server: l,
		prepare: func() { changed = change(db) },
		run:     func() { partialRun = run(l) },
		verify: func() {
			checkEqual("rows changed", fmt.Sprint(partialRun.RowsWritten+partialRun.RowsDeleted), changed)
			full.verify()
			read = append(read, partialRun.RowsRead)
		},
	}
	if baseline == nil {
		runBenchmark(full, partial)
	} else {
		conn := must(db.connectForCopy())
		defer func() { _ = conn.Close(ctx) }()
		var condition string
		bare := &benchmarkCase{name: "one bare COPY of such a change",
			prepare: func() { condition = baseline(db) },
			run:     func() { check(discard(conn, "select * from tracked where "+condition)) },
		}
		runBenchmark(full, partial, bare)
		fmt.Printf("         it read %d rows, in %.2f× the time of the bare COPY, which is %.1f× as fast as a full refresh\n", read, partial.timeRatio(bare), full.timeRatio(bare))
	}
	partial.reportMinSpeedup(minSpeedup, full)
}

func withRowCount(statement string) string {
	return "with changed as (" + statement + " returning 1) select count(*) from changed"
}

// randomRowsPredicate returns a predicate that selects rowCount random rows across the table.
func randomRowsPredicate(db database, rowCount int) string {
	percentage := 100 * 3 * float64(rowCount) / must(strconv.ParseFloat(db.queryText("select reltuples from pg_class where relname = 'tracked'"), 64))
	return fmt.Sprintf("ctid = any(array(select ctid from tracked tablesample bernoulli (%f) order by random() limit %d))", min(percentage, 100), rowCount)
}

// benchmarkPartition changes every row of a month, so the whole partition must be written.
func benchmarkPartition() {
	var from, to string
	month := func() string { return fmt.Sprintf("l_shipdate >= '%s' and l_shipdate < '%s'", from, to) }
	change := func(db database) string {
		start := time.Date(1993, time.Month(1+rand.IntN(60)), 1, 0, 0, 0, 0, time.UTC)
		from, to = start.Format(time.DateOnly), start.AddDate(0, 1, 0).Format(time.DateOnly)
		return db.queryText(withRowCount("update tracked set l_quantity = l_quantity + 1 where " + month()))
	}
	compareWithFullRefresh("one month of 84", "refresh: partitions, partition: {column: l_shipdate, by: month}", 20, change,
		func(l *larder) model.Run { return l.refresh(httpapi.RefreshOptions{From: from, To: to}).Runs[0] },
		func(db database) string {
			change(db)
			return month()
		})
}

// benchmarkCDC runs twice. With the default lookback each round also rereads the updates of all
// earlier rounds, which are only seconds old; with a short one, only those of the previous round.
func benchmarkCDC() {
	update := func(db database, at string) string {
		return db.queryText(withRowCount("update tracked set l_quantity = l_quantity + 1, updated_at = " + at + " where " + randomRowsPredicate(db, 10_000)))
	}
	for _, lookback := range []string{"5m", "5s"} {
		compareWithFullRefresh("10,000 updates, lookback "+lookback, "refresh: cdc, watermark: updated_at, validate: none, lookback: "+lookback, 30,
			func(db database) string { return update(db, "now()") },
			func(l *larder) model.Run { return l.refresh(httpapi.RefreshOptions{}).Runs[0] },
			func(db database) string {
				// The baseline's updates are backdated, so larder does not reread them.
				at := "'" + db.queryText("select now() - interval '1 year'") + "'"
				update(db, at)
				return "updated_at = " + at + " or updated_at is null"
			})
	}
}

func benchmarkValidate() {
	compareWithFullRefresh("validate of 1,000 deletes", "refresh: cdc, watermark: updated_at, validate: none", 2.5,
		func(db database) string {
			return db.queryText(withRowCount("delete from tracked where " + randomRowsPredicate(db, 1000)))
		},
		func(l *larder) model.Run {
			return l.awaitSuccess(l.Validate(ctx, httpapi.ValidateRequest{Selection: httpapi.Selection{All: true}})).Runs[0]
		}, nil)
}
