package catalog

import (
	"context"
	"time"

	"github.com/larder-cache/larder/model"
)

// A QueuedRun is an entry in a cache's run queue.
type QueuedRun struct {
	ID    string
	Job   string // the named job that first requested it
	Tier  model.Tier
	Work  model.Work
	Retry model.Retry
	// Started reports that a workflow has claimed the run.
	Started bool
	// CancelReason is set once cancellation of the run has been requested.
	CancelReason string
}

const queuedRunColumns = `id, job, tier, work, retry, status = 'running', stopping`

func queuedRunFields(run *QueuedRun) []any {
	return []any{&run.ID, &run.Job, &run.Tier, jsonColumn{&run.Work}, jsonColumn{&run.Retry}, &run.Started, &run.CancelReason}
}

// Notifications lists the workflow calls that are required after a change to the history.
type Notifications struct {
	Wake   []string    // the datasets whose queues may have a run to start
	Stop   []QueuedRun // the running runs to cancel
	Signal []string    // the ids of the waiting workflows whose run or step has ended
}

// enqueue returns the id of the waiting run that will do run.Work: an existing run with equal work,
// or else a new one at the end of the queue.
func (tx *transaction) enqueue(run QueuedRun, notifications *Notifications) string {
	dataset := run.Work.Dataset
	// Merging across a drop or a move would reorder the work relative to it.
	equalRunID, ok := firstItem(queryColumn[string](tx, `
		SELECT id FROM runs r WHERE work = $1 AND status = 'queued' AND NOT EXISTS (
			SELECT 1 FROM runs later WHERE later.dataset = $2 AND later.finished_at IS NULL AND later.turn > r.turn
			AND (later.operation IN ('drop', 'move') OR r.operation IN ('drop', 'move')))
		ORDER BY turn DESC LIMIT 1`, tx.encodeJSON(run.Work), dataset))
	if ok {
		return equalRunID
	}
	lastSequence, hasOpenRun := firstItem(queryColumn[int64](tx, `SELECT turn FROM runs WHERE dataset = $1 AND finished_at IS NULL ORDER BY turn DESC LIMIT 1`, dataset))
	tx.insertRun(run, lastSequence+1)
	if !hasOpenRun {
		notifications.Wake = append(notifications.Wake, dataset)
	}
	return run.ID
}

func (tx *transaction) insertRun(run QueuedRun, sequence int64) {
	tx.exec(`INSERT INTO runs (id, dataset, operation, job, work, retry, status, turn, tier, created_at)
		VALUES ($1, $2, $3, $4, $5, $6, 'queued', $7, $8, $9)`,
		run.ID, run.Work.Dataset, run.Work.Operation, run.Job, tx.encodeJSON(run.Work), tx.encodeJSON(run.Retry), sequence, run.Tier, tx.now)
}

// EnqueueMaintenance enqueues a maintain run that belongs to no job, unless one was created for the
// cache since unlessSince.
func (s *RunStore) EnqueueMaintenance(ctx context.Context, run QueuedRun, unlessSince time.Time) (enqueued bool, notifications Notifications, err error) {
	err = s.writeHistory(ctx, func(tx *transaction) {
		latest := queryValue[int64](tx, `SELECT created_at FROM runs WHERE dataset = $1 AND operation = 'maintain' ORDER BY seq DESC LIMIT 1`, run.Work.Dataset)
		if enqueued = latest < unlessSince.UnixMicro(); enqueued {
			tx.enqueue(run, &notifications)
		}
	})
	return enqueued, notifications, err
}

// FirstQueuedRun returns the dataset's running run, or else the next one in its queue.
func (s *RunStore) FirstQueuedRun(ctx context.Context, dataset string) (run QueuedRun, ok bool, err error) {
	tx := s.newAutocommit(ctx)
	run, ok = tx.queryFirstQueuedRun(dataset)
	return run, ok, tx.err
}

func (tx *transaction) queryFirstQueuedRun(dataset string) (QueuedRun, bool) {
	return firstItem(queryRows(tx, queuedRunFields, `SELECT `+queuedRunColumns+` FROM runs WHERE dataset = $1 AND finished_at IS NULL ORDER BY turn LIMIT 1`, dataset))
}

// A RunCompletion describes how a run ended.
type RunCompletion struct {
	RunID   string
	Status  model.Status
	Outcome model.Outcome
	Error   string
	// Maintenance is a maintain run to enqueue. If Fence is set, it goes to the front of the queue.
	Maintenance *QueuedRun
	Fence       bool
}

