package activities

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"slices"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/temporal"

	"github.com/larder-cache/larder/activities/strategy"
	"github.com/larder-cache/larder/fleet"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// Route returns the fleet task queue on which a run starts.
func (r *Runs) Route(ctx context.Context, work model.Work) (workflows.Route, error) {
	if r.fleet == nil {
		return workflows.Route{}, nil
	}
	requirements, err := r.buildRequirements(ctx, work)
	if err != nil {
		return workflows.Route{}, err
	}
	return r.fleet.Route(ctx, requirements)
}

// HandleCall executes another fleet member's request on a cache that this process stores.
func (r *Runs) HandleCall(ctx context.Context, request json.RawMessage) (json.RawMessage, error) {
	defer r.startHeartbeat(ctx, &strategy.Progress{})()
	if err := r.backends.Catalog.Definitions.Sync(ctx); err != nil {
		return nil, classifyError(ctx, err)
	}
	response, err := r.fleet.HandleCall(ctx, request)
	return response, classifyError(ctx, err)
}

func (r *Runs) buildRequirements(ctx context.Context, work model.Work) (requirements fleet.Requirements, err error) {
	if err := r.backends.Catalog.Definitions.Sync(ctx); err != nil {
		return requirements, err
	}
	defs, err := r.backends.Catalog.Definitions.Current(ctx)
	if err != nil {
		return requirements, err
	}
	materializations, err := r.backends.Catalog.Definitions.Materializations(ctx, work.Dataset)
	if err != nil {
		return requirements, err
	}
	// A dataset that cannot be looked up fails in its run, on any queue.
	dataset, _ := defs.Dataset(work.Dataset)
	reads := dataset.Cache != nil && work.Operation != model.Maintain && work.Operation != model.Drop
	var placements []model.Placement
	if reads {
		placements = append(placements, dataset.Placement)
	}
	for _, stored := range materializations {
		placements = append(placements, stored.Placement)
	}
	for _, placement := range placements {
		requirements.Node = cmp.Or(requirements.Node, placement.ServingNode())
		requirements.Queue = cmp.Or(requirements.Queue, defs.Sources[placement.Database].Queue)
	}
	if !reads {
		return requirements, nil
	}

	requirements.SnapshotOwnerQueue, requirements.InputsNode = strategy.GetSnapshotOwnerQueue(work), defs.InputsNode(dataset.Name)
	requirements.Queue = cmp.Or(defs.ReadQueue(dataset), requirements.Queue)
	if work.Operation == model.Refresh {
		loaded := len(materializations) > 0 && materializations[0].Head.Loaded()
		requirements.Heavy = !loaded || (work.Full || dataset.Cache.Refresh == model.Full) && materializations[0].Head.Bytes >= strategy.SmallBytes
	}
	return requirements, nil
}

// checkSnapshotQueue returns an ErrorWrongQueue to the job, unless this activity's task queue
// serves the sources of all datasets.
func (r *Runs) checkSnapshotQueue(ctx context.Context, datasets []string) error {
	if r.fleet == nil || activity.GetInfo(ctx).TaskQueue != workflows.TaskQueue {
		return nil
	}
	byQueue := map[string][]string{}
	for _, name := range datasets {
		if defs, dataset, err := r.runner.LookUpDataset(ctx, name); err == nil && dataset.Source != "" {
			queue := defs.ReadQueue(dataset)
			byQueue[queue] = append(byQueue[queue], name)
		}
	}
	var assignments []workflows.SnapshotAssignment
	needsOtherQueue := false
	for _, queue := range slices.Sorted(maps.Keys(byQueue)) {
		route, err := r.fleet.Route(ctx, fleet.Requirements{Queue: queue})
		if err != nil {
			return classifyError(ctx, err)
		}
		if route.WaitReason != "" {
			return temporal.NewApplicationError(route.WaitReason, workflows.ErrorOutage)
		}
		assignments = append(assignments, workflows.SnapshotAssignment{Queue: route.Queue, Datasets: byQueue[queue]})
		needsOtherQueue = needsOtherQueue || route.Queue != workflows.TaskQueue
	}
	if !needsOtherQueue {
		return nil
	}
	return temporal.NewApplicationError("other workers reach these sources", workflows.ErrorWrongQueue, assignments)
}
