package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
)

func (a *app) retryCommand() *cobra.Command {
	return a.bindJob(&cobra.Command{
		Use:     "retry ID",
		Short:   "Repeat what failed or was skipped in a job, and wait",
		Example: "  larder retry nightly-k3v9q2m7xd",
		Args:    validateArgCount(1, 1),
	}, warnIfChanged, func(ctx context.Context, s session, args []string) (model.JobRun, error) {
		return s.Retry(ctx, args[0])
	})
}
