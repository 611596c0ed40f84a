// Package worker registers larder's workflows and activities on their task queues
// and runs them.
package worker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.temporal.io/sdk/client"
	sdk "go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/larder-cache/larder/activities"
	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/fleet"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/scheduler"
	"github.com/larder-cache/larder/workflows"
)

// Config holds a worker's dependencies and settings.
type Config struct {
	Temporal client.Client
	// Namespace is that of Temporal.
	Namespace string
	Backends  *backends.Backends
	Router    *query.Router
	// Schedules makes it poll the queue on which schedules start.
	Schedules bool

	// Role and Drain apply only to a fleet, that is, with a shared catalog.
	Role fleet.Role
	// Drain is how long Stop lets running activities continue.
	Drain time.Duration
}

// A Worker polls task queues until it is stopped.
type Worker struct {
	member *fleet.Process // nil on one machine
	runs   *activities.Runs
	// shared poll queues that other processes poll too. own stop last, since a run whose snapshot
	// is open in this process needs them to commit.
	shared, own []sdk.Worker

	drainTimeout time.Duration
	drained      context.Context
	interrupt    context.CancelFunc
	stopping     sync.Once
}

// Start runs a worker until it is stopped or ctx is cancelled. Unfinished runs continue when
// another worker polls.
func Start(ctx context.Context, config Config) (*Worker, error) {
	setBinaryChecksum()
	w := &Worker{}
	w.drained, w.interrupt = context.WithCancel(context.Background())
	jobs := scheduler.New(config.Backends.Catalog, config.Temporal, config.Backends.Discover)
	if err := jobs.RestartWorkflows(ctx, config.Namespace); err != nil {
		return nil, err
	}
	if config.Backends.Catalog.Shared() {
		if err := w.join(ctx, &config, jobs); err != nil {
			return nil, err
		}
	}
	w.register(ctx, config, jobs)
	for _, poller := range slices.Concat(w.own, w.shared) {
		if err := poller.Start(); err != nil {
			w.Stop()
			return nil, fmt.Errorf("worker: %w", err)
		}
	}
	context.AfterFunc(ctx, w.Stop)
	return w, nil
}

func (w *Worker) join(ctx context.Context, config *Config, jobs *scheduler.Jobs) (err error) {
	role, b := &config.Role, config.Backends
	if role.Node == "" && len(role.Queues) == 0 {
		role.Queues = []string{model.DefaultQueue}
	}
	if len(role.Queues) > 0 && role.Slots == 0 {
		role.Slots = defaultSlotCount(b.Serving)
	}
	w.drainTimeout = config.Drain
	w.member, err = fleet.Join(ctx, fleet.Config{
		Role: *role, Backends: b, Temporal: config.Temporal, Submit: jobs.Submit,
		Staging: func(dataset string) string { return activities.StagingOf(b, dataset) },
	})
	return err
}

func (w *Worker) register(ctx context.Context, config Config, jobs *scheduler.Jobs) {
	w.runs = activities.New(config.Backends, config.Router.Source(), config.Temporal, w.member)
	newPoller := func(queue string, options sdk.Options) sdk.Worker {
		options.DisableWorkflowWorker = queue != workflows.TaskQueue
		poller := sdk.New(config.Temporal, queue, options)
		registerRunActivities(poller, w.runs)
		return poller
	}
	if w.member != nil {
		w.own = append(w.own, newPoller(w.member.Queue(), w.options(ctx, 2)))
		for _, queue := range config.Role.Queues {
			chunks := w.options(ctx, 2)
			chunks.MaxConcurrentActivityExecutionSize = config.Role.Slots
			w.shared = append(w.shared, newPoller(workflows.PlanQueue(queue), w.options(ctx, 2)), newPoller(workflows.ChunkQueue(queue), chunks))
		}
		// Workflows may access any source that names no queue.
		if config.Role.Node == "" && !slices.Contains(config.Role.Queues, model.DefaultQueue) {
			return
		}
	}

	main := newPoller(workflows.TaskQueue, w.options(ctx, 4))
	jobs.Register(main)
	main.RegisterWorkflowWithOptions(workflows.CallNode, workflow.RegisterOptions{Name: workflows.TypeCall})
	w.own = append(w.own, main)
	if config.Schedules {
		scheduled := sdk.New(config.Temporal, workflows.ScheduleQueue, w.options(ctx, 2))
		jobs.RegisterScheduled(scheduled)
		w.shared = append(w.shared, scheduled)
	}
}

// Member returns this process's fleet membership, or nil on a single machine.
func (w *Worker) Member() *fleet.Process { return w.member }

// Stop stops polling, and interrupts the activities that are still running after Config.Drain.
func (w *Worker) Stop() {
	w.stopping.Do(func() {
		defer w.interrupt()
		defer time.AfterFunc(w.drainTimeout, w.interrupt).Stop()
		if w.member == nil {
			stopAll(slices.Concat(w.shared, w.own))
			return
		}
		w.member.Leave()
		stopAll(w.shared)
		activities.AwaitSnapshotsReleased(w.drained, w.runs)
		stopAll(w.own)
	})
}

func stopAll(workers []sdk.Worker) {
	var stopping sync.WaitGroup
	for _, w := range workers {
		stopping.Go(w.Stop)
	}
	stopping.Wait()
}
