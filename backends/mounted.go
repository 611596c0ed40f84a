package backends

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
)

// checkMounted rejects a fleet's lake directory that is empty on this machine although the catalog
// lists caches in it. Otherwise this process would treat them as never loaded, and write a separate
// lake.
func (b *Backends) checkMounted(ctx context.Context, p model.Placement, root string) error {
	if !b.Catalog.Shared() || p.Tier != model.Lake || !objects.IsLocal(root) {
		return nil
	}
	materializations, err := b.Catalog.Definitions.AllMaterializations(ctx)
	used := slices.ContainsFunc(materializations, func(c catalog.Materialization) bool {
		return c.Placement.Tier == model.Lake && c.Placement.Root == p.Root && c.Head.Loaded()
	})
	if entries, _ := os.ReadDir(root); used && len(entries) == 0 {
		return fmt.Errorf("storage.lake: %s is empty on this machine, and the fleet has caches in it; mount it here. "+
			"If its files are lost, put any file in it, and refresh", root)
	}
	return err
}
