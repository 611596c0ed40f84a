package backends

import (
	"cmp"
	"context"
	"path/filepath"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/database"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/memory"
)

// A tierKey holds all the parameters that a tier is opened with.
type tierKey struct {
	model.Placement // with Root and Catalog expanded
	keepVersions    model.Duration
	source          sources.Source
}

// Tier returns the tier that stores the caches of a placement.
func (b *Backends) Tier(ctx context.Context, p model.Placement) (tiers.Tier, error) {
	if err := b.checkLocal(p); err != nil {
		return nil, err
	}
	p.Node = "" // A single machine stores every node's caches in the same storage.
	key, err := b.tierKey(ctx, p)
	if err != nil {
		return nil, err
	}
	b.tiersMu.Lock()
	defer b.tiersMu.Unlock()
	if b.tiers[key] == nil {
		if err := b.checkMounted(ctx, p, key.Root); err != nil {
			return nil, err
		}
		tier, err := b.openTier(key)
		if err != nil {
			return nil, err
		}
		b.tiers[key] = tier
	}
	return b.tiers[key], nil
}

func (b *Backends) tierKey(ctx context.Context, p model.Placement) (tierKey, error) {
	key := tierKey{Placement: p}
	defs, err := b.Catalog.Definitions.Current(ctx)
	switch {
	case err != nil:
	case p.Tier == model.Database:
		key.source, err = b.Source(ctx, p.Database)
	case p.Tier.HoldsFiles():
		key.keepVersions = cmp.Or(defs.Storage.KeepVersions, model.DefaultKeepVersions)
		if key.Root, err = b.resolveRoot(p, defs); err != nil {
			return key, fault.Permanentf("storage.%s: %w", p.Tier, err)
		}
		if key.Catalog, err = b.Catalog.Definitions.Expand(p.Catalog); err != nil {
			return key, fault.Permanentf("storage.iceberg_catalog: %w", err)
		}
	}
	return key, err
}

func (b *Backends) resolveRoot(p model.Placement, defs *model.Definitions) (string, error) {
	root, err := b.Catalog.Definitions.Expand(p.Root)
	switch {
	case err != nil:
		return "", err
	case root == "":
		return filepath.Join(b.dir, string(p.Tier)), nil
	case p.Tier == model.SSD:
		return model.ResolveDirectory(root, defs.Dir)
	default:
		return model.ResolveLakeRoot(root, defs.Dir)
	}
}

func (b *Backends) openTier(key tierKey) (tiers.Tier, error) {
	switch key.Tier {
	case model.Memory:
		return memory.New(b.Serving)
	case model.Lake, model.SSD:
		return lake.New(lake.Config{
			Root: key.Root, Format: key.Format, Catalog: key.Catalog, VersionRetention: time.Duration(key.keepVersions),
			SQL: b.Catalog.DB(), Installation: b.Catalog.Installation(), Serving: b.Serving, Files: b.Files,
		})
	case model.Database:
		if !database.Supports(key.source) {
			return nil, fault.Permanentf("source %q cannot hold the database tier, which needs PostgreSQL or MySQL; name another under database", key.Database)
		}
		return database.New(database.Config{Source: key.source, Installation: b.Catalog.Installation(), Serving: b.Serving, Files: b.Files}), nil
	default:
		return nil, fault.Permanentf("no tier %q", key.Tier)
	}
}