// EndRun records the end of a run and completes the job steps that wait for it. A repeated call
// changes nothing and returns the notifications that are still pending.
func (s *RunStore) EndRun(ctx context.Context, end RunCompletion) (Notifications, error) {
	var notifications Notifications
	err := s.writeHistory(ctx, func(tx *transaction) {
		if tx.endRun(end) && end.Maintenance != nil {
			id := tx.enqueue(*end.Maintenance, &Notifications{})
			if end.Fence {
				tx.exec(`UPDATE runs SET turn = (SELECT min(turn) - 1 FROM runs WHERE dataset = $1 AND finished_at IS NULL) WHERE id = $2`,
					end.Maintenance.Work.Dataset, id)
			}
		}
		tx.addEndNotifications(end.RunID, &notifications)
	})
	return notifications, err
}

// endRun reports whether the run was still open.
func (tx *transaction) endRun(end RunCompletion) bool {
	o := end.Outcome
	updatedRows := tx.exec(`
		UPDATE runs SET status = $1, finished_at = $2, retry_at = NULL, tier = coalesce(nullif($3, ''), tier),
			error = CASE WHEN $1 = 'cancelled' AND stopping <> '' THEN stopping ELSE $4 END,
			rows_read = CASE WHEN $1 = 'succeeded' THEN $5 ELSE rows_read END, rows_expected = 0,
			rows_written = $6, rows_deleted = $7, version = $8, note = $9
		WHERE id = $10 AND finished_at IS NULL`,
		end.Status, tx.now, o.Tier, toErrorColumn(end.Error), o.RowsRead, o.RowsWritten, o.RowsDeleted, o.Version, o.Note, end.RunID)
	if updatedRows == 0 {
		return false
	}
	switch end.Status {
	case model.Failed:
		tx.saveLastError(end.RunID)
	case model.Succeeded:
		// A refresh also moves its cache to the configured placement, and a full refresh leaves
		// nothing for a validate to repair.
		work, _ := firstItem(queryRows(tx, func(w *model.Work) []any { return []any{jsonColumn{w}} }, `SELECT work FROM runs WHERE id = $1`, end.RunID))
		tx.exec(`DELETE FROM last_errors WHERE dataset = $1
			AND ($2 IN (operation, 'drop') OR $2 = 'refresh' AND (operation = 'move' OR operation = 'validate' AND $3))`,
			work.Dataset, work.Operation, work.Full)
	}
	tx.addToOutbox(model.RunEvent, end.RunID)
	tx.endSteps("run_id", end.RunID, string(end.Status))
	tx.exec(`UPDATE waiters SET notify_at = $1 WHERE run_id = $2`, tx.now, end.RunID)
	return true
}

// maxSignals limits the waiters that one change notifies. ClaimDueWaiters returns the rest.
const maxSignals = 100

// addEndNotifications adds the waiters of the ended run runID, and its dataset if that has other
// open runs.
func (tx *transaction) addEndNotifications(runID string, notifications *Notifications) {
	notifications.Wake = append(notifications.Wake, queryColumn[string](tx,
		`SELECT dataset FROM runs WHERE finished_at IS NULL AND dataset = (SELECT dataset FROM runs WHERE id = $1) LIMIT 1`, runID)...)
	notifications.Signal = append(notifications.Signal, queryColumn[string](tx,
		`SELECT workflow FROM waiters WHERE run_id = $1 LIMIT $2`, runID, maxSignals)...)
}

// ListOpenRuns returns up to limit queued or running runs that were created by createdBefore,
// ordered by id, starting after afterID.
func (s *RunStore) ListOpenRuns(ctx context.Context, createdBefore time.Time, afterID string, limit int) ([]QueuedRun, error) {
	tx := s.newAutocommit(ctx)
	runs := queryRows(tx, queuedRunFields, `SELECT `+queuedRunColumns+` FROM runs `+s.indexedBy("runs_in_turn")+`
		WHERE finished_at IS NULL AND id > $1 AND created_at <= $2 ORDER BY id LIMIT $3`, afterID, createdBefore.UnixMicro(), limit)
	return runs, tx.err
}

// ListBackgroundWork returns the ids of open follow-up work that larder started itself: maintain
// runs, runs being cancelled, and jobs with the given origin.
func (s *RunStore) ListBackgroundWork(ctx context.Context, origin string) ([]string, error) {
	tx := s.newAutocommit(ctx)
	ids := queryColumn[string](tx, `
		SELECT id FROM runs `+s.indexedBy("runs_in_turn")+` WHERE finished_at IS NULL AND (operation = 'maintain' OR stopping <> '')
		UNION ALL SELECT id FROM job_runs WHERE finished_at IS NULL AND origin = $1`, origin)
	return ids, tx.err
}
