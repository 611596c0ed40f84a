package scheduler

import (
	"context"
	"errors"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// wakeQueue makes the first run in the dataset's queue start, unless it has. A run that no job
// requested has no workflow until then.
func (j *Jobs) wakeQueue(ctx context.Context, dataset string) error {
	run, ok, err := j.catalog.Runs.FirstQueuedRun(ctx, dataset)
	if err != nil || !ok || run.Started {
		return err
	}
	workflowID := workflows.RunWorkflowID(run.ID)
	_, err = j.temporal.SignalWithStartWorkflow(ctx, workflowID, workflows.SignalWake, nil, client.StartWorkflowOptions{
		ID:                    workflowID,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		TaskQueue:             workflows.TaskQueue,
		WorkflowTaskTimeout:   workflows.TaskTimeout,
		StaticSummary:         workflows.RunTitle(run.Work),
		TypedSearchAttributes: workflows.BuildSearchAttributes(run.Job, run.Work, run.Tier),
	}, workflows.TypeRun, workflows.RunRequest{ID: run.ID, Work: run.Work})
	if _, closed := errors.AsType[*serviceerror.WorkflowExecutionAlreadyStarted](err); closed {
		return nil // The reconciler ends the run.
	}
	return err
}

// acquireRun enqueues the workflow's step, and claims its run if the workflow is to execute it now.
func (j *Jobs) acquireRun(ctx context.Context, req workflows.RunRequest) (workflows.RunState, error) {
	execution := activity.GetInfo(ctx).WorkflowExecution
	acquired, notifications, err := j.catalog.Runs.Acquire(ctx, catalog.RunClaim{
		StepID: req.ID, AsOf: req.Work.AsOf, Workflow: execution.ID, Execution: execution.RunID,
		CanExecute: execution.ID == workflows.RunWorkflowID(req.ID),
	})
	if err != nil {
		return workflows.RunState{}, err
	}
	j.notifyWorkflows(ctx, notifications)
	run := acquired.Run
	switch acquired.State {
	case catalog.Claimed:
		return workflows.RunState{Claimed: &workflows.RunRequest{
			ID: run.ID, Work: run.Work, Retry: run.Retry, PriorAttempts: acquired.PriorAttempts,
			Fleet: j.catalog.Shared(), Trace: string(j.catalog.Runs.RunTrace(ctx, run.ID)),
		}}, nil
	case catalog.Waiting:
		return workflows.RunState{WaitingFor: acquired.WaitingFor}, nil
	case catalog.Superseded:
		end := workflows.RunEnd{ID: run.ID, Status: model.Cancelled, Error: "its workflow was reset", Abrupt: true}
		return workflows.RunState{Ended: &end}, j.endRun(ctx, end)
	}
	end := acquired.End
	return workflows.RunState{Ended: &workflows.RunEnd{ID: end.RunID, Status: end.Status, Result: workflows.RunResult{Outcome: end.Outcome}, Error: end.Error}}, nil
}

// abandonRun records that a Run workflow has stopped before its step ended. If it was the run's
// executor, the run ends for every job; otherwise only the step does. It reports whether the step
// had succeeded before.
func (j *Jobs) abandonRun(ctx context.Context, abandoned workflows.AbandonedRun) (succeeded bool, err error) {
	if abandoned.WorkflowID == workflows.RunWorkflowID(abandoned.End.ID) {
		if err := j.endRun(ctx, abandoned.End); err != nil {
			return false, err
		}
	}
	succeeded, notifications, err := j.catalog.Jobs.WithdrawStep(ctx, abandoned.End.ID, abandoned.End.Error)
	if err == nil {
		j.notifyWorkflows(ctx, notifications)
	}
	return succeeded, err
}

// endRun is idempotent: only its first call has an effect.
func (j *Jobs) endRun(ctx context.Context, ended workflows.RunEnd) error {
	end := catalog.RunCompletion{RunID: ended.ID, Status: ended.Status, Outcome: ended.Result.Outcome, Error: ended.Error, Fence: ended.Abrupt}
	if ended.Abrupt || ended.Result.MaintenanceDue {
		run, err := j.catalog.Runs.Get(ctx, ended.ID)
		if err != nil {
			return err
		}
		// A maintain run follows another only if that one was terminated; otherwise they could loop
		// forever.
		if run.StartedAt != nil && (run.Operation != model.Maintain || ended.Status == model.Cancelled) {
			maintenance, err := j.newMaintenanceRun(ctx, run.Dataset)
			if err != nil {
				return err
			}
			end.Maintenance = &maintenance
		}
	}
	notifications, err := j.closeRun(ctx, end)
	if err == nil {
		j.notifyWorkflows(ctx, notifications)
	}
	return err
}

func (j *Jobs) newMaintenanceRun(ctx context.Context, dataset string) (catalog.QueuedRun, error) {
	return j.newStoredRun(ctx, model.Work{Dataset: dataset, Operation: model.Maintain})
}
