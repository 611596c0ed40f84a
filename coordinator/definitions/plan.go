package definitions

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/cachestate"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/coordinator/preflight"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
)

// listUndeclared lists the datasets that have stored data and no cache.
func listUndeclared(d *draft.Draft) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(d.Stored)), d.After.IsCached)
}

func parseFile(file File) (*model.Definitions, error) {
	defs, err := config.Parse(file.Path, []byte(file.Text), query.Inputs)
	if err != nil {
		return nil, apierror.Usage{Err: err}
	}
	return defs, nil
}

func asJSON[T any](definition T) string {
	text, _ := json.Marshal(definition) // Definitions are always serializable.
	return string(text)
}

// Plan reports what applying file would do, and changes nothing. It checks the file against those
// of its sources that are reachable.
func (s *Service) Plan(ctx context.Context, principal authz.Principal, file File) (Plan, error) {
	if _, err := authz.Require(ctx, s.catalog, principal, authz.Permissions.AuthorizeApply); err != nil {
		return Plan{}, err
	}
	defs, err := parseFile(file)
	if err != nil {
		return Plan{}, err
	}
	d, err := draft.New(ctx, s.catalog)
	if err != nil {
		return Plan{}, err
	}
	return s.planFile(ctx, d, defs, ApplyOptions{})
}

// planFile puts file in d, checks it, and returns what committing d would do.
func (s *Service) planFile(ctx context.Context, d *draft.Draft, file *model.Definitions, options ApplyOptions) (Plan, error) {
	applied := d.State.File
	changes := diffFiles(applied, file, d.State.Secrets)
	if file.Blank && len(changes) > 0 {
		// An empty file is more often a failed save or template than intentional.
		return Plan{}, apierror.Usage{Err: errors.New("the file is empty; to remove every definition, write {} in it")}
	}
	d.State.File = file
	for name := range file.Jobs {
		// Delete the runtime-defined job, or it would reappear when the file's job is removed.
		delete(d.State.Runtime.Jobs, name)
	}
	maps.Copy(d.State.Secrets, file.Secrets)
	for name, source := range file.Sources {
		// A whole-database cache retains its table listing until the new URL responds, or --prune
		// would treat its caches as undeclared.
		if isRepointed(d, name) && !source.CachesAll() {
			d.Listed[name] = nil
		}
	}
	if err := d.Merge(); err != nil {
		return Plan{}, err
	}
	if err := s.catalog.Definitions.CheckShareable(d.State); err != nil {
		return Plan{}, apierror.Usage{Err: err}
	}
	report, err := preflight.CheckFile(ctx, s.backends, d, options.IfChanged)
	if err != nil {
		return Plan{}, err
	}
	isUnloadableRebuild := func(change Change) bool { return change.Action == ActionRebuild && report.Unloadable[change.Name] }
	plan := Plan{Changes: append(changes, slices.DeleteFunc(cacheChanges(d), isUnloadableRebuild)...)}
	plan.Notes = append([]model.Problem{}, append(report.Notes, s.planNotes(d, applied)...).Sorted()...)
	for _, name := range listUndeclared(d) {
		if options.Prune {
			plan.Changes = append(plan.Changes, Change{ActionPrune, kindCache, name, "deletes what is stored in " + d.Stored[name][0].Placement.String()})
		} else {
			plan.Notes = append(plan.Notes, model.Problem{Path: name, Message: cachestate.DescribeUndeclared(d.After, name)})
		}
	}
	if options.Prune {
		// A runtime-defined cache would otherwise reappear once nothing overrides it.
		err = removeRuntimeCaches(d, listUndeclared(d)...)
	}
	return plan, err
}

// isRepointed reports whether the file points an existing source at different data.
func isRepointed(d *draft.Draft, source string) bool {
	previous, exists := d.Before.Sources[source]
	current, declared := d.State.File.Sources[source]
	return exists && declared && !model.IsSameData(previous.URL, current.URL)
}

// planNotes returns the notes that need no access to a source.
func (s *Service) planNotes(d *draft.Draft, applied *model.Definitions) model.Problems {
	var notes model.Problems
	cadences := d.After.Cadences()
	for _, dataset := range d.After.Cached() {
		// A whole-database cache gets one note, since equal notes are deduplicated.
		if path := d.After.CacheDeclaredAt(dataset.Name); path != "" && !cadences[dataset.Name].Refreshed {
			if dataset.Kind != model.KindTable {
				path = d.After.PathOf(dataset.Name, "cache")
			}
			notes = append(notes, d.After.Problemf(path, "%s", cachestate.UnrefreshedNote))
		}
	}
	if d.After.Storage.MemoryLimit != s.backends.StartupStorage().MemoryLimit {
		notes = append(notes, d.After.Problemf("storage.memory_limit", "takes effect when larder next starts"))
	}
	if d.After.Storage.SpillLimit != s.backends.StartupStorage().SpillLimit {
		notes = append(notes, d.After.Problemf("storage.spill_limit", "takes effect when larder next starts"))
	}
	for name := range d.State.File.Sources {
		if _, exists := applied.Sources[name]; !exists && isRepointed(d, name) {
			notes = append(notes, d.After.Problemf("sources."+name, "replaces the source that `larder cache --source` gave this name"))
		}
	}
	notes = append(notes, runtimeJobNotes(d)...)
	for _, materializations := range d.Stored {
		if source := materializations[0].Placement.Database; isRepointed(d, source) {
			notes = append(notes, d.After.Problemf("sources."+source+".url", "if this is another database, larder's tables in the old one stay there"))
		}
	}
	return notes
}
