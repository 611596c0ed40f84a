package console

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler"
	"github.com/larder-cache/larder/workflows"
)

const listedExecutions = 20

type jobRow struct {
	jobs.JobStatus
	Definition        model.Job
	MayRun, MayChange bool
}

func (c *Console) jobRows(req userRequest) ([]jobRow, error) {
	named, err := c.ops.Jobs.List(req.ctx, req.principal)
	rows := make([]jobRow, len(named))
	for i, job := range named {
		rows[i] = jobRow{
			JobStatus: job, Definition: req.permissions.Definitions().Jobs[job.Name],
			MayRun:    req.permissions.AuthorizeSubmit(workflows.JobRequest{Job: job.Name}) == nil,
			MayChange: !job.InFile && req.permissions.AuthorizeChangeJob(job.Name) == nil,
		}
	}
	return rows, err
}

// A history is a page of executions, with its filter.
type history struct {
	Filter        filter
	Executions    []executionRow
	Pager         pager
	anyUnfinished bool
}

type executionRow struct {
	jobs.Execution
	Title    string
	Steps    int
	Segments []segment
}

// loadHistory lists the executions of the job name, or of every job if name is empty.
func (c *Console) loadHistory(req userRequest, name string) (history, error) {
	found, pager, err := searchHistory(req, name, listedExecutions, func(search catalog.Search) ([]jobs.Execution, error) {
		return c.ops.Jobs.SearchExecutions(req.ctx, req.principal, search)
	})
	h := history{Filter: newFilter(req, "Search by name or id", statusDropdown()), Pager: pager}
	for _, execution := range found {
		row := executionRow{Execution: execution, Segments: statusSegments(execution.Counts)}
		for _, steps := range execution.Counts {
			row.Steps += steps
		}
		row.Title = executionTitle(execution.JobRun, execution.First, row.Steps)
		h.Executions, h.anyUnfinished = append(h.Executions, row), h.anyUnfinished || !execution.Status.Ended()
	}
	return h, err
}

// executionTitle returns the job's name, or a description of its work if it has none.
func executionTitle(job model.JobRun, first model.Work, steps int) string {
	switch {
	case job.Job != "" || steps == 0:
		return cmp.Or(job.Job, job.ID)
	case steps == 1:
		return fmt.Sprintf("%s %s", first.Operation, first.Dataset)
	}
	return fmt.Sprintf("%s %s and %d more", first.Operation, first.Dataset, steps-1)
}

type jobsView struct {
	pageMetadata
	Jobs []jobRow
	// Hidden is the number of named jobs that are omitted until the user requests all.
	Hidden    int
	All       string
	MayCreate bool
	History   history
}

func (c *Console) jobsPage(req userRequest) (jobsView, error) {
	rows, err := c.jobRows(req)
	if err != nil {
		return jobsView{}, err
	}
	view := jobsView{Jobs: rows, MayCreate: req.permissions.AuthorizeCreateJob() == nil, All: req.urlWith("all", "1")}
	if len(rows) > listedExecutions && !req.hasValue("all") {
		view.Jobs, view.Hidden = rows[:listedExecutions], len(rows)-listedExecutions
	}
	view.History, err = c.loadHistory(req, "")
	view.pageMetadata = pageMetadata{"Jobs", "jobs", pollInterval(view.History.anyUnfinished)}
	return view, err
}

type jobView struct {
	pageMetadata
	jobRow
	Pool int
	// Problem is the reason that the job cannot currently run.
	Problem string
	// Graph shows the latest execution, or the planned runs if there is none.
	Graph   graph
	History history
}

func (c *Console) jobPage(req userRequest) (jobView, error) {
	rows, err := c.jobRows(req)
	if err != nil {
		return jobView{}, err
	}
	index := slices.IndexFunc(rows, func(row jobRow) bool { return row.Name == req.formValue("name") })
	if index < 0 {
		return jobView{}, apierror.NotFoundf("no job %q", req.formValue("name"))
	}
	view := jobView{jobRow: rows[index], Pool: cmp.Or(rows[index].Definition.Pool, scheduler.DefaultPool)}
	runs, err := plannedRuns(req.permissions.Definitions(), view.Definition)
	if err != nil {
		view.Problem = err.Error()
	}
	if view.Last != nil {
		// If the last execution was rejected or has been purged, the planned runs are shown.
		if last, err := c.ops.Jobs.Wait(req.ctx, req.principal, view.Last.ID, 0); err == nil && len(last.Runs) > 0 {
			runs = last.Runs
		}
	}
	view.Graph = runGraph(req.permissions.Definitions(), runs)
	view.History, err = c.loadHistory(req, view.Name)
	view.pageMetadata = pageMetadata{view.Name, "jobs", pollInterval(view.History.anyUnfinished)}
	return view, err
}

// plannedRuns returns the runs that job specifies. They have no ID and no status.
func plannedRuns(defs *model.Definitions, job model.Job) ([]model.Run, error) {
	var runs []model.Run
	add := func(operation model.Operation, patterns []string) error {
		datasets, err := defs.Select(patterns)
		for _, dataset := range datasets {
			runs = append(runs, model.Run{Dataset: dataset.Name, Operation: operation})
		}
		return err
	}
	err := cmp.Or(add(model.Refresh, job.Refresh), add(model.Validate, job.Validate))
	return runs, err
}

type jobDialogView struct {
	// Name is that of the job to edit, or empty for a new one.
	Name     string
	Settings model.JobSettings
	// Examples are some of the caches that the user may operate.
	Examples []string
	Pool     int
	MaxPool  int
}

func (c *Console) jobDialog(req userRequest) (jobDialogView, error) {
	view := jobDialogView{Pool: scheduler.DefaultPool, MaxPool: model.MaxPool}
	for _, dataset := range req.permissions.Definitions().Cached() {
		if len(view.Examples) < 3 && req.permissions.CanAdminister(dataset.Name) {
			view.Examples = append(view.Examples, dataset.Name)
		}
	}
	if view.Name = req.formValue("name"); view.Name == "" {
		return view, req.permissions.AuthorizeCreateJob()
	}
	job, err := c.ops.Definitions.FindRuntimeJob(req.ctx, req.principal, view.Name)
	view.Settings = job.Settings()
	return view, err
}

func (c *Console) deleteJobDialog(req userRequest) (string, error) {
	_, err := c.ops.Definitions.FindRuntimeJob(req.ctx, req.principal, req.formValue("name"))
	return req.formValue("name"), err
}
