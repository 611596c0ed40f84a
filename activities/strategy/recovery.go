package strategy

import (
	"context"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

// startOriginIfBehind returns head, the current head of stored's table. If the table has lost
// commits that the catalog recorded, it first starts a new origin, and mirrors that. It must run
// before anything else commits to the table or overwrites the mirror.
func (r *Runner) startOriginIfBehind(ctx context.Context, stored Materialization, head tiers.Head) (tiers.Head, error) {
	if !head.Loaded() || !head.IsBehind(stored.Head) {
		return head, nil // a first load starts an origin of its own
	}
	tier, err := r.Backends.Tier(ctx, stored.Placement)
	if err != nil {
		return head, err
	}
	if stored.Head, err = commitWithTimeout(ctx, tier, tiers.Table{Name: stored.Dataset, Key: head.Key}, tiers.NewOriginChange(head, stored.Head)); err != nil {
		return head, err
	}
	err = r.Catalog.PutMaterialization(ctx, stored)
	stored.Head.MissingFile = head.MissingFile
	return stored.Head, err
}

// checkMissingFileRebuild rejects the implicit rebuild of a cache that has lost a data file, if the
// remaining files may hold rows that the source has purged.
func (c *cache) checkMissingFileRebuild() error {
	if c.dataset.Cache.Refresh != model.Partitions || c.attempt.Work.Full {
		return nil
	}
	return fault.Permanentf("%w, and a rebuild would delete any partitions that the source no longer has; "+
		"restore the file, or refresh with --full to accept that loss", tiers.ErrMissingFile)
}
