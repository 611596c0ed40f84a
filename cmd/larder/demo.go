package main

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	_ "modernc.org/sqlite" // the shop's database

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server"
)

var (
	//go:embed demo/larder.yaml
	demoFile string
	//go:embed demo/shop.sql
	demoShop string
	//go:embed demo/changes.sql
	demoChanges string
)

const demoQuery = "select * from revenue order by revenue desc"

// A demoStep is a description and one action: SQL for the shop database, a new larder.yaml, or a
// command line.
type demoStep struct {
	description string
	sql         string
	file        string
	command     []string
}

var demoSteps = []demoStep{
	{description: "A shop stores its customers and orders in SQLite. This larder.yaml caches them:\n\n" + demoFile, sql: demoShop},
	{description: "The first refresh loads everything, and the view after the tables that it reads.", command: []string{"refresh", "--all"}},
	{description: "Queries are now served without reading the shop.", command: []string{"sql", demoQuery}},
	{command: []string{"explain", demoQuery}},
	{description: "The shop takes 500 new orders and refunds 100 old ones.", sql: demoChanges},
	{description: "The next refresh reads only recent changes, and the view follows.", command: []string{"refresh", "orders"}},
	{command: []string{"sql", demoQuery}},
	{description: "The shop itself returns the same result.", command: []string{"sql", "--live", demoQuery}},
	{command: []string{"status"}},
}

func (a *app) demoCommand() *cobra.Command {
	var serve bool
	var database string
	command := &cobra.Command{
		Use:   "demo",
		Short: "Cache a sample shop, change it and refresh it",
		Long: `Builds a sample shop in SQLite, caches it, changes it, refreshes it and shows the
results. It needs no service, and works in a temporary directory that it removes.

With --serve it keeps running: the shop's data changes, and schedules refresh
caches of every tier and strategy, for the console. The database tier needs
a server of yours, from whose schema larder the demo removes its tables again.`,
		Example: "  larder demo\n  larder demo --serve\n  larder demo --serve --database postgres://me@localhost/scratch",
		Args:    validateArgCount(0, 0),
		PreRunE: func(*cobra.Command, []string) error {
			switch kind := model.SourceKind(database); {
			case database == "":
			case !serve:
				return usagef("--database needs --serve")
			case kind != model.SchemePostgres && kind != model.SchemeMySQL:
				return usagef("--database: not a URL such as postgres://me@localhost/scratch or mysql://me@localhost/scratch")
			}
			return nil
		},
		RunE: func(command *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "larder-demo-")
			if err != nil {
				return err
			}
			a.file, a.dataDir = filepath.Join(dir, defaultFile), ""
			return errors.Join(a.runDemo(command.Context(), serve, database), os.RemoveAll(dir))
		},
	}
	command.Flags().BoolVar(&serve, "serve", false, "keep running afterwards, with the console and continuously changing data")
	command.Flags().StringVar(&database, "database", "", "show the database tier too, in the PostgreSQL or MySQL at this `URL`")
	return command
}

func (a *app) runDemo(ctx context.Context, serve bool, database string) (err error) {
	if err := os.WriteFile(a.file, []byte(demoFile), 0o600); err != nil {
		return err
	}
	config := server.Config{DataDir: a.resolveDataDir(), Schedules: serve}
	if config.File, err = a.readFile(true); err != nil {
		return err
	}
	node, err := server.Start(ctx, config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.Close()) }()

	for _, step := range demoSteps {
		if err := a.runDemoStep(ctx, node, step); err != nil {
			return err
		}
	}
	if serve {
		return a.serveDemo(ctx, node, database)
	}
	a.printf("# To watch every tier at work in the console:  larder demo --serve\n" +
		"# To cache a table of your own:                larder cache TABLE --source postgres://USER@HOST/DATABASE\n")
	return nil
}

func (a *app) changeShop(ctx context.Context, statements string) error {
	shop, err := sql.Open("sqlite", filepath.Join(filepath.Dir(a.file), "shop.db")+"?_pragma=busy_timeout(30000)")
	if err != nil {
		return err
	}
	_, err = shop.ExecContext(ctx, statements)
	return errors.Join(err, shop.Close())
}

func (a *app) runDemoStep(ctx context.Context, node *server.Node, step demoStep) error {
	if step.description != "" {
		a.printf("# %s\n", step.description)
	}
	if step.sql != "" {
		return a.changeShop(ctx, step.sql)
	}
	if step.file != "" {
		_, err := node.Coordinator.Definitions.Apply(ctx, authz.Owner(), definitions.File{Path: a.file, Text: step.file}, definitions.ApplyOptions{})
		return errors.Join(err, os.WriteFile(a.file, []byte(step.file), 0o600))
	}

	a.printf("$ larder %s\n", strings.Replace(strings.Join(step.command, " "), demoQuery, `"`+demoQuery+`"`, 1))
	// The user's own variables must not point the demo at the user's own server.
	args := append([]string{"--file", a.file, "--data-dir=", "--server=", fmt.Sprintf("--json=%t", a.json)}, step.command...)
	if execute(ctx, args, a.stdout, a.stderr) != exitSuccess {
		return errors.New("the demo has stopped")
	}
	a.printf("\n")
	return nil
}
