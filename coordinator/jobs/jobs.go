// Package jobs implements the operations that start, control and list jobs and their runs.
package jobs

import (
	"context"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/dispatch"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler"
	"github.com/larder-cache/larder/scheduler/events"
	"github.com/larder-cache/larder/workflows"
)

// A Service implements the operations on jobs, runs, schedules and events.
type Service struct {
	catalog    *catalog.Catalog
	scheduler  *scheduler.Jobs
	dispatcher *dispatch.Dispatcher
	events     *events.Stream
}

// New returns a Service.
func New(dispatcher *dispatch.Dispatcher, stream *events.Stream) *Service {
	return &Service{catalog: dispatcher.Catalog, scheduler: dispatcher.Scheduler, dispatcher: dispatcher, events: stream}
}

// Submit starts a job and returns its current state. A request whose id was seen in the last 7 days
// returns the existing job and starts nothing.
func (s *Service) Submit(ctx context.Context, principal authz.Principal, request workflows.JobRequest) (model.JobRun, error) {
	p, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeSubmit(request) })
	if err != nil {
		return model.JobRun{}, err
	}
	job, err := s.dispatcher.Submit(ctx, request)
	job, _ = p.FilterJob(job)
	return job, err
}

// Check validates a request as Submit would, and starts nothing.
func (s *Service) Check(ctx context.Context, principal authz.Principal, request workflows.JobRequest) error {
	if _, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeSubmit(request) }); err != nil {
		return err
	}
	return dispatch.ClassifyError(s.scheduler.Check(ctx, request), request.ID)
}

// Receive submits an asynchronous request, which may name any cache. An invalid request is recorded
// as a failed job.
func (s *Service) Receive(ctx context.Context, principal authz.Principal, message workflows.Message) error {
	if _, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeOperateAll("send asynchronous requests") }); err != nil {
		return err
	}
	return s.scheduler.Receive(ctx, message)
}

// Wait returns the visible part of a job once it has ended, or its current state after timeout. A
// run's id returns a job of that one run.
func (s *Service) Wait(ctx context.Context, principal authz.Principal, id string, timeout time.Duration) (model.JobRun, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return model.JobRun{}, err
	}
	// The response time must not reveal that a hidden job exists.
	if timeout > 0 && !p.CanAdministerAll() {
		if _, err := s.waitIfVisible(ctx, p, id, 0); err != nil {
			return model.JobRun{}, err
		}
	}
	job, err := s.waitIfVisible(ctx, p, id, timeout)
	job, _ = p.FilterJob(job)
	return job, err
}

// waitIfVisible returns the unfiltered job, or the error of an unknown id if p may see none of it.
func (s *Service) waitIfVisible(ctx context.Context, p authz.Permissions, id string, timeout time.Duration) (model.JobRun, error) {
	job, err := s.dispatcher.Wait(ctx, id, timeout)
	if _, isVisible := p.FilterJob(job); err == nil && !isVisible {
		return model.JobRun{}, dispatch.ClassifyError(catalog.ErrNotFound, id)
	}
	return job, err
}

// Retry starts a new job for the unsuccessful runs of a job, or for one run.
func (s *Service) Retry(ctx context.Context, principal authz.Principal, id string) (model.JobRun, error) {
	return s.controlJob(ctx, principal, id, func() (string, error) {
		job, err := s.scheduler.Retry(ctx, id)
		return job.ID, err
	})
}

// Cancel requests the cancellation of a job or a run, and returns its current state. A run
// continues if another job also requested it.
func (s *Service) Cancel(ctx context.Context, principal authz.Principal, id string) (model.JobRun, error) {
	return s.controlJob(ctx, principal, id, func() (string, error) { return id, s.scheduler.Cancel(ctx, id) })
}

// controlJob calls action if principal operates every cache of the job id. It returns the job whose
// id action returns.
func (s *Service) controlJob(ctx context.Context, principal authz.Principal, id string, action func() (string, error)) (model.JobRun, error) {
	p, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error {
		job, err := s.waitIfVisible(ctx, p, id, 0)
		if err != nil {
			return err
		}
		return p.AuthorizeControl(job)
	})
	if err != nil {
		return model.JobRun{}, err
	}
	resultID, err := action()
	if err != nil {
		return model.JobRun{}, dispatch.ClassifyError(err, id)
	}
	job, err := s.dispatcher.Wait(ctx, resultID, 0)
	job, _ = p.FilterJob(job)
	return job, err
}

// FollowEvents passes the visible part of each new event to handle, until handle fails or ctx is
// done. A change of principal's permissions takes effect at the next event.
func (s *Service) FollowEvents(ctx context.Context, principal authz.Principal, handle func(subject string, data []byte) error) error {
	if _, err := authz.Load(ctx, s.catalog, principal); err != nil {
		return err
	}
	return s.events.Follow(ctx, func(subject string, data []byte) error {
		p, err := authz.Load(ctx, s.catalog, principal)
		if err != nil {
			return err
		}
		if data = p.FilterEvent(subject, data); data == nil {
			return nil
		}
		return handle(subject, data)
	})
}
