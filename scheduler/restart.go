package scheduler

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/workflowservice/v1"

	"github.com/larder-cache/larder/workflows"
)

// RestartWorkflows restarts the open Job and Run workflows if a migration of the catalog requires
// it. They then resume from the catalog under this version's code. Call it before polling for
// workflow tasks; if several processes do, one restarts the workflows and the others wait.
func (j *Jobs) RestartWorkflows(ctx context.Context, namespace string) error {
	if needed, err := j.catalog.Jobs.NeedsWorkflowRestart(ctx); err != nil || !needed {
		return err
	}
	ctx, unlock, err := j.catalog.Leases.Lock(ctx, "workflow restart")
	if err != nil {
		return err
	}
	defer unlock()
	if needed, err := j.catalog.Jobs.NeedsWorkflowRestart(ctx); err != nil || !needed {
		return err
	}
	workflowIDs, err := j.listOpenWorkflows(ctx)
	if err != nil {
		return fmt.Errorf("list the workflows to restart after the upgrade: %w", err)
	}
	for _, workflowID := range workflowIDs {
		if err := ignoreNotFound(j.restartWorkflow(ctx, namespace, workflowID)); err != nil {
			return fmt.Errorf("restart workflow %s after the upgrade: %w", workflowID, err)
		}
	}
	return j.catalog.Jobs.CompleteWorkflowRestart(ctx)
}

// listOpenWorkflows combines two lists. Temporal's may lag, and the catalog's lacks a workflow that
// has recorded its end but not completed.
func (j *Jobs) listOpenWorkflows(ctx context.Context) ([]string, error) {
	workflowIDs := map[string]bool{}
	request := &workflowservice.ListWorkflowExecutionsRequest{
		Query: fmt.Sprintf(`WorkflowType IN (%q, %q) AND ExecutionStatus = "Running"`, workflows.TypeJob, workflows.TypeRun),
	}
	for more := true; more; more = len(request.NextPageToken) > 0 {
		page, err := j.temporal.ListWorkflow(ctx, request)
		if err != nil {
			return nil, err
		}
		for _, info := range page.Executions {
			workflowIDs[info.Execution.WorkflowId] = true
		}
		request.NextPageToken = page.NextPageToken
	}
	anyTime := time.Now().AddDate(1, 0, 0)
	jobs, err := j.catalog.Jobs.OpenJobs(ctx, anyTime, "", math.MaxInt32)
	if err != nil {
		return nil, err
	}
	for _, job := range jobs {
		workflowIDs[job.Workflow] = true
	}
	runs, err := j.catalog.Runs.ListOpenRuns(ctx, anyTime, "", math.MaxInt32)
	for _, run := range runs {
		workflowIDs[workflows.RunWorkflowID(run.ID)] = true
	}
	return slices.Sorted(maps.Keys(workflowIDs)), err
}

// restartWorkflow resets a running workflow to its first task. Unlike a termination and a new
// start, a reset leaves a pipeline waiting for the job that it started.
func (j *Jobs) restartWorkflow(ctx context.Context, namespace, workflowID string) error {
	description, err := j.temporal.DescribeWorkflowExecution(ctx, workflowID, "")
	if err != nil || description.WorkflowExecutionInfo.Status != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return err
	}
	id, isOwn := workflows.ParseWorkflowID(workflowID)
	if !isOwn {
		return nil
	}
	// A reset discards a request to cancel, so the catalog must have it first.
	if description.WorkflowExtendedInfo.GetCancelRequested() {
		if workflowID == workflows.JobWorkflowID(id) {
			_, _, err = j.catalog.Jobs.WithdrawJob(ctx, id, "cancelled")
		} else {
			_, err = j.catalog.Runs.CancelRun(ctx, id, "cancelled")
		}
		if err != nil {
			return err
		}
	}
	runID := description.WorkflowExecutionInfo.Execution.RunId
	for events := j.temporal.GetWorkflowHistory(ctx, workflowID, runID, false, enums.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return err
		}
		if event.EventType == enums.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			_, err := j.temporal.ResetWorkflowExecution(ctx, &workflowservice.ResetWorkflowExecutionRequest{
				Namespace:                 namespace,
				WorkflowExecution:         &common.WorkflowExecution{WorkflowId: workflowID, RunId: runID},
				WorkflowTaskFinishEventId: event.EventId,
				Reason:                    "larder was upgraded",
				// The signals name snapshots that were closed with the old processes.
				ResetReapplyExcludeTypes: []enums.ResetReapplyExcludeType{enums.RESET_REAPPLY_EXCLUDE_TYPE_SIGNAL},
			})
			return err
		}
	}
	return nil // No task has completed, so there is nothing to replay.
}
