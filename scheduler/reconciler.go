package scheduler

import (
	"context"
	"errors"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

const (
	// reconcilePageSize is how many jobs, and how many runs, one Reconcile call checks.
	reconcilePageSize = 200
	// maxMaintenanceRuns limits the open maintain runs that StartMaintenance enqueues.
	maxMaintenanceRuns = 4
	// minMaintenanceInterval is the minimum time between maintain runs of a cache whose maintenance
	// remains due.
	minMaintenanceInterval = 10 * time.Minute
)

// A Reconciler handles what workflows cannot: a terminated workflow, a process that crashed between
// its catalog write and its Temporal call, and maintenance that has become due.
type Reconciler struct {
	jobs             *Jobs
	lastJob, lastRun string
}

// NewReconciler returns a Reconciler. It is not safe for concurrent use.
func (j *Jobs) NewReconciler() *Reconciler { return &Reconciler{jobs: j} }

// Reconcile checks the next page of jobs and runs that have been open since before the given
// time.
func (r *Reconciler) Reconcile(ctx context.Context, before time.Time) error {
	waiters, err := r.jobs.catalog.Runs.ClaimDueWaiters(ctx, before, 10*reconcilePageSize)
	r.jobs.notifyWorkflows(ctx, catalog.Notifications{Signal: waiters})
	return errors.Join(err, r.reconcileJobs(ctx, before), r.reconcileRuns(ctx, before))
}

func (r *Reconciler) reconcileJobs(ctx context.Context, before time.Time) error {
	open, err := r.jobs.catalog.Jobs.OpenJobs(ctx, before, r.lastJob, reconcilePageSize)
	if r.lastJob = ""; len(open) == reconcilePageSize {
		r.lastJob = open[reconcilePageSize-1].ID
	}
	for _, job := range open {
		if err := r.jobs.reconcileJob(ctx, job); err != nil {
			return err
		}
	}
	return err
}

func (j *Jobs) reconcileJob(ctx context.Context, job catalog.Job) error {
	status, err := j.getWorkflowStatus(ctx, job.Workflow, *job.CreatedAt)
	switch {
	case err != nil || status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		return err
	case status == enums.WORKFLOW_EXECUTION_STATUS_TERMINATED:
		return j.abandonJob(ctx, job.ID, "terminated")
	case status == enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED && job.Status == model.Queued:
		return j.startWorkflow(ctx, job, workflows.JobRequest{Job: job.Name})
	}
	// If the job has just ended normally, this is a no-op.
	return j.abandonJob(ctx, job.ID, "its workflow has ended or is lost")
}

func (r *Reconciler) reconcileRuns(ctx context.Context, before time.Time) error {
	open, err := r.jobs.catalog.Runs.ListOpenRuns(ctx, before, r.lastRun, reconcilePageSize)
	if r.lastRun = ""; len(open) == reconcilePageSize {
		r.lastRun = open[reconcilePageSize-1].ID
	}
	for _, run := range open {
		if err := r.jobs.reconcileRun(ctx, run); err != nil {
			return err
		}
	}
	return err
}

// reconcileRun starts, cancels or ends an open run if its workflow's state does not match the catalog.
func (j *Jobs) reconcileRun(ctx context.Context, run catalog.QueuedRun) error {
	workflowID := workflows.RunWorkflowID(run.ID)
	status, err := j.getWorkflowStatus(ctx, workflowID, time.Time{})
	switch {
	case err != nil:
		return err
	case !run.Started && (status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING || status == enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED):
		return j.wakeQueue(ctx, run.Work.Dataset)
	case status == enums.WORKFLOW_EXECUTION_STATUS_RUNNING:
		if run.CancelReason != "" {
			j.notifyWorkflows(ctx, catalog.Notifications{Stop: []catalog.QueuedRun{run}})
		}
		return nil
	case status == enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED:
		return j.endRun(ctx, workflows.RunEnd{ID: run.ID, Status: model.Cancelled, Error: "terminated", Abrupt: true})
	}
	// If the run has just ended normally, this is a no-op.
	var result workflows.RunResult
	err = j.temporal.GetWorkflow(ctx, workflowID, "").Get(ctx, &result)
	if _, ended := errors.AsType[*temporal.WorkflowExecutionError](err); !ended && err != nil {
		return err
	}
	end := workflows.NewRunEnd(run.ID, result, err)
	end.Abrupt = err != nil // It failed before recording its end.
	return j.endRun(ctx, end)
}

// getWorkflowStatus returns UNSPECIFIED for a workflow that does not exist or that closed before
// since.
func (j *Jobs) getWorkflowStatus(ctx context.Context, workflowID string, since time.Time) (enums.WorkflowExecutionStatus, error) {
	description, err := j.temporal.DescribeWorkflowExecution(ctx, workflowID, "")
	info := description.GetWorkflowExecutionInfo()
	if err != nil || info.GetCloseTime() != nil && info.GetCloseTime().AsTime().Before(since) {
		return enums.WORKFLOW_EXECUTION_STATUS_UNSPECIFIED, ignoreNotFound(err)
	}
	if info.GetStatus() == enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW {
		return enums.WORKFLOW_EXECUTION_STATUS_RUNNING, nil
	}
	return info.GetStatus(), nil
}

// StartMaintenance enqueues a maintain run for up to maxMaintenanceRuns caches whose maintenance is
// due at now.
func (j *Jobs) StartMaintenance(ctx context.Context, now time.Time) error {
	materializations, err := j.catalog.Definitions.AllMaterializations(ctx)
	if err != nil {
		return err
	}
	open, err := j.catalog.Runs.ListBackgroundWork(ctx, OriginAfter)
	if err != nil {
		return err
	}
	capacity := maxMaintenanceRuns - len(open)
	for _, stored := range materializations {
		if due := stored.Head.MaintenanceAt; capacity <= 0 || due.IsZero() || due.After(now) {
			continue
		}
		run, err := j.newMaintenanceRun(ctx, stored.Dataset)
		if err != nil {
			return err
		}
		enqueued, notifications, err := j.catalog.Runs.EnqueueMaintenance(ctx, run, now.Add(-minMaintenanceInterval))
		if err != nil {
			return err
		}
		j.notifyWorkflows(ctx, notifications)
		if enqueued {
			capacity--
		}
	}
	return nil
}
