package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// Submit records the job of req and starts it. If req.ID exists, it returns that job and starts
// nothing.
func (j *Jobs) Submit(ctx context.Context, req workflows.JobRequest) (catalog.Job, error) {
	return j.submit(ctx, req, catalog.Job{})
}

// submit copies the job's origin and creation time from base.
func (j *Jobs) submit(ctx context.Context, req workflows.JobRequest, base catalog.Job) (catalog.Job, error) {
	job, err := j.recordJob(ctx, req, base)
	if err != nil {
		return job, err
	}
	return job, j.startWorkflow(ctx, job, req)
}

func (j *Jobs) recordJob(ctx context.Context, req workflows.JobRequest, base catalog.Job) (catalog.Job, error) {
	if err := checkID(req.ID); err != nil {
		return base, err
	}
	requestDigest := digestRequest(req)
	job, err := j.catalog.Jobs.Get(ctx, req.ID)
	if errors.Is(err, catalog.ErrNotFound) || job.Origin == catalog.OriginRejected {
		var p plan
		if p, err = j.buildPlan(ctx, req); err != nil {
			return base, err
		}
		p.job.ID = cmp.Or(req.ID, workflows.NewID(req.Title(), rand.Text()))
		p.job.Workflow, p.job.Origin, p.job.CreatedAt, p.job.Request = base.Workflow, base.Origin, base.CreatedAt, requestDigest
		job, err = j.addPlannedJob(ctx, p)
	}
	if err == nil && job.Request != requestDigest {
		return base, reject("id %q belongs to another request; give each request its own", req.ID)
	}
	return job, err
}

func (j *Jobs) addPlannedJob(ctx context.Context, p plan) (catalog.Job, error) {
	defs, err := j.catalog.Definitions.Current(ctx)
	if err != nil {
		return p.job, err
	}
	p.job.Workflow = cmp.Or(p.job.Workflow, workflows.JobWorkflowID(p.job.ID))
	return j.addJob(ctx, p.job, buildSteps(defs, p.runs))
}

// digestRequest returns the same digest for equivalent requests, regardless of their frontend.
func digestRequest(req workflows.JobRequest) string {
	req.ID, req.Pool, req.Work.Dataset, req.Trace = "", 0, "", ""
	req.Work.Operation = cmp.Or(req.Work.Operation, model.Refresh)
	return digest(req)
}

func digest[T any](value T) string {
	text, _ := json.Marshal(value) // Plain structs and slices always marshal.
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:12])
}

// startWorkflow starts a recorded job's workflow. displayRequest is the input that the Temporal UI
// shows.
func (j *Jobs) startWorkflow(ctx context.Context, job catalog.Job, displayRequest workflows.JobRequest) error {
	if job.Status != model.Queued {
		return nil
	}
	const maxDisplayedNames = 100
	options := client.StartWorkflowOptions{
		ID:                    job.Workflow,
		TaskQueue:             workflows.TaskQueue,
		WorkflowTaskTimeout:   workflows.TaskTimeout,
		EnableEagerStart:      true,
		StaticSummary:         workflows.Truncate(displayRequest.Title()),
		TypedSearchAttributes: displayRequest.Search(),
	}
	if job.SharedSnapshot {
		// It cannot continue as new, and one task may have to replay its whole history.
		options.WorkflowTaskTimeout = 6 * workflows.TaskTimeout
	}
	displayRequest.ID, displayRequest.Names = job.ID, displayRequest.Names[:min(len(displayRequest.Names), maxDisplayedNames)]
	_, err := j.temporal.ExecuteWorkflow(ctx, options, workflows.TypeJob, displayRequest)
	if lost, ok := errors.AsType[*serviceerror.NamespaceNotFound](err); ok {
		return fmt.Errorf("job %s is recorded, but Temporal has lost its namespace; stop every larder process and start them again: %w", job.ID, lost)
	}
	if err != nil {
		return fmt.Errorf("job %s is recorded, and starts when Temporal is reachable: %w", job.ID, err)
	}
	return nil
}

