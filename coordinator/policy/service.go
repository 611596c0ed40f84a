package policy

import (
	"cmp"
	"context"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query"
)

// defaultSchedule refreshes a policy's caches unless the policy sets a schedule.
const defaultSchedule model.Schedule = "every 1h"

// A Service implements the operations on policies and query statistics.
type Service struct {
	catalog *catalog.Catalog
	engine  *Engine
	router  *query.Router
}

// New returns a Service.
func New(engine *Engine, router *query.Router) *Service {
	return &Service{catalog: engine.catalog, engine: engine, router: router}
}

// An Entry is the policy for one table type.
type Entry struct {
	model.Policy
	Type model.TableType
}

// An UpdateRequest sets the policy for tables of Type: they are cached in Tier after Scans scans.
type UpdateRequest struct {
	Type  model.TableType
	Scans int64
	Tier  model.Tier
	// Settings are further keys of cache:, with values in the file's syntax.
	Settings map[string]string
}

// Update sets the policy for one table type, and returns it.
func (s *Service) Update(ctx context.Context, principal authz.Principal, request UpdateRequest) (Entry, error) {
	p, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeOperateAll("run UPDATE CACHE POLICY") })
	if err != nil {
		return Entry{}, err
	}
	cache, err := config.ApplySettings(model.Cache{Tier: request.Tier}, request.Settings)
	if err != nil {
		return Entry{}, apierror.Usage{Err: err}
	}
	cache.Schedule = cmp.Or(cache.Schedule, defaultSchedule)
	// These caches are created automatically, so their staleness is bounded unless the user
	// overrides it.
	if _, given := request.Settings["max_staleness"]; !given {
		refreshed := cache.Schedule
		if !refreshed.Timed() {
			refreshed = defaultSchedule
		}
		cache.MaxStaleness = model.Duration(2 * refreshed.Interval())
	}
	if err := p.Definitions().CheckPolicy(cache); err != nil {
		return Entry{}, apierror.Usage{Err: err}
	}
	policy := model.Policy{Scans: request.Scans, Cache: cache, User: p.User(), Since: time.Now().UTC()}
	err = s.engine.changePolicy(ctx, request.Type, func(policies map[model.TableType]model.Policy) { policies[request.Type] = policy })
	return Entry{policy, request.Type}, err
}

// Delete removes the policy for tableType, and returns it if there was one. Its caches are retained.
func (s *Service) Delete(ctx context.Context, principal authz.Principal, tableType model.TableType) (deleted []Entry, err error) {
	if _, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeOperateAll("run DELETE CACHE POLICY") }); err != nil {
		return nil, err
	}
	err = s.engine.changePolicy(ctx, tableType, func(policies map[model.TableType]model.Policy) {
		if policy, ok := policies[tableType]; ok {
			deleted = []Entry{{policy, tableType}}
		}
		delete(policies, tableType)
	})
	return deleted, err
}

// List returns the policies. Every user may see them.
func (s *Service) List(ctx context.Context, principal authz.Principal) ([]Entry, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	var entries []Entry
	for _, tableType := range model.TableTypes {
		if policy, ok := p.Definitions().Runtime.Policies[tableType]; ok {
			entries = append(entries, Entry{policy, tableType})
		}
	}
	return entries, nil
}
