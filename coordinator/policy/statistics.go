package policy

import (
	"context"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
)

// ListQueryStatistics returns the statistics of principal's queries, or of all users' for the owner.
func (s *Service) ListQueryStatistics(ctx context.Context, principal authz.Principal) ([]catalog.QueryUsage, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	if err := s.engine.flushUsage(ctx); err != nil {
		return nil, err
	}
	return s.catalog.Usage.QueryStatistics(ctx, p.User())
}

// TableStatistics is how often queries have used a dataset.
type TableStatistics struct {
	Dataset  string
	Type     model.TableType
	UseCount int64
}

// ListTableStatistics returns the statistics of the datasets that principal may read or administer.
// If queryHash is not nil, it counts only that query, and fails with catalog.ErrNotFound if
// principal has not run it.
func (s *Service) ListTableStatistics(ctx context.Context, principal authz.Principal, queryHash *string) ([]TableStatistics, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	if err := s.engine.flushUsage(ctx); err != nil {
		return nil, err
	}
	tables, err := s.catalog.Usage.TableStatistics(ctx)
	var ofQuery map[string]int64
	if queryHash != nil && err == nil {
		ofQuery, err = s.catalog.Usage.QueryTables(ctx, p.User(), *queryHash)
	}
	if err != nil {
		return nil, err
	}
	var listed []TableStatistics
	types := s.engine.newClassifier(p.Definitions())
	for _, table := range tables {
		useCount := table.Count
		if ofQuery != nil {
			useCount = ofQuery[table.Dataset]
		}
		if useCount > 0 && (p.CanRead(table.Dataset) || p.CanAdminister(table.Dataset)) {
			listed = append(listed, TableStatistics{table.Dataset, types.classifyTable(ctx, table), useCount})
		}
	}
	return listed, ctx.Err()
}

// DeleteStatistics deletes the statistics of all users, and returns the number of queries deleted.
func (s *Service) DeleteStatistics(ctx context.Context, principal authz.Principal) (int64, error) {
	if _, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeOperateAll("run DELETE QUERY STATISTICS") }); err != nil {
		return 0, err
	}
	if err := s.engine.flushUsage(ctx); err != nil {
		return 0, err
	}
	s.router.ResetAdvisor()
	return s.catalog.Usage.DeleteStatistics(ctx)
}