// Retry starts a job that repeats the unsuccessful work of the finished job or run id.
func (j *Jobs) Retry(ctx context.Context, id string) (catalog.Job, error) {
	p, status, err := j.planUnfinishedWork(ctx, id)
	switch {
	case err != nil:
		return p.job, err
	case !status.Ended():
		return p.job, reject("%s is still %s; wait for it, or cancel it", id, status)
	case status == model.Succeeded:
		return p.job, reject("%s succeeded, so there is nothing to retry", id)
	case len(p.runs) == 0:
		return p.job, reject("%s has no run to repeat; send its request again", id)
	}
	defs, err := j.catalog.Definitions.Current(ctx)
	if err != nil {
		return p.job, err
	}
	displayRequest := workflows.JobRequest{Job: p.job.Name, Work: model.Work{Operation: p.runs[0].Work.Operation}}
	for i := range p.runs {
		work := &p.runs[i].Work
		work.AsOf = ""
		if dataset, err := defs.Dataset(work.Dataset); work.Operation == model.Drop && err == nil && dataset.Cache != nil {
			return p.job, reject("%s has been cached again since %s; run `larder uncache %[1]s` to drop it", work.Dataset, id)
		}
		displayRequest.Names = append(displayRequest.Names, work.Dataset)
	}
	if err := j.addDownstreamRuns(ctx, &p, defs); err != nil {
		return p.job, err
	}
	p.job.ID = workflows.NewID("retry "+displayRequest.Title(), rand.Text())
	job, err := j.addPlannedJob(ctx, p)
	if err != nil {
		return job, err
	}
	return job, j.startWorkflow(ctx, job, displayRequest)
}

func (j *Jobs) planUnfinishedWork(ctx context.Context, id string) (p plan, status model.Status, err error) {
	job, err := j.catalog.Jobs.Get(ctx, id)
	if err == nil {
		p.job = catalog.Job{Name: job.Name, Pool: job.Pool, Timeout: job.Timeout, SharedSnapshot: job.SharedSnapshot}
		p.runs, err = j.catalog.Jobs.UnfinishedSteps(ctx, id)
		return p, job.Status, err
	}
	if !errors.Is(err, catalog.ErrNotFound) {
		return p, "", err
	}
	run, err := j.catalog.Runs.Get(ctx, id)
	if err != nil {
		return p, "", err
	}
	p.job.Pool = DefaultPool
	p.runs, err = j.catalog.Jobs.RunSteps(ctx, run.ID)
	return p, run.Status, err
}

// Cancel cancels a job, or a run for every job that requested it. It does not wait.
func (j *Jobs) Cancel(ctx context.Context, id string) error {
	job, err := j.catalog.Jobs.Get(ctx, id)
	if errors.Is(err, catalog.ErrNotFound) {
		return j.cancelRun(ctx, id)
	}
	if err != nil || job.Status.Ended() {
		return err
	}
	if err := j.temporal.CancelWorkflow(ctx, job.Workflow, ""); !isNotFound(err) {
		return err
	}
	return j.abandonJob(ctx, id, "cancelled")
}

func (j *Jobs) cancelRun(ctx context.Context, id string) error {
	run, err := j.catalog.Runs.Get(ctx, id)
	if err != nil {
		return err
	}
	notifications, err := j.catalog.Runs.CancelRun(ctx, run.ID, "cancelled")
	j.notifyWorkflows(ctx, notifications)
	return err
}

// abandonJob ends a job that has no workflow to end it.
func (j *Jobs) abandonJob(ctx context.Context, id, reason string) error {
	end := workflows.JobEnd{ID: id, Status: model.Cancelled, Error: reason}
	if _, err := j.withdraw(ctx, end); err != nil {
		return err
	}
	return j.closeJob(ctx, end)
}

// StopLoads cancels the loads of uncached datasets, so that their drops do not wait.
func (j *Jobs) StopLoads(ctx context.Context, datasets []string) error {
	notifications, err := j.catalog.Runs.CancelLoads(ctx, datasets, "the dataset was uncached")
	if err == nil {
		j.notifyWorkflows(ctx, notifications)
	}
	return err
}
