package jobs

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler"
	"github.com/larder-cache/larder/workflows"
)

// A JobStatus is a named job with when it last ran and when it runs next.
type JobStatus struct {
	Name      string         `json:"name"`
	Schedule  model.Schedule `json:"schedule,omitempty"`
	Timezone  string         `json:"timezone,omitempty"`
	After     []string       `json:"after,omitempty"`
	Paused    bool           `json:"paused"`
	InFile    bool           `json:"in_file"` // false for a job created in the console
	NextRunAt *time.Time     `json:"next_run_at"`
	// Last is its newest execution, without the runs.
	Last *model.JobRun `json:"last"`
}

// List returns the named jobs that principal may run.
func (s *Service) List(ctx context.Context, principal authz.Principal) ([]JobStatus, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	isHidden := func(name string) bool {
		return !p.CanAdministerAll() && p.AuthorizeSubmit(workflows.JobRequest{Job: name}) != nil
	}
	defs := p.Definitions()
	paused, pausedErr := s.catalog.Jobs.Paused(ctx)
	next, _, nextErr := s.scheduler.NextRuns(ctx, time.Now())
	if err := errors.Join(pausedErr, nextErr); err != nil {
		return nil, err
	}
	list, file := []JobStatus{}, s.catalog.Definitions.State().File
	for _, name := range slices.DeleteFunc(slices.Sorted(maps.Keys(defs.Jobs)), isHidden) {
		job := defs.Jobs[name]
		status := JobStatus{Name: name, Schedule: job.Schedule, Timezone: job.Timezone, Paused: paused[name]}
		status.After = slices.DeleteFunc(slices.Clone(job.After), isHidden)
		_, status.InFile = file.Jobs[name]
		if at, ok := next[name]; ok {
			status.NextRunAt = &at
		}
		if last, err := s.catalog.Jobs.LatestJob(ctx, name); err == nil {
			summary := last.Summary()
			summary.Link = s.dispatcher.Link(last.Workflow)
			summary, _ = p.FilterJob(summary)
			status.Last = &summary
		} else if !errors.Is(err, catalog.ErrNotFound) {
			return nil, err
		}
		list = append(list, status)
	}
	return list, nil
}

// Pause prevents a job or a cache from starting automatically. Requests still start it.
func (s *Service) Pause(ctx context.Context, principal authz.Principal, name string) error {
	return s.setPaused(ctx, principal, name, true)
}

// Resume undoes Pause. Scheduled times that were missed while paused are skipped.
func (s *Service) Resume(ctx context.Context, principal authz.Principal, name string) error {
	return s.setPaused(ctx, principal, name, false)
}

func (s *Service) setPaused(ctx context.Context, principal authz.Principal, name string, paused bool) error {
	p, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeSchedule(name) })
	if err != nil {
		return err
	}
	defs := p.Definitions()
	if _, isJob := defs.Jobs[name]; !isJob {
		dataset, err := defs.Dataset(name)
		if err != nil {
			return apierror.NotFoundf("%w, and %w", scheduler.UnknownJob(defs, name), err)
		}
		if dataset.Cache == nil {
			return apierror.Usagef("%s is not cached, so it has no schedule", dataset.Name)
		}
		name = dataset.Name
	}
	if err := s.catalog.Jobs.SetPaused(ctx, name, paused); err != nil {
		return err
	}
	return s.dispatcher.SyncSchedules(ctx)
}
