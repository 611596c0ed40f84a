package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/coordinator/propose"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
)

// discoverResult is the JSON output of discover.
type discoverResult struct {
	Sources []propose.Source `json:"sources"`
}

func (a *app) discoverCommand() *cobra.Command {
	var sparkURL string
	command := &cobra.Command{
		Use:   "discover [SOURCE]",
		Short: "List a source's tables, sizes, keys and watermark candidates",
		Long: `Lists the tables of a source of the file, of all of them, or of a URL, with the
strategy that init would propose. It connects from here, and changes nothing.`,
		Example: "  larder discover\n  larder discover shop --json\n  larder discover sqlite:shop.db",
		Args:    validateArgCount(0, 1),
		RunE: func(command *cobra.Command, args []string) error {
			return a.discover(command.Context(), args, sparkURL)
		},
	}
	addSparkFlag(command, &sparkURL)
	return command
}

func (a *app) discover(ctx context.Context, args []string, sparkURL string) error {
	defs, names, err := a.chooseSources(args, sparkURL)
	if err != nil {
		return err
	}
	result := discoverResult{Sources: []propose.Source{}}
	var failures []error
	for _, name := range names {
		if source, err := propose.InspectSource(ctx, defs, name); err != nil {
			failures = append(failures, err)
		} else {
			result.Sources = append(result.Sources, source)
		}
	}
	if len(failures) > 0 && len(result.Sources) == 0 {
		return errors.Join(failures...)
	}
	return errors.Join(append(failures, a.print(result, func() { a.printTables(result.Sources) }))...)
}

func (a *app) chooseSources(args []string, sparkURL string) (*model.Definitions, []string, error) {
	if len(args) == 1 && model.CheckSourceName(args[0]) != nil {
		defs, name, err := buildDefinitions(strings.TrimSpace(args[0]), sparkURL)
		return defs, []string{name}, err
	}
	file, err := a.readFile(true)
	if err != nil {
		return nil, nil, err
	}
	defs, err := config.Parse(file.Path, []byte(file.Text), query.Inputs)
	if err != nil {
		return nil, nil, err
	}
	names := slices.Sorted(maps.Keys(defs.Sources))
	if len(args) == 0 {
		return defs, names, nil
	}
	if !slices.Contains(names, args[0]) {
		return nil, nil, usagef("no source %q in %s%s", args[0], a.file, suggest.DidYouMean(args[0], names))
	}
	return defs, args, nil
}

func (a *app) printTables(sources []propose.Source) {
	formatIfKnown := func(n int64, write func(int64) string) string {
		if n < 0 {
			return "?"
		}
		return write(n)
	}
	var rows [][]string
	for _, source := range sources {
		for _, t := range source.Tables {
			proposal := "none"
			if t.Error == "" {
				proposal = string(t.Refresh) + " in " + string(t.Tier)
			}
			rows = append(rows, []string{
				source.Name, t.Table, formatIfKnown(t.Rows, formatNumber), formatIfKnown(t.Bytes, formatSize),
				strings.Join(t.Key, ", "), strings.Join(t.Watermarks, ", "), proposal,
			})
		}
	}
	a.printTable([]column{
		{name: "SOURCE"}, {name: "TABLE"}, {"ROWS", true}, {"SIZE", true}, {name: "KEY"}, {name: "WATERMARKS"}, {name: "PROPOSAL"},
	}, rows, "no tables")
	for _, source := range sources {
		a.logUnreadableTables(source)
	}
}
