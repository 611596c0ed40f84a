package scheduler

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// Wait returns the job id once it has ended, or its current state after timeout. For a run id it
// returns a job that contains only that run.
func (j *Jobs) Wait(ctx context.Context, id string, timeout time.Duration) (model.JobRun, error) {
	ended, stop := j.catalog.Watch(id)
	defer stop()
	for deadline := time.After(timeout); timeout > 0 && j.isOpen(ctx, id); {
		select {
		case <-ended:
		case <-deadline:
			timeout = 0
		case <-ctx.Done():
			return model.JobRun{}, ctx.Err()
		}
	}
	job, err := j.getJobOrRun(ctx, id)
	if err != nil {
		return job, err
	}
	// The caller may query immediately, and another process may have made the run's commit.
	return job, j.catalog.Definitions.Sync(ctx)
}

// isOpen does not read a job's runs, of which there may be thousands.
func (j *Jobs) isOpen(ctx context.Context, id string) bool {
	if job, err := j.catalog.Jobs.Get(ctx, id); err == nil {
		return !job.Status.Ended()
	}
	run, err := j.catalog.Runs.Get(ctx, id)
	return err == nil && !run.Status.Ended()
}

func (j *Jobs) getJobOrRun(ctx context.Context, id string) (model.JobRun, error) {
	job, err := j.catalog.Jobs.JobRun(ctx, id)
	if !errors.Is(err, catalog.ErrNotFound) {
		return job, err
	}
	run, err := j.catalog.Runs.Get(ctx, id)
	job = model.JobRun{ID: run.ID, Status: run.Status, Runs: []model.Run{run}, StartedAt: run.StartedAt, FinishedAt: run.FinishedAt}
	if run.Status.Ended() {
		job.Error = run.Error
	}
	return job, err
}

// WaitForBackgroundWork returns once the work that larder started itself has ended: maintenance,
// runs being cancelled, and `after:` jobs.
func (j *Jobs) WaitForBackgroundWork(ctx context.Context) error {
	for {
		if err := j.awaitPredecessorWorkflows(ctx); err != nil {
			return err
		}
		open, err := j.catalog.Runs.ListBackgroundWork(ctx, OriginAfter)
		if err != nil || len(open) == 0 {
			return err
		}
		if _, err := j.Wait(ctx, open[0], time.Hour); err != nil {
			return err
		}
	}
}

// awaitPredecessorWorkflows waits for the workflows of successful jobs that are named in an
// `after:`, since such a workflow starts its dependent jobs as its last action.
func (j *Jobs) awaitPredecessorWorkflows(ctx context.Context) error {
	defs, err := j.catalog.Definitions.Current(ctx)
	if err != nil {
		return err
	}
	for _, dependent := range defs.Jobs {
		for _, name := range dependent.After {
			job, err := j.catalog.Jobs.LatestSuccess(ctx, name)
			if err == nil {
				_ = j.temporal.GetWorkflow(ctx, job.Workflow, "").Get(ctx, nil) // Only its completion matters, not its result.
			} else if !errors.Is(err, catalog.ErrNotFound) {
				return err
			}
		}
	}
	return ctx.Err()
}

// Check validates req as Submit does, and starts nothing.
func (j *Jobs) Check(ctx context.Context, req workflows.JobRequest) error {
	_, err := j.buildPlan(ctx, req)
	return err
}
