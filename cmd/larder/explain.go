package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/server/httpapi"
)

func (a *app) explainCommand() *cobra.Command {
	var request httpapi.SQLRequest
	command := &cobra.Command{
		Use:     "explain QUERY",
		Short:   "Show what would serve a query, and why",
		Example: `  larder explain "select count(*) from orders"`,
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, _ []string) error {
			explanation, err := s.Explain(ctx, request)
			if err != nil {
				return err
			}
			return a.print(explanation, func() {
				var rows [][]string
				for _, read := range explanation.Reads {
					rows = append(rows, []string{read.Dataset, read.From, read.Reason})
				}
				a.printTable([]column{{name: "DATASET"}, {name: "FROM"}, {name: "REASON"}}, rows, "it reads no dataset")
			})
		}),
	}
	bindQuery(command, &request)
	return command
}
