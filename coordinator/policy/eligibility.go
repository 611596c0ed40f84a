package policy

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

// ErrNotEligible reports that a dataset was cached or excluded after a policy selected it.
var ErrNotEligible = errors.New("the dataset is no longer eligible for a policy: it was cached or excluded concurrently")

// IsEligible reports whether a dataset reads a source, has no cache, and may be cached
// automatically.
func IsEligible(defs *model.Definitions, name string) bool {
	if defs.IsCached(name) {
		return false
	}
	dataset, err := defs.Dataset(name)
	switch {
	case err != nil, dataset.Source == "", dataset.Cache != nil:
		return false
	case defs.CacheDeclaredAt(dataset.Name) != "", defs.ForbiddenBy(dataset.Name) != "":
		return false
	case dataset.Kind != model.KindTable:
		return true
	}
	// The file deliberately excludes a table that a whole-database cache omits, or that has a
	// mapping with `cache: none`.
	return !defs.Sources[dataset.Source].CachesAll() &&
		!slices.ContainsFunc(mappingsOf(defs, dataset), func(m model.Mapping) bool { return m.Cache != nil && m.Cache.None })
}

// mappingsOf lists the mappings that name a source's table.
func mappingsOf(defs *model.Definitions, table model.Dataset) (mappings []model.Mapping) {
	schema, name := sources.SplitName(table.Table)
	for _, key := range slices.Sorted(maps.Keys(defs.Mappings)) {
		mapping := defs.Mappings[key]
		if mapping.Source != table.Source || mapping.Table == "" {
			continue
		}
		inSchema, named := sources.SplitName(mapping.Table)
		if strings.EqualFold(named, name) && (schema == "" || strings.EqualFold(inSchema, schema)) {
			mappings = append(mappings, mapping)
		}
	}
	return mappings
}

// SuspendAfterUncache makes the policies ignore the named tables for uncachedBackoff.
func SuspendAfterUncache(ctx context.Context, store *catalog.Catalog, defs *model.Definitions, names ...string) error {
	return suspendPolicies(ctx, store, defs, uncachedBackoff, names...)
}

// suspendPolicies resets the scan counts of the named tables, and resumes counting after backoff.
func suspendPolicies(ctx context.Context, store *catalog.Catalog, defs *model.Definitions, backoff time.Duration, names ...string) error {
	if len(defs.Runtime.Policies) == 0 {
		return nil
	}
	return store.Usage.ResetScans(ctx, slices.Collect(maps.Keys(defs.Runtime.Policies)), names, backoff)
}
