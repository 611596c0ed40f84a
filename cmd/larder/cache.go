package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
)

func (a *app) cacheCommand() *cobra.Command {
	var request definitions.CacheRequest
	var settings []string
	command := &cobra.Command{
		Use:   "cache NAME",
		Short: "Cache a dataset, or move its cache to another tier",
		Long: `Caches a dataset whose cache the file does not declare, and waits until it is
loaded. With --source, NAME is a table of that source, and no file is needed.`,
		Example: `  larder cache shop.orders --tier memory
  larder cache shop.orders --tier lake --format delta
  larder cache orders --source '${SHOP_URL}' --set refresh=cdc --set watermark=updated_at`,
		Args: validateArgCount(1, 1),
		PreRunE: func(*cobra.Command, []string) (err error) {
			if request.Settings, err = parsePairs("--set", "KEY", settings); err == nil && request.Source != "" {
				request.Dir, err = os.Getwd()
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar((*string)(&request.Tier), "tier", "", "the `TIER`: memory (the default), ssd, lake or database")
	flags.StringVar((*string)(&request.Format), "format", "", "the `FORMAT` of a lake or ssd cache: iceberg or delta")
	flags.StringVar(&request.Source, "source", "", "a source's name, or the `URL` of one that no file names")
	flags.StringArrayVar(&settings, "set", nil, "any other `KEY=VALUE` of cache:; may be repeated")
	return a.bindJob(command, optionalFile, func(ctx context.Context, s session, args []string) (model.JobRun, error) {
		request.Name = args[0]
		return s.Cache(ctx, request)
	})
}
