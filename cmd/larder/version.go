package main

import (
	"maps"
	"slices"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/internal/build"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "version",
		Short:   "Print larder's version, and what it was built from",
		Example: "  larder version\n  larder version --json | jq -r .version",
		Args:    validateArgCount(0, 0),
		RunE: func(*cobra.Command, []string) error {
			details := build.Describe()
			return a.print(details, func() {
				a.printf("larder %s\n", details.Version)
				if details.Commit != "" {
					a.printf("  commit       %s\n", details.Commit)
				}
				a.printf("  built with   %s for %s\n", details.Go, details.Platform)
				for _, name := range slices.Sorted(maps.Keys(details.Embedded)) {
					a.printf("  %-12s %s\n", name, details.Embedded[name])
				}
			})
		},
	}
}
