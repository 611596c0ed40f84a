package definitions

import (
	"context"
	"maps"
	"slices"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
)

// Uncache removes the runtime-defined caches that match pattern. Queries go live immediately, and
// the caches' loads are cancelled. It returns the job that deletes their stored data, without
// waiting.
func (s *Service) Uncache(ctx context.Context, principal authz.Principal, pattern string) (model.JobRun, error) {
	p, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeChange(pattern) })
	if err != nil {
		return model.JobRun{}, err
	}
	var job model.JobRun
	err = draft.Edit(ctx, s.catalog, func(ctx context.Context, d *draft.Draft) error {
		names, err := findCachesToRemove(d, pattern)
		if err == nil {
			err = removeRuntimeCaches(d, names...)
		}
		if err == nil {
			err = policy.SuspendAfterUncache(ctx, s.catalog, d.Before, names...)
		}
		if err == nil {
			job, err = s.commitAndSubmit(ctx, d, names, model.Drop)
		}
		return err
	})
	job, _ = p.FilterJob(job)
	return job, err
}

func findCachesToRemove(d *draft.Draft, pattern string) ([]string, error) {
	declared := func(name string) bool { return d.Before.IsCached(name) && d.Before.CacheDeclaredAt(name) != "" }
	candidates := slices.AppendSeq(slices.Collect(maps.Keys(d.Stored)), maps.Keys(d.State.Runtime.Caches))
	candidates = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(candidates))), declared)
	if slices.Contains(candidates, pattern) {
		return []string{pattern}, nil
	}
	selected, _ := d.Before.Select([]string{pattern}) // Select omits undeclared caches that only have stored data.
	names := slices.DeleteFunc(slices.Clone(candidates), func(name string) bool {
		isSelected := slices.ContainsFunc(selected, func(dataset model.Dataset) bool { return dataset.Name == name })
		return !isSelected && (!model.IsGlob(pattern) || !model.Match(pattern, name))
	})
	switch {
	case len(names) > 0:
		return names, nil
	case len(selected) > 0:
		return nil, newDeclaredInFileError(selected[0].Name, d.Before.CacheDeclaredAt(selected[0].Name))
	default:
		return nil, apierror.NotFoundf("%s is not cached%s", pattern, suggest.DidYouMean(pattern, candidates))
	}
}

// removeRuntimeCaches removes runtime-defined caches, with the mappings and sources created for
// them.
func removeRuntimeCaches(d *draft.Draft, names ...string) error {
	runtime := d.State.Runtime
	for _, name := range names {
		delete(runtime.Caches, name)
		delete(runtime.Creators, name)
		delete(runtime.Mappings, name)
	}
	used := map[string]bool{}
	for other := range runtime.Caches {
		if dataset, err := d.Before.Dataset(other); err == nil {
			used[dataset.Source], used[dataset.Placement.Database] = true, true
		}
	}
	maps.DeleteFunc(runtime.Sources, func(source string, _ model.Source) bool { return !used[source] })
	return d.Merge()
}
