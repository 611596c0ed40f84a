package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
)

func (a *app) runCommand() *cobra.Command {
	return a.bindJob(&cobra.Command{
		Use:     "run JOB",
		Short:   "Run a job of the file, and wait",
		Example: "  larder run nightly",
		Args:    validateArgCount(1, 1),
	}, applyIfTemporary, func(ctx context.Context, s session, args []string) (model.JobRun, error) {
		return s.RunJob(ctx, args[0])
	})
}
