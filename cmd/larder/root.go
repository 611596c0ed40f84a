package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/internal/build"
)

const defaultFile = "larder.yaml"

// An app is one invocation: its global flags and output streams.
type app struct {
	file, dataDir, server, token string
	json                         bool

	stdout, stderr io.Writer
	// running distinguishes a command's own errors from usage errors.
	running bool
}

// execute runs a command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	a := &app{stdout: stdout, stderr: stderr}
	root := a.rootCommand()
	root.SetArgs(args)
	command, err := root.ExecuteContextC(ctx)
	if err != nil && !a.running {
		err = usagef("%s; see `%s --help`", strings.Join(strings.Fields(err.Error()), " "), command.CommandPath())
	}
	return a.reportError(ctx, err)
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "larder",
		Short: "A cache engine for analytical data",
		Long: `larder caches slow or fragile data in storage that is fast to read, refreshes
the caches, and serves SQL from them.

A command uses the server that holds the data directory, or starts a temporary
one. Exit status: 0 success, 1 a run or a query failed, 2 invalid usage or
invalid definitions, 130 interrupted.`,
		Example: `  larder demo
  larder cache orders --source postgres://me@localhost/shop --tier memory
  larder sql "select count(*) from orders"`,
		Version:           build.Version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: a.applyEnvironment,
	}
	root.SetOut(a.stdout)
	root.SetErr(a.stderr)
	root.SetVersionTemplate("larder {{.Version}}\n")

	flags := root.PersistentFlags()
	flags.StringVarP(&a.file, "file", "f", defaultFile, "the `FILE` of definitions (LARDER_FILE)")
	flags.StringVar(&a.dataDir, "data-dir", "", "the data `DIRECTORY`, by default .larder beside the file (LARDER_DATA_DIR)")
	flags.StringVar(&a.server, "server", "", "use the server at this `URL`, and no data directory (LARDER_SERVER)")
	flags.StringVar(&a.token, "token", "", "the `TOKEN` for --server (LARDER_TOKEN)")
	flags.BoolVar(&a.json, "json", false, "print results as JSON (LARDER_JSON)")

	group := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title + ":"})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	group("Start", a.demoCommand(), a.initCommand(), a.discoverCommand(), a.serveCommand(), a.workerCommand())
	group("Define", a.checkCommand(), a.schemaCommand(), a.planCommand(), a.applyCommand(), a.cacheCommand(), a.uncacheCommand())
	group("Run", a.refreshCommand(), a.validateCommand(), a.runCommand(), a.waitCommand(), a.retryCommand(),
		a.cancelCommand(), a.pauseCommand(), a.resumeCommand())
	group("Read", a.sqlCommand(), a.explainCommand(), a.statusCommand(), a.runsCommand(), a.jobsCommand(), a.nodesCommand(), a.eventsCommand())
	root.AddCommand(a.versionCommand())
	a.addCompletion(root)
	return root
}

// applyEnvironment sets the global flags that were not given from their environment variables. As
// flag defaults, those values would appear in the help, including the token.
func (a *app) applyEnvironment(command *cobra.Command, _ []string) error {
	for _, name := range []string{"file", "data-dir", "server", "token", "json"} {
		variable := flagToEnvName(name)
		value := os.Getenv(variable)
		if flag := command.Root().PersistentFlags().Lookup(name); value != "" && !flag.Changed && flag.Value.Set(value) != nil {
			return fmt.Errorf("%s is %q, and must be true or false", variable, value)
		}
	}
	a.running = true
	return nil
}

// validateArgCount checks the number of a command's arguments. A negative maxCount means no limit.
func validateArgCount(minCount, maxCount int) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) < minCount || maxCount >= 0 && len(args) > maxCount {
			return fmt.Errorf("usage: larder %s", command.Use)
		}
		for _, arg := range args {
			if arg == "" {
				return fmt.Errorf("an argument of %s is empty", command.Name())
			}
		}
		return nil
	}
}
