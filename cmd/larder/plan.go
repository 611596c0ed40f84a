package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/coordinator/definitions"
)

func (a *app) planCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "plan",
		Short:   "Show the changes that apply would make",
		Example: "  larder plan",
		Args:    validateArgCount(0, 0),
		RunE: a.withSession(requireFile, func(ctx context.Context, s session, _ []string) error {
			plan, err := s.Plan(ctx, *s.definitions)
			if err != nil {
				return err
			}
			return a.print(plan, func() { a.printPlan(plan) })
		}),
	}
}

func (a *app) printPlan(plan definitions.Plan) {
	if len(plan.Changes) == 0 {
		a.printf("no changes\n")
	}
	for _, change := range plan.Changes {
		a.printf("%s\n", escapeControls(change.String()))
	}
	var notes noteGroups
	for _, note := range plan.Notes {
		if location, hasLocation := strings.CutSuffix(note.String(), ": "+note.Message); hasLocation {
			notes.add(location, note.Message)
		} else {
			a.printf("note: %s\n", escapeControls(note.Message))
		}
	}
	for _, line := range notes.lines() {
		a.printf("note: %s\n", escapeControls(a.restoreFilePath(line)))
	}
}
