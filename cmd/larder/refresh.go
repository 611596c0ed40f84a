package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
)

func (a *app) refreshCommand() *cobra.Command {
	var request httpapi.RefreshRequest
	var partitions []string
	command := &cobra.Command{
		Use:   "refresh NAME... | --all",
		Short: "Refresh caches, and wait",
		Long:  "Refreshes caches as one job, each after those that it reads.\n\n" + namesHelp,
		Example: `  larder refresh orders
  larder refresh 'shop.*' --pool 8
  larder refresh events --from 2026-03-01 --to 2026-04-01 --partition region=EMEA`,
		PreRunE: func(*cobra.Command, []string) (err error) {
			request.Partition, err = parsePairs("--partition", "COLUMN", partitions)
			return err
		},
	}
	bindSelection(command, &request.Selection)
	flags := command.Flags()
	flags.BoolVar(&request.Full, "full", false, "rebuild, whatever each cache's strategy")
	flags.StringVar(&request.From, "from", "", "replace the partitions from this `TIME` on")
	flags.StringVar(&request.To, "to", "", "replace the partitions before this `TIME`")
	flags.StringArrayVar(&partitions, "partition", nil, "replace the partitions with this `COLUMN=VALUE`; may be repeated")
	return a.bindJob(command, applyIfTemporary, func(ctx context.Context, s session, _ []string) (model.JobRun, error) {
		return s.Refresh(ctx, request)
	})
}
