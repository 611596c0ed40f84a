package jobs

import (
	"cmp"
	"context"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/model"
)

const (
	defaultRunLimit = 20
	maxRunLimit     = 10_000
)

// ListRuns returns the newest visible runs of a dataset, or of all if none is named, newest first.
// A limit of 0 selects the default.
func (s *Service) ListRuns(ctx context.Context, principal authz.Principal, dataset string, limit int) ([]model.Run, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	if limit < 0 || limit > maxRunLimit {
		return nil, apierror.Usagef("the limit is %d; it must be from 1 to %d", limit, maxRunLimit)
	}
	limit = cmp.Or(limit, defaultRunLimit)
	if p.CanAdministerAll() {
		return s.listRuns(ctx, p.Definitions(), dataset, limit)
	}
	if _, err := p.Definitions().Dataset(dataset); dataset != "" && (err != nil || !p.CanView(dataset)) {
		return nil, apierror.NotFoundf("%s may see no cache called %s", p.User(), dataset)
	}
	runs, err := s.listRuns(ctx, p.Definitions(), dataset, maxRunLimit)
	runs = p.FilterRuns(runs)
	return runs[:min(len(runs), limit)], err
}

func (s *Service) listRuns(ctx context.Context, defs *model.Definitions, name string, limit int) ([]model.Run, error) {
	runs, err := s.catalog.Runs.List(ctx, name, limit)
	if err == nil && len(runs) == 0 && name != "" {
		// Distinguish a dataset with no runs from a name that is misspelled or differs in case.
		dataset, err := defs.Dataset(name)
		if err != nil {
			return nil, apierror.FromModel(err)
		}
		if dataset.Name != name {
			return s.listRuns(ctx, defs, dataset.Name, limit)
		}
	}
	s.dispatcher.LinkRuns(runs)
	return append([]model.Run{}, runs...), err
}

// SearchRuns returns a page of the visible runs.
func (s *Service) SearchRuns(ctx context.Context, principal authz.Principal, search catalog.Search) ([]model.Run, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	runs, err := s.catalog.Runs.Search(ctx, p.RestrictSearch(search))
	s.dispatcher.LinkRuns(runs)
	return p.FilterRuns(runs), err
}

// ListRecentRuns returns up to limitPerDataset runs, newest first, for each visible one of datasets.
func (s *Service) ListRecentRuns(ctx context.Context, principal authz.Principal, datasets []string, limitPerDataset int) (map[string][]model.Run, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	runs, err := s.catalog.Runs.RecentRuns(ctx, datasets, limitPerDataset)
	byDataset := map[string][]model.Run{}
	for _, run := range p.FilterRuns(runs) {
		byDataset[run.Dataset] = append(byDataset[run.Dataset], run)
	}
	return byDataset, err
}

// ListRunningRuns returns the visible runs in progress, oldest first.
func (s *Service) ListRunningRuns(ctx context.Context, principal authz.Principal) ([]model.Run, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	runs, err := s.catalog.Runs.RunningRuns(ctx)
	return p.FilterRuns(runs), err
}

// ListOpenLoads returns the visible loads that have not ended.
func (s *Service) ListOpenLoads(ctx context.Context, principal authz.Principal) ([]model.Run, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	runs, err := s.catalog.Runs.OpenLoads(ctx)
	return p.FilterRuns(runs), err
}

// An Execution is a job's entry in the history, with run counts instead of runs.
type Execution struct {
	model.JobRun
	Initiator Initiator
	// First is the work of its first run.
	First model.Work
}

// SearchExecutions returns a page of the jobs, named or not, that have a visible run.
func (s *Service) SearchExecutions(ctx context.Context, principal authz.Principal, search catalog.Search) ([]Execution, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	digests, err := s.catalog.Jobs.Search(ctx, p.RestrictSearch(search))
	executions := make([]Execution, len(digests))
	for i, digest := range digests {
		job := digest.Summary()
		if !p.CanAdministerAll() {
			job.Error, job.Notes = authz.RedactError(job.Error), nil
		}
		job.Counts = digest.Counts
		executions[i] = Execution{job, describeInitiator(p, digest.Job), digest.FirstWork}
	}
	return executions, err
}
