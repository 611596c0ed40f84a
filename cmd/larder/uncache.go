package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
)

func (a *app) uncacheCommand() *cobra.Command {
	return a.bindJob(&cobra.Command{
		Use:     "uncache NAME",
		Short:   "Remove a cache that the file does not declare, with all that it stored",
		Example: "  larder uncache shop.orders",
		Args:    validateArgCount(1, 1),
	}, warnIfChanged, func(ctx context.Context, s session, args []string) (model.JobRun, error) {
		return s.Uncache(ctx, args[0])
	})
}
