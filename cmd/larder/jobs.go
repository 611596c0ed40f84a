package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/coordinator/jobs"
)

func (a *app) jobsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "jobs",
		Short:   "Show the named jobs, with their last and next runs",
		Example: "  larder jobs",
		Args:    validateArgCount(0, 0),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, _ []string) error {
			list, err := s.Jobs(ctx)
			if err != nil {
				return err
			}
			return a.print(list, func() { a.printJobs(list.Jobs) })
		}),
	}
}

func (a *app) printJobs(statuses []jobs.JobStatus) {
	var rows [][]string
	for _, job := range statuses {
		schedule, next, last, id := strings.TrimSpace(string(job.Schedule)+" "+job.Timezone), formatRelativeTime(job.NextRunAt), "-", ""
		if len(job.After) > 0 {
			schedule = strings.TrimSpace(schedule + " after " + strings.Join(job.After, ", "))
		}
		if job.Paused {
			next = "paused"
		}
		if job.Last != nil {
			last, id = string(job.Last.Status), job.Last.ID
			if job.Last.FinishedAt != nil {
				last += " " + formatRelativeTime(job.Last.FinishedAt)
			}
		}
		rows = append(rows, []string{job.Name, cmp.Or(schedule, "none"), next, last, id})
	}
	a.printTable([]column{{name: "JOB"}, {name: "SCHEDULE"}, {name: "NEXT RUN"}, {name: "LAST RUN"}, {name: "ID"}}, rows, "no jobs")
}
