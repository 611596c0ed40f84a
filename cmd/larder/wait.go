package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
)

func (a *app) waitCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "wait ID",
		Short:   "Wait for a job or a run",
		Example: `  larder wait "$(larder refresh orders --no-wait)"`,
		Args:    validateArgCount(1, 1),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, args []string) error {
			job, err := s.Wait(ctx, args[0], 0)
			if err != nil {
				return err
			}
			switch job, err = s.watchJob(ctx, job); {
			case err == nil:
				return a.reportJob(job)
			case ctx.Err() != nil:
				return fmt.Errorf("%s continues whenever a server runs; `larder cancel %[1]s` stops it", job.ID)
			}
			return err
		}),
	}
}
