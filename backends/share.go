package backends

import (
	"context"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/sources"
)

// shareConnectionLimit enforces a source's max_connections across all the processes of a fleet.
func (b *Backends) shareConnectionLimit(key sourceKey, source sources.Source) (stop func()) {
	budgeted, ok := source.(sources.Budgeted)
	if !ok || !b.Catalog.Shared() {
		return func() {}
	}
	name := "source " + key.name
	return sources.ShareBudget(budgeted, sourceLease{b.Catalog.Leases.NewLease(name, key.connections), b.Catalog, name})
}

type sourceLease struct {
	*catalog.Lease
	catalog *catalog.Catalog
	name    string
}

func (l sourceLease) Gather(ctx context.Context) (done func(), err error) {
	_, done, err = l.catalog.Leases.Lock(ctx, l.name)
	return done, err
}

// Close closes the source and then releases its connection slots to the fleet.
func (s *openSource) Close() error {
	defer s.stopSharing()
	return s.Source.Close()
}
