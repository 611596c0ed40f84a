package query

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/model"
)

// A Dataset is the metadata of a dataset that is visible to one user.
type Dataset struct {
	Name          string
	Kind          model.Kind
	Columns       []Column
	Key           []string
	Relationships map[string]model.Relationship // dataset names are spelled as declared
}

// ListNames lists the datasets that user may read. It lists the tables of each live source, and
// uses the last known list of a source that does not respond.
func (r *Router) ListNames(ctx context.Context, user string) ([]string, error) {
	a, err := r.loadAccess(ctx, user)
	if err != nil {
		return nil, err
	}
	names := a.defs.Names()
	readsTables := a.role == nil || slices.ContainsFunc(slices.Collect(maps.Keys(a.role.Read)), func(p string) bool { return strings.Contains(p, ".") })
	for name, definition := range a.defs.Sources {
		if !definition.IsLive() || !readsTables {
			continue
		}
		if source, err := r.backends.Source(ctx, name); err == nil {
			tables, _ := r.backends.ListTables(ctx, source, name)
			for _, table := range tables {
				if !table.Dropped {
					names = append(names, table.Dataset(name))
				}
			}
		}
	}
	slices.Sort(names)
	return a.filterReadable(slices.Compact(names)), withSQLState(ctx, ctx.Err())
}

func (r *Router) loadAccess(ctx context.Context, user string) (access, error) {
	defs, err := r.backends.Catalog.Definitions.Current(ctx)
	if err != nil {
		return access{}, withSQLState(ctx, err)
	}
	return newAccess(defs, user)
}

// DescribeDataset returns the metadata of the dataset name that is visible to user. It contacts the
// source only if no cache would serve the dataset.
func (r *Router) DescribeDataset(ctx context.Context, user, name string) (Dataset, error) {
	q, plan, err := r.planRequest(ctx, Request{SQL: "select * from " + model.SQLName(name), User: user}, true)
	if err != nil {
		return Dataset{}, err
	}
	datasetRoute := q.orderedRoutes[0]
	metadata := Dataset{Name: datasetRoute.dataset.Name, Kind: datasetRoute.dataset.Kind, Columns: plan.Columns, Relationships: map[string]model.Relationship{}}
	isHidden := func(name string) bool {
		return !slices.ContainsFunc(plan.Columns, func(c Column) bool { return c.Name == name })
	}
	if !slices.ContainsFunc(datasetRoute.table.Key, isHidden) {
		metadata.Key = datasetRoute.table.Key
	}
	for name, relationship := range q.defs.Relationships(datasetRoute.dataset.Name) {
		target, err := q.resolveDataset(relationship.To, false)
		if relationship.To = target.Name; err == nil && relationship.Through != "" {
			target, err = q.resolveDataset(relationship.Through, false)
			relationship.Through = target.Name
		}
		if err == nil && !slices.ContainsFunc(slices.Collect(maps.Keys(relationship.Join)), isHidden) {
			metadata.Relationships[name] = relationship
		}
	}
	return metadata, nil
}
