package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/model"
)

const (
	pipedPollInterval = 3 * time.Second
	cancelTimeout     = 30 * time.Second
)

// A startFunc starts a job.
type startFunc func(ctx context.Context, s session, args []string) (model.JobRun, error)

// bindJob makes command start a job, wait for it and report its result.
func (a *app) bindJob(command *cobra.Command, mode fileMode, start startFunc) *cobra.Command {
	noWait := command.Flags().Bool("no-wait", false, "print the job's id and do not wait; needs a running server")
	command.RunE = a.withSession(mode, func(ctx context.Context, s session, args []string) error {
		if *noWait && s.Temporary {
			return usagef("--no-wait needs a server that keeps running; start one with `larder serve`")
		}
		// If Ctrl-C cancelled this request, it would be unknown whether the job had started.
		job, err := start(context.WithoutCancel(ctx), s, args)
		switch {
		case err != nil:
			return err
		case *noWait:
			return a.print(job, func() {
				a.printNotes(job)
				a.printf("%s\n", job.ID)
			})
		}
		notes := job.Notes // Some notes appear only in the response to the start request.
		if job, err = s.followJob(ctx, job); err != nil {
			return err
		}
		job.Notes = notes
		return a.reportJob(job)
	})
	return command
}

// followJob waits for a job that this command started.
func (s session) followJob(ctx context.Context, job model.JobRun) (model.JobRun, error) {
	job, err := s.watchJob(ctx, job)
	if err == nil || ctx.Err() == nil {
		return job, err
	}
	if !s.Temporary {
		return job, fmt.Errorf("%s continues in the server; `larder wait %[1]s` follows it, and `larder cancel %[1]s` stops it", job.ID)
	}

	// The temporary server is about to stop, and the next one would resume the job implicitly.
	s.notef("cancelling %s", job.ID)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cancelTimeout)
	defer cancel()
	_, cancelErr := s.Cancel(ctx, job.ID)
	ended, err := s.Wait(ctx, job.ID, cancelTimeout)
	switch {
	case err != nil || !ended.Status.Ended():
		return job, errors.Join(cancelErr, fmt.Errorf("%s has not stopped yet; `larder wait %[1]s` reports its result", job.ID))
	case ended.Status == model.Cancelled:
		return ended, fmt.Errorf("%s was cancelled; each cache serves its last complete version, and `larder retry %[1]s` runs the remainder", job.ID)
	}
	return ended, nil
}

// watchJob waits for job to end. It draws progress on a terminal, and otherwise logs why runs are
// retried.
func (s session) watchJob(ctx context.Context, job model.JobRun) (model.JobRun, error) {
	bar, pollInterval := newProgress(s.stderr), pipedPollInterval
	logged := map[string]bool{}
	if bar != nil {
		pollInterval = redrawInterval
		defer bar.erase()
	}
	for !job.Status.Ended() {
		current, err := s.Wait(ctx, job.ID, pollInterval)
		if err != nil {
			return job, fmt.Errorf("%w; `larder wait %s` resumes waiting", err, job.ID)
		}
		switch job = current; {
		case job.Status.Ended():
		case bar != nil:
			bar.draw(job)
		default:
			s.logRetries(job, logged)
		}
	}
	return job, nil
}

// logRetries logs each retry reason that is not yet in logged.
func (a *app) logRetries(job model.JobRun, logged map[string]bool) {
	for _, run := range job.Runs {
		reason := trimRunError(run)
		if reason != "" && run.RetryAt != nil && !run.Status.Ended() && !logged[reason] {
			logged[reason] = true
			a.notef("%s", escapeControls(run.Dataset+": retrying: "+reason))
		}
	}
}

// trimRunError returns run's error without the prefix that names the run.
func trimRunError(run model.Run) string {
	return strings.TrimPrefix(orEmpty(run.Error), fmt.Sprintf("%s %s: ", run.Operation, run.Dataset))
}

// reportJob prints a finished job, and returns its error.
func (a *app) reportJob(job model.JobRun) error {
	return errors.Join(a.print(job, func() { a.printRuns(job) }), jobError(job))
}

func (a *app) printNotes(job model.JobRun) {
	for _, note := range job.Notes {
		a.notef("%s", escapeControls(note))
	}
}

func (a *app) printRuns(job model.JobRun) {
	a.printNotes(job)
	if len(job.Runs) == 0 && job.Status == model.Succeeded {
		a.notef("nothing to do")
	}
	for _, run := range job.Runs {
		if run.Status == model.Succeeded {
			a.printf("%s\n", escapeControls(formatOutcome(run)))
		}
	}
}

func formatOutcome(run model.Run) string {
	line := fmt.Sprintf("%s %s: ", run.Operation, run.Dataset)
	if run.Operation == model.Drop {
		return line + "its cache is removed"
	}
	line += fmt.Sprintf("%s read, %s written, %s deleted; version %d in %s; took %s",
		formatCount(run.RowsRead, "row"), formatNumber(run.RowsWritten), formatNumber(run.RowsDeleted), run.Version, run.Tier, formatDuration(run))
	if run.Note != "" {
		line += "; " + run.Note
	}
	return line
}

// jobError returns an error with one line for each run that did not succeed, or nil if job
// succeeded.
func jobError(job model.JobRun) error {
	if job.Status == model.Succeeded {
		return nil
	}
	var lines []error
	explained := false
	for _, run := range job.Runs {
		if run.Status == model.Succeeded {
			continue
		}
		prefix := fmt.Sprintf("%s %s: ", run.Operation, run.Dataset)
		message := trimRunError(run)
		if run.Status == model.Failed && run.Error != nil {
			explained = true
		} else {
			message = formatStatus(run.Status, message)
		}
		lines = append(lines, errors.New(escapeControls(prefix+message)))
	}
	switch {
	case job.Error != nil && !explained:
		lines = append(lines, fmt.Errorf("%s %s", job.ID, escapeControls(formatStatus(job.Status, *job.Error))))
	case len(lines) == 0:
		lines = append(lines, fmt.Errorf("%s %s", job.ID, job.Status))
	case len(job.Runs) > 1:
		lines = append(lines, fmt.Errorf("%d of %d runs did not succeed; `larder retry %s` repeats those", len(lines), len(job.Runs), job.ID))
	}
	return errors.Join(lines...)
}

// formatStatus prefixes reason with status, unless reason already begins with it.
func formatStatus(status model.Status, reason string) string {
	if reason == "" || strings.HasPrefix(reason, string(status)) {
		return cmp.Or(reason, string(status))
	}
	return string(status) + ": " + reason
}
