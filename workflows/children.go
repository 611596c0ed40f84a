package workflows

import (
	"slices"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
)

// children starts the Run workflows of a job's steps, and joins them.
//
// A run may be shared with another job, so it never ends because its parent does: the catalog
// decides which runs a cancelled job stops. That also lets the job continue as new while they run.
type children struct {
	// ctx is not cancelled with the job.
	ctx     workflow.Context
	jobName string
	// asOf maps a dataset to the shared snapshot that its refresh reads.
	asOf    map[string]string
	running []child
}

type child struct {
	step       Step
	workflowID string
	future     workflow.Future
}

func newChildren(ctx workflow.Context, jobName string) *children {
	ctx, _ = workflow.NewDisconnectedContext(ctx)
	return &children{ctx: ctx, jobName: jobName}
}

// start starts the workflow of step. If an earlier execution of the job has done so, the child has
// another id, and only waits for the result.
func (c *children) start(step Step) {
	workflowID := RunWorkflowID(step.ID)
	if step.Enqueued {
		workflowID = "wait/" + step.ID + "/" + workflow.GetInfo(c.ctx).WorkflowExecution.RunID
	}
	work := model.Work{Operation: step.Operation, Dataset: step.Dataset}
	if step.Operation == model.Refresh {
		work.AsOf = c.asOf[step.Dataset]
	}
	ctx := workflow.WithChildOptions(c.ctx, workflow.ChildWorkflowOptions{
		WorkflowID:            workflowID,
		WorkflowIDReusePolicy: enums.WORKFLOW_ID_REUSE_POLICY_REJECT_DUPLICATE,
		WorkflowTaskTimeout:   TaskTimeout,
		ParentClosePolicy:     enums.PARENT_CLOSE_POLICY_ABANDON,
		StaticSummary:         RunTitle(work),
		TypedSearchAttributes: BuildSearchAttributes(c.jobName, work, step.Tier),
	})
	c.running = append(c.running, child{step, workflowID, workflow.ExecuteChildWorkflow(ctx, TypeRun, RunRequest{ID: step.ID, Work: work})})
}

// awaitAny waits until a step has ended in the catalog, or ctx is cancelled.
func (c *children) awaitAny(ctx workflow.Context) (step Step, succeeded bool, err error) {
	for {
		index := -1
		if err := workflow.Await(ctx, func() bool {
			index = slices.IndexFunc(c.running, func(running child) bool { return running.future.IsReady() })
			return index >= 0
		}); err != nil {
			return step, false, err
		}
		closed := c.running[index]
		c.running = slices.Delete(c.running, index, index+1)

		runErr := closed.future.Get(c.ctx, nil)
		if temporal.IsWorkflowExecutionAlreadyStartedError(runErr) && !closed.step.Enqueued {
			// The previous execution started it just before it continued as new.
			closed.step.Enqueued = true
			c.start(closed.step)
			continue
		}
		if end := NewRunEnd(closed.step.ID, RunResult{}, runErr); end.Abrupt {
			succeeded, err = executeLocalActivity[bool](c.ctx, ActivityAbandonRun, AbandonedRun{closed.workflowID, end})
			return closed.step, succeeded, err
		}
		return closed.step, runErr == nil, nil
	}
}

// detach stops waiting for the steps with the given ids.
func (c *children) detach(stepIDs []string) {
	c.running = slices.DeleteFunc(c.running, func(running child) bool { return slices.Contains(stepIDs, running.step.ID) })
}
