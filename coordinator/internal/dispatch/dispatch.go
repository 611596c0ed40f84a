// Package dispatch submits jobs and waits for them, on behalf of operations that have already
// authorized their principal.
package dispatch

import (
	"context"
	"errors"
	"net/url"
	"strings"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler"
	"github.com/larder-cache/larder/workflows"
)

// A Dispatcher wraps the scheduler. It adds links to jobs, and classifies errors for the frontends.
type Dispatcher struct {
	Catalog   *catalog.Catalog
	Scheduler *scheduler.Jobs
	// TemporalUI and Namespace are for links. TemporalUI may be empty.
	TemporalUI, Namespace string
	// Schedules is set if this process maintains Temporal's schedules.
	Schedules bool
}

// Submit starts a job and returns its current state. A request whose id was seen in the last 7 days
// returns the existing job and starts nothing.
func (d *Dispatcher) Submit(ctx context.Context, req workflows.JobRequest) (model.JobRun, error) {
	job, err := d.Scheduler.Submit(ctx, req)
	if err != nil {
		return model.JobRun{}, ClassifyError(err, req.ID)
	}
	return d.Wait(ctx, job.ID, 0)
}

// Wait returns a job once it has ended, or its current state after timeout. A run's id returns a
// job of that one run.
func (d *Dispatcher) Wait(ctx context.Context, id string, timeout time.Duration) (model.JobRun, error) {
	job, err := d.Scheduler.Wait(ctx, id, timeout)
	if err != nil {
		return model.JobRun{}, ClassifyError(err, id)
	}
	d.LinkRuns(job.Runs)
	if recorded, err := d.Catalog.Jobs.Get(ctx, id); err == nil {
		job.Link = d.Link(recorded.Workflow)
	}
	return job, nil
}

// LinkRuns sets the Link of each run that has started.
func (d *Dispatcher) LinkRuns(runs []model.Run) {
	for i, run := range runs {
		if run.StartedAt != nil {
			runs[i].Link = d.Link(workflows.RunWorkflowID(run.ID))
		}
	}
}

// Link returns the URL of a workflow in the Temporal UI, or "" if there is no UI.
func (d *Dispatcher) Link(workflowID string) string {
	if d.TemporalUI == "" || workflowID == "" {
		return ""
	}
	return strings.TrimSuffix(d.TemporalUI, "/") + "/namespaces/" + url.PathEscape(d.Namespace) + "/workflows/" + url.PathEscape(workflowID)
}

// ClassifyError wraps client errors as apierror.NotFound or apierror.Usage.
func ClassifyError(err error, id string) error {
	rejection, isRejection := errors.AsType[scheduler.Rejection](err)
	switch {
	case errors.Is(err, catalog.ErrNotFound):
		return apierror.NotFoundf("no run or job has the id %q; `larder runs` lists them", id)
	case isRejection && rejection.Unknown:
		return apierror.NotFound{Err: err}
	case isRejection:
		return apierror.Usage{Err: err}
	}
	return err
}

// SyncSchedules reconciles Temporal's schedules with the definitions, and starts the first load of
// scheduled caches that no job is about to load. It is a no-op except in `larder serve`.
func (d *Dispatcher) SyncSchedules(ctx context.Context) error {
	if !d.Schedules {
		return nil
	}
	return d.Scheduler.SyncSchedules(ctx)
}
