// Package draft changes the stored definitions, under a lock that all coordinators share.
package draft

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/internal/cachestate"
	"github.com/larder-cache/larder/model"
)

const lockName = "definitions"

// A Draft is a change of definitions that has not been stored. Change State, then call Merge.
type Draft struct {
	Before, After *model.Definitions // each merged with the runtime-defined definitions
	State         catalog.State      // as it would be stored
	Stored        cachestate.Stored
	Listed        map[string][]model.SourceTable // the sources' tables, as just listed
	Notes         []string                       // for the command that created the draft

	catalog *catalog.Catalog
}

// New returns a draft of the stored state. It takes no lock, so the draft must not be committed.
func New(ctx context.Context, store *catalog.Catalog) (*Draft, error) {
	if err := store.Definitions.Sync(ctx); err != nil {
		return nil, err
	}
	before, err := store.Definitions.Current(ctx)
	if err != nil {
		return nil, err
	}
	d := &Draft{Before: before, After: before, State: store.Definitions.State(), Listed: map[string][]model.SourceTable{}, catalog: store}
	d.Stored, err = cachestate.LoadStored(ctx, store)
	return d, err
}

// An EditFunc changes a draft and may commit it. ctx is cancelled if the lock is lost.
type EditFunc func(ctx context.Context, d *Draft) error

// Edit calls edit with a new draft. No other coordinator changes the definitions until edit returns.
func Edit(ctx context.Context, store *catalog.Catalog, edit EditFunc) error {
	return editWithLock(ctx, store, store.Leases.Lock, edit)
}

// TryEdit is Edit, but returns catalog.ErrLocked instead of waiting for the lock.
func TryEdit(ctx context.Context, store *catalog.Catalog, edit EditFunc) error {
	return editWithLock(ctx, store, store.Leases.TryLock, edit)
}

func editWithLock(ctx context.Context, store *catalog.Catalog, lock func(context.Context, string) (context.Context, func(), error), edit EditFunc) error {
	ctx, unlock, err := lock(ctx, lockName)
	if err != nil {
		return err
	}
	defer unlock()
	d, err := New(ctx, store)
	if err != nil {
		return err
	}
	return edit(ctx, d)
}

// Merge recomputes After from State and Listed.
func (d *Draft) Merge() (err error) {
	maps.Copy(d.State.Runtime.Tables, d.Listed)
	d.After, err = d.State.File.WithRuntime(d.State.Runtime)
	return err
}

// Commit makes d the current definitions. Only an EditFunc may call it: under the lock, only
// discovery can have changed the definitions since d was created.
func (d *Draft) Commit(ctx context.Context) error {
	err := d.catalog.Definitions.Update(ctx, func(s *catalog.State) error {
		tables := s.Runtime.Tables
		maps.Copy(tables, d.Listed)
		maps.DeleteFunc(tables, func(source string, listed []model.SourceTable) bool {
			_, declared := d.After.Sources[source]
			return !declared || listed == nil
		})
		*s = d.State
		s.Runtime.Tables, s.Runtime.Retired = tables, d.findRetiredSources()
		return nil
	})
	if errors.As(err, &catalog.NotShareableError{}) {
		return apierror.Usage{Err: err}
	}
	return err
}

// findRetiredSources returns the sources that the draft no longer declares, but that store a
// materialization or that a cache's placement still names.
func (d *Draft) findRetiredSources() map[string]model.Source {
	retired := map[string]model.Source{}
	retain := func(name string) {
		if _, declared := d.After.Sources[name]; declared {
			return
		}
		if source, ok := d.Before.Sources[name]; ok {
			retired[name] = source
		} else if source, ok := d.Before.Runtime.Retired[name]; ok {
			retired[name] = source
		}
	}
	for _, materializations := range d.Stored {
		for _, stored := range materializations {
			retain(stored.Placement.Database)
		}
	}
	// A first load in progress has no materialization in the catalog yet.
	for _, dataset := range slices.Concat(d.Before.Cached(), d.After.Cached()) {
		retain(dataset.Placement.Database)
	}
	return retired
}
