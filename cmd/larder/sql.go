package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/client"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/server/httpapi"
)

var sqlFormats = []string{"table", "csv", "json"}

func (a *app) sqlCommand() *cobra.Command {
	var request httpapi.SQLRequest
	var format string
	command := &cobra.Command{
		Use:   "sql QUERY",
		Short: "Run a query",
		Long: `Runs a query in PostgreSQL's dialect. Each dataset is read from its cache, or from
its source if it has none. A QUERY of - is read from standard input.`,
		Example: `  larder sql "select status, sum(total) from orders group by 1"
  larder sql 'select * from orders where id = $1' --param 42 --live
  larder sql --format csv - < report.sql > report.csv`,
		PreRunE: func(command *cobra.Command, _ []string) error {
			if a.json && !command.Flags().Changed("format") {
				format = "json"
			}
			if !slices.Contains(sqlFormats, format) {
				return usagef("--format: %q is not table, csv or json%s", format, suggest.DidYouMean(format, sqlFormats))
			}
			return nil
		},
		RunE: a.withSession(applyIfTemporary, func(ctx context.Context, s session, _ []string) error {
			out := bufio.NewWriterSize(a.stdout, 64<<10)
			request.Text = format != "json"
			var err error
			switch format {
			case "csv":
				err = printQueryResult(ctx, s, request, csvRows{out})
			case "json":
				err = printQueryResult(ctx, s, request, &jsonRows{out: out})
			default:
				err = printQueryResult(ctx, s, request, &tableRows{out: out})
			}
			if err != nil {
				return err
			}
			return out.Flush()
		}),
	}
	bindQuery(command, &request)
	command.Flags().StringVar(&format, "format", "table", "the `FORMAT`: table, csv or json")
	return command
}

// A rowPrinter prints a query result. End is called only if the result is complete.
type rowPrinter[Row any] interface {
	client.Receiver[Row]
	End() error
}

func printQueryResult[Row any](ctx context.Context, s session, request httpapi.SQLRequest, printer rowPrinter[Row]) error {
	if err := client.SQL(ctx, s.Client, request, printer); err != nil {
		return err
	}
	return printer.End()
}

// bindQuery binds command's argument, --param and --live to request.
func bindQuery(command *cobra.Command, request *httpapi.SQLRequest) {
	params := command.Flags().StringArray("param", nil, "the `VALUE` of $1, then of $2 and so on")
	command.Flags().BoolVar(&request.Live, "live", false, "skip every cache")
	command.Args = cobra.MatchAll(validateArgCount(1, 1), func(command *cobra.Command, args []string) error {
		for _, param := range *params {
			text, _ := json.Marshal(param) // marshalling a string cannot fail
			request.Params = append(request.Params, text)
		}
		if request.SQL = args[0]; request.SQL == "-" {
			// The server rejects a body over its limit, so a query that is truncated here never
			// runs.
			text, err := io.ReadAll(io.LimitReader(command.InOrStdin(), httpapi.MaxSQLBody))
			if err != nil {
				return fmt.Errorf("standard input: %w", err)
			}
			request.SQL = string(text)
		}
		if !utf8.ValidString(request.SQL + strings.Join(*params, "")) {
			return errors.New("the query or a parameter is not UTF-8")
		}
		return nil
	})
}
