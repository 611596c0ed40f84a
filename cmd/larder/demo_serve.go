package main

import (
	"cmp"
	"context"
	_ "embed"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/coordinator"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/server"
	"github.com/larder-cache/larder/tiers/database"
)

var (
	// serveFile begins with its mappings and ends with its sources, so that one of each can be
	// added.
	//go:embed demo/serve.yaml
	serveFile string
	//go:embed demo/growth.sql
	demoGrowth string
	//go:embed demo/trade.sql
	demoTrade string
)

const (
	trafficInterval    = 2 * time.Second
	demoCleanUpTimeout = time.Minute
	stockMapping       = `mappings:
  stock:
    source: shop
    sql: select id, stock from products
    key: [id]
    cache: {tier: database, database: reporting, schedule: every 1m}
`
)

// dashboardQueries generate hit rates and query statistics.
var dashboardQueries = []string{
	demoQuery,
	"select name, visits from popular order by visits desc limit 10",
	"select country, measure(revenue) from sales group by country",
	"select status, count(*), sum(total) from orders group by status",
	"select count(*) from orders where status = 'open'",
	"select device, count(*) from visits group by device",
}

// serveDemo extends the demo to every tier and strategy, and simulates shop traffic until ctx is
// done.
func (a *app) serveDemo(ctx context.Context, node *server.Node, databaseURL string) (err error) {
	file, note := serveFile, "The database tier needs a PostgreSQL or MySQL server, so it is not shown. To see it, add --database URL."
	if databaseURL != "" {
		file = strings.Replace(file, "mappings:\n", stockMapping, 1) + fmt.Sprintf("  reporting: {url: %q}\n", databaseURL)
		note = "stock is stored in your database, until the demo ends."
		defer func() { err = cmp.Or(err, a.cleanUpDatabase(ctx, node)) }()
	}
	for _, step := range []demoStep{
		{description: "The shop grows: products, visits, another view, a cube and two jobs.", sql: demoGrowth},
		{description: note, file: file},
		{command: []string{"refresh", "--all"}},
		{command: []string{"status"}},
	} {
		if err := a.runDemoStep(ctx, node, step); err != nil {
			return err
		}
	}
	a.printf("# The shop now trades every %s, and a dashboard queries it. Ctrl-C ends the demo.\n"+
		"# From another terminal:  larder -f %s runs\n", trafficInterval, a.file)

	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return a.serveUntilDone(groupCtx, node) })
	group.Go(func() error { return a.simulateTraffic(groupCtx, node.Coordinator) })
	return group.Wait()
}

func (a *app) simulateTraffic(ctx context.Context, operations *coordinator.Coordinator) error {
	for ticks := time.Tick(trafficInterval); ; {
		if err := a.changeShop(ctx, demoTrade); err != nil && ctx.Err() == nil {
			return err
		}
		for _, sql := range dashboardQueries {
			// A query may fail, because the user can change the definitions.
			if rows, err := operations.SQL.Run(ctx, authz.Owner(), query.Request{SQL: sql}); err == nil {
				for more := true; more; {
					more = rows.Next()
				}
				rows.Close()
			}
		}
		select {
		case <-ctx.Done():
			return nil
		case <-ticks:
		}
	}
}

// cleanUpDatabase removes what the demo has stored in the user's database.
func (a *app) cleanUpDatabase(ctx context.Context, node *server.Node) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), demoCleanUpTimeout)
	defer cancel()
	file := definitions.File{Path: a.file, Text: serveFile}
	tier, err := node.Backends.Tier(ctx, model.Placement{Tier: model.Database, Database: "reporting"})
	if err != nil {
		return err
	}
	if _, err := node.Coordinator.Definitions.Apply(ctx, authz.Owner(), file, definitions.ApplyOptions{Prune: true}); err != nil {
		return err
	}
	// The stored installation id would lock every later installation out of the schema.
	if tier, ok := tier.(*database.Tier); ok {
		return tier.ReleaseSchema(ctx)
	}
	return nil
}
