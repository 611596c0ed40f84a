package coordinator

import (
	"context"
	"errors"
	"time"

	"github.com/larder-cache/larder/coordinator/background"
	"github.com/larder-cache/larder/coordinator/definitions"
)

const (
	reconcileInterval = 2 * time.Second
	historyRetention  = 7 * 24 * time.Hour
	runsPerCache      = 100
)

// RunServices runs the background services until ctx is done.
func (c *Coordinator) RunServices(ctx context.Context) {
	supervisor := background.Supervisor{
		Catalog: c.catalog,
		Local:   []background.Service{c.policyEngine},
		Leader: []background.Service{
			background.EventPublisher{Catalog: c.catalog, Events: c.events, Interval: reconcileInterval},
			background.Reconciler{Scheduler: c.scheduler, Interval: reconcileInterval},
			background.MaintenanceStarter{Scheduler: c.scheduler, Interval: 5 * time.Second},
			definitions.CacheExpirer{Catalog: c.catalog, Dispatcher: c.dispatcher, Interval: time.Second},
			background.LeaseCleaner{Catalog: c.catalog, Interval: reconcileInterval},
			background.HistoryCleaner{Catalog: c.catalog, Interval: time.Hour, Retention: historyRetention, RunsPerCache: runsPerCache},
		},
	}
	if c.dispatcher.Schedules {
		supervisor.Leader = append(supervisor.Leader,
			background.InboxStarter{Scheduler: c.scheduler, Interval: reconcileInterval},
			background.ScheduleSyncer{Catalog: c.catalog, Scheduler: c.scheduler, Interval: reconcileInterval},
			background.TableDiscoverer{Scheduler: c.scheduler},
		)
	}
	supervisor.Run(ctx)
}

// Drain waits for policies' loads, maintenance, dependent jobs and events before a temporary stack
// stops. Work that ctx interrupts resumes at the next start.
func (c *Coordinator) Drain(ctx context.Context) error {
	return errors.Join(c.policyEngine.Drain(ctx), c.scheduler.WaitForBackgroundWork(ctx), c.events.Publish(ctx))
}
