package catalog

import "context"

// A Frontend identifies the interface that received a request. Its values are stored.
type Frontend string

// The frontends.
const (
	ByCommand  Frontend = "cli"
	BySQL      Frontend = "sql"
	ByHTTP     Frontend = "http"
	ByConsole  Frontend = "console"
	ByNATS     Frontend = "nats"
	BySignal   Frontend = "signal"
	ByPipeline Frontend = "pipeline"
	// ByLarder marks a request that a server generates internally, for example for a policy, an
	// expiry or a replica.
	ByLarder Frontend = "larder"
)

// A Caller identifies who requested a job. It is for display and grants no permissions.
type Caller struct {
	Frontend Frontend
	// User is empty for a frontend that does not authenticate larder users.
	User string
}

type callerKey struct{}

// WithCaller returns a context in which AddJob records caller as the job's initiator.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, caller)
}

// CallerOf returns the zero Caller if ctx has none.
func CallerOf(ctx context.Context) Caller {
	caller, _ := ctx.Value(callerKey{}).(Caller)
	return caller
}

// InitiatingJobs returns the job that created each run in runIDs, keyed by run id. It omits
// maintenance runs and runs whose job has been deleted from the history.
func (s *JobStore) InitiatingJobs(ctx context.Context, runIDs []string) (map[string]Job, error) {
	type initiator struct {
		runID string
		job   Job
	}
	tx, where := s.newAutocommit(ctx), &whereBuilder{}
	// A run has the id of the step that created it.
	steps := `SELECT id AS run_id, job_id FROM steps WHERE ` + where.buildInTerm("id", runIDs)
	jobs := map[string]Job{}
	for _, a := range queryRows(tx, func(a *initiator) []any { return append(jobFields(&a.job), &a.runID) },
		`SELECT `+jobColumns+`, run_id FROM (`+steps+`) s JOIN job_runs ON id = job_id`, where.args...) {
		jobs[a.runID] = a.job
	}
	return jobs, tx.err
}
