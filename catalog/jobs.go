package catalog

import (
	"context"
	"fmt"
	"time"

	"github.com/larder-cache/larder/model"
)

// A JobStore stores jobs with their steps, and which schedules are paused.
type JobStore struct{ *database }

// A Job is the record of one execution of a job, without its steps.
type Job struct {
	ID             string
	Name           string // empty unless it is a named job
	Workflow       string // the id of its workflow
	Origin         string // the schedule or rule that started it; empty for a request
	Caller         Caller // AddJob takes it from its context
	Request        string // the request's digest, which distinguishes a repeated request from a reused id
	Pool           int
	Timeout        time.Duration
	SharedSnapshot bool // its refreshes share a snapshot
	Notes          []string

	Status model.Status
	// Error, if set when the job is added, makes it fail once its steps are done.
	Error                            string
	CreatedAt, StartedAt, FinishedAt *time.Time
}

// OriginRejected is the origin of a job that records a rejected request. Its id remains available
// for the corrected request.
const OriginRejected = "refused"

const jobColumns = `id, job, workflow, origin, request, pool, timeout, shared, notes, status, coalesce(error, ''), created_at, started_at, finished_at, door, user_name`

func jobFields(j *Job) []any {
	return []any{
		&j.ID, &j.Name, &j.Workflow, &j.Origin, &j.Request, &j.Pool, &j.Timeout, &j.SharedSnapshot, jsonColumn{&j.Notes}, &j.Status, &j.Error,
		timeColumn{&j.CreatedAt}, timeColumn{&j.StartedAt}, timeColumn{&j.FinishedAt}, &j.Caller.Frontend, &j.Caller.User,
	}
}

func (tx *transaction) queryJobs(where string, args ...any) []Job {
	return queryRows(tx, jobFields, `SELECT `+jobColumns+` FROM job_runs WHERE `+where, args...)
}

func (s *JobStore) queryJob(ctx context.Context, where string, args ...any) (Job, error) {
	tx := s.newAutocommit(ctx)
	job, ok := firstItem(tx.queryJobs(where+` LIMIT 1`, args...))
	if tx.err == nil && !ok {
		return job, ErrNotFound
	}
	return job, tx.err
}

// Add inserts job with its steps, unless job.ID exists. It returns the stored job with that id.
func (s *JobStore) Add(ctx context.Context, job Job, steps []Step) (stored Job, err error) {
	caller := CallerOf(ctx)
	err = s.writeHistory(ctx, func(tx *transaction) {
		created := tx.now
		if job.CreatedAt != nil {
			created = max(created, job.CreatedAt.UnixMicro())
		}
		if job.Origin != OriginRejected {
			tx.exec(`DELETE FROM job_runs WHERE id = $1 AND origin = $2`, job.ID, OriginRejected)
		}
		added := tx.exec(`INSERT INTO job_runs (id, job, workflow, origin, request, pool, timeout, shared, notes, status, error, created_at, door, user_name)
			VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, 'queued', $10, $11, $12, $13) ON CONFLICT DO NOTHING`,
			job.ID, job.Name, job.Workflow, job.Origin, job.Request, job.Pool, int64(job.Timeout), job.SharedSnapshot, tx.encodeJSON(job.Notes),
			toErrorColumn(job.Error), created, string(caller.Frontend), caller.User)
		if added > 0 {
			tx.insertSteps(job.ID, steps)
		}
		if added > 0 && len(steps) == 0 {
			tx.endJob(job.ID, "", "")
		}
		stored, _ = firstItem(tx.queryJobs(`id = $1`, job.ID))
	})
	return stored, err
}

// Get returns the job with the given id, or ErrNotFound.
func (s *JobStore) Get(ctx context.Context, id string) (Job, error) {
	return s.queryJob(ctx, `id = $1`, id)
}

// LatestJob returns the newest execution of a named job, or ErrNotFound.
func (s *JobStore) LatestJob(ctx context.Context, name string) (Job, error) {
	return s.queryJob(ctx, `job = $1 ORDER BY created_at DESC`, name)
}

// LatestSuccess returns the latest successful execution of a named job, or ErrNotFound.
func (s *JobStore) LatestSuccess(ctx context.Context, name string) (Job, error) {
	return s.queryJob(ctx, `job = $1 AND status = 'succeeded' ORDER BY finished_at DESC`, name)
}

