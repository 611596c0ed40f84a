package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) cancelCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "cancel ID",
		Short:   "Stop a job or a run, and wait until it has stopped",
		Example: "  larder cancel nightly-k3v9q2m7xd",
		Args:    validateArgCount(1, 1),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, args []string) error {
			job, err := s.Cancel(ctx, args[0])
			if err == nil {
				job, err = s.watchJob(ctx, job)
			}
			if err != nil {
				return err
			}
			return a.print(job, func() { a.printf("%s %s\n", job.ID, job.Status) })
		}),
	}
}
