package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) pauseCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pause NAME",
		Short:   "Pause the schedule of a job or a cache",
		Example: "  larder pause nightly",
		Args:    validateArgCount(1, 1),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, args []string) error {
			state, err := s.Pause(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(state, func() { a.printf("%s is paused\n", state.Name) })
		}),
	}
}
