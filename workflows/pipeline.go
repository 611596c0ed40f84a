package workflows

import (
	"crypto/rand"
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
)

// Refresh refreshes the named caches and their downstream caches, and waits. A name may be a glob,
// +name or name+.
func Refresh(ctx workflow.Context, names ...string) (model.JobRun, error) {
	return Submit(ctx, JobRequest{Names: names})
}

// Validate reconciles caches with their sources and waits.
func Validate(ctx workflow.Context, names ...string) (model.JobRun, error) {
	return Submit(ctx, JobRequest{Names: names, Work: model.Work{Operation: model.Validate}})
}

// Backfill reloads a cache's partitions in the time range [from, to), and waits.
func Backfill(ctx workflow.Context, name, from, to string) (model.JobRun, error) {
	return Submit(ctx, JobRequest{Names: []string{name}, Work: model.Work{From: from, To: to}})
}

// RunJob runs a named job and waits.
func RunJob(ctx workflow.Context, name string) (model.JobRun, error) {
	return Submit(ctx, JobRequest{Job: name})
}

// Submit runs any request as a child of the calling workflow, which must be in
// larder's namespace. It returns the job's summary, and an error unless the job
// succeeded. Cancelling ctx cancels the job.
func Submit(ctx workflow.Context, req JobRequest) (job model.JobRun, err error) {
	if req.ID == "" {
		generatedID := workflow.SideEffect(ctx, func(workflow.Context) any { return NewID(req.Title(), rand.Text()) }) //workflowcheck:ignore
		if err := generatedID.Get(&req.ID); err != nil {
			return job, err
		}
	}
	ctx = workflow.WithChildOptions(ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            JobWorkflowID(req.ID),
		TaskQueue:             TaskQueue,
		WorkflowTaskTimeout:   TaskTimeout,
		WaitForCancellation:   true,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_REQUEST_CANCEL,
		StaticSummary:         Truncate(req.Title()),
		TypedSearchAttributes: req.Search(),
	})
	err = workflow.ExecuteChildWorkflow(ctx, TypeJob, req).Get(ctx, &job)
	var failed *temporal.ApplicationError
	if errors.As(err, &failed) && failed.Type() == ErrorJob {
		return job, errors.Join(failed, failed.Details(&job))
	}
	return job, err
}
