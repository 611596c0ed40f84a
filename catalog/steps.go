package catalog

import (
	"context"
	"fmt"
	"slices"

	"github.com/larder-cache/larder/model"
)

// A Step is a run that a job will request. The run gets the step's id, unless it merges with a run
// that is already waiting.
type Step struct {
	QueuedRun
	// Inputs are the positions of the steps that must succeed first. Each is lower than the step's.
	Inputs []int
}

// An OpenStep is a step that has not ended. Its Inputs are those that have not ended either.
type OpenStep struct {
	Step
	Position int
	// Enqueued reports that the step's run is in its cache's queue.
	Enqueued bool
}

func (tx *transaction) insertSteps(jobID string, steps []Step) {
	for position, step := range steps {
		tx.exec(`INSERT INTO steps (id, job_id, position, dataset, tier, work, retry, state) VALUES ($1, $2, $3, $4, $5, $6, $7, 'waiting')`,
			step.ID, jobID, position, step.Work.Dataset, step.Tier, tx.encodeJSON(step.Work), tx.encodeJSON(step.Retry))
		for _, input := range step.Inputs {
			tx.exec(`INSERT INTO step_inputs VALUES ($1, $2)`, steps[input].ID, step.ID)
		}
	}
}

func (tx *transaction) querySteps(where string, args ...any) []QueuedRun {
	return queryRows(tx, queuedRunFields, `SELECT s.id, j.job, s.tier, s.work, s.retry, false, ''
		FROM steps s JOIN job_runs j ON j.id = s.job_id WHERE `+where, args...)
}

// OpenSteps returns a page of a job's open steps in the order of their positions: up to maxSteps
// from position on, and fewer if they have more than maxInputs inputs together. next is the
// position of the following page, or 0 after the last. The page at position 0 also has every
// enqueued step, since those occupy the job's pool.
func (s *JobStore) OpenSteps(ctx context.Context, jobID string, position, maxSteps, maxInputs int) (page []OpenStep, next int, err error) {
	tx := s.newAutocommit(ctx)
	fields := func(step *OpenStep) []any {
		return []any{&step.ID, &step.Tier, jsonColumn{&step.Work}, &step.Position, &step.Enqueued}
	}
	const selectSteps = `SELECT id, tier, work, position, state = 'asked' FROM steps WHERE job_id = $1 AND position >= $2 AND `
	page = queryRows(tx, fields, selectSteps+`state IN ('waiting', 'asked') ORDER BY position LIMIT $3`, jobID, position, maxSteps+1)
	inputCount := 0
	for i := range page {
		if i == maxSteps || inputCount > maxInputs {
			page, next = page[:i], page[i].Position
			break
		}
		page[i].Inputs = queryColumn[int](tx, `SELECT s.position FROM step_inputs i JOIN steps s ON s.id = i.input
			WHERE i.step = $1 AND s.state IN ('waiting', 'asked')`, page[i].ID)
		inputCount += len(page[i].Inputs)
	}
	if position == 0 && next > 0 {
		page = slices.Concat(page, queryRows(tx, fields, selectSteps+`state = 'asked' ORDER BY position`, jobID, next))
	}
	return page, next, tx.err
}

// UnfinishedSteps returns the steps of a job that did not succeed, in their order.
func (s *JobStore) UnfinishedSteps(ctx context.Context, jobID string) ([]QueuedRun, error) {
	tx := s.newAutocommit(ctx)
	steps := tx.querySteps(`s.job_id = $1 AND s.state <> 'succeeded' ORDER BY s.position`, jobID)
	return steps, tx.err
}

// RunSteps returns a run as the one step of a job that would repeat it.
func (s *JobStore) RunSteps(ctx context.Context, runID string) ([]QueuedRun, error) {
	tx := s.newAutocommit(ctx)
	steps := queryRows(tx, queuedRunFields, `SELECT id, '', tier, work, retry, false, '' FROM runs WHERE id = $1`, runID)
	return steps, tx.err
}

// UnstartedDatasets returns the datasets whose steps in open jobs have not started. A non-empty
// origin restricts it to jobs with that origin.
func (s *JobStore) UnstartedDatasets(ctx context.Context, origin string) ([]string, error) {
	tx := s.newAutocommit(ctx)
	datasets := queryColumn[string](tx, `
		SELECT s.dataset FROM job_runs j `+s.indexedBy("job_runs_open")+` JOIN steps s ON s.job_id = j.id LEFT JOIN runs r ON r.id = s.run_id
		WHERE j.finished_at IS NULL AND $1 IN ('', j.origin) AND s.state IN ('waiting', 'asked') AND r.started_at IS NULL`, origin)
	return datasets, tx.err
}

// endWaitingStep ends a step that was never enqueued, recording it as a run that never started.
func (tx *transaction) endWaitingStep(step QueuedRun, status model.Status, reason string) {
	if tx.exec(`UPDATE steps SET state = 'asked', run_id = id WHERE id = $1 AND state = 'waiting'`, step.ID) > 0 {
		tx.insertRun(step, 0)
		tx.endRun(RunCompletion{RunID: step.ID, Status: status, Error: reason})
	}
}

// endSteps sets the state of the enqueued steps whose column, id or run_id, equals value. Unless
// state is succeeded, it skips their dependents.
func (tx *transaction) endSteps(column, value, state string) {
	where := column + ` = $1 AND state = 'asked'`
	if state != string(model.Succeeded) {
		dependents := tx.querySteps(`s.id IN (SELECT step FROM step_inputs WHERE input IN (SELECT id FROM steps WHERE `+where+`)) ORDER BY s.position`, value)
		if len(dependents) > 0 {
			input, _ := firstItem(tx.querySteps(`s.`+where+` LIMIT 1`, value))
			for _, step := range dependents {
				tx.endWaitingStep(step, model.Skipped, fmt.Sprintf("skipped because %s %s did not succeed", input.Work.Operation, input.Work.Dataset))
			}
		}
	}
	tx.notifyIDs = append(tx.notifyIDs, queryColumn[string](tx, `UPDATE steps SET state = $2 WHERE `+where+` RETURNING id`, value, state)...)
}

// runsOfSteps returns the matching steps as runs, from their job's point of view.
func (tx *transaction) runsOfSteps(where string, args ...any) []model.Run {
	fields := func(run *model.Run) []any {
		destinations := runFields(run)
		destinations[2] = jsonColumn{&struct{ Operation *model.Operation }{&run.Operation}}
		return destinations
	}
	return queryRows(tx, fields, `
		SELECT coalesce(r.id, s.id), s.dataset, s.work,
			CASE s.state WHEN 'withdrawn' THEN 'cancelled' ELSE coalesce(r.status, 'queued') END,
			coalesce(r.tier, s.tier), coalesce(r.rows_read, 0), coalesce(r.rows_expected, 0), coalesce(r.rows_written, 0),
			coalesce(r.rows_deleted, 0), coalesce(r.version, 0), coalesce(r.note, ''),
			CASE s.state WHEN 'withdrawn' THEN 'this job withdrew from the run, which continues for another request' ELSE r.error END,
			coalesce(r.attempt, 0), r.retry_at, r.started_at, r.finished_at
		FROM steps s LEFT JOIN runs r ON r.id = s.run_id AND s.state <> 'withdrawn' WHERE `+where, args...)
}
