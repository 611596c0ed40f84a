package jobs

import (
	"cmp"
	"context"
	"errors"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/internal/dispatch"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/scheduler"
)

// An Initiator is a human-readable description of what started a job or a run.
type Initiator struct {
	// What is a frontend, a schedule, another job or a first load. It is empty if that is no longer
	// recorded.
	What string
	// User is visible only to that user, and to callers who can administer all caches.
	User string
}

var frontendNames = map[catalog.Frontend]string{
	catalog.ByCommand: "command line", catalog.BySQL: "SQL", catalog.ByHTTP: "HTTP", catalog.ByConsole: "console",
	catalog.ByNATS: "NATS", catalog.BySignal: "signal", catalog.ByPipeline: "pipeline", catalog.ByLarder: "larder itself",
}

func describeInitiator(p authz.Permissions, job catalog.Job) Initiator {
	switch {
	case job.Origin == scheduler.OriginAfter:
		return Initiator{What: "another job"}
	case scheduler.IsTimer(job.Origin):
		return Initiator{What: "schedule"}
	case job.Origin != "" && job.Origin != catalog.OriginRejected:
		return Initiator{What: job.Origin}
	}
	initiator := Initiator{What: cmp.Or(frontendNames[job.Caller.Frontend], "request")}
	if p.CanAdministerAll() || job.Caller.User == p.User() {
		initiator.User = job.Caller.User
	}
	return initiator
}

// FindRunInitiators returns the initiator of each visible one of runs, by run id. For requests that
// were merged into one run, it is that of the first request.
func (s *Service) FindRunInitiators(ctx context.Context, principal authz.Principal, runs []model.Run) (map[string]Initiator, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return nil, err
	}
	runs = p.FilterRuns(runs)
	ids := make([]string, len(runs))
	for i, run := range runs {
		ids[i] = run.ID
	}
	requesters, err := s.catalog.Jobs.InitiatingJobs(ctx, ids)
	initiators := map[string]Initiator{}
	for _, run := range runs {
		if job, requested := requesters[run.ID]; requested {
			initiators[run.ID] = describeInitiator(p, job)
		} else if run.Operation == model.Maintain {
			initiators[run.ID] = Initiator{What: frontendNames[catalog.ByLarder]}
		}
	}
	return initiators, err
}

// FindJobInitiator returns the initiator of a job that Wait has returned.
func (s *Service) FindJobInitiator(ctx context.Context, principal authz.Principal, job model.JobRun) (Initiator, error) {
	p, err := authz.Load(ctx, s.catalog, principal)
	if err != nil {
		return Initiator{}, err
	}
	if _, isVisible := p.FilterJob(job); !isVisible {
		return Initiator{}, dispatch.ClassifyError(catalog.ErrNotFound, job.ID)
	}
	recorded, err := s.catalog.Jobs.Get(ctx, job.ID)
	if errors.Is(err, catalog.ErrNotFound) && len(job.Runs) == 1 { // The job wraps a single run.
		initiators, err := s.FindRunInitiators(ctx, principal, job.Runs)
		return initiators[job.Runs[0].ID], err
	}
	return describeInitiator(p, recorded), err
}
