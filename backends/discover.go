package backends

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

// listTimeout prevents an unresponsive source from blocking the others.
const listTimeout = 20 * time.Second

// Discover lists the tables of each source that is cached as a whole. notes names the caches that
// this adds or removes. The error names the sources that failed; their table lists stay unchanged,
// and those of the other sources are still updated.
func (b *Backends) Discover(ctx context.Context) (notes []string, err error) {
	before, err := b.Catalog.Definitions.Current(ctx)
	if err != nil {
		return nil, err
	}
	var mu sync.Mutex
	var group sync.WaitGroup
	var listErr error
	changed := map[string][]model.SourceTable{}
	for name, definition := range before.Sources {
		if !definition.CachesAll() {
			continue
		}
		group.Go(func() {
			var tables []model.SourceTable
			source, err := b.Source(ctx, name)
			if err == nil {
				tables, err = b.ListTables(ctx, source, name)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				listErr = errors.Join(listErr, fmt.Errorf("list the tables of %s: %w", name, err))
			} else if !slices.Equal(tables, before.Runtime.Tables[name]) {
				changed[name] = tables
			}
		})
	}
	group.Wait()
	if len(changed) == 0 {
		return nil, listErr
	}
	err = b.Catalog.Definitions.Update(ctx, func(s *catalog.State) error {
		// An apply in the meantime may have pointed the name at another database.
		maps.DeleteFunc(changed, func(name string, _ []model.SourceTable) bool {
			return s.File.Sources[name].URL != before.Sources[name].URL
		})
		maps.Copy(s.Runtime.Tables, changed)
		return nil
	})
	if err != nil {
		return nil, err
	}
	after, err := b.Catalog.Definitions.Current(ctx)
	if err != nil {
		return nil, err
	}
	return tableNotes(before, after), listErr
}

func tableNotes(before, after *model.Definitions) []string {
	var notes []string
	for _, current := range after.Cached() {
		if previous, _ := before.Dataset(current.Name); current.Kind == model.KindTable && previous.Cache == nil {
			notes = append(notes, current.Name+" is new in its source, and is now cached")
		}
	}
	for _, previous := range before.Cached() {
		if current, _ := after.Dataset(previous.Name); previous.Kind == model.KindTable && current.Cache == nil {
			notes = append(notes, previous.Name+" was dropped from its source; `larder apply --prune` deletes what is stored of it")
		}
	}
	return notes
}

// ListTables returns the tables of source in sorted order. Tables that no longer exist but still
// have a materialization are included, marked Dropped.
func (b *Backends) ListTables(ctx context.Context, source sources.Source, name string) ([]model.SourceTable, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	found, err := source.Tables(ctx)
	if err != nil {
		return nil, err
	}
	defs, err := b.Catalog.Definitions.Current(ctx)
	if err != nil {
		return nil, err
	}
	tables := make([]model.SourceTable, len(found))
	present := make(map[string]bool, len(found))
	for i, t := range found {
		tables[i] = model.SourceTable{Schema: t.Schema, Name: t.Name, Default: t.Default, View: t.View}
		present[tables[i].Dataset(name)] = true
	}
	for _, previous := range defs.Runtime.Tables[name] {
		materializations, err := b.Catalog.Definitions.Materializations(ctx, previous.Dataset(name))
		if err != nil {
			return nil, err
		}
		if len(materializations) > 0 && !present[previous.Dataset(name)] {
			previous.Dropped = true
			tables = append(tables, previous)
		}
	}
	slices.SortFunc(tables, func(a, b model.SourceTable) int {
		return cmp.Or(cmp.Compare(a.Schema, b.Schema), cmp.Compare(a.Name, b.Name))
	})
	return tables, nil
}
