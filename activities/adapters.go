package activities

import (
	"context"
	"time"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/activities/strategy"
	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/fleet"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/workflows"
)

// catalogAdapter implements strategy.Catalog.
type catalogAdapter struct{ catalog *catalog.Catalog }

func (a catalogAdapter) Sync(ctx context.Context) error { return a.catalog.Definitions.Sync(ctx) }

func (a catalogAdapter) Current(ctx context.Context) (*model.Definitions, error) {
	return a.catalog.Definitions.Current(ctx)
}

func (a catalogAdapter) Materializations(ctx context.Context, dataset string) ([]strategy.Materialization, error) {
	stored, err := a.catalog.Definitions.Materializations(ctx, dataset)
	converted := make([]strategy.Materialization, len(stored))
	for i, m := range stored {
		converted[i] = strategy.Materialization(m)
	}
	return converted, err
}

func (a catalogAdapter) PutMaterialization(ctx context.Context, m strategy.Materialization) error {
	return a.catalog.Definitions.PutMaterialization(ctx, catalog.Materialization(m))
}

func (a catalogAdapter) DeleteMaterialization(ctx context.Context, dataset string, placement model.Placement) error {
	return a.catalog.Definitions.DeleteMaterialization(ctx, dataset, placement)
}

func (a catalogAdapter) ServedHead(ctx context.Context, dataset model.Dataset) (tiers.Head, error) {
	materializations, err := a.catalog.Definitions.Materializations(ctx, dataset.Name)
	for _, stored := range materializations {
		if stored.CanServe(dataset, time.Now()) {
			return stored.Head, nil
		}
	}
	return tiers.Head{}, err
}

// backendsAdapter implements strategy.Backends.
type backendsAdapter struct {
	backends *backends.Backends
	fleet    *fleet.Process // nil on one machine
}

func (a backendsAdapter) Source(ctx context.Context, name string) (sources.Source, error) {
	return a.backends.Source(ctx, name)
}

func (a backendsAdapter) Tier(ctx context.Context, placement model.Placement) (tiers.Tier, error) {
	if a.fleet == nil {
		return a.backends.Tier(ctx, placement)
	}
	return a.fleet.Tier(ctx, placement)
}

func (backendsAdapter) QueryOf(dataset model.Dataset) sources.Query { return backends.QueryOf(dataset) }

// supervisor implements strategy.Supervisor for steps that run as Temporal activities.
type supervisor struct {
	temporal client.Client
	catalog  *catalog.Catalog
}

func (s supervisor) CheckAlive(ctx context.Context) error {
	return s.temporal.RecordActivityHeartbeat(ctx, activity.GetInfo(ctx).TaskToken)
}

func (s supervisor) StartReaders(ctx context.Context, split strategy.Split) error {
	return signalWorkflow(ctx, s.temporal, workflows.SignalSplit, workflows.Split(split))
}

func (s supervisor) ReportProgress(ctx context.Context, attempt strategy.Attempt) (stop func()) {
	return startTicker(ctx, progressInterval, func() {
		_ = s.catalog.Runs.SetProgress(ctx, attempt.Run, attempt.Progress.Rows(), attempt.Progress.ExpectedRows()) // Only for display.
	})
}

func (s supervisor) ResetProgress(ctx context.Context, attempt strategy.Attempt) {
	_ = s.catalog.Runs.SetProgress(ctx, attempt.Run, 0, attempt.Progress.ExpectedRows()) // Only for display.
}
