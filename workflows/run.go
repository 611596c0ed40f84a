package workflows

import (
	"cmp"
	"fmt"

	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/model"
)

// SignalWake makes a waiting Run check its state in the catalog again.
const SignalWake = "wake"

// A RunState is the state of the run that a Run workflow requested. One of its fields is set.
type RunState struct {
	// Claimed is the run, which this workflow now executes.
	Claimed *RunRequest `json:"claimed,omitempty"`
	// WaitingFor is the id of the run that is first in the cache's queue, or of the run that the
	// request merged with.
	WaitingFor string `json:"waiting_for,omitempty"`
	// Ended is the result of a run that this workflow did not execute.
	Ended *RunEnd `json:"ended,omitempty"`
}

// An AbandonedRun is a Run workflow that stopped without recording the end of its step.
type AbandonedRun struct {
	WorkflowID string `json:"workflow_id"`
	End        RunEnd `json:"end"`
}

// Run performs one operation on one cache, once it is first in that cache's queue. If its request
// merges with one that is already waiting there, it returns the result of that run instead.
func Run(ctx workflow.Context, req RunRequest) (RunResult, error) {
	wakes := workflow.GetSignalChannel(ctx, SignalWake)
	defer drainSignals(wakes)
	for {
		state, err := executeLocalActivity[RunState](ctx, ActivityAcquireRun, req)
		switch {
		case err != nil:
			return RunResult{}, err
		case state.Claimed != nil:
			return executeRun(ctx, *state.Claimed)
		case state.Ended != nil:
			return state.Ended.Result, state.Ended.toError()
		}
		workflow.SetCurrentDetails(ctx, fmt.Sprintf("Waiting for `%s`.", RunWorkflowID(state.WaitingFor)))
		if cancelled := workflow.Await(ctx, func() bool { return wakes.Len() > 0 }); cancelled != nil {
			abandoned := AbandonedRun{workflow.GetInfo(ctx).WorkflowExecution.ID, NewRunEnd(req.ID, RunResult{}, cancelled)}
			if succeeded, err := executeLocalActivity[bool](ctx, ActivityAbandonRun, abandoned); err != nil || !succeeded {
				return RunResult{}, cmp.Or(err, cancelled)
			}
		}
		drainSignals(wakes)
	}
}

func executeRun(ctx workflow.Context, req RunRequest) (RunResult, error) {
	result, err := runWithRetries(ctx, req)
	end := NewRunEnd(req.ID, result, err)
	if _, err := executeLocalActivity[struct{}](ctx, ActivityEndRun, end); err != nil {
		return RunResult{}, err
	}
	workflow.SetCurrentDetails(ctx, fmt.Sprintf("%s: %d rows read, %d written, %d deleted.", end.Status, result.RowsRead, result.RowsWritten, result.RowsDeleted))
	return result, err
}

// RunTitle names a run by its operation and dataset.
func RunTitle(work model.Work) string { return Truncate(string(work.Operation) + " " + work.Dataset) }

// A RunEnd describes how a run's workflow ended.
type RunEnd struct {
	ID     string       `json:"id"`
	Status model.Status `json:"status"`
	Result RunResult    `json:"result,omitzero"`
	Error  string       `json:"error,omitempty"`
	// Abrupt means that the run could not clean up, and may still be reading.
	Abrupt bool `json:"abrupt,omitempty"`
}

// NewRunEnd builds a RunEnd from the result and error of a run's workflow.
func NewRunEnd(id string, result RunResult, err error) RunEnd {
	switch {
	case err == nil:
		return RunEnd{ID: id, Status: model.Succeeded, Result: result}
	case temporal.IsCanceledError(err):
		return RunEnd{ID: id, Status: model.Cancelled, Error: ErrorMessage(err)}
	case temporal.IsTerminatedError(err):
		return RunEnd{ID: id, Status: model.Cancelled, Error: ErrorMessage(err), Abrupt: true}
	}
	return RunEnd{ID: id, Status: model.Failed, Error: ErrorMessage(err), Abrupt: !temporal.IsApplicationError(err)}
}

// toError returns the error with which a workflow that waited for the run ends.
func (e RunEnd) toError() error {
	switch e.Status {
	case model.Succeeded:
		return nil
	case model.Failed:
		return temporal.NewNonRetryableApplicationError(e.Error, ErrorPermanent, nil)
	}
	return temporal.NewCanceledError(e.Error)
}
