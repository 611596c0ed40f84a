package authz

import (
	"slices"
	"strings"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/workflows"
)

func (p Permissions) newDeniedError(permission, subject string) error {
	return pg.Errorf(pg.Denied, "permission denied: the role of %s needs `%s` for %s", p.User(), permission, subject)
}

func (p Permissions) canOperateAll() bool { return slices.Contains(p.role.Operate, "*") }

// AuthorizeApply checks the permission to change definitions.
func (p Permissions) AuthorizeApply() error {
	if !p.role.Apply {
		return p.newDeniedError("apply", "changing definitions")
	}
	return nil
}

// AuthorizeOperate checks every dataset that patterns select. The error does not reveal whether a
// name exists.
func (p Permissions) AuthorizeOperate(patterns ...string) error {
	if p.canOperateAll() {
		return nil
	}
	for _, pattern := range patterns {
		selected, err := p.Definitions().Select([]string{pattern})
		if err != nil { // an uncached or unknown dataset
			dataset, err := p.Definitions().Dataset(pattern)
			if err != nil || model.IsGlob(pattern) {
				return p.newDeniedError("operate", pattern)
			}
			selected = []model.Dataset{dataset}
		}
		if len(selected) == 0 || slices.ContainsFunc(selected, func(d model.Dataset) bool { return !p.role.CanOperate(d.Name) }) {
			return p.newDeniedError("operate", pattern)
		}
	}
	return nil
}

// AuthorizeChange checks the permission to cache or uncache. Here a glob also matches uncached
// datasets, so the role must operate every name that it could match.
func (p Permissions) AuthorizeChange(pattern string) error {
	if !model.IsGlob(pattern) {
		return p.AuthorizeOperate(pattern)
	}
	includes := func(operated string) bool {
		return strings.EqualFold(operated, pattern) || !strings.Contains(operated, "?") && model.Match(operated, pattern)
	}
	// +name and name+ can select datasets of any name.
	if !p.canOperateAll() && (strings.Contains(pattern, "+") || !slices.ContainsFunc(p.role.Operate, includes)) {
		return p.newDeniedError("operate", pattern)
	}
	return nil
}

// AuthorizeSubmit checks every cache that request names, directly or through its job.
func (p Permissions) AuthorizeSubmit(request workflows.JobRequest) error {
	switch job, ok := p.Definitions().Jobs[request.Job]; {
	case p.canOperateAll():
		return nil
	case request.All:
		return p.newDeniedError("operate", "all caches")
	case request.Job == "":
		return p.AuthorizeOperate(request.Names...)
	case !ok || p.AuthorizeOperate(slices.Concat(job.Refresh, job.Validate)...) != nil:
		return p.newDeniedError("operate", "every cache of job "+request.Job)
	}
	return nil
}

// AuthorizeSchedule checks the permission to pause or resume a job or a cache.
func (p Permissions) AuthorizeSchedule(name string) error {
	if _, isJob := p.Definitions().Jobs[name]; isJob && p.AuthorizeSubmit(workflows.JobRequest{Job: name}) != nil {
		return p.newDeniedError("operate", name)
	} else if isJob {
		return nil
	}
	return p.AuthorizeOperate(name)
}

// AuthorizeControl checks the permission to cancel or retry job.
func (p Permissions) AuthorizeControl(job model.JobRun) error {
	isDenied := func(run model.Run) bool { return !p.role.CanOperate(run.Dataset) }
	if !p.canOperateAll() && (len(job.Runs) == 0 || slices.ContainsFunc(job.Runs, isDenied)) {
		return p.newDeniedError("operate", "every cache of "+job.ID)
	}
	return nil
}

// AuthorizeOperateAll checks the permission to change state that affects every dataset. action
// completes the error message.
func (p Permissions) AuthorizeOperateAll(action string) error {
	if !p.canOperateAll() {
		return p.newDeniedError("operate", `"*" to `+action)
	}
	return nil
}

// AuthorizeCreateJob checks the permission to schedule work on the datasets that match patterns. A
// pattern may match more datasets later, so it must be a name or one of the role's own globs.
func (p Permissions) AuthorizeCreateJob(patterns ...string) error {
	if p.CanAdministerAll() {
		return nil
	}
	if len(p.role.Operate) == 0 {
		return p.newDeniedError("operate", "creating a job")
	}
	for _, pattern := range patterns {
		isOpenEnded := model.IsGlob(pattern) || strings.Trim(pattern, "+") != pattern
		if isOpenEnded && !slices.Contains(p.role.Operate, pattern) {
			return p.newDeniedError("operate", "every dataset that "+pattern+" could match")
		}
	}
	return p.AuthorizeOperate(patterns...)
}

// AuthorizeChangeJob checks the permission to edit or delete a runtime-defined job.
func (p Permissions) AuthorizeChangeJob(name string) error {
	if p.CanAdministerAll() {
		return nil
	}
	job, exists := p.Definitions().Jobs[name]
	if !exists || p.AuthorizeOperate(slices.Concat(job.Refresh, job.Validate)...) != nil {
		return p.newDeniedError("operate", "every cache of job "+name)
	}
	return nil
}
