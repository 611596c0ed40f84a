// Command run starts a fleet with a sample shop as its source, and runs until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/testenv/fleet"
)

const seed = `
create table orders (id int primary key, region int, total numeric(12,2), updated_at timestamptz default now());
insert into orders select i, i % 4, i % 1000 * 1.25 from generate_series(1, 100000) i`

const definitions = `
sources:
  shop: {url: "${SOURCE_URL}"}
mappings:
  orders: {source: shop, table: orders, cache: {tier: memory, refresh: cdc, watermark: updated_at, schedule: every 10s}}
  archive: {source: shop, table: orders, cache: {tier: lake, split: {column: region, values: [0, 1, 2, 3]}, schedule: hourly}}
`

func main() {
	config := fleet.Config{YAML: definitions, Seed: seed}
	flag.IntVar(&config.Workers, "workers", 2, "number of workers to start")
	flag.IntVar(&config.Replicas, "replicas", 1, "number of replicas to start")
	flag.Parse()
	testenv.RunProgram(func() error { return run(config) })
}

func run(config fleet.Config) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	f, err := fleet.Start(config)
	if err != nil {
		return err
	}
	defer f.Close()
	fmt.Printf("The fleet is ready. Its logs and data are in %s, until it stops.\n", f.Dir)
	for _, l := range f.Larders() {
		fmt.Printf("  %-12s %s (process %d)\n", l.Name, l.Server().HTTP, l.Process().PID())
	}
	fmt.Printf("  %-12s %s\n  %-12s %s\n  %-12s %s\n", "Temporal UI", f.Temporal.UI, "NATS", f.NATS.Addr, "source", f.Source.URL("postgres"))
	fmt.Printf("Try:\n  export LARDER_FILE=%s LARDER_DATA_DIR=%s\n  bin/larder refresh archive --full\n  bin/larder status\n", f.File(), f.Servers[0].DataDir())
	<-ctx.Done()
	return nil
}
