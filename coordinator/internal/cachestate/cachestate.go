// Package cachestate looks up what is declared and what is stored for a cache.
package cachestate

import (
	"context"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
)

// Stored holds the materializations of each dataset, the serving one first.
type Stored map[string][]catalog.Materialization

// LoadStored reads the materializations of all datasets.
func LoadStored(ctx context.Context, store *catalog.Catalog) (Stored, error) {
	all, err := store.Definitions.AllMaterializations(ctx)
	stored := make(Stored, len(all))
	for _, materialization := range all {
		stored[materialization.Dataset] = append(stored[materialization.Dataset], materialization)
	}
	return stored, err
}

// FindServing returns the materialization that queries of dataset read, if one is loaded.
func (s Stored) FindServing(dataset string) (catalog.Materialization, bool) {
	materializations := s[dataset]
	if len(materializations) == 0 || !materializations[0].Serving || !materializations[0].Head.Loaded() {
		return catalog.Materialization{}, false
	}
	return materializations[0], true
}

// FindDeclared returns the cached dataset with exactly this name.
func FindDeclared(defs *model.Definitions, name string) (model.Dataset, bool) {
	if !defs.IsCached(name) {
		return model.Dataset{}, false
	}
	dataset, err := defs.Dataset(name)
	return dataset, err == nil
}

// UnrefreshedNote is the note for a cache that no schedule or job refreshes.
const UnrefreshedNote = "nothing refreshes it but a request; give it a schedule, or name it in a job"

// DescribeUndeclared returns the note for a dataset that has stored data and no cache.
func DescribeUndeclared(defs *model.Definitions, name string) string {
	reason := "its cache is no longer declared"
	if defs.Dropped(name) {
		reason = "the table was dropped from its source"
	} else if defs.Expired(name) {
		reason = "its uncache_after has passed"
	}
	return reason + "; `larder apply --prune` deletes what is stored"
}
