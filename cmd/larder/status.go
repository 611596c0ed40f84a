package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
)

func (a *app) statusCommand() *cobra.Command {
	var check bool
	command := &cobra.Command{
		Use:     "status [NAME...]",
		Short:   "Show the freshness, size and next run of caches",
		Long:    "Shows the freshness, size and next run of the named caches, or of all.\n\n" + namesHelp,
		Example: "  larder status\n  larder status 'shop.*' --check",
		Args:    validateArgCount(0, -1),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, args []string) error {
			status, err := s.Status(ctx, args...)
			if err != nil {
				return err
			}
			if err := a.print(status, func() { a.printCaches(status.Caches) }); err != nil || !check {
				return err
			}
			return checkStaleness(status.Caches)
		}),
	}
	command.Flags().BoolVar(&check, "check", false, "exit 1 if any cache is stale")
	return command
}

func (a *app) printCaches(caches []status.CacheStatus) {
	var rows [][]string
	var notes noteGroups
	for _, cache := range caches {
		tier, fresh := string(cache.Tier), formatRelativeTime(cache.FreshAsOf)
		if cache.Format != nil {
			tier += " (" + string(*cache.Format) + ")"
		}
		if cache.FreshAsOf == nil {
			fresh = "not loaded"
		}
		if cache.Stale {
			fresh += ", stale"
		}
		creator := string(cache.CreatedBy)
		if cache.CreatedByUser != "" && cache.CreatedByUser != model.Owner {
			creator += " (" + cache.CreatedByUser + ")"
		}
		rows = append(rows, []string{
			cache.Dataset, tier, formatNumber(cache.Rows), formatSize(cache.Bytes), formatNumber(cache.Version), fresh,
			formatRelativeTime(cache.ValidatedAt), formatRelativeTime(cache.NextRunAt), creator,
		})
		if cache.LastError != nil {
			notes.add(cache.Dataset, "last error: "+*cache.LastError)
		}
		for _, p := range cache.Projections {
			notes.add(cache.Dataset, fmt.Sprintf("%s (rows: %s, size: %s, hits: %s)", p, formatNumber(p.Rows), formatSize(p.Bytes), formatNumber(p.Hits)))
		}
		for _, note := range cache.Notes {
			notes.add(cache.Dataset, note)
		}
	}
	a.printTable([]column{
		{name: "DATASET"}, {name: "TIER"}, {"ROWS", true}, {"SIZE", true}, {"VERSION", true}, {name: "FRESH AS OF"}, {name: "VALIDATED"}, {name: "NEXT RUN"}, {name: "MADE BY"},
	}, rows, "no caches")
	for _, note := range notes.lines() {
		a.printf("%s\n", escapeControls(note))
	}
}

func checkStaleness(caches []status.CacheStatus) error {
	var stale []string
	for _, cache := range caches {
		if cache.Stale {
			stale = append(stale, escapeControls(cache.Dataset))
		}
	}
	if len(stale) == 0 {
		return nil
	}
	return fmt.Errorf("stale: %s", strings.Join(stale, ", "))
}
