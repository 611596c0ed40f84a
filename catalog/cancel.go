package catalog

import (
	"context"

	"github.com/larder-cache/larder/model"
)

// CancelRun ends a waiting run or step, or marks a running run for cancellation.
func (s *RunStore) CancelRun(ctx context.Context, id, reason string) (notifications Notifications, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		tx.cancelWaitingSteps(`s.id = $1`, id, reason)
		tx.cancelRun(id, reason, &notifications)
	})
	return notifications, err
}

// CancelLoads cancels the open refresh, validate and move runs of datasets.
func (s *RunStore) CancelLoads(ctx context.Context, datasets []string, reason string) (notifications Notifications, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		for _, dataset := range datasets {
			for _, id := range queryColumn[string](tx, `SELECT id FROM runs WHERE dataset = $1 AND finished_at IS NULL
				AND operation IN ('refresh', 'validate', 'move')`, dataset) {
				tx.cancelRun(id, reason, &notifications)
			}
		}
	})
	return notifications, err
}

// WithdrawJob cancels the job's open steps. A run that another job also requested continues;
// withdrawnIDs lists the job's steps that requested such a run. WithdrawJob is idempotent.
func (s *JobStore) WithdrawJob(ctx context.Context, jobID, reason string) (withdrawnIDs []string, notifications Notifications, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		// Dependents are cancelled with their job, not skipped for a cancelled input.
		tx.exec(`DELETE FROM step_inputs WHERE input IN (SELECT id FROM steps WHERE job_id = $1)`, jobID)
		for _, stepID := range queryColumn[string](tx, `SELECT id FROM steps WHERE job_id = $1 AND state = 'asked' ORDER BY position`, jobID) {
			if runID, isShared := tx.findRunOfStep(stepID); isShared {
				tx.withdrawStep(stepID, runID, &notifications)
			} else {
				tx.cancelRun(runID, reason, &notifications)
			}
		}
		tx.cancelWaitingSteps(`s.job_id = $1`, jobID, reason)
		withdrawnIDs = queryColumn[string](tx, `SELECT id FROM steps WHERE job_id = $1 AND state = 'withdrawn' ORDER BY position`, jobID)
	})
	return withdrawnIDs, notifications, err
}

// WithdrawStep ends one open step and skips its dependents. Its run is cancelled unless another
// step requested it. succeeded reports that the step had succeeded before.
func (s *JobStore) WithdrawStep(ctx context.Context, stepID, reason string) (succeeded bool, notifications Notifications, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		tx.cancelWaitingSteps(`s.id = $1`, stepID, reason)
		state := queryValue[string](tx, `SELECT state FROM steps WHERE id = $1`, stepID)
		if succeeded = state == string(model.Succeeded); state != "asked" {
			return
		}
		runID, isShared := tx.findRunOfStep(stepID)
		if !isShared {
			tx.cancelRun(runID, reason, &notifications)
		}
		tx.withdrawStep(stepID, runID, &notifications)
	})
	return succeeded, notifications, err
}

// findRunOfStep returns the run of an enqueued step, and whether another step waits for it too.
func (tx *transaction) findRunOfStep(stepID string) (runID string, isShared bool) {
	runID = queryValue[string](tx, `SELECT run_id FROM steps WHERE id = $1`, stepID)
	return runID, queryValue[bool](tx, `SELECT true FROM steps WHERE run_id = $1 AND state = 'asked' AND id <> $2 LIMIT 1`, runID, stepID)
}

func (tx *transaction) withdrawStep(stepID, runID string, notifications *Notifications) {
	tx.endSteps("id", stepID, "withdrawn")
	notifications.Signal = append(notifications.Signal, queryColumn[string](tx,
		`UPDATE waiters SET notify_at = $1 WHERE run_id = $2 AND step_id = $3 RETURNING workflow`, tx.now, runID, stepID)...)
}

// cancelWaitingSteps cancels the steps that match where and have not been enqueued.
func (tx *transaction) cancelWaitingSteps(where, arg, reason string) {
	for _, step := range tx.querySteps(where+` AND s.state = 'waiting' ORDER BY s.position`, arg) {
		tx.endWaitingStep(step, model.Cancelled, reason)
	}
}

func (tx *transaction) cancelRun(id, reason string, notifications *Notifications) {
	run, open := firstItem(queryRows(tx, queuedRunFields, `SELECT `+queuedRunColumns+` FROM runs WHERE id = $1 AND finished_at IS NULL`, id))
	switch {
	case !open:
	case run.Started:
		tx.exec(`UPDATE runs SET stopping = $1 WHERE id = $2 AND stopping = ''`, reason, id)
		notifications.Stop = append(notifications.Stop, run)
	default:
		tx.endRun(RunCompletion{RunID: id, Status: model.Cancelled, Error: reason})
		tx.addEndNotifications(id, notifications)
	}
}
