package main

import (
	"fmt"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/server/httpapi"
	"github.com/larder-cache/larder/testenv/fleet"
)

func init() { workloads["workers"] = benchmarkWorkers }

// benchmarkWorkers loads one table through a queue with one worker and through a queue with four,
// in one fleet, from a source that gives each connection 1 MB a second.
func benchmarkWorkers() {
	const rate, totals = 1_000_000, "count(*), sum(id), sum(length(body))"
	f := must(fleet.Start(fleet.Config{
		Relayed: true,
		Seed: fmt.Sprintf(`create table notes (id int primary key, body text);
			insert into notes select i, repeat(md5(i::text), 8) from generate_series(1, %d) i; analyze`, int(500_000**scale)),
		YAML: `
sources:
  one: {url: "${SOURCE_URL}", queue: one, max_connections: 64, live: false}
  four: {url: "${SOURCE_URL}", queue: four, max_connections: 64, live: false}
mappings:
  by_one: {source: one, table: notes, cache: {tier: lake}}
  by_four: {source: four, table: notes, cache: {tier: lake}}
`}))
	defer f.Close()
	for _, queue := range []string{"one", "four", "four", "four", "four"} {
		must(f.AddWorker("--queue", queue))
	}
	for _, process := range f.Larders() {
		process.Relays[fleet.ToSource].SetRateLimit(rate)
	}
	db := database{conn: must(pgconn.Connect(ctx, f.Source.URL("postgres")))}
	defer func() { _ = db.conn.Close(ctx) }()
	primary := f.Servers[0].Server()
	l := &larder{Client: must(client.New(primary.HTTP, primary.Token))}
	newLoadCase := func(name, dataset string) *benchmarkCase {
		request := httpapi.RefreshRequest{Selection: httpapi.Selection{Names: []string{dataset}}, RefreshOptions: httpapi.RefreshOptions{Full: true}}
		return &benchmarkCase{name: name,
			run: func() { l.awaitSuccess(l.Refresh(ctx, request)) },
			verify: func() {
				checkEqual(name, l.queryText("select "+totals+" from "+dataset), db.queryText("select "+totals+" from notes"))
			},
		}
	}
	one, four := newLoadCase("1 worker", "by_one"), newLoadCase("4 workers", "by_four")
	runBenchmark(one, four)
	four.reportMinSpeedup(3.5, one)
}
