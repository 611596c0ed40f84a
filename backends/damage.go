package backends

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

const (
	// bucketInspectionInterval is how long the result of inspecting a table in a bucket is reused.
	bucketInspectionInterval = 5 * time.Minute
	// bucketInspectionTimeout bounds all of one call's requests to buckets.
	bucketInspectionTimeout = 2 * time.Second
)

// An inspection is what was last found out about a commit of a cache.
type inspection struct {
	commit      string
	damage      string
	inspectedAt time.Time
}

// FindDamage describes, by dataset, how the tiers have lost rows of the serving materializations in
// list. It queries no source, so for the database tier it knows only what ReportScanError was told.
func (b *Backends) FindDamage(ctx context.Context, list []catalog.Materialization) map[string]string {
	bucketCtx, cancel := context.WithTimeout(ctx, bucketInspectionTimeout)
	defer cancel()
	found := make([]string, len(list))
	var group errgroup.Group
	group.SetLimit(objects.MaxConcurrency)
	for i, stored := range list {
		group.Go(func() error {
			value, _ := b.inspections.Load(stored.Dataset)
			last, _ := value.(inspection)
			if last.commit != stored.Head.Commit {
				last.damage = ""
			}
			switch {
			case stored.Placement.Tier == model.Database:
				found[i] = last.damage
			case objects.IsLocal(stored.Head.Location):
				found[i] = b.inspectTier(ctx, stored)
			case time.Since(last.inspectedAt) < bucketInspectionInterval || bucketCtx.Err() != nil:
				found[i] = last.damage
			default:
				found[i] = b.inspectTier(bucketCtx, stored)
				b.inspections.Store(stored.Dataset, inspection{stored.Head.Commit, found[i], time.Now()})
			}
			return nil
		})
	}
	_ = group.Wait() // no function returns an error
	damage := map[string]string{}
	for i, stored := range list {
		if found[i] != "" && b.isServing(ctx, stored) {
			damage[stored.Dataset] = found[i]
		}
	}
	return damage
}

// isServing reports whether stored is still current, since a concurrent move or drop also removes
// rows from a tier.
func (b *Backends) isServing(ctx context.Context, stored catalog.Materialization) bool {
	current, err := b.Catalog.Definitions.Materializations(ctx, stored.Dataset)
	return err == nil && len(current) > 0 && current[0].Serving && current[0].Head.Commit == stored.Head.Commit
}

// inspectTier returns "" if it finds no damage, or cannot reach the tier.
func (b *Backends) inspectTier(ctx context.Context, stored catalog.Materialization) string {
	if b.localHeads != nil && stored.Placement.ServingNode() != "" && !b.localHeads.isPrimary() {
		return "" // a replica reports its lag instead
	}
	tier, err := b.Tier(ctx, stored.Placement)
	if err != nil {
		return ""
	}
	readHead := tier.Head
	if inspector, ok := tier.(tiers.Inspector); ok {
		readHead = inspector.Inspect
	}
	switch head, err := readHead(ctx, tiers.Table{Name: stored.Dataset}); {
	case err == nil:
		return describeDamage(head, stored.Head)
	case fault.IsPermanent(err) || errors.Is(err, fs.ErrNotExist):
		return err.Error()
	}
	return ""
}

func describeDamage(head, mirror tiers.Head) string {
	switch {
	case !head.Loaded():
		return "its tier has lost all its rows; refresh it"
	case head.MissingFile != "":
		return fmt.Sprintf("its file %s is missing; refresh it", head.MissingFile)
	case head.IsBehind(mirror):
		return fmt.Sprintf("its tier has reverted from version %d to %d; refresh it", mirror.Version, head.Version)
	}
	return ""
}

// ReportScanError records the damage, if any, that a failed scan of stored reveals.
func (b *Backends) ReportScanError(stored catalog.Materialization, err error) {
	var damage string
	if stale, ok := errors.AsType[*tiers.StaleVersionError](err); ok {
		damage = describeDamage(stale.Current, stored.Head)
	} else if errors.Is(err, tiers.ErrMissingFile) {
		damage = err.Error()
	}
	if damage != "" {
		b.inspections.Store(stored.Dataset, inspection{stored.Head.Commit, damage, time.Now()})
	}
}
