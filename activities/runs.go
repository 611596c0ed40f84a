// Package activities adapts the steps of package strategy to Temporal: it sends heartbeats and
// signals, classifies errors for the workflow's retries, and routes runs in a fleet.
package activities

import (
	"context"
	"errors"
	"fmt"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/activities/strategy"
	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/fleet"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/workflows"
)

// Runs holds the activities of the run workflow, as its exported methods.
type Runs struct {
	backends *backends.Backends
	temporal client.Client
	fleet    *fleet.Process // nil on one machine
	runner   *strategy.Runner
}

// New returns the activities, to be registered on a worker. computeSource computes the datasets that
// have no source.
func New(b *backends.Backends, computeSource sources.Source, temporal client.Client, member *fleet.Process) *Runs {
	runner := &strategy.Runner{
		Catalog:       catalogAdapter{b.Catalog},
		Backends:      backendsAdapter{b, member},
		Supervisor:    supervisor{temporal, b.Catalog},
		Engine:        b.Serving,
		ComputeSource: computeSource,
		Staging:       b.Staging,
	}
	if member != nil {
		runner.Fleet = member
	}
	return &Runs{backends: b, temporal: temporal, fleet: member, runner: runner}
}

// StagingOf returns the staging directory of a dataset's runs, which its maintenance clears.
func StagingOf(b *backends.Backends, dataset string) string {
	return strategy.StagingDirectory(b.Staging, dataset)
}

// AwaitSnapshotsReleased returns once no run's snapshot is open in this process, or ctx is
// cancelled.
func AwaitSnapshotsReleased(ctx context.Context, r *Runs) { r.runner.AwaitSnapshotsReleased(ctx) }

// Plan plans a run and executes it, unless there are chunks to read in parallel: then it signals
// the workflow and holds their snapshot open.
func (r *Runs) Plan(ctx context.Context, attempt workflows.Attempt) (workflows.RunResult, error) {
	result, err := runActivity(ctx, r, attempt, r.runner.Plan)
	return workflows.RunResult(result), err
}

// Extract reads a batch of chunks into parts.
func (r *Runs) Extract(ctx context.Context, batch workflows.Batch) (rows int64, err error) {
	return runActivity(ctx, r, batch.Attempt, func(ctx context.Context, attempt strategy.Attempt) (int64, error) {
		if r.fleet != nil {
			defer r.addProgress(ctx, attempt)()
		}
		return r.runner.Extract(ctx, attempt, batch.From, batch.To)
	})
}

// Commit commits the parts of all chunks as one change.
func (r *Runs) Commit(ctx context.Context, attempt workflows.Attempt) (workflows.RunResult, error) {
	r.runner.ReleaseSnapshot(attempt.Run)
	result, err := runActivity(ctx, r, attempt, r.runner.Commit)
	return workflows.RunResult(result), err
}

// CleanUp deletes the files of a failed run. It returns the run's result if the run did commit.
func (r *Runs) CleanUp(ctx context.Context, attempt workflows.Attempt) (*workflows.RunResult, error) {
	result, err := runActivity(ctx, r, attempt, r.runner.CleanUp)
	return (*workflows.RunResult)(result), err
}

// HoldSnapshot opens one snapshot in each source of datasets that supports shared snapshots,
// signals them to the job, and holds them open until it is cancelled.
func (r *Runs) HoldSnapshot(ctx context.Context, datasets []string) error {
	defer r.startHeartbeat(ctx, &strategy.Progress{})()
	if err := r.backends.Catalog.Definitions.Sync(ctx); err != nil {
		return classifyError(ctx, err)
	}
	if err := r.checkSnapshotQueue(ctx, datasets); err != nil {
		return err
	}
	return classifyError(ctx, r.runner.HoldSharedSnapshots(ctx, datasets, func(snapshots []strategy.SharedSnapshot) error {
		var shared []workflows.SharedSnapshot
		for _, snapshot := range snapshots {
			shared = append(shared, workflows.SharedSnapshot{Datasets: snapshot.Datasets, AsOf: snapshot.AsOf})
		}
		return signalWorkflow(ctx, r.temporal, workflows.SignalShared, shared)
	}))
}

// RecordRetry records that a run is waiting to retry.
func (r *Runs) RecordRetry(ctx context.Context, w workflows.RetryWait) error {
	return r.backends.Catalog.Runs.RecordAttempt(ctx, w.Run, w.Number, &w.Until, w.Error)
}

// runActivity sends heartbeats while work runs, and classifies its error for the workflow's retry
// logic.
func runActivity[Result any](ctx context.Context, r *Runs, attempt workflows.Attempt, work func(context.Context, strategy.Attempt) (Result, error)) (result Result, err error) {
	step := strategy.Attempt{Run: attempt.Run, Work: attempt.Work, Number: attempt.Number, Progress: &strategy.Progress{}}
	defer r.startHeartbeat(ctx, step.Progress)()
	if err = r.backends.Catalog.Definitions.Sync(ctx); err == nil {
		result, err = work(catalog.WithinRun(ctx, attempt.Run), step)
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w", attempt.Work.Operation, attempt.Work.Dataset, err)
	}
	return result, classifyError(ctx, err)
}

func classifyError(ctx context.Context, err error) error {
	outage, _ := errors.AsType[sources.Outage](err)
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case fault.IsPermanent(err):
		return temporal.NewNonRetryableApplicationError(err.Error(), workflows.ErrorPermanent, nil)
	case errors.Is(err, sources.ErrNoSlot), errors.Is(err, sources.ErrSnapshotUnreachable):
		return temporal.NewApplicationError(err.Error(), workflows.ErrorNoConnection)
	case outage.Awaitable:
		return temporal.NewApplicationError(err.Error(), workflows.ErrorOutage)
	default:
		return temporal.NewApplicationError(err.Error(), workflows.ErrorTransient)
	}
}

func signalWorkflow[Body any](ctx context.Context, temporal client.Client, name string, body Body) error {
	workflow := activity.GetInfo(ctx).WorkflowExecution
	return temporal.SignalWorkflow(ctx, workflow.ID, workflow.RunID, name, body)
}
