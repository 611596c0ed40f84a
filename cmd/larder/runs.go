package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
)

func (a *app) runsCommand() *cobra.Command {
	var limit int
	command := &cobra.Command{
		Use:     "runs [NAME]",
		Short:   "Show the history of runs, with links to the Temporal UI",
		Example: "  larder runs\n  larder runs orders --limit 100",
		Args:    validateArgCount(0, 1),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, args []string) error {
			history, err := s.Runs(ctx, strings.Join(args, ""), limit)
			if err != nil {
				return err
			}
			if s.Temporary { // the temporary server's UI stops with this command
				for i := range history.Runs {
					history.Runs[i].Link = ""
				}
			}
			return a.print(history, func() { a.printHistory(history.Runs, !s.Temporary) })
		}),
	}
	command.Flags().IntVar(&limit, "limit", 20, "show the latest `N` runs")
	return command
}

func (a *app) printHistory(runs []model.Run, links bool) {
	columns := []column{
		{name: "ID"}, {name: "DATASET"}, {name: "OPERATION"}, {name: "STATUS"}, {name: "STARTED"},
		{"TOOK", true}, {"READ", true}, {"WRITTEN", true}, {"DELETED", true},
	}
	if links {
		columns = append(columns, column{name: "LINK"})
	}
	var rows [][]string
	for _, run := range runs {
		status := string(run.Status)
		if run.RetryAt != nil {
			status += ", next attempt " + formatRelativeTime(run.RetryAt)
		}
		row := []string{
			run.ID, run.Dataset, string(run.Operation), status, formatRelativeTime(run.StartedAt),
			formatDuration(run), formatNumber(run.RowsRead), formatNumber(run.RowsWritten), formatNumber(run.RowsDeleted), run.Link,
		}
		rows = append(rows, append(row[:len(columns)], cmp.Or(orEmpty(run.Error), run.Note)))
	}
	a.printTable(append(columns, column{name: "NOTE"}), rows, "no runs")
}
