package scheduler

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/workflows"
)

// DefaultPool is the pool size of a job that specifies none.
const DefaultPool = 4

// maxSharedSnapshotRuns bounds the history of a shared-snapshot job, which cannot continue as new.
const maxSharedSnapshotRuns = 5000

const maxNotes = 50

var maintenanceRetry = model.Retry{Count: 3, Interval: model.Duration(2 * time.Second)}

// A plan is a job before it is recorded.
type plan struct {
	job  catalog.Job
	runs []catalog.QueuedRun
}

// buildPlan resolves req. It first runs table discovery if req could match undiscovered tables.
func (j *Jobs) buildPlan(ctx context.Context, req workflows.JobRequest) (plan, error) {
	if err := checkRequest(req); err != nil {
		return plan{}, err
	}
	// The request may follow an apply through another coordinator.
	if err := j.catalog.Definitions.Sync(ctx); err != nil {
		return plan{}, err
	}
	defs, err := j.catalog.Definitions.Current(ctx)
	if err != nil {
		return plan{}, err
	}
	declared := defs.Jobs[req.Job]
	names := slices.Concat(req.Names, declared.Refresh, declared.Validate)
	if !req.All && !anyContains("*?[", names) {
		resolved, err := j.resolve(ctx, req)
		// Only a qualified name such as shop.orders can be an undiscovered table.
		if !errors.As(err, &Rejection{}) || !anyContains(".", names) {
			return resolved, err
		}
	}
	notes, discoveryErr := j.discover(ctx)
	p, err := j.resolve(ctx, req)
	if p.job.Notes = notes; len(notes) > maxNotes {
		p.job.Notes = append(notes[:maxNotes:maxNotes], fmt.Sprintf("and %d more", len(notes)-maxNotes))
	}
	switch {
	case discoveryErr != nil && errors.As(err, &model.UnknownError{}):
		return p, fmt.Errorf("%w (and new tables could not be listed: %w)", err, discoveryErr)
	case discoveryErr != nil && req.All && err == nil && len(p.runs) > 0 && sources.IsAwaitable(discoveryErr):
		// The runs wait for the source, and determine the job's status.
		p.job.Notes = append(p.job.Notes, "new tables were not looked for: "+discoveryErr.Error())
	case discoveryErr != nil && req.All:
		// The caches that are known are still refreshed.
		p.job.Error = discoveryErr.Error()
	}
	return p, err
}

func anyContains(characters string, names []string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return strings.ContainsAny(name, characters) })
}

func (j *Jobs) resolve(ctx context.Context, req workflows.JobRequest) (plan, error) {
	defs, err := j.catalog.Definitions.Current(ctx)
	if err != nil {
		return plan{}, err
	}
	declared, ok := defs.Jobs[req.Job]
	if req.Job != "" && !ok {
		return plan{}, UnknownJob(defs, req.Job)
	}
	p := plan{job: catalog.Job{
		Name:           req.Job,
		Pool:           cmp.Or(req.Pool, declared.Pool, DefaultPool),
		Timeout:        time.Duration(declared.Timeout),
		SharedSnapshot: declared.Snapshot != "",
	}}
	work := req.Work
	work.Operation = cmp.Or(work.Operation, model.Refresh)
	switch {
	case req.Job != "":
		work.Full = work.Full || declared.Full
		err = p.addSelected(defs, declared.Refresh, work)
		if err == nil {
			err = p.addSelected(defs, declared.Validate, model.Work{Operation: model.Validate})
		}
	case req.All:
		p.add(defs.Cached(), work)
	case work.Operation == model.Refresh || work.Operation == model.Validate:
		err = p.addSelected(defs, req.Names, work)
	default:
		err = j.addStoredRuns(ctx, &p, defs, req.Names, work)
	}
	if err == nil {
		err = p.checkBackfills(defs)
	}
	if err != nil {
		return p, err
	}
	if err := j.addDownstreamRuns(ctx, &p, defs); err != nil {
		return p, err
	}
	for i := range p.runs {
		p.runs[i].Retry = *cmp.Or(declared.Retry, &p.runs[i].Retry)
	}
	if p.job.SharedSnapshot && len(p.runs) > maxSharedSnapshotRuns {
		return p, reject("job %s has %d runs, and `snapshot: shared` allows %d; split the job", req.Job, len(p.runs), maxSharedSnapshotRuns)
	}
	return p, nil
}

// UnknownJob returns the Rejection for a job name that is not in defs.
func UnknownJob(defs *model.Definitions, name string) error {
	hint := suggest.DidYouMean(name, slices.Sorted(maps.Keys(defs.Jobs)))
	return Rejection{Err: fmt.Errorf("no job %q%s", name, hint), Unknown: true}
}

