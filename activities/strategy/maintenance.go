package strategy

import (
	"context"
	"errors"
	"slices"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

// drop deletes all the stored data of a cache.
func (r *Runner) drop(ctx context.Context, name string) (result Result, err error) {
	materializations, err := r.Catalog.Materializations(ctx, name)
	for _, stored := range materializations {
		if stored.Serving {
			result.Tier, result.RowsDeleted = stored.Placement.Tier, stored.Head.Rows
		}
		err = errors.Join(err, r.dropMaterialization(ctx, stored))
	}
	return result, errors.Join(err, r.clearStaging(ctx, name))
}

func (r *Runner) dropMaterialization(ctx context.Context, stored Materialization) error {
	tier, err := r.Backends.Tier(ctx, stored.Placement)
	if err != nil {
		return err
	}
	table := tiers.Table{Name: stored.Dataset}
	head, err := tier.Head(ctx, table)
	if err != nil {
		return err
	}
	if err := r.Supervisor.CheckAlive(ctx); err != nil {
		return err
	}
	if stored.Serving {
		stored.Serving = false // New queries must not hold the table open.
		if err := r.Catalog.PutMaterialization(ctx, stored); err != nil {
			return err
		}
	}
	if err := runWithTimeout(ctx, "drop", getWriteTimeout(head.Bytes), func(ctx context.Context) error { return tier.Drop(ctx, table, head) }); err != nil {
		return err
	}
	return r.Catalog.DeleteMaterialization(ctx, stored.Dataset, stored.Placement)
}

// maintain compacts and garbage-collects each materialization of a cache, and drops those that a
// move has superseded.
func (r *Runner) maintain(ctx context.Context, name string) (Result, error) {
	serving, err := r.maintainMaterializations(ctx, name)
	return Result{Outcome: model.Outcome{Tier: serving.Placement.Tier, Version: serving.Head.Version}}, err
}

// CleanUp deletes the files of a failed run, and returns its result if it did commit. Maintenance
// advances the head, so afterwards it is certain whether the run committed.
func (r *Runner) CleanUp(ctx context.Context, attempt Attempt) (*Result, error) {
	if op := attempt.Work.Operation; op == model.Maintain || op == model.Drop {
		return nil, nil
	}
	serving, err := r.maintainMaterializations(ctx, attempt.Work.Dataset)
	if head := serving.Head; head.Run == attempt.Run {
		return &Result{Outcome: model.Outcome{
			Tier: serving.Placement.Tier, Version: head.Version, RowsRead: head.Written, RowsWritten: head.Written, RowsDeleted: head.Deleted,
		}}, nil
	}
	return nil, err
}

// maintainMaterializations returns the materialization that is serving afterwards, if any.
func (r *Runner) maintainMaterializations(ctx context.Context, name string) (serving Materialization, err error) {
	// The definition may have been deleted; its data then stays until it is pruned.
	_, dataset, _ := r.LookUpDataset(ctx, name)
	materializations, err := r.Catalog.Materializations(ctx, name)
	if err != nil {
		return serving, err
	}
	anyServes := slices.ContainsFunc(materializations, func(stored Materialization) bool { return stored.Serving })
	for _, stored := range materializations {
		isConfigured := dataset.Cache != nil && stored.Placement == dataset.Placement
		if !stored.Serving && !isConfigured {
			err = errors.Join(err, r.retireMaterialization(ctx, stored, materializations))
			continue
		}
		table := tiers.Table{Name: name, Key: stored.Head.Key}
		if isConfigured {
			table = tiers.TableOf(dataset, stored.Head.Key)
		}
		head, maintainErr := r.maintainTable(ctx, stored, table)
		if maintainErr == nil {
			head, maintainErr = r.startOriginIfBehind(ctx, stored, head)
		}
		if maintainErr == nil {
			// A first load may have committed just before its worker died.
			stored.Head, stored.Serving = head, stored.Serving || !anyServes && head.Loaded()
			maintainErr = r.Catalog.PutMaterialization(ctx, stored)
		}
		if stored.Serving {
			serving = stored
		}
		err = errors.Join(err, maintainErr)
	}
	return serving, errors.Join(err, r.clearStaging(ctx, name))
}

func (r *Runner) maintainTable(ctx context.Context, stored Materialization, table tiers.Table) (head tiers.Head, err error) {
	tier, err := r.Backends.Tier(ctx, stored.Placement)
	if err != nil {
		return tiers.Head{}, err
	}
	err = runWithTimeout(ctx, "maintenance", getWriteTimeout(stored.Head.Bytes), func(ctx context.Context) error {
		head, err = tier.Maintain(ctx, table)
		return err
	})
	return head, err
}

// clearStaging deletes the staging files of a dataset's earlier runs. It lists them before it checks
// that the step is alive, so a process that resumes from a freeze deletes nothing of a later run.
func (r *Runner) clearStaging(ctx context.Context, name string) error {
	staging := r.stagingOf(name)
	files, err := objects.List(ctx, string(staging))
	if err != nil {
		return err
	}
	if len(files) > 0 {
		if err := r.Supervisor.CheckAlive(ctx); err != nil {
			return err
		}
	}
	locations := make([]string, len(files))
	for i, file := range files {
		locations[i] = file.Location
	}
	defer objects.RemoveEmptyDirs(string(staging))
	return objects.Remove(ctx, locations...)
}
