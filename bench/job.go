package main

import (
	"fmt"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv"
)

func init() { workloads["job"] = benchmarkJob }

// newSmallTablesCase returns a case that loads count tables of 100 rows into memory, eight at a
// time.
func newSmallTablesCase(count int) *benchmarkCase {
	db, yaml := postgres(), "mappings:\n"
	db.ensureTable(fmt.Sprintf("small_%d", count), func() {
		for i := 1; i <= count; i++ {
			db.queryText(fmt.Sprintf(`create table if not exists small_%d (id int primary key, name text, amount numeric(12,2), at timestamptz);
				insert into small_%[1]d select i, md5(i::text), i * 1.25, now() from generate_series(1, 100) i on conflict do nothing`, i))
			if i%100 == 0 && i < count {
				db.queryText("commit; begin") // One transaction cannot hold that many locks.
			}
		}
	})
	for i := 1; i <= count; i++ {
		yaml += fmt.Sprintf("  small_%d: {source: db, table: small_%[1]d, cache: {tier: memory}}\n", i)
	}
	l := startServer(db.url, yaml)
	var done model.JobRun
	return &benchmarkCase{name: fmt.Sprintf("larder, %d tables", count), server: l,
		run: func() { done = l.refresh(httpapi.RefreshOptions{Full: true}) },
		verify: func() {
			checkEqual("runs", fmt.Sprint(len(done.Runs)), fmt.Sprint(count))
			for _, run := range done.Runs {
				checkEqual(run.Dataset, fmt.Sprint(run.RowsWritten), "100")
			}
			checkEqual("the last table", l.queryText(fmt.Sprintf("select sum(amount) from small_%d", count)), "6312.50")
		},
	}
}

func benchmarkJob() {
	count := max(8, int(200*min(*scale, 1)))
	smallJob, largeJob := newSmallTablesCase(count), newSmallTablesCase(10*count)
	defer smallJob.server.stop()
	defer largeJob.server.stop()
	if *withPeers {
		p := startPeer(must(testenv.CondaEnvironment("prefect", "prefect>=3", "greenlet", "lupa")), "with_prefect.py")
		defer p.stop()
		prefect := &benchmarkCase{name: p.version, run: func() { p.work(fmt.Sprint(count)) }}
		runBenchmark(smallJob, largeJob, prefect)
		smallJob.reportMinSpeedup(9, prefect)
	} else {
		runBenchmark(smallJob, largeJob)
	}
	largeJob.reportMaxRatio(11, smallJob)
}
