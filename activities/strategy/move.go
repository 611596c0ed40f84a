package strategy

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

// A relocation is the state of a cache in its configured placement, after any move.
type relocation struct {
	head      tiers.Head
	movedRows int64 // rows that this attempt copied from another placement
	// discardedVersion is the version of a materialization in another placement whose rows were not
	// copied.
	discardedVersion int64
}

// relocate copies the cache's rows and progress from the serving materialization, if that is in
// another placement. base is the head in the new placement.
func (c *cache) relocate(ctx context.Context, base tiers.Head) (relocation, error) {
	materializations, err := c.Catalog.Materializations(ctx, c.dataset.Name)
	if err != nil {
		return relocation{}, err
	}
	isConfiguredPlacement := func(stored Materialization) bool { return stored.Placement == c.dataset.Placement }
	if i := slices.IndexFunc(materializations, isConfiguredPlacement); i >= 0 {
		if base, err = c.startOriginIfBehind(ctx, materializations[i], base); err != nil {
			return relocation{}, err
		}
	} else {
		// Recorded before anything is written, so that it can always be removed.
		if err := c.Catalog.PutMaterialization(ctx, Materialization{Dataset: c.dataset.Name, Placement: c.dataset.Placement, Head: base}); err != nil {
			return relocation{}, err
		}
	}
	i := slices.IndexFunc(materializations, func(stored Materialization) bool { return stored.Serving && !isConfiguredPlacement(stored) })
	if i < 0 {
		return c.applyPartCount(ctx, base)
	}
	old := materializations[i]
	if c.isSameTable(ctx, old, base) {
		return relocation{head: base}, errors.Join(c.publishHead(ctx, base), c.Catalog.DeleteMaterialization(ctx, old.Dataset, old.Placement))
	}
	// Partitions of an outdated definition are copied too, since the source may have purged their
	// rows.
	outdated := old.Head.Progress.Fingerprint != c.dataset.Fingerprint && c.dataset.Cache.Refresh != model.Partitions
	if !outdated && !c.attempt.Work.Full {
		head, err := c.move(ctx, old, base)
		if err == nil {
			return relocation{head: head, movedRows: head.Rows}, c.publishHead(ctx, head)
		}
		if errors.Is(err, tiers.ErrMissingFile) {
			err = c.checkMissingFileRebuild()
		}
		if err != nil {
			return relocation{}, err
		}
	}
	base.Version = 0 // Rows from an interrupted move are not reused either.
	return relocation{head: base, discardedVersion: old.Head.Version}, nil
}

// applyPartCount rewrites the stored rows in place, if part_count is all that has changed.
func (c *cache) applyPartCount(ctx context.Context, base tiers.Head) (relocation, error) {
	if c.attempt.Work.Full || base.MissingFile != "" || !c.dataset.Cache.DiffersOnlyInPartCount(base.Progress.Layout) {
		return relocation{head: base}, nil
	}
	head, err := c.move(ctx, Materialization{Dataset: c.dataset.Name, Placement: c.dataset.Placement, Serving: true, Head: base}, base)
	if err != nil {
		return relocation{}, err
	}
	return relocation{head: head, movedRows: head.Rows}, c.publishHead(ctx, head)
}

// isSameTable reports whether stored is the table that has head. Two placements can name one table,
// for example after a source is renamed or a directory is spelled differently.
func (r *Runner) isSameTable(ctx context.Context, stored Materialization, head tiers.Head) bool {
	if head.Commit == "" || stored.Head.Commit == head.Commit {
		return head.Commit != ""
	}
	latest, err := r.readHead(ctx, stored)
	return err == nil && latest.Commit == head.Commit
}

func (r *Runner) readHead(ctx context.Context, stored Materialization) (tiers.Head, error) {
	tier, err := r.Backends.Tier(ctx, stored.Placement)
	if err != nil {
		return tiers.Head{}, err
	}
	return tier.Head(ctx, tiers.Table{Name: stored.Dataset})
}

