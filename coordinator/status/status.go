// Package status reports the state of caches, datasets, sources and nodes, as far as a principal may
// see it.
package status

import (
	"time"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/scheduler"
)

// A Service implements the read-only operations on caches, datasets, sources, nodes and metrics.
type Service struct {
	backends  *backends.Backends
	catalog   *catalog.Catalog
	router    *query.Router
	scheduler *scheduler.Jobs
	meter     *telemetry.Meter

	datasetListings datasetListings
	tables          tableListings
}

// New returns a Service.
func New(opener *backends.Backends, router *query.Router, jobs *scheduler.Jobs, meter *telemetry.Meter) *Service {
	return &Service{backends: opener, catalog: opener.Catalog, router: router, scheduler: jobs, meter: meter}
}

// CacheStatus is the state of one cache.
type CacheStatus struct {
	Dataset     string             `json:"dataset"`
	Tier        model.Tier         `json:"tier"`
	Format      *model.Format      `json:"format"`
	Rows        int64              `json:"rows"`
	Bytes       int64              `json:"bytes"`
	Version     int64              `json:"version"` // 0 until loaded
	FreshAsOf   *time.Time         `json:"fresh_as_of"`
	ValidatedAt *time.Time         `json:"validated_at" doc:"When every row was last read from the source or compared with it"`
	Stale       bool               `json:"stale"`
	LastError   *string            `json:"last_error"`
	NextRunAt   *time.Time         `json:"next_run_at"`
	Watermark   *string            `json:"watermark"`
	Location    *string            `json:"location"`
	Projections []query.Projection `json:"projections"`

	Refresh   model.Strategy `json:"refresh,omitempty"`
	Schedule  model.Schedule `json:"schedule,omitempty"`
	Paused    bool           `json:"paused,omitempty"`
	UncacheAt *time.Time     `json:"uncache_at,omitempty"`
	Notes     []string       `json:"notes,omitempty"`

	CreatedBy     model.Origin `json:"made_by,omitempty" doc:"file, command, sql or policy"`
	CreatedByUser string       `json:"made_by_user,omitempty" doc:"The user who ran the command or the statement, or set the policy"`
}
