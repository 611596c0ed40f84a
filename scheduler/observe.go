package scheduler

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// A workflow may move between processes, so its span is built from the catalog's record when it
// ends. Workflow code contains no telemetry.

// addJob records a job in the trace of ctx, or in a new one.
func (j *Jobs) addJob(ctx context.Context, job catalog.Job, steps []catalog.Step) (_ catalog.Job, err error) {
	ctx, span := telemetry.Start(ctx, "submit", telemetry.JobID.String(job.ID))
	defer func() { span.End(err) }()
	if job, err = j.catalog.Jobs.Add(ctx, job, steps); err != nil || !telemetry.IsTracingEnabled() {
		return job, err
	}
	if err := j.catalog.Jobs.SetJobTrace(ctx, job.ID, telemetry.ParentFromContext(ctx)); err != nil {
		slog.WarnContext(ctx, "a job will have no trace", "job_id", job.ID, "error", err)
	}
	if len(steps) == 0 {
		j.observeJob(ctx, job)
	}
	return job, nil
}

// closeJob records a job's end, and emits its telemetry unless it had already ended.
func (j *Jobs) closeJob(ctx context.Context, end workflows.JobEnd) error {
	before, _ := j.catalog.Jobs.Get(ctx, end.ID) // If this read fails, EndJob fails too.
	if err := j.catalog.Jobs.EndJob(ctx, end.ID, end.Status, end.Error); err != nil || before.Status.Ended() {
		return err
	}
	if job, err := j.catalog.Jobs.Get(ctx, end.ID); err == nil {
		j.observeJob(ctx, job)
	}
	return nil
}

func (j *Jobs) observeJob(ctx context.Context, job catalog.Job) {
	if job.FinishedAt == nil {
		return
	}
	// The clock of the process that added the job may be ahead.
	duration := max(job.FinishedAt.Sub(*job.CreatedAt), 0)
	telemetry.MeterFromContext(ctx).RecordJob(ctx, string(job.Status), duration)
	j.catalog.Jobs.JobTrace(ctx, job.ID).Record(telemetry.CompletedSpan{
		Key: catalog.JobSpan, Name: "job", Start: job.FinishedAt.Add(-duration), End: *job.FinishedAt, Error: job.Error,
		Attributes: []attribute.KeyValue{telemetry.JobID.String(job.ID), telemetry.JobName.String(job.Name), telemetry.Status.String(string(job.Status))},
	})
}

// closeRun records a run's end, and emits its telemetry unless it had already ended.
func (j *Jobs) closeRun(ctx context.Context, end catalog.RunCompletion) (catalog.Notifications, error) {
	run, open := j.catalog.Runs.Timeline(ctx, end.RunID)
	notifications, err := j.catalog.Runs.EndRun(ctx, end)
	if err != nil || !open {
		return notifications, err
	}
	run.Tier = cmp.Or(end.Outcome.Tier, run.Tier)
	outcome, duration := end.Outcome, max(time.Since(*run.StartedAt), 0)
	telemetry.MeterFromContext(ctx).RecordRun(ctx, telemetry.RunMetrics{
		Dataset: run.Dataset, Operation: string(run.Operation), Tier: string(run.Tier), Status: string(end.Status),
		QueueWait: max(run.StartedAt.Sub(*run.CreatedAt), 0), Duration: duration,
		RowsRead: outcome.RowsRead, RowsWritten: outcome.RowsWritten, RowsDeleted: outcome.RowsDeleted,
	})
	ctx = telemetry.WithRun(traceRun(j.catalog.Runs.RequesterSpans(ctx, end.RunID), run, end).Attach(ctx), end.RunID)
	if end.Status == model.Failed {
		slog.WarnContext(ctx, "a run failed", "dataset", run.Dataset, "operation", run.Operation, "error", end.Error)
	} else {
		slog.InfoContext(ctx, "a run ended", "dataset", run.Dataset, "operation", run.Operation, "status", end.Status,
			"seconds", duration.Seconds(), "rows_read", outcome.RowsRead, "rows_written", outcome.RowsWritten, "rows_deleted", outcome.RowsDeleted)
	}
	return notifications, nil
}

// traceRun records a cache span under each of the jobs in requesters, and returns the run's span.
// That span is in the first job's trace, and is linked in both directions with the other jobs'
// cache spans.
func traceRun(requesters []telemetry.Parent, run catalog.Timeline, end catalog.RunCompletion) telemetry.Parent {
	if len(requesters) == 0 {
		return ""
	}
	runSpan, outcome := catalog.RunSpanIn(requesters[0], end.RunID), end.Outcome
	cacheSpan := telemetry.CompletedSpan{
		Key: end.RunID, Name: "cache " + run.Dataset, Start: *run.CreatedAt, End: time.Now(), Error: end.Error,
		Attributes: []attribute.KeyValue{telemetry.RunID.String(end.RunID), telemetry.Dataset.String(run.Dataset)},
	}
	runRecord := cacheSpan
	runRecord.Key, runRecord.Name, runRecord.Start = catalog.RunSpan, string(run.Operation)+" "+run.Dataset, *run.StartedAt
	runRecord.Attributes = append([]attribute.KeyValue{
		telemetry.Status.String(string(end.Status)), telemetry.Tier.String(string(run.Tier)), telemetry.Version.Int64(outcome.Version),
		telemetry.RowsRead.Int64(outcome.RowsRead), telemetry.RowsWritten.Int64(outcome.RowsWritten), telemetry.RowsDeleted.Int64(outcome.RowsDeleted),
	}, cacheSpan.Attributes...)

	requesters[0].Record(cacheSpan)
	cacheSpan.Links = []telemetry.Parent{runSpan}
	for _, merged := range requesters[1:] {
		merged.Record(cacheSpan)
		runRecord.Links = append(runRecord.Links, merged.Child(end.RunID))
	}
	requesters[0].Child(end.RunID).Record(runRecord)
	return runSpan
}
