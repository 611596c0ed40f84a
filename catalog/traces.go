package catalog

import (
	"context"
	"time"

	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model"
)

// The keys of the spans that represent workflows. A job span is a child of the span that submitted
// the job, a cache span of its job span, and a run span of its cache span.
const (
	JobSpan = "job"
	RunSpan = "run"
)

// maxRequesterSpans is the default limit on a span's links.
const maxRequesterSpans = 128

// SetJobTrace stores the span that submitted a job. A run reaches its workflow through the catalog,
// so its trace context must be propagated there too.
func (s *JobStore) SetJobTrace(ctx context.Context, jobID string, submitSpan telemetry.Parent) error {
	return s.writeHistory(ctx, func(tx *transaction) {
		tx.exec(`UPDATE job_runs SET trace = $1 WHERE id = $2 AND trace = ''`, string(submitSpan), jobID)
	})
}

// JobTrace returns the span that submitted a job. It is empty if tracing is disabled or the query
// fails: a missing trace must not fail any work.
func (s *JobStore) JobTrace(ctx context.Context, jobID string) telemetry.Parent {
	if !telemetry.IsTracingEnabled() {
		return ""
	}
	return telemetry.Parent(queryValue[string](s.newAutocommit(ctx), `SELECT trace FROM job_runs WHERE id = $1`, jobID))
}

// RequesterSpans returns the spans of the jobs that requested a run; like JobTrace, it ignores
// errors. The run's span belongs to the trace of the first.
func (s *RunStore) RequesterSpans(ctx context.Context, runID string) []telemetry.Parent {
	if !telemetry.IsTracingEnabled() {
		return nil
	}
	var jobs []telemetry.Parent
	for _, submitSpan := range queryColumn[string](s.newAutocommit(ctx), `SELECT j.trace FROM steps s JOIN job_runs j ON j.id = s.job_id
		WHERE s.run_id = $1 AND j.trace <> '' ORDER BY s.id <> s.run_id, j.created_at, j.id LIMIT $2`, runID, maxRequesterSpans) {
		jobs = append(jobs, telemetry.Parent(submitSpan).Child(JobSpan))
	}
	return jobs
}

// RunSpanIn returns the span of a run under the span job. The cache span between them has runID as
// its key.
func RunSpanIn(job telemetry.Parent, runID string) telemetry.Parent {
	return job.Child(runID).Child(RunSpan)
}

// RunTrace returns the span of a run.
func (s *RunStore) RunTrace(ctx context.Context, runID string) telemetry.Parent {
	requester, _ := firstItem(s.RequesterSpans(ctx, runID))
	return RunSpanIn(requester, runID)
}

// A Timeline holds the creation and start times of a running run.
type Timeline struct {
	Dataset              string
	Operation            model.Operation
	Tier                 model.Tier
	CreatedAt, StartedAt *time.Time
}

// Timeline returns false if the run is not running or the query fails.
func (s *RunStore) Timeline(ctx context.Context, runID string) (Timeline, bool) {
	fields := func(t *Timeline) []any {
		return []any{&t.Dataset, &t.Operation, &t.Tier, timeColumn{&t.CreatedAt}, timeColumn{&t.StartedAt}}
	}
	return firstItem(queryRows(s.newAutocommit(ctx), fields,
		`SELECT dataset, operation, tier, created_at, started_at FROM runs WHERE id = $1 AND status = 'running'`, runID))
}
