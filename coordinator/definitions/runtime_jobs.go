package definitions

import (
	"cmp"
	"context"
	"slices"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler"
)

// maxRuntimeJobs bounds the schedules that callers without `apply` can add.
const maxRuntimeJobs = 1000

// CreateJob adds a named, runtime-defined job. Applying a file does not affect it, unless the file
// declares a job of the same name.
func (s *Service) CreateJob(ctx context.Context, principal authz.Principal, name string, settings model.JobSettings) error {
	if _, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeCreateJob(listPatterns(settings)...) }); err != nil {
		return err
	}
	return s.changeJob(ctx, name, func(d *draft.Draft) error {
		job, err := d.Before.NewJob(name, settings)
		if err != nil {
			return apierror.Usage{Err: err}
		}
		if _, taken := d.Before.Jobs[name]; taken {
			return apierror.Usagef("there is already a job called %s; choose another name", name)
		}
		if _, err := d.Before.Dataset(name); err == nil {
			// Pause and Resume accept both job and dataset names.
			return apierror.Usagef("%s is a dataset's name; choose another", name)
		}
		if len(d.State.Runtime.Jobs) >= maxRuntimeJobs {
			return apierror.Usagef("%d runtime-defined jobs exist, which is the limit; delete one first", maxRuntimeJobs)
		}
		d.State.Runtime.Jobs[name] = job
		return nil
	})
}

// EditJob replaces the settings of a runtime-defined job. Its history and paused state are
// retained, and an execution in progress continues with the old settings.
func (s *Service) EditJob(ctx context.Context, principal authz.Principal, name string, settings model.JobSettings) error {
	authorize := func(p authz.Permissions) error {
		return cmp.Or(p.AuthorizeChangeJob(name), p.AuthorizeCreateJob(listPatterns(settings)...))
	}
	if _, err := authz.Require(ctx, s.catalog, principal, authorize); err != nil {
		return err
	}
	return s.changeJob(ctx, name, func(d *draft.Draft) (err error) {
		if _, err := findRuntimeJob(d.Before, name); err != nil {
			return err
		}
		if d.State.Runtime.Jobs[name], err = d.Before.NewJob(name, settings); err != nil {
			return apierror.Usage{Err: err}
		}
		return nil
	})
}

// DeleteJob removes a runtime-defined job. Its history is retained, and an execution in progress
// continues.
func (s *Service) DeleteJob(ctx context.Context, principal authz.Principal, name string) error {
	if _, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeChangeJob(name) }); err != nil {
		return err
	}
	return s.changeJob(ctx, name, func(d *draft.Draft) error {
		_, err := findRuntimeJob(d.Before, name)
		delete(d.State.Runtime.Jobs, name)
		return err
	})
}

// FindRuntimeJob returns a runtime-defined job that principal may change.
func (s *Service) FindRuntimeJob(ctx context.Context, principal authz.Principal, name string) (model.Job, error) {
	p, err := authz.Require(ctx, s.catalog, principal, func(p authz.Permissions) error { return p.AuthorizeChangeJob(name) })
	if err != nil {
		return model.Job{}, err
	}
	return findRuntimeJob(p.Definitions(), name)
}

func listPatterns(settings model.JobSettings) []string {
	return slices.Concat(settings.Validate, settings.Refresh)
}

// changeJob commits a change to the runtime-defined job name, and updates its schedule.
func (s *Service) changeJob(ctx context.Context, name string, change func(*draft.Draft) error) error {
	return draft.Edit(ctx, s.catalog, func(ctx context.Context, d *draft.Draft) error {
		if err := change(d); err != nil {
			return err
		}
		if err := d.Commit(ctx); err != nil {
			return err
		}
		ctx = context.WithoutCancel(ctx)
		// A job does not inherit the paused state of an earlier job with the same name.
		_, existed := d.Before.Runtime.Jobs[name]
		if _, exists := d.State.Runtime.Jobs[name]; exists != existed && !d.Before.IsCached(name) {
			if err := s.catalog.Jobs.SetPaused(ctx, name, false); err != nil {
				return err
			}
		}
		return s.dispatcher.SyncSchedules(ctx)
	})
}

func findRuntimeJob(defs *model.Definitions, name string) (model.Job, error) {
	job, isRuntimeDefined := defs.Runtime.Jobs[name]
	if _, exists := defs.Jobs[name]; !exists {
		return job, apierror.NotFound{Err: scheduler.UnknownJob(defs, name)}
	} else if !isRuntimeDefined {
		return job, apierror.Usagef("the file declares job %s; change or remove it there, and run `larder apply`", name)
	}
	return job, nil
}

// runtimeJobNotes describes the effect of the draft's file on the runtime-defined jobs.
func runtimeJobNotes(d *draft.Draft) model.Problems {
	var notes model.Problems
	for name, job := range d.Before.Runtime.Jobs {
		if _, retained := d.State.Runtime.Jobs[name]; !retained {
			notes = append(notes, d.After.Problemf("jobs."+name, "replaces the job of this name that was created in the console"))
		} else if _, err := d.After.Select(slices.Concat(job.Refresh, job.Validate)); err != nil {
			notes = append(notes, model.Problem{Message: "job " + name + ", created in the console, will fail: " + err.Error()})
		}
	}
	return notes
}
