package definitions

import (
	"cmp"
	"context"
	"errors"
	"maps"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/cachestate"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/coordinator/policy"
	"github.com/larder-cache/larder/coordinator/preflight"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/workflows"
)

// Cache creates or updates the runtime-defined cache of a dataset, or of a glob of datasets.
// Settings that request omits are unchanged. It returns the job that loads or moves the cache,
// without waiting.
func (s *Service) Cache(ctx context.Context, principal authz.Principal, request CacheRequest) (model.JobRun, error) {
	p, err := authz.Require(ctx, s.catalog, principal, request.authorize)
	if err != nil {
		return model.JobRun{}, err
	}
	request.user = p.User()
	job, err := s.cache(ctx, request)
	job, _ = p.FilterJob(job)
	return job, err
}

// authorize also requires the apply permission of a request with a Source, which defines that source.
func (r CacheRequest) authorize(p authz.Permissions) error {
	if r.Source != "" {
		if err := p.AuthorizeApply(); err != nil {
			return err
		}
	}
	return p.AuthorizeChange(r.Name)
}

// NewPolicyCacheFunc returns the function with which policies create caches. It is not an
// operation: the policy was authorized when it was set.
func NewPolicyCacheFunc(s *Service) policy.CacheFunc {
	return func(ctx context.Context, name string, applied model.Policy) (model.JobRun, error) {
		return s.cache(ctx, CacheRequest{Name: name, Origin: model.ByPolicy, Base: &applied.Cache, user: applied.User})
	}
}

func (s *Service) cache(ctx context.Context, request CacheRequest) (job model.JobRun, err error) {
	err = draft.Edit(ctx, s.catalog, func(ctx context.Context, d *draft.Draft) (err error) {
		job, err = s.cacheInDraft(ctx, d, request)
		return err
	})
	return job, err
}

func (s *Service) cacheInDraft(ctx context.Context, d *draft.Draft, request CacheRequest) (model.JobRun, error) {
	names, err := s.findDatasets(ctx, d, request)
	if err != nil {
		return model.JobRun{}, err
	}
	if err := setCaches(d, names, request); err != nil {
		return model.JobRun{}, err
	}
	// A refresh also moves a cache to its placement, so it handles a mix of loads and moves.
	operation := model.Move
	for _, name := range names {
		dataset, _ := cachestate.FindDeclared(d.After, name)
		if err := preflight.CheckCache(ctx, s.backends, d, dataset); err != nil {
			return model.JobRun{}, err
		}
		if stored, loaded := d.Stored.FindServing(name); !loaded || stored.Placement == dataset.Placement || rebuildReason(d, dataset) != "" {
			operation = model.Refresh
		}
	}
	job, err := s.commitAndSubmit(ctx, d, names, operation)
	job.Notes = append(job.Notes, d.Notes...)
	return job, err
}

// commitAndSubmit commits d and submits operation for names. Once d is stored, it ignores the
// cancellation of ctx.
func (s *Service) commitAndSubmit(ctx context.Context, d *draft.Draft, names []string, operation model.Operation) (model.JobRun, error) {
	if err := d.Commit(ctx); err != nil {
		return model.JobRun{}, err
	}
	ctx = context.WithoutCancel(ctx)
	if operation == model.Drop {
		if err := s.dispatcher.Scheduler.StopLoads(ctx, names); err != nil {
			return model.JobRun{}, err
		}
	}
	job, err := s.dispatcher.Submit(ctx, workflows.JobRequest{Names: names, Work: model.Work{Operation: operation}})
	return job, errors.Join(err, s.dispatcher.SyncSchedules(ctx))
}

func (r CacheRequest) settings() map[string]string {
	settings := map[string]string{}
	maps.Copy(settings, r.Settings)
	for key, value := range map[string]string{"tier": string(r.Tier), "format": string(r.Format)} {
		if value != "" {
			settings[key] = value
		}
	}
	return settings
}

func setCaches(d *draft.Draft, names []string, request CacheRequest) error {
	for _, name := range names {
		if err := setCache(d, name, request); err != nil {
			return err
		}
	}
	if err := d.Merge(); err != nil {
		return err
	}
	for _, name := range names {
		if err := d.After.CheckCache(name); err != nil {
			return apierror.Usagef("cache %s: %w", name, err)
		}
		if !d.After.IsCached(name) {
			return apierror.Usagef("%s cannot be cached under this name; give it a mapping in the file", name)
		}
	}
	return nil
}

func setCache(d *draft.Draft, name string, request CacheRequest) error {
	runtime, settings := d.State.Runtime, request.settings()
	if request.Origin == model.ByPolicy && !policy.IsEligible(d.After, name) {
		return policy.ErrNotEligible
	}
	if source := d.After.ForbiddenBy(name); source != "" {
		return apierror.Usagef("%s cannot be cached: source %s has `cache: none`", name, source)
	}
	expired := d.After.Expired(name)
	if expired {
		delete(runtime.Caches, name)
	}
	if _, given := settings["uncache_after"]; given || expired {
		delete(runtime.Expiries, name)
	}
	if path := d.After.CacheDeclaredAt(name); path != "" {
		if expired && len(settings) == 0 {
			return nil
		}
		return newDeclaredInFileError(name, path)
	}
	cache := runtime.Caches[name]
	if request.Base != nil {
		// A statement that names no tier retains the cache's current tier.
		cache = request.Base.MergeOver(model.Cache{Tier: cache.Tier})
	}
	cache, err := config.ApplySettings(cache, settings)
	if err != nil {
		return apierror.Usagef("cache %s: %w", name, err)
	}
	runtime.Caches[name] = cache
	runtime.Creators[name] = model.Creator{By: cmp.Or(request.Origin, model.ByCommand), User: request.user}
	return nil
}

func newDeclaredInFileError(name, path string) error {
	return apierror.Usagef("the file declares the cache of %s, at %s; change it there and run `larder apply`", name, path)
}
