package workflows

import (
	"fmt"
	"strings"
	"time"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
)

// ErrorJob is the type of the error of a job that did not succeed. Its details
// are the job's summary, a model.JobRun.
const ErrorJob = "JobFailed"

// A JobStart is the input of the OpenJob activity.
type JobStart struct {
	Request JobRequest `json:"request"`
	// FromPipeline means that Request is a parent workflow's, and has not been checked yet.
	FromPipeline bool `json:"from_pipeline,omitempty"`
}

// An OpenJob has the settings and the first open steps of a job. It is zero if the job has ended.
type OpenJob struct {
	Name     string        `json:"name,omitempty"`
	Pool     int           `json:"pool,omitempty"`
	Timeout  time.Duration `json:"timeout,omitempty"`
	Deadline time.Time     `json:"deadline,omitzero"`
	// Shared are the datasets to refresh from a shared snapshot.
	Shared []string `json:"shared,omitempty"`
	Steps  StepPage `json:"steps"`
}

// A JobEnd describes how a job ends. If Status is empty, it is derived from the job's runs.
type JobEnd struct {
	ID     string       `json:"id"`
	Status model.Status `json:"status,omitempty"`
	Error  string       `json:"error,omitempty"`
}

// Job executes a graph of steps, each as a child Run, once its inputs have succeeded and the pool
// has capacity. The job's id is that of the workflow, without "job/". Every execution starts from
// the steps that are open in the catalog, so a job can continue as new, or be reset, at any point.
func Job(ctx workflow.Context, req JobRequest) (model.JobRun, error) {
	info := workflow.GetInfo(ctx)
	req.ID = strings.TrimPrefix(info.WorkflowExecution.ID, jobPrefix)
	start := JobStart{Request: req, FromPipeline: info.ParentWorkflowExecution != nil && info.ContinuedExecutionRunID == ""}
	job, err := executeLocalActivity[OpenJob](ctx, ActivityOpenJob, start)
	if err != nil {
		return model.JobRun{}, err
	}
	deadlineCtx, runs := withDeadline(ctx, job.Deadline), newChildren(ctx, job.Name)

	end := JobEnd{ID: req.ID}
	switch err := executeGraph(deadlineCtx, req.ID, job, runs); {
	case err == nil:
		return endJob(ctx, end)
	case workflow.IsContinueAsNewError(err):
		return model.JobRun{}, err
	case ctx.Err() != nil:
		end.Status, end.Error = model.Cancelled, "cancelled"
	case deadlineCtx.Err() != nil:
		end.Status, end.Error = model.Failed, fmt.Sprintf("the job timed out after %s", job.Timeout)
	default:
		end.Status, end.Error = model.Failed, ErrorMessage(err)
	}
	if err := withdrawJob(end, runs); err != nil {
		return model.JobRun{}, err
	}
	return endJob(ctx, end)
}

func executeGraph(ctx workflow.Context, id string, job OpenJob, runs *children) error {
	if len(job.Shared) > 0 {
		asOf, release, err := ShareSnapshot(ctx, job.Shared)
		defer release()
		if err != nil {
			return err
		}
		runs.asOf = asOf
	}
	steps := newGraph(job.Steps)
	for !steps.isFinished() {
		if ctx.Err() != nil {
			return ctx.Err()
		}
		// A shared snapshot would not outlive this execution; such jobs are limited in size instead.
		if len(job.Shared) == 0 && shouldContinueAsNew(ctx) {
			return workflow.NewContinueAsNewError(ctx, TypeJob, JobRequest{ID: id})
		}
		for _, step := range steps.takeReady(job.Pool - len(runs.running)) {
			runs.start(step)
		}
		if len(runs.running) < job.Pool && steps.nextPage > 0 {
			page, err := executeLocalActivity[StepPage](ctx, ActivityLoadSteps, StepCursor{JobID: id, Position: steps.nextPage})
			if err != nil {
				return err
			}
			steps.addPage(page)
			continue
		}
		workflow.SetCurrentDetails(ctx, fmt.Sprintf("%d runs are queued or running, %d have succeeded and %d have not.",
			len(runs.running), steps.succeededCount, steps.unsuccessfulCount))
		step, succeeded, err := runs.awaitAny(ctx)
		if err != nil {
			return err
		}
		steps.complete(step.Position, succeeded)
	}
	return nil
}

// withDeadline returns a context that is cancelled at deadline, unless that is zero.
func withDeadline(ctx workflow.Context, deadline time.Time) workflow.Context {
	if deadline.IsZero() {
		return ctx
	}
	deadlineCtx, cancel := workflow.WithCancel(ctx)
	timer := workflow.NewTimerWithOptions(ctx, max(deadline.Sub(workflow.Now(ctx)), 0), workflow.TimerOptions{Summary: "timeout"})
	workflow.Go(ctx, func(ctx workflow.Context) {
		_ = timer.Get(ctx, nil) // It fails only if ctx is cancelled, which cancels deadlineCtx too.
		cancel()
	})
	return deadlineCtx
}

// withdrawJob cancels the job's open steps, and waits for the runs that no other job requested.
func withdrawJob(end JobEnd, runs *children) error {
	withdrawnIDs, err := executeLocalActivity[[]string](runs.ctx, ActivityWithdraw, end)
	runs.detach(withdrawnIDs)
	for err == nil && len(runs.running) > 0 {
		workflow.SetCurrentDetails(runs.ctx, fmt.Sprintf("Waiting for %d runs to stop.", len(runs.running)))
		_, _, err = runs.awaitAny(runs.ctx)
	}
	return err
}

func endJob(ctx workflow.Context, end JobEnd) (model.JobRun, error) {
	summary, err := executeLocalActivity[model.JobRun](ctx, ActivityEndJob, end)
	workflow.SetCurrentDetails(ctx, "")
	switch {
	case err != nil || summary.Status == model.Succeeded:
		return summary, err
	case ctx.Err() != nil:
		return summary, temporal.NewCanceledError(summary)
	}
	return summary, temporal.NewNonRetryableApplicationError(*summary.Error, ErrorJob, nil, summary)
}