// LatestJobByOrigin returns the newest job with the given origin and name, or ErrNotFound.
func (s *JobStore) LatestJobByOrigin(ctx context.Context, origin, name string) (Job, error) {
	// The concatenation stops the planner from using the index on job: most jobs have no name.
	return s.queryJob(ctx, `origin = $1 AND job || '' = $2 ORDER BY created_at DESC`, origin, name)
}

// OpenJobs returns up to limit unfinished jobs created by createdBefore, ordered by id, starting
// after afterID.
func (s *JobStore) OpenJobs(ctx context.Context, createdBefore time.Time, afterID string, limit int) ([]Job, error) {
	tx := s.newAutocommit(ctx)
	jobs := queryRows(tx, jobFields, `SELECT `+jobColumns+` FROM job_runs `+s.indexedBy("job_runs_open")+`
		WHERE finished_at IS NULL AND id > $1 AND created_at <= $2 ORDER BY id LIMIT $3`, afterID, createdBefore.UnixMicro(), limit)
	return jobs, tx.err
}

// EndJob records the end of a job. If status is empty, it is derived from the job's runs. EndJob is
// idempotent.
func (s *JobStore) EndJob(ctx context.Context, id string, status model.Status, message string) error {
	return s.writeHistory(ctx, func(tx *transaction) { tx.endJob(id, status, message) })
}

func (tx *transaction) endJob(id string, status model.Status, message string) {
	if status == "" {
		status, message = tx.deriveJobStatus(id)
	}
	updatedRows := tx.exec(`UPDATE job_runs SET status = $1, error = $2, started_at = coalesce(started_at, $3), finished_at = $3
		WHERE id = $4 AND finished_at IS NULL`, status, toErrorColumn(message), tx.now, id)
	if updatedRows > 0 {
		tx.addToOutbox(model.JobEvent, id)
	}
}

func (tx *transaction) deriveJobStatus(jobID string) (model.Status, string) {
	for _, status := range []model.Status{model.Failed, model.Cancelled} {
		runs := tx.runsOfSteps(`s.job_id = $1 AND replace(s.state, 'withdrawn', 'cancelled') = $2 ORDER BY s.position`, jobID, status)
		if len(runs) == 0 {
			continue
		}
		message := string(status)
		if runs[0].Error != nil {
			message = *runs[0].Error
		}
		if len(runs) > 1 {
			message += fmt.Sprintf(" (and %d more %s)", len(runs)-1, status)
		}
		return status, message
	}
	if message := queryValue[string](tx, `SELECT coalesce(error, '') FROM job_runs WHERE id = $1`, jobID); message != "" {
		return model.Failed, message
	}
	return model.Succeeded, ""
}

// JobRun returns a job with all its runs, or ErrNotFound.
func (s *JobStore) JobRun(ctx context.Context, id string) (model.JobRun, error) {
	job, err := s.Get(ctx, id)
	if err != nil {
		return model.JobRun{}, err
	}
	tx, run := s.newAutocommit(ctx), job.Summary()
	run.Runs = append(run.Runs, tx.runsOfSteps(`s.job_id = $1 ORDER BY s.position`, id)...)
	return run, tx.err
}

// Summary returns the job without its runs.
func (j Job) Summary() model.JobRun {
	run := model.JobRun{ID: j.ID, Job: j.Name, Status: j.Status, Runs: []model.Run{}, Notes: j.Notes, StartedAt: j.StartedAt, FinishedAt: j.FinishedAt}
	if j.Status.Ended() && j.Status != model.Succeeded {
		run.Error = &j.Error
	}
	return run
}

// NeedsWorkflowRestart reports whether a migration has left open workflows whose histories this
// version cannot replay.
func (s *JobStore) NeedsWorkflowRestart(ctx context.Context) (bool, error) {
	tx := s.newAutocommit(ctx)
	needed := queryValue[bool](tx, `SELECT true FROM workflow_restarts`)
	return needed, tx.err
}

// CompleteWorkflowRestart records that every such workflow has been restarted.
func (s *JobStore) CompleteWorkflowRestart(ctx context.Context) error {
	return s.writeHistory(ctx, func(tx *transaction) { tx.exec(`DELETE FROM workflow_restarts`) })
}
