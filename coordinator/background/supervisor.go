// Package background holds a coordinator's periodic services, and the supervisor that runs them.
package background

import (
	"context"
	"sync"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/periodic"
)

// leaderLock is stored in the catalog, and shared with the other processes of a fleet.
const leaderLock = "sweep"

// A Service is a background task. Run returns when ctx is done, and may be called again afterwards.
type Service interface {
	Run(ctx context.Context)
}

// A Supervisor runs each service in its own goroutine, so that one that waits for NATS or a source
// blocks no other.
type Supervisor struct {
	Catalog *catalog.Catalog
	// Local services run in every coordinator.
	Local []Service
	// Leader services run only in the coordinator that holds the leader lock. Another takes over
	// when that one stops or stalls.
	Leader []Service
}

// Run returns once ctx is done and every service has stopped.
func (s Supervisor) Run(ctx context.Context) {
	var local sync.WaitGroup
	defer local.Wait()
	local.Go(func() { runServices(ctx, s.Local) })
	periodic.Loop{Interval: time.Second, FailureMessage: "background work could not be started"}.Run(ctx, func(ctx context.Context) error {
		lockCtx, unlock, err := s.Catalog.Leases.Lock(ctx, leaderLock)
		if err != nil {
			return err
		}
		defer unlock()
		runServices(lockCtx, s.Leader)
		return nil
	})
}

func runServices(ctx context.Context, services []Service) {
	var running sync.WaitGroup
	for _, service := range services {
		running.Go(func() { service.Run(ctx) })
	}
	running.Wait()
}