func (p *plan) addSelected(defs *model.Definitions, patterns []string, work model.Work) error {
	if len(patterns) == 0 {
		return nil
	}
	datasets, err := defs.Select(patterns)
	if err != nil {
		return Rejection{Err: err, Unknown: errors.As(err, &model.UnknownError{})}
	}
	p.add(datasets, work)
	return nil
}

func (p *plan) add(datasets []model.Dataset, work model.Work) {
	for _, dataset := range datasets {
		work.Dataset = dataset.Name
		p.runs = append(p.runs, catalog.QueuedRun{Tier: dataset.Cache.Tier, Work: work, Retry: *dataset.Cache.Retry})
	}
}

// addStoredRuns adds work on the stored data of names, which may no longer be declared.
func (j *Jobs) addStoredRuns(ctx context.Context, p *plan, defs *model.Definitions, names []string, work model.Work) error {
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		if dataset, err := defs.Dataset(name); err == nil && dataset.Cache != nil && dataset.Name == name && work.Operation == model.Move {
			p.add([]model.Dataset{dataset}, work)
			continue
		}
		work.Dataset = name
		run, err := j.newStoredRun(ctx, work)
		if err != nil {
			return err
		}
		p.runs = append(p.runs, run)
	}
	return nil
}

func (j *Jobs) newStoredRun(ctx context.Context, work model.Work) (catalog.QueuedRun, error) {
	run := catalog.QueuedRun{ID: newRunID(work), Work: work, Retry: maintenanceRetry}
	materializations, err := j.catalog.Definitions.Materializations(ctx, work.Dataset)
	if len(materializations) > 0 {
		run.Tier = materializations[0].Placement.Tier
	}
	return run, err
}

// addDownstreamRuns adds a refresh of each cache with `schedule: upstream` that reads a dataset
// which the job refreshes or validates.
func (j *Jobs) addDownstreamRuns(ctx context.Context, p *plan, defs *model.Definitions) error {
	refreshed := map[string]bool{}
	for _, run := range p.runs {
		if run.Work.Operation == model.Refresh {
			refreshed[run.Work.Dataset] = true
		}
	}
	paused, err := j.catalog.Jobs.Paused(ctx)
	if err != nil {
		return err
	}
	// The slice grows during the loop, so transitive readers are added too.
	for i := 0; i < len(p.runs); i++ {
		if work := p.runs[i].Work; work.Operation != model.Refresh && (work.Operation != model.Validate || work.DryRun) {
			continue
		}
		for _, name := range defs.CachedReaders(p.runs[i].Work.Dataset) {
			reader, err := defs.Dataset(name)
			if err != nil {
				return err
			}
			if !refreshed[name] && !paused[name] && reader.Cache.Schedule == model.Upstream {
				refreshed[name] = true
				p.add([]model.Dataset{reader}, model.Work{Operation: model.Refresh, IfInputsChanged: true})
			}
		}
	}
	return nil
}

// buildSteps converts runs to steps in topological order. The runs of one dataset retain their
// order, and its first run depends on the last run of each of its direct or transitive inputs.
func buildSteps(defs *model.Definitions, runs []catalog.QueuedRun) []catalog.Step {
	byDataset := map[string][]catalog.QueuedRun{}
	for _, run := range runs {
		byDataset[run.Work.Dataset] = append(byDataset[run.Work.Dataset], run)
	}
	steps := make([]catalog.Step, 0, len(runs))
	readyAfter := map[string][]int{}
	var visit func(dataset string) []int
	visit = func(dataset string) []int {
		inputs, visited := readyAfter[dataset]
		if visited {
			return inputs
		}
		for _, input := range defs.CachedInputs(dataset) {
			inputs = append(inputs, visit(input)...)
		}
		inputs = slices.Compact(slices.Sorted(slices.Values(inputs)))
		for _, run := range byDataset[dataset] {
			run.ID = newRunID(run.Work)
			step := catalog.Step{QueuedRun: run}
			// Only a run that reads its inputs depends on them.
			if run.Work.Operation == model.Refresh || run.Work.Operation == model.Validate {
				step.Inputs = inputs
			}
			steps = append(steps, step)
			inputs = []int{len(steps) - 1}
		}
		readyAfter[dataset] = inputs
		return inputs
	}
	for _, run := range runs {
		visit(run.Work.Dataset)
	}
	return steps
}

func newRunID(work model.Work) string {
	return workflows.NewID(work.Dataset+" "+string(work.Operation), rand.Text())
}
