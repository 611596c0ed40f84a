package authz

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
)

// redactedError replaces an error message, which may quote values and name other datasets.
const redactedError = "its reason is shown to those who operate the cache"

// RedactError returns a generic replacement for message, or nil if message is nil.
func RedactError(message *string) *string {
	if message == nil {
		return nil
	}
	return new(redactedError)
}

// FilterRuns returns the runs that the caller may see, without the details that it may not.
func (p Permissions) FilterRuns(runs []model.Run) []model.Run {
	visible := []model.Run{}
	for _, run := range runs {
		if !p.CanAdminister(run.Dataset) {
			run.Error, run.Note, run.Link = RedactError(run.Error), "", ""
		}
		if !p.CanAdministerAll() {
			run.RequestIDs = nil // they name other jobs
		}
		if p.CanView(run.Dataset) {
			visible = append(visible, run)
		}
	}
	return visible
}

// FilterJob returns the part of job that the caller may see, and whether any of it is visible.
func (p Permissions) FilterJob(job model.JobRun) (model.JobRun, bool) {
	if p.CanAdministerAll() {
		return job, true
	}
	if job.Counts != nil || p.AuthorizeControl(job) != nil {
		job.Error, job.Notes, job.Counts, job.Link = RedactError(job.Error), nil, nil, ""
	}
	job.Runs = p.FilterRuns(job.Runs)
	return job, len(job.Runs) > 0
}

// FilterEvent returns the part of an event that the caller may see, or nil.
func (p Permissions) FilterEvent(subject string, data []byte) []byte {
	if p.CanAdministerAll() {
		return data
	}
	var visible []byte
	var run model.Run
	var job model.JobRun
	if strings.HasPrefix(subject, "larder.events."+string(model.RunEvent)+".") {
		if json.Unmarshal(data, &run) == nil && p.CanView(run.Dataset) {
			visible, _ = json.Marshal(p.FilterRuns([]model.Run{run})[0]) // it was decoded from JSON
		}
	} else if json.Unmarshal(data, &job) == nil && p.AuthorizeControl(job) == nil {
		job, _ = p.FilterJob(job)
		visible, _ = json.Marshal(job)
	}
	return visible
}

// RestrictSearch limits search to the datasets that the caller may see.
func (p Permissions) RestrictSearch(search catalog.Search) catalog.Search {
	if !p.CanAdministerAll() {
		search.Datasets = append([]string{}, slices.DeleteFunc(p.Definitions().Names(), func(name string) bool { return !p.CanView(name) })...)
	}
	return search
}
