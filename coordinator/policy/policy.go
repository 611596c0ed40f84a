// Package policy collects query statistics, and caches the tables that queries scan often.
package policy

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/statistics"
	"github.com/larder-cache/larder/scheduler"
)

const (
	// uncachedBackoff is how long the policies ignore a table after it was uncached.
	uncachedBackoff = 24 * time.Hour
	// failureBackoff is how long they ignore a table that could not be cached.
	failureBackoff = 10 * time.Minute
	// maxTrackedJobs bounds the jobs that a temporary stack waits for before it stops.
	maxTrackedJobs = 100
	// drainTimeout is how long it waits for them, which also delays the next command.
	drainTimeout = 15 * time.Second
)

// A CacheFunc caches the dataset name with the settings of policy, and returns the job that loads
// it. It fails with ErrNotEligible if the dataset is no longer eligible.
type CacheFunc func(ctx context.Context, name string, policy model.Policy) (model.JobRun, error)

// An Engine buffers this process's query statistics, and applies the policies to them. It is a
// background service that every coordinator runs.
type Engine struct {
	backends  *backends.Backends
	catalog   *catalog.Catalog
	scheduler *scheduler.Jobs
	cache     CacheFunc

	recorder statistics.Recorder
	// scanned is signalled when a query has read a table that a policy might cache.
	scanned chan struct{}
	// rowEstimates are the sources' row count estimates, by fingerprint.
	rowEstimates *otter.Cache[string, int64]

	flushMu sync.Mutex
	due     map[dueTable]catalog.TableUsage

	policyMu      sync.Mutex
	startedJobIDs []string // the ids of the policies' latest jobs
}

// NewEngine returns an Engine that creates caches by calling cache.
func NewEngine(opener *backends.Backends, jobs *scheduler.Jobs, cache CacheFunc) *Engine {
	return &Engine{
		backends: opener, catalog: opener.Catalog, scheduler: jobs, cache: cache,
		scanned: make(chan struct{}, 1), due: map[dueTable]catalog.TableUsage{},
		rowEstimates: otter.Must(&otter.Options[string, int64]{MaximumSize: 10_000, ExpiryCalculator: otter.ExpiryWriting[string, int64](rowEstimateTTL)}),
	}
}

// changePolicy sets or deletes the policy for one table type, and resets its scan counts.
func (e *Engine) changePolicy(ctx context.Context, kind model.TableType, change func(map[model.TableType]model.Policy)) error {
	e.policyMu.Lock()
	defer e.policyMu.Unlock()
	if err := errors.Join(e.flushUsage(ctx), e.catalog.Usage.DeleteScans(ctx, kind)); err != nil {
		return err
	}
	e.clearDue(kind)
	return draft.Edit(ctx, e.catalog, func(ctx context.Context, d *draft.Draft) error {
		change(d.State.Runtime.Policies)
		return d.Commit(ctx)
	})
}

// applyPolicies starts to cache the tables that have been scanned often enough.
func (e *Engine) applyPolicies(ctx context.Context) error {
	e.policyMu.Lock()
	defer e.policyMu.Unlock()
	flushErr := e.flushUsage(ctx)
	defs, err := e.catalog.Definitions.Current(ctx)
	if err != nil {
		return err
	}
	types := e.newClassifier(defs)
	for due, use := range e.takeDue() {
		if policy, ok := defs.Runtime.Policies[due.policy]; ok && types.classifyTable(ctx, use) == due.policy {
			err = errors.Join(err, e.cacheByPolicy(ctx, defs, due.dataset, policy))
		}
	}
	return errors.Join(flushErr, err)
}

func (e *Engine) cacheByPolicy(ctx context.Context, defs *model.Definitions, name string, policy model.Policy) error {
	// Reset the count first, so that it does not overwrite the backoff from an immediate uncache.
	if err := suspendPolicies(ctx, e.catalog, defs, 0, name); err != nil {
		return err
	}
	job, err := e.cache(ctx, name, policy)
	switch {
	case err == nil:
		slog.InfoContext(ctx, "a policy caches a table", "dataset", name, "tier", policy.Cache.Tier)
		e.startedJobIDs = append(e.startedJobIDs[max(0, len(e.startedJobIDs)-maxTrackedJobs):], job.ID)
	case !errors.Is(err, ErrNotEligible) && ctx.Err() == nil:
		slog.WarnContext(ctx, "a policy cannot cache a table", "dataset", name, "error", err)
		return suspendPolicies(ctx, e.catalog, defs, failureBackoff, name)
	}
	return nil
}

// Drain applies the policies to the last scans, and waits for the loads that they started.
func (e *Engine) Drain(ctx context.Context) error {
	err := e.applyPolicies(ctx)
	e.policyMu.Lock()
	started := slices.Clone(e.startedJobIDs)
	e.policyMu.Unlock()
	deadline := time.Now().Add(drainTimeout)
	for i := 0; err == nil && i < len(started); i++ {
		_, err = e.scheduler.Wait(ctx, started[i], time.Until(deadline))
	}
	return err
}
