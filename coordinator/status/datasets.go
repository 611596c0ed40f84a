package status

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
)

const (
	// A browsing client sends many consecutive requests, each of which would otherwise query the
	// sources.
	listingTTL            = 10 * time.Second
	maxListingConcurrency = 4
)

// datasetListings caches each user's datasets for listingTTL, or until the definitions change.
type datasetListings struct {
	mu     sync.Mutex
	byUser map[string]datasetListing
}

type datasetListing struct {
	defs     *model.Definitions
	at       time.Time
	datasets []query.Dataset
}

// DescribeDataset describes a dataset as principal sees it.
func (s *Service) DescribeDataset(ctx context.Context, principal authz.Principal, name string) (query.Dataset, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return query.Dataset{}, err
	}
	return s.router.DescribeDataset(ctx, p.User(), name)
}

// ListDatasetNames returns the sorted names of the datasets that principal may read.
func (s *Service) ListDatasetNames(ctx context.Context, principal authz.Principal) ([]string, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	return s.router.ListNames(ctx, p.User())
}

// ListDatasets describes, by name, every dataset that principal may read. A dataset whose columns
// are currently unavailable has none. The caller must not modify the result.
func (s *Service) ListDatasets(ctx context.Context, principal authz.Principal) ([]query.Dataset, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	defs, user := p.Definitions(), p.User()
	s.datasetListings.mu.Lock()
	entry := s.datasetListings.byUser[user]
	s.datasetListings.mu.Unlock()
	if entry.defs == defs && time.Since(entry.at) < listingTTL {
		return entry.datasets, nil
	}

	names, err := s.router.ListNames(ctx, user)
	if err != nil {
		return nil, err
	}
	datasets := make([]query.Dataset, len(names))
	var group errgroup.Group
	group.SetLimit(maxListingConcurrency)
	for i, name := range names {
		group.Go(func() error {
			datasets[i], _ = s.router.DescribeDataset(ctx, user, name) // querying the dataset reports the error
			datasets[i].Name = name
			return context.Cause(ctx)
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	s.datasetListings.mu.Lock()
	defer s.datasetListings.mu.Unlock()
	if s.datasetListings.byUser == nil {
		s.datasetListings.byUser = map[string]datasetListing{}
	}
	s.datasetListings.byUser[user] = datasetListing{defs, time.Now(), datasets}
	return datasets, nil
}
