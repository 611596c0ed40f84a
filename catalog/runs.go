package catalog

import (
	"context"
	"database/sql"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/model"
)

// A RunStore stores each cache's queue, the history of runs, and the outbox of events.
type RunStore struct{ *database }

// maxRequestIDs limits Run.RequestIDs so that a run merged from many requests fits in one event.
const maxRequestIDs = 1000

const runColumns = `r.id, r.dataset, r.operation, r.status, r.tier, r.rows_read, r.rows_expected, r.rows_written,
	r.rows_deleted, r.version, r.note, r.error, r.attempt, r.retry_at, r.started_at, r.finished_at`

func runFields(run *model.Run) []any {
	return []any{
		&run.ID, &run.Dataset, &run.Operation, &run.Status, &run.Tier, &run.RowsRead, &run.RowsExpected, &run.RowsWritten,
		&run.RowsDeleted, &run.Version, &run.Note, &run.Error, &run.Attempt,
		timeColumn{&run.RetryAt}, timeColumn{&run.StartedAt}, timeColumn{&run.FinishedAt},
	}
}

// Get returns a run with the ids of the requests that it serves. The id of a step whose run was
// merged into another resolves to that other run.
func (s *RunStore) Get(ctx context.Context, id string) (model.Run, error) {
	tx := s.newAutocommit(ctx)
	run, ok := tx.queryRun(id)
	if !ok {
		run, ok = firstItem(tx.runsOfSteps(`s.id = $1`, id))
	}
	if tx.err == nil && !ok {
		return run, ErrNotFound
	}
	run.RequestIDs = tx.queryRequestIDs(run.ID)
	return run, tx.err
}

func (tx *transaction) queryRun(id string) (model.Run, bool) {
	return firstItem(queryRows(tx, runFields, `SELECT `+runColumns+` FROM runs r WHERE id = $1`, id))
}

func (tx *transaction) queryRequestIDs(runID string) []string {
	return queryColumn[string](tx, `SELECT job_id FROM steps WHERE run_id = $1 AND state <> 'withdrawn' LIMIT $2`, runID, maxRequestIDs)
}

// List returns up to limit runs of dataset, or of all datasets if it is empty, newest first.
func (s *RunStore) List(ctx context.Context, dataset string, limit int) ([]model.Run, error) {
	tx, where := s.newAutocommit(ctx), `dataset = $1`
	if dataset == "" {
		where = `'' = $1`
	}
	runs := queryRows(tx, runFields, `SELECT `+runColumns+` FROM runs r WHERE `+where+` ORDER BY seq DESC LIMIT $2`, dataset, limit)
	for i := range runs {
		runs[i].RequestIDs = tx.queryRequestIDs(runs[i].ID)
	}
	return runs, tx.err
}

// RunningRuns returns the running runs, oldest first.
func (s *RunStore) RunningRuns(ctx context.Context) ([]model.Run, error) {
	tx := s.newAutocommit(ctx)
	runs := queryRows(tx, runFields, `SELECT `+runColumns+` FROM runs r WHERE status = 'running' ORDER BY started_at`)
	return runs, tx.err
}

// OpenLoads returns the running and waiting refreshes and moves, ordered by dataset. It includes
// job steps that have not been enqueued yet.
func (s *RunStore) OpenLoads(ctx context.Context) ([]model.Run, error) {
	tx := s.newAutocommit(ctx)
	// A load only changes from step to run, so reading steps first misses none.
	loads := tx.runsOfSteps(`s.state = 'waiting' AND s.job_id IN (SELECT id FROM job_runs WHERE finished_at IS NULL)`)
	loads = append(loads, queryRows(tx, runFields, `SELECT `+runColumns+` FROM runs r WHERE finished_at IS NULL ORDER BY turn`)...)
	loads = slices.DeleteFunc(loads, func(run model.Run) bool { return run.Operation != model.Refresh && run.Operation != model.Move })
	slices.SortStableFunc(loads, func(a, b model.Run) int { return strings.Compare(a.Dataset, b.Dataset) })
	return slices.CompactFunc(loads, func(a, b model.Run) bool { return a.ID == b.ID }), tx.err
}

// SetProgress records the row counts of a running run.
func (s *RunStore) SetProgress(ctx context.Context, runID string, rowsRead, rowsExpected int64) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		tx.exec(`UPDATE runs SET rows_read = $1, rows_expected = $2 WHERE id = $3 AND status = 'running'`, rowsRead, rowsExpected, runID)
	})
}

// AddProgress adds the rows read by one of a run's workers.
func (s *RunStore) AddProgress(ctx context.Context, runID string, rowsRead int64) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		tx.exec(`UPDATE runs SET rows_read = rows_read + $1 WHERE id = $2 AND status = 'running'`, rowsRead, runID)
	})
}

// RecordAttempt records a run's attempt number, the error of its last attempt and, while it waits,
// its retry time.
func (s *RunStore) RecordAttempt(ctx context.Context, runID string, attempt int, retryAt *time.Time, lastError string) error {
	var at sql.NullInt64
	if retryAt != nil {
		at = sql.NullInt64{Int64: retryAt.UnixMicro(), Valid: true}
	}
	return s.writeHistory(ctx, func(tx *transaction) {
		changed := tx.exec(`UPDATE runs SET attempt = $1, retry_at = $2, error = $3 WHERE id = $4 AND status = 'running'`,
			attempt, at, toErrorColumn(lastError), runID)
		if changed > 0 && lastError != "" {
			tx.saveLastError(runID)
		}
	})
}

func (tx *transaction) saveLastError(runID string) {
	tx.exec(`INSERT INTO last_errors SELECT dataset, operation, error, CAST($1 AS bigint) FROM runs WHERE id = $2 AND error IS NOT NULL
		ON CONFLICT (dataset, operation) DO UPDATE SET error = excluded.error, at = excluded.at`, tx.now, runID)
}

// A Failure is the error of a dataset's last run of one operation.
type Failure struct {
	Dataset   string
	Operation model.Operation
	Error     string
	At        *time.Time
}

// Failures returns the failures that no later run has cleared, oldest first.
func (s *RunStore) Failures(ctx context.Context) ([]Failure, error) {
	tx := s.newAutocommit(ctx)
	fields := func(f *Failure) []any { return []any{&f.Dataset, &f.Operation, &f.Error, timeColumn{&f.At}} }
	failures := queryRows(tx, fields, `SELECT dataset, operation, error, at FROM last_errors ORDER BY at`)
	return failures, tx.err
}