// move copies the version in from, which may be the cache's own placement, into its configured layout.
func (c *cache) move(ctx context.Context, from Materialization, base tiers.Head) (tiers.Head, error) {
	old, err := c.Backends.Tier(ctx, from.Placement)
	if err != nil {
		return base, err
	}
	oldHead, err := fence(ctx, old, c.dataset.Name)
	if err == nil {
		oldHead, err = c.startOriginIfBehind(ctx, from, oldHead)
	}
	if err != nil {
		return base, err
	}
	table := tiers.TableOf(c.dataset, nil).AdaptTo(oldHead)
	rows, err := old.Scan(ctx, table, tiers.Scan{Version: oldHead.VersionID()})
	if err != nil {
		return base, err
	}
	defer rows.Close()
	c.attempt.Progress.setExpectedRows(oldHead.Rows)
	defer c.Supervisor.ReportProgress(ctx, c.attempt)()
	target, err := c.tier.Prepare(ctx, table, rows.Schema)
	if err != nil {
		return base, err
	}
	if target.Dir == "" {
		target = c.staging.target(rows.Schema)
	}
	target.OnRowsWritten = c.attempt.Progress.add
	change, err := tiers.ExportVersion(ctx, c.Engine, rows, target)
	if err != nil {
		return base, err
	}
	if from.Placement == c.dataset.Placement {
		base, change.Version = oldHead, 0 // The fence has advanced the head.
	} else {
		change.Progress.PlacedAt = time.Now().UTC()
	}
	change.Run, change.Base = c.attempt.Run+"/move/"+base.Commit, base
	if c.dataset.Cache.DiffersOnlyInPartCount(change.Progress.Layout) {
		change.Progress.Layout = c.dataset.Cache.LayoutDigest()
	}
	return c.commitChange(ctx, table, change)
}

// fence advances a table's head, so that no earlier run can commit to it.
func fence(ctx context.Context, tier tiers.Tier, name string) (tiers.Head, error) {
	head, err := tier.Head(ctx, tiers.Table{Name: name})
	if err != nil {
		return head, err
	}
	return commitWithTimeout(ctx, tier, tiers.Table{Name: name, Key: head.Key}, tiers.Change{Run: "fence/" + head.Commit, Base: head, Progress: head.Progress})
}

// publishHead mirrors head in the catalog, and routes queries to its materialization.
func (c *cache) publishHead(ctx context.Context, head tiers.Head) error {
	return c.Catalog.PutMaterialization(ctx, Materialization{Dataset: c.dataset.Name, Placement: c.dataset.Placement, Serving: head.Loaded(), Head: head})
}

// dropOldMaterializations drops the materializations that a move has superseded.
func (c *cache) dropOldMaterializations(ctx context.Context) error {
	materializations, err := c.Catalog.Materializations(ctx, c.dataset.Name)
	for _, stored := range materializations {
		if !stored.Serving && stored.Placement != c.dataset.Placement {
			err = errors.Join(err, c.retireMaterialization(ctx, stored, materializations))
		}
	}
	return err
}

// retireMaterialization drops a materialization that is not serving. If it is an alias of the
// serving one, only its catalog entry is deleted.
func (r *Runner) retireMaterialization(ctx context.Context, stored Materialization, materializations []Materialization) error {
	if i := slices.IndexFunc(materializations, func(c Materialization) bool { return c.Serving }); i >= 0 {
		served, err := r.readHead(ctx, materializations[i])
		if err != nil {
			return err
		}
		head, err := r.readHead(ctx, stored)
		if head.Commit == served.Commit || stored.Head.Commit == served.Commit {
			return r.Catalog.DeleteMaterialization(ctx, stored.Dataset, stored.Placement)
		}
		if err != nil {
			return err
		}
	}
	return r.dropMaterialization(ctx, stored)
}
