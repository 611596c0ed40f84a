package scheduler

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// OriginAfter is the origin of a job that `after:` started.
const OriginAfter = "after"

// A page of steps stays well below Temporal's payload limit of 2 MiB.
const (
	maxPageSteps  = 500
	maxPageInputs = 50_000
)

// openJob loads the workflow's job and the first page of its steps. It records the job first if
// the workflow was started directly, as by a pipeline.
func (j *Jobs) openJob(ctx context.Context, start workflows.JobStart) (workflows.OpenJob, error) {
	req := start.Request
	ctx = catalog.WithCaller(telemetry.Parent(req.Trace).Attach(ctx), catalog.Caller{Frontend: catalog.ByPipeline})
	job, err := j.catalog.Jobs.Get(ctx, req.ID)
	if errors.Is(err, catalog.ErrNotFound) || job.Origin == catalog.OriginRejected || err == nil && start.FromPipeline {
		isRecorded := err == nil && job.Origin != catalog.OriginRejected
		job, err = j.recordJob(ctx, req, catalog.Job{Workflow: activity.GetInfo(ctx).WorkflowExecution.ID})
		if isRecorded && errors.As(err, &Rejection{}) {
			// The id's record belongs to another request, so the rejection cannot be recorded.
			return workflows.OpenJob{}, temporal.NewNonRetryableApplicationError(err.Error(), workflows.ErrorPermanent, nil)
		}
	}
	if errors.As(err, &Rejection{}) {
		job, err = j.addJob(ctx, catalog.Job{ID: req.ID, Name: req.Job, Origin: catalog.OriginRejected, Error: err.Error()}, nil)
	}
	if err != nil || job.Status.Ended() {
		return workflows.OpenJob{}, err
	}
	if job.Workflow != activity.GetInfo(ctx).WorkflowExecution.ID {
		return workflows.OpenJob{}, temporal.NewNonRetryableApplicationError("another workflow runs job "+job.ID, workflows.ErrorPermanent, nil)
	}

	open := workflows.OpenJob{Name: job.Name, Pool: job.Pool}
	if open.Steps, err = j.loadSteps(ctx, workflows.StepCursor{JobID: job.ID}); err != nil {
		return open, err
	}
	if job.Timeout > 0 {
		started := time.Now()
		if job.StartedAt != nil {
			started = *job.StartedAt
		}
		open.Timeout, open.Deadline = job.Timeout, started.Add(job.Timeout)
	}
	if !job.SharedSnapshot {
		return open, nil
	}
	runs, err := j.catalog.Jobs.UnfinishedSteps(ctx, job.ID)
	for _, run := range runs {
		if run.Work.Operation == model.Refresh {
			open.Shared = append(open.Shared, run.Work.Dataset)
		}
	}
	return open, err
}

func (j *Jobs) loadSteps(ctx context.Context, cursor workflows.StepCursor) (workflows.StepPage, error) {
	steps, next, err := j.catalog.Jobs.OpenSteps(ctx, cursor.JobID, cursor.Position, maxPageSteps, maxPageInputs)
	page := workflows.StepPage{Next: next}
	for _, step := range steps {
		page.Steps = append(page.Steps, workflows.Step{
			ID: step.ID, Position: step.Position, Inputs: step.Inputs, Enqueued: step.Enqueued,
			Operation: step.Work.Operation, Dataset: step.Work.Dataset, Tier: step.Tier,
		})
	}
	return page, err
}

// withdraw cancels a job's open steps. It returns the ids of those whose runs continue for another job.
func (j *Jobs) withdraw(ctx context.Context, end workflows.JobEnd) (withdrawnIDs []string, err error) {
	withdrawnIDs, notifications, err := j.catalog.Jobs.WithdrawJob(ctx, end.ID, end.Error)
	if err == nil {
		j.notifyWorkflows(ctx, notifications)
	}
	return withdrawnIDs, err
}

func (j *Jobs) endJob(ctx context.Context, end workflows.JobEnd) (model.JobRun, error) {
	if err := j.closeJob(ctx, end); err != nil {
		return model.JobRun{}, err
	}
	job, err := j.catalog.Jobs.JobRun(ctx, end.ID)
	if err == nil && job.Job != "" && job.Status == model.Succeeded {
		err = j.startDependentJobs(j.catalog.Jobs.JobTrace(ctx, job.ID).Child(catalog.JobSpan).Attach(ctx), job.Job)
	}
	return job.Summary(), err
}

// startDependentJobs starts each job whose `after:` jobs have all succeeded since it last started.
func (j *Jobs) startDependentJobs(ctx context.Context, succeeded string) error {
	if err := j.catalog.Definitions.Sync(ctx); err != nil {
		return err
	}
	defs, err := j.catalog.Definitions.Current(ctx)
	if err != nil {
		return err
	}
	paused, err := j.catalog.Jobs.Paused(ctx)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(defs.Jobs)) {
		if after := defs.Jobs[name].After; slices.Contains(after, succeeded) && !paused[name] {
			if err := j.startAfter(ctx, name, after); err != nil {
				return err
			}
		}
	}
	return nil
}

func (j *Jobs) startAfter(ctx context.Context, name string, after []string) error {
	last, err := j.catalog.Jobs.LatestJobByOrigin(ctx, OriginAfter, name)
	if err != nil && !errors.Is(err, catalog.ErrNotFound) {
		return err
	}
	var successes []string
	for _, input := range after {
		success, err := j.catalog.Jobs.LatestSuccess(ctx, input)
		if errors.Is(err, catalog.ErrNotFound) || err == nil && last.CreatedAt != nil && !success.FinishedAt.After(*last.CreatedAt) {
			return nil
		}
		if err != nil {
			return err
		}
		successes = append(successes, success.ID)
	}
	// Jobs that end concurrently compute the same id, so the dependent job starts once.
	return j.submitInternal(ctx, workflows.JobRequest{ID: workflows.NewID(name, digest(successes)), Job: name}, catalog.Job{Origin: OriginAfter})
}

// submitInternal submits a job that larder initiates. There is no caller to return a Rejection to,
// so it is recorded as the job's failure.
func (j *Jobs) submitInternal(ctx context.Context, req workflows.JobRequest, base catalog.Job) error {
	_, err := j.submit(ctx, req, base)
	if errors.As(err, &Rejection{}) {
		base.ID, base.Name, base.Error = req.ID, req.Job, err.Error()
		_, err = j.addJob(ctx, base, nil)
	}
	return err
}
