package main

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/server/httpapi"
)

func (a *app) eventsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "events",
		Short:   "Follow the events of runs and jobs",
		Long:    "Prints the subject and the body of each new event on one line, until it is interrupted.",
		Example: "  larder events --json | jq .data.status",
		Args:    validateArgCount(0, 0),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, _ []string) error {
			err := s.Events(ctx, func(event httpapi.Event) error {
				return a.print(event, func() { a.printf("%s %s\n", event.Subject, event.Data) })
			})
			if ctx.Err() != nil {
				return nil
			}
			return err
		}),
	}
}
