package catalog

import (
	"cmp"
	"context"
	"time"

	"github.com/larder-cache/larder/model"
)

// A RunClaim is a Run workflow's request for the run of a step.
type RunClaim struct {
	// StepID identifies a step, or a run that no job requested.
	StepID string
	// AsOf is the shared snapshot, if any, that the step reads.
	AsOf string
	// Workflow is the id to signal when a wait is over. Execution becomes the run's owner.
	Workflow, Execution string
	// CanExecute is true for the one workflow that may execute the run with the id StepID.
	CanExecute bool
}

// A ClaimState is the result of a RunClaim.
type ClaimState int

const (
	// Ended means that the run has ended, or that the step no longer waits for it.
	Ended ClaimState = iota
	// Waiting means that the workflow receives a signal when it should repeat its claim.
	Waiting
	// Claimed means that the workflow executes the run, and no request can merge with it any more.
	Claimed
	// Superseded means that an earlier execution of the same workflow has claimed the run.
	Superseded
)

// An AcquiredRun is the state of a step's run.
type AcquiredRun struct {
	State ClaimState
	// Run is set unless State is Ended.
	Run QueuedRun
	// PriorAttempts counts the attempts that a Claimed run made before its workflow was restarted.
	PriorAttempts int
	// WaitingFor is the id of the run that must end first, if State is Waiting.
	WaitingFor string
	// End is set if State is Ended.
	End RunCompletion
}

// Acquire enqueues the step of claim unless it has been, and claims its run if that is first in its
// cache's queue. This check limits a cache to one run at a time. Acquire is idempotent.
func (s *RunStore) Acquire(ctx context.Context, claim RunClaim) (acquired AcquiredRun, notifications Notifications, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		tx.exec(`DELETE FROM waiters WHERE workflow = $1`, claim.Workflow)
		runID, isWithdrawn := tx.enqueueStep(claim)
		isExecutor := claim.CanExecute && runID == claim.StepID
		run, isOpen := firstItem(queryRows(tx, queuedRunFields, `SELECT `+queuedRunColumns+` FROM runs WHERE id = $1 AND finished_at IS NULL`, runID))
		if !isOpen || isWithdrawn && !isExecutor {
			acquired = AcquiredRun{State: Ended, End: tx.readCompletion(runID, isOpen)}
			return
		}
		first, _ := tx.queryFirstQueuedRun(run.Work.Dataset)
		if isExecutor && first.ID == runID {
			acquired = tx.claimRun(run, claim.Execution)
			if run.CancelReason != "" {
				notifications.Stop = []QueuedRun{run}
			}
			return
		}
		tx.exec(`INSERT INTO waiters (workflow, step_id, run_id) VALUES ($1, $2, $3)`, claim.Workflow, claim.StepID, runID)
		acquired = AcquiredRun{State: Waiting, Run: run, WaitingFor: runID}
		if isExecutor {
			acquired.WaitingFor = first.ID
		}
	})
	return acquired, notifications, err
}

// enqueueStep returns the id of the run that the step of claim requested, and whether the step has
// withdrawn that request.
func (tx *transaction) enqueueStep(claim RunClaim) (runID string, isWithdrawn bool) {
	type stepState struct{ jobID, state, runID string }
	stored, _ := firstItem(queryRows(tx, func(s *stepState) []any { return []any{&s.jobID, &s.state, &s.runID} },
		`SELECT job_id, state, coalesce(run_id, '') FROM steps WHERE id = $1`, claim.StepID))
	if stored.state == "waiting" {
		step, _ := firstItem(tx.querySteps(`s.id = $1`, claim.StepID))
		step.Work.AsOf = claim.AsOf
		stored.runID = tx.enqueue(step, &Notifications{})
		tx.exec(`UPDATE steps SET state = 'asked', run_id = $1 WHERE id = $2`, stored.runID, step.ID)
		tx.exec(`UPDATE job_runs SET status = 'running', started_at = $1 WHERE id = $2 AND status = 'queued'`, tx.now, stored.jobID)
	}
	return cmp.Or(stored.runID, claim.StepID), stored.state == "withdrawn"
}

func (tx *transaction) claimRun(run QueuedRun, execution string) AcquiredRun {
	attempts, claimed := firstItem(queryColumn[int](tx, `UPDATE runs SET status = 'running', owner = $1, started_at = coalesce(started_at, $2)
		WHERE id = $3 AND owner IN ('', $1) RETURNING attempt`, execution, tx.now, run.ID))
	if !claimed {
		return AcquiredRun{State: Superseded, Run: run}
	}
	return AcquiredRun{State: Claimed, Run: run, PriorAttempts: attempts}
}

// readCompletion returns how a run ended. One that is open or unknown counts as cancelled.
func (tx *transaction) readCompletion(runID string, isOpen bool) RunCompletion {
	run, exists := tx.queryRun(runID)
	if isOpen || !exists {
		return RunCompletion{RunID: runID, Status: model.Cancelled, Error: "cancelled"}
	}
	end := RunCompletion{RunID: runID, Status: run.Status, Outcome: run.Outcome}
	if run.Error != nil {
		end.Error = *run.Error
	}
	return end
}

// ClaimDueWaiters returns the ids of up to limit workflows that were due a signal by dueBefore and
// have not repeated their claim. Later calls omit those workflows for resendDelay.
func (s *RunStore) ClaimDueWaiters(ctx context.Context, dueBefore time.Time, limit int) (workflowIDs []string, err error) {
	// More signals do not help a workflow that is slow to process them.
	const resendDelay = 15 * time.Second
	err = s.writeHistory(ctx, func(tx *transaction) {
		workflowIDs = queryColumn[string](tx, `UPDATE waiters SET notify_at = $1 WHERE workflow IN (
			SELECT workflow FROM waiters WHERE notify_at <= $2 ORDER BY notify_at LIMIT $3) RETURNING workflow`,
			tx.now+resendDelay.Microseconds(), dueBefore.UnixMicro(), limit)
	})
	return workflowIDs, err
}

// DeleteWaiter removes the record of a waiting workflow that has closed.
func (s *RunStore) DeleteWaiter(ctx context.Context, workflowID string) error {
	return s.writeHistory(ctx, func(tx *transaction) { tx.exec(`DELETE FROM waiters WHERE workflow = $1`, workflowID) })
}
