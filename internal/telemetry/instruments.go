package telemetry

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/metric"
)

// instruments are the synchronous metrics. Histograms have no dataset label: each of thousands of
// caches would multiply their buckets.
type instruments struct {
	runs, jobs, retries                       metric.Int64Counter
	rowsRead, rowsWritten, rowsDeleted, bytes metric.Int64Counter
	runTime, jobTime, runWait, taskWait       metric.Float64Histogram
	queryTime                                 metric.Float64Histogram
}

var durationBuckets = []float64{0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600, 3600, 4 * 3600}

func newInstruments(meter metric.Meter) (instruments, error) {
	var errs []error
	newCounter := func(name, help string) metric.Int64Counter {
		instrument, err := meter.Int64Counter(name, metric.WithDescription(help))
		errs = append(errs, err)
		return instrument
	}
	newHistogram := func(name, help string) metric.Float64Histogram {
		instrument, err := meter.Float64Histogram(name, metric.WithDescription(help), metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(durationBuckets...))
		errs = append(errs, err)
		return instrument
	}
	all := instruments{
		runs:        newCounter("larder_runs", "Runs that were started and have ended."),
		jobs:        newCounter("larder_jobs", "Jobs that have ended."),
		retries:     newCounter("larder_retries", "Attempts of a run after its first."),
		rowsRead:    newCounter("larder_rows_read", "Rows that runs have read."),
		rowsWritten: newCounter("larder_rows_written", "Rows that runs have written."),
		rowsDeleted: newCounter("larder_rows_deleted", "Rows that runs have deleted."),
		bytes:       newCounter("larder_extracted_bytes", "Bytes of the parts that were read from sources."),
		runTime:     newHistogram("larder_run_duration_seconds", "Time from a run's start to its end."),
		jobTime:     newHistogram("larder_job_duration_seconds", "Time from a request to the end of its job."),
		runWait:     newHistogram("larder_run_queue_wait_seconds", "Time that a run waited for its cache."),
		taskWait:    newHistogram("larder_task_queue_wait_seconds", "Time that an activity waited for a worker."),
		queryTime:   newHistogram("larder_query_duration_seconds", "Time until a statement's first rows were ready."),
	}
	return all, errors.Join(errs...)
}

// RunMetrics holds the labels and measurements of a finished run.
type RunMetrics struct {
	Dataset, Operation, Tier, Status   string
	QueueWait, Duration                time.Duration
	RowsRead, RowsWritten, RowsDeleted int64
}

// RecordRun records a finished run.
func (m *Meter) RecordRun(ctx context.Context, run RunMetrics) {
	if m == nil {
		return
	}
	m.runs.Add(ctx, 1, withLabels("dataset", run.Dataset, "operation", run.Operation, "status", run.Status))
	dataset, kind := withLabels("dataset", run.Dataset), withLabels("operation", run.Operation, "tier", run.Tier)
	m.rowsRead.Add(ctx, run.RowsRead, dataset)
	m.rowsWritten.Add(ctx, run.RowsWritten, dataset)
	m.rowsDeleted.Add(ctx, run.RowsDeleted, dataset)
	m.runWait.Record(ctx, run.QueueWait.Seconds(), kind)
	m.runTime.Record(ctx, run.Duration.Seconds(), kind)
}

// RecordJob records a finished job.
func (m *Meter) RecordJob(ctx context.Context, status string, duration time.Duration) {
	if m != nil {
		m.jobs.Add(ctx, 1, withLabels("status", status))
		m.jobTime.Record(ctx, duration.Seconds())
	}
}

// RecordRetry counts a retry of a run of dataset.
func (m *Meter) RecordRetry(ctx context.Context, dataset string) {
	if m != nil {
		m.retries.Add(ctx, 1, withLabels("dataset", dataset))
	}
}

// RecordExtractedBytes adds the size of a chunk's parts.
func (m *Meter) RecordExtractedBytes(ctx context.Context, dataset string, bytes int64) {
	if m != nil {
		m.bytes.Add(ctx, bytes, withLabels("dataset", dataset))
	}
}

// RecordTaskWait records how long an activity waited in a task queue.
func (m *Meter) RecordTaskWait(ctx context.Context, queue string, queueWait time.Duration) {
	if m != nil {
		m.taskWait.Record(ctx, queueWait.Seconds(), withLabels("queue", queue))
	}
}

var succeededOptions, failedOptions = []metric.RecordOption{withLabels("status", "succeeded")}, []metric.RecordOption{withLabels("status", "failed")}

// RecordQuery records the time until a statement returned its first rows or failed.
func (m *Meter) RecordQuery(ctx context.Context, duration time.Duration, err error) {
	switch {
	case m == nil:
	case err != nil:
		m.queryTime.Record(ctx, duration.Seconds(), failedOptions...)
	default:
		m.queryTime.Record(ctx, duration.Seconds(), succeededOptions...)
	}
}
