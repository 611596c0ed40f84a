// Package scheduler implements jobs, run queues and schedules outside workflow code: it converts
// requests into steps, records their history, and notifies workflows of changes. The catalog is the
// source of truth, so a lost signal only causes a delay.
package scheduler

import (
	"context"
	"errors"
	"log/slog"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/workflow"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/workflows"
)

// maxConcurrentCalls limits the concurrent Temporal calls of one operation.
const maxConcurrentCalls = 8

// Jobs holds the operations on jobs and the activities of their workflows.
type Jobs struct {
	catalog  *catalog.Catalog
	temporal client.Client
	discover Discover

	// The catalog's "schedules" lock guards these fields.
	scheduleDigests   map[string]string // the digest of each Temporal Schedule, by id
	startedFirstLoads map[string]bool   // the first loads that this process has started
}

// Discover updates the table lists of whole-database caches.
type Discover func(context.Context) (notes []string, err error)

// New returns the jobs of one catalog.
func New(history *catalog.Catalog, temporal client.Client, discover Discover) *Jobs {
	return &Jobs{catalog: history, temporal: temporal, discover: discover, startedFirstLoads: map[string]bool{}}
}

// A Registry is a Temporal worker or a test environment.
type Registry interface {
	RegisterWorkflowWithOptions(w any, options workflow.RegisterOptions)
	RegisterActivityWithOptions(a any, options activity.RegisterOptions)
}

// Register registers the workflows of jobs, runs and the inbox, and the activities that record
// their history.
func (j *Jobs) Register(registry Registry) {
	registry.RegisterWorkflowWithOptions(workflows.Job, workflow.RegisterOptions{Name: workflows.TypeJob})
	registry.RegisterWorkflowWithOptions(workflows.Run, workflow.RegisterOptions{Name: workflows.TypeRun})
	registry.RegisterWorkflowWithOptions(workflows.Inbox, workflow.RegisterOptions{Name: workflows.TypeInbox})
	registry.RegisterActivityWithOptions(j.openJob, activity.RegisterOptions{Name: workflows.ActivityOpenJob})
	registry.RegisterActivityWithOptions(j.loadSteps, activity.RegisterOptions{Name: workflows.ActivityLoadSteps})
	registry.RegisterActivityWithOptions(j.withdraw, activity.RegisterOptions{Name: workflows.ActivityWithdraw})
	registry.RegisterActivityWithOptions(j.endJob, activity.RegisterOptions{Name: workflows.ActivityEndJob})
	registry.RegisterActivityWithOptions(j.acquireRun, activity.RegisterOptions{Name: workflows.ActivityAcquireRun})
	registry.RegisterActivityWithOptions(j.endRun, activity.RegisterOptions{Name: workflows.ActivityEndRun})
	registry.RegisterActivityWithOptions(j.abandonRun, activity.RegisterOptions{Name: workflows.ActivityAbandonRun})
	registry.RegisterActivityWithOptions(j.acceptMessages, activity.RegisterOptions{Name: workflows.ActivityAccept})
}

// RegisterScheduled registers the workflow and the activity that schedules start.
func (j *Jobs) RegisterScheduled(registry Registry) {
	registry.RegisterWorkflowWithOptions(workflows.Scheduled, workflow.RegisterOptions{Name: workflows.TypeScheduled})
	registry.RegisterActivityWithOptions(j.fireTimer, activity.RegisterOptions{Name: workflows.ActivityFire})
}

// notifyWorkflows cancels, starts and signals the workflows in notifications. The reconciler
// repeats any call that fails.
func (j *Jobs) notifyWorkflows(ctx context.Context, notifications catalog.Notifications) {
	var calls errgroup.Group
	calls.SetLimit(maxConcurrentCalls)
	for _, run := range notifications.Stop {
		calls.Go(func() error {
			return ignoreNotFound(j.temporal.CancelWorkflow(ctx, workflows.RunWorkflowID(run.ID), ""))
		})
	}
	for _, dataset := range notifications.Wake {
		calls.Go(func() error { return j.wakeQueue(ctx, dataset) })
	}
	for _, workflowID := range notifications.Signal {
		calls.Go(func() error {
			err := j.temporal.SignalWorkflow(ctx, workflowID, "", workflows.SignalWake, nil)
			if isNotFound(err) {
				return j.catalog.Runs.DeleteWaiter(ctx, workflowID)
			}
			return err
		})
	}
	if err := calls.Wait(); err != nil {
		slog.DebugContext(ctx, "a workflow notification failed and will be retried", "error", err)
	}
}

// isNotFound reports whether err is Temporal's error for a workflow that has ended or never
// existed.
func isNotFound(err error) bool {
	_, notFound := errors.AsType[*serviceerror.NotFound](err)
	return notFound
}

func ignoreNotFound(err error) error {
	if isNotFound(err) {
		return nil
	}
	return err
}
