package fleet

import (
	"context"
	"slices"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

// A localTier is a tier in this server's storage. It publishes each new head to queries, and
// records each table in the inventory.
type localTier struct {
	tiers.Tier
	process   *Process
	placement model.Placement
}

func (p *Process) openLocalTier(ctx context.Context, placement model.Placement) (localTier, error) {
	tier, err := p.config.Backends.Tier(ctx, placement)
	return localTier{tier, p, placement}, err
}

func (l localTier) cacheKey(t tiers.Table) backends.LocalCache {
	return backends.LocalCache{Dataset: t.Name, Placement: l.placement}
}

func (l localTier) recordHead(t tiers.Table, head tiers.Head, err error) (tiers.Head, error) {
	if err == nil {
		l.process.config.Backends.SetLocalHead(l.cacheKey(t), head)
	}
	return head, err
}

func (l localTier) Claim(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	if err := l.process.inventory.add(ctx, l.cacheKey(t)); err != nil {
		return tiers.Head{}, err
	}
	head, err := l.Tier.Claim(ctx, t)
	return l.recordHead(t, head, err)
}

func (l localTier) Commit(ctx context.Context, t tiers.Table, c tiers.Change) (tiers.Head, error) {
	head, err := l.Tier.Commit(ctx, t, c)
	return l.recordHead(t, head, err)
}

func (l localTier) Maintain(ctx context.Context, t tiers.Table) (tiers.Head, error) {
	head, err := l.Tier.Maintain(ctx, t)
	return l.recordHead(t, head, err)
}

func (l localTier) Drop(ctx context.Context, t tiers.Table, base tiers.Head) error {
	if _, err := l.recordHead(t, tiers.Head{}, l.Tier.Drop(ctx, t, base)); err != nil {
		return err
	}
	return l.process.inventory.remove(ctx, l.cacheKey(t))
}

func localCacheOf(stored catalog.Materialization) backends.LocalCache {
	return backends.LocalCache{Dataset: stored.Dataset, Placement: stored.Placement}
}

// listNodeMaterializations lists the materializations on the primary of this server's node, as of
// the last Sync or later.
func (p *Process) listNodeMaterializations(ctx context.Context) ([]catalog.Materialization, error) {
	all, err := p.catalog.Definitions.AllMaterializations(ctx)
	return slices.DeleteFunc(all, func(stored catalog.Materialization) bool { return stored.Placement.ServingNode() != p.self.Node }), err
}

// loadLocalHeads reads the heads of this server's caches. A cache whose head cannot be read counts
// as missing, and its next run reports the error.
func (p *Process) loadLocalHeads(ctx context.Context) error {
	materializations, err := p.listNodeMaterializations(ctx)
	for _, stored := range materializations {
		tier, err := p.openLocalTier(ctx, stored.Placement)
		if err != nil {
			continue
		}
		if head, err := tier.Head(ctx, tiers.Table{Name: stored.Dataset}); err == nil && head.Commit != "" {
			p.config.Backends.SetLocalHead(localCacheOf(stored), head)
			if err := p.inventory.add(ctx, localCacheOf(stored)); err != nil {
				return err
			}
		}
	}
	return err
}
