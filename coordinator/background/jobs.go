package background

import (
	"context"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler"
	"github.com/larder-cache/larder/scheduler/events"
)

// An EventPublisher publishes the catalog's event outbox to NATS whenever a run or a job ends.
type EventPublisher struct {
	Catalog *catalog.Catalog
	Events  *events.Stream
	// Interval is the maximum delay between two attempts.
	Interval time.Duration
}

// Run implements Service.
func (p EventPublisher) Run(ctx context.Context) {
	ended, stop := p.Catalog.Watch(catalog.AnyEvent)
	defer stop()
	periodic.Loop{Interval: p.Interval, Wake: ended, FailureMessage: "events are delayed"}.Run(ctx, p.Events.Publish)
}

// A Reconciler repairs the jobs and runs whose state in Temporal does not match the catalog.
type Reconciler struct {
	Scheduler *scheduler.Jobs
	Interval  time.Duration
}

// Run implements Service. Its first pass checks everything that an earlier process left; later
// passes skip recently created work.
func (r Reconciler) Run(ctx context.Context) {
	reconciler, before := r.Scheduler.NewReconciler(), time.Now()
	periodic.Loop{Interval: r.Interval, FailureMessage: "open jobs could not be checked"}.Run(ctx, func(ctx context.Context) error {
		defer func() { before = time.Now() }()
		return reconciler.Reconcile(ctx, before)
	})
}

// A MaintenanceStarter enqueues a maintain run for each cache whose maintenance is due.
type MaintenanceStarter struct {
	Scheduler *scheduler.Jobs
	Interval  time.Duration
}

// Run implements Service.
func (s MaintenanceStarter) Run(ctx context.Context) {
	periodic.Loop{Interval: s.Interval, FailureMessage: "maintenance could not be started"}.Run(ctx, func(ctx context.Context) error {
		return s.Scheduler.StartMaintenance(ctx, time.Now())
	})
}

// An InboxStarter starts the inbox workflow whenever it is not running.
type InboxStarter struct {
	Scheduler *scheduler.Jobs
	Interval  time.Duration
}

// Run implements Service.
func (s InboxStarter) Run(ctx context.Context) {
	periodic.Loop{Interval: s.Interval, FailureMessage: "the inbox could not be started"}.Run(ctx, s.Scheduler.OpenInbox)
}

// A TableDiscoverer lists the tables of whole-database caches once, when its process becomes the
// leader. A schedule repeats the discovery after that.
type TableDiscoverer struct{ Scheduler *scheduler.Jobs }

// Run implements Service.
func (d TableDiscoverer) Run(ctx context.Context) {
	d.Scheduler.Rediscover(ctx)
	<-ctx.Done()
}

// A ScheduleSyncer updates Temporal's schedules after discovery or expiry has changed the
// definitions. It waits one Interval, so that whoever changed them can start their own loads first.
type ScheduleSyncer struct {
	Catalog   *catalog.Catalog
	Scheduler *scheduler.Jobs
	Interval  time.Duration
}

// Run implements Service.
func (s ScheduleSyncer) Run(ctx context.Context) {
	var seen, synced *model.Definitions
	periodic.Loop{Interval: s.Interval, FailureMessage: "schedules could not be updated"}.Run(ctx, func(ctx context.Context) error {
		defs, err := s.Catalog.Definitions.Current(ctx)
		if err == nil && defs == seen && defs != synced {
			if err = s.Scheduler.SyncSchedules(ctx); err == nil {
				synced = defs
			}
		}
		seen = defs
		return err
	})
}
