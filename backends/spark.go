package backends

import (
	"context"
	"slices"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources/spark"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
)

// lakeFiles finds the files of a cache in a Spark mapping's depends_on.
func (b *Backends) lakeFiles(ctx context.Context, name string) (input spark.Input, err error) {
	defs, err := b.Catalog.Definitions.Current(ctx)
	if err != nil {
		return input, err
	}
	dataset, err := defs.Dataset(name)
	if err != nil {
		return input, fault.Permanent(err)
	}
	materializations, err := b.Catalog.Definitions.Materializations(ctx, dataset.Name)
	if err != nil {
		return input, err
	}
	i := slices.IndexFunc(materializations, func(c catalog.Materialization) bool {
		return c.Serving && c.Head.Progress.Fingerprint == dataset.Fingerprint
	})
	if i >= 0 {
		tier, err := b.Tier(ctx, materializations[i].Placement)
		if err != nil {
			return input, err
		}
		if stored, ok := tier.(*lake.Tier); ok {
			input.Schema, input.Parts, input.Release, err = stored.PinFiles(ctx, tiers.Table{Name: dataset.Name})
			return input, err
		}
	}
	return input, fault.Permanentf("%s is not in the lake yet; refresh it first", name)
}
