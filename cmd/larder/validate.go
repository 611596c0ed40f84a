package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
)

func (a *app) validateCommand() *cobra.Command {
	var request httpapi.ValidateRequest
	command := &cobra.Command{
		Use:   "validate NAME... | --all",
		Short: "Reconcile caches with their source",
		Long: `Compares the keys and watermarks of caches with their source's, deletes the rows
that the source no longer has, and fetches those that are missing or differ.

` + namesHelp,
		Example: "  larder validate orders\n  larder validate orders --deep --dry-run",
	}
	bindSelection(command, &request.Selection)
	flags := command.Flags()
	flags.BoolVar(&request.Deep, "deep", false, "compare every column, also of an immutable or append_only mapping")
	flags.BoolVar(&request.DryRun, "dry-run", false, "report, and change nothing")
	flags.BoolVar(&request.Force, "force", false, "allow deleting more than half of a cache, and delete the partitions that its source has purged")
	return a.bindJob(command, applyIfTemporary, func(ctx context.Context, s session, _ []string) (model.JobRun, error) {
		return s.Validate(ctx, request)
	})
}
