package main

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/server/httpapi"
)

func init() { workloads["soak"] = benchmarkSoak }

var soakTime = flag.Duration("soak", 10*time.Minute, "duration of the soak workload")

const (
	soakCaches, soakClients, soakRows = 20, 32, 10_000
	// thinkTime is a client's pause between queries. Without it the clients would starve refreshes
	// of CPU.
	thinkTime = 100 * time.Millisecond
)

// benchmarkSoak refreshes caches of every tier each second from a changing source, under query
// load, and monitors the server's resource usage.
func benchmarkSoak() {
	db, yaml := postgres(), "mappings:\n"
	tiers := map[int]string{0: "ssd", 1: "lake", 2: "lake, format: delta", 3: "database"}
	db.queryText("drop schema if exists larder cascade")
	for i := range soakCaches {
		db.queryText(fmt.Sprintf(`drop table if exists soak_%d;
			create table soak_%[1]d (id int primary key, amount bigint, updated_at timestamptz);
			insert into soak_%[1]d select i, 0, now() - interval '1 day' from generate_series(1, %d) i;
			create index on soak_%[1]d (updated_at); analyze soak_%[1]d`, i, soakRows))
		yaml += fmt.Sprintf("  soak_%d: {source: db, table: soak_%[1]d, cache: {tier: %s, refresh: cdc, watermark: updated_at, lookback: 2s, schedule: every 1s}}\n",
			i, cmp.Or(tiers[i], "memory"))
	}
	defer db.queryText("drop schema if exists larder cascade")
	l := startServer(db.url, yaml)
	defer l.stop()
	l.refresh(httpapi.RefreshOptions{})

	soakCtx, stop := context.WithCancel(ctx)
	defer stop()
	clients, workloadCtx := errgroup.WithContext(soakCtx)
	var queries atomic.Int64
	clients.Go(func() error {
		return executeRepeatedly(workloadCtx, db.url, time.Second/(2*soakCaches), randomTransfer, nil)
	})
	for range soakClients {
		clients.Go(func() error {
			return executeRepeatedly(workloadCtx, l.Postgres, thinkTime, randomInvariantQuery, &queries)
		})
	}
	samples := l.collectSamples(workloadCtx, &queries)
	stop()
	check(clients.Wait())

	l.refresh(httpapi.RefreshOptions{})
	for i := range soakCaches {
		totals := fmt.Sprintf("select count(*), sum(amount * id), max(updated_at) from soak_%d", i)
		checkEqual(totals, l.queryText(totals), db.queryText(totals))
	}
	reportGrowth(samples)
}

// randomTransfer returns an update that leaves a table's total at zero.
func randomTransfer() string {
	from := 1 + rand.IntN(soakRows-1)
	return fmt.Sprintf("update soak_%d set amount = amount + 2 * (id - %d) - 1, updated_at = now() where id in (%[2]d, %[2]d + 1)", rand.IntN(soakCaches), from)
}

// randomInvariantQuery returns a query whose result is always true. Half of the queries are new.
func randomInvariantQuery() string {
	table := rand.IntN(soakCaches)
	if rand.IntN(2) == 0 {
		return fmt.Sprintf("select sum(amount) = 0 from soak_%d", table)
	}
	return fmt.Sprintf("select count(*) = 1 from soak_%d where id = %d", table, 1+rand.IntN(soakRows))
}

// executeRepeatedly sends statements until stopCtx is done. If count is not nil, each must return
// true.
func executeRepeatedly(stopCtx context.Context, url string, pause time.Duration, statement func() string, count *atomic.Int64) error {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close(ctx) }()
	for ; stopCtx.Err() == nil; time.Sleep(pause) {
		sql := statement()
		results, err := conn.Exec(ctx, sql).ReadAll()
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", sql, err)
		case count == nil:
		case string(results[0].Rows[0][0]) != "t":
			return fmt.Errorf("%s: returned false, expected true", sql)
		default:
			count.Add(1)
		}
	}
	return nil
}
