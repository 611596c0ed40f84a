package status

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/preflight"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

// A SourceStatus is the state of a source that is available without connecting to it.
type SourceStatus struct {
	Name string
	Kind string // postgres, mysql, files and so on; empty if its URL is not known here
	// Address is its URL without passwords. It is set only for callers with the apply permission.
	Address        string
	MaxConnections int
	Live           bool
	// Outage describes the current outage, if the source is down.
	Outage string
}

// ListSources lists, by name, the sources that the caller may see.
func (s *Service) ListSources(ctx context.Context, principal authz.Principal) ([]SourceStatus, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	var statuses []SourceStatus
	outages := s.outageNotes(ctx, p.Definitions())
	for _, name := range slices.Sorted(maps.Keys(p.Definitions().Sources)) {
		if !p.CanViewSource(name) {
			continue
		}
		source := p.Definitions().Sources[name]
		address, _ := s.catalog.Definitions.Expand(source.URL) // listing its tables reports the error
		status := SourceStatus{
			Name: name, Kind: model.SourceKind(address), MaxConnections: source.Connections(),
			Live: source.IsLive(), Outage: strings.Join(outages[name], "; "),
		}
		if p.AuthorizeApply() == nil {
			status.Address = model.Redact(source.URL)
		} else if status.Outage != "" && !p.CanAdministerAll() {
			status.Outage = "source " + name + " is down"
		}
		statuses = append(statuses, status)
	}
	return statuses, nil
}

// A Table is a table or a view of a source.
type Table struct {
	Dataset string
	sources.Table
}

// tableListings caches each source's last table listing, since the page that shows it is reloaded
// often.
type tableListings struct{ bySource sync.Map } // of tableListing

type tableListing struct {
	url    string
	at     time.Time
	tables []Table
}

// ListTables lists, by name, the tables of a source that the caller may see. It queries the source
// unless the cached listing is at most maxAge old.
func (s *Service) ListTables(ctx context.Context, principal authz.Principal, name string, maxAge time.Duration) ([]Table, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	source, exists := p.Definitions().Sources[name]
	if !exists || !p.CanViewSource(name) {
		return nil, apierror.NotFoundf("no source %q", name)
	}
	entry, _ := s.tables.bySource.Load(name)
	listing, _ := entry.(tableListing)
	if listing.url != source.URL || time.Since(listing.at) > maxAge {
		tables, err := s.queryTables(ctx, name)
		if err != nil && !p.CanAdministerAll() {
			err = errors.New("the reason is shown to those who operate every cache")
		}
		if err != nil {
			return nil, fmt.Errorf("list the tables of %s: %w", name, err)
		}
		listing = tableListing{source.URL, time.Now(), tables}
		s.tables.bySource.Store(name, listing)
	}
	return slices.DeleteFunc(slices.Clone(listing.tables), func(t Table) bool { return !p.CanView(t.Dataset) }), nil
}

func (s *Service) queryTables(ctx context.Context, name string) ([]Table, error) {
	source, err := s.backends.Source(ctx, name)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, preflight.DescribeTimeout)
	defer cancel()
	found, err := source.Tables(ctx)
	tables := make([]Table, len(found))
	for i, t := range found {
		tables[i] = Table{model.SourceTable{Schema: t.Schema, Name: t.Name, Default: t.Default}.Dataset(name), t}
	}
	slices.SortFunc(tables, func(a, b Table) int { return cmp.Compare(a.Dataset, b.Dataset) })
	return tables, err
}

// DescribeInSource queries the source for the description of a dataset that the caller may cache.
// The description is empty for a dataset that is computed from others.
func (s *Service) DescribeInSource(ctx context.Context, principal authz.Principal, name string) (model.Dataset, sources.Description, error) {
	p, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeOperate(name) })
	if err != nil {
		return model.Dataset{}, sources.Description{}, err
	}
	dataset, err := p.Definitions().Dataset(name)
	if err != nil {
		return dataset, sources.Description{}, apierror.FromModel(err)
	}
	if dataset.Source == "" {
		return dataset, sources.Description{}, nil
	}
	source, err := s.backends.Source(ctx, dataset.Source)
	if err != nil {
		return dataset, sources.Description{}, err
	}
	described, err := preflight.Describe(ctx, source, dataset)
	return dataset, described, err
}
