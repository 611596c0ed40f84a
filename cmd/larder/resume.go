package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "resume NAME",
		Short:   "Resume a paused schedule",
		Example: "  larder resume nightly",
		Args:    validateArgCount(1, 1),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, args []string) error {
			state, err := s.Resume(ctx, args[0])
			if err != nil {
				return err
			}
			return a.print(state, func() { a.printf("%s is resumed\n", state.Name) })
		}),
	}
}
