package background

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/periodic"
)

// A LeaseCleaner deletes the leases that have expired.
type LeaseCleaner struct {
	Catalog  *catalog.Catalog
	Interval time.Duration
}

// Run implements Service.
func (c LeaseCleaner) Run(ctx context.Context) {
	periodic.Loop{Interval: c.Interval, FailureMessage: "expired leases could not be removed"}.Run(ctx, c.Catalog.Leases.DeleteExpiredLeases)
}

// A HistoryCleaner deletes old jobs, runs and query statistics.
type HistoryCleaner struct {
	Catalog  *catalog.Catalog
	Interval time.Duration
	// Retention is also how long requests are deduplicated by id.
	Retention time.Duration
	// RunsPerCache is how many runs of each cache are retained regardless of their age.
	RunsPerCache int
}

// Run implements Service.
func (c HistoryCleaner) Run(ctx context.Context) {
	periodic.Loop{Interval: c.Interval, FailureMessage: "old history could not be removed"}.Run(ctx, func(ctx context.Context) error {
		return errors.Join(c.Catalog.Runs.TrimHistory(ctx, time.Now().Add(-c.Retention), c.RunsPerCache), c.Catalog.Usage.TrimStatistics(ctx))
	})
}
