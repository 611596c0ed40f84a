package main

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/coordinator/definitions"
)

func (a *app) applyCommand() *cobra.Command {
	options := definitions.ApplyOptions{NoWait: true}
	command := &cobra.Command{
		Use:   "apply",
		Short: "Apply the file's definitions",
		Long: `Applies the file's definitions to the server, and waits for the moves and rebuilds
that they cause. A new cache loads at its first refresh. Stored data is deleted
only with --prune.`,
		Example: "  larder apply\n  larder apply --prune",
		Args:    validateArgCount(0, 0),
		RunE: a.withSession(requireFile, func(ctx context.Context, s session, _ []string) error {
			plan, err := s.Apply(ctx, *s.definitions, options)
			if err != nil {
				return err
			}
			if !a.json {
				a.printPlan(plan)
			}
			var failures error
			for i, job := range plan.Jobs {
				plan.Jobs[i], err = s.followJob(ctx, job)
				if err == nil {
					err = jobError(plan.Jobs[i])
				}
				failures = errors.Join(failures, err)
			}
			return errors.Join(failures, a.print(plan, func() {
				for _, job := range plan.Jobs {
					a.printRuns(job)
				}
			}))
		}),
	}
	command.Flags().BoolVar(&options.Prune, "prune", false, "delete the stored data of caches that the file no longer declares")
	command.Flags().BoolVar(&options.Adopt, "adopt", false, "take over storage that another installation created, and accept sources with a new identity")
	return command
}
