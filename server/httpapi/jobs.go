package httpapi

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder/coordinator/jobs"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// Jobs is the response of GET /v1/jobs.
type Jobs struct {
	Jobs []jobs.JobStatus `json:"jobs"`
}

// ScheduleState is the response to pausing or resuming a schedule.
type ScheduleState struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
}

func (f frontend) routeJobs() {
	registerRoute(f, newOperation("list-jobs", http.MethodGet, "/v1/jobs", "The named jobs"),
		func(ctx context.Context, _ *struct{}) (Jobs, error) {
			jobs, err := f.ops.Jobs.List(ctx, callerPrincipal(ctx))
			return Jobs{emptyIfNil(jobs)}, err
		})

	registerRoute(f, withStatusAccepted(newOperation("run-job", http.MethodPost, "/v1/jobs/{name}/run", "Start a named job")),
		func(ctx context.Context, in *struct {
			NameParam
			IdempotencyHeader
		}) (model.JobRun, error) {
			return f.ops.Jobs.Submit(ctx, callerPrincipal(ctx), workflows.JobRequest{ID: in.Key, Job: in.Name})
		})

	registerRoute(f, newOperation("pause", http.MethodPost, "/v1/schedules/{name}/pause", "Pause the schedule of a job or a cache"),
		func(ctx context.Context, in *NameParam) (ScheduleState, error) {
			return ScheduleState{in.Name, true}, f.ops.Jobs.Pause(ctx, callerPrincipal(ctx), in.Name)
		})

	registerRoute(f, newOperation("resume", http.MethodPost, "/v1/schedules/{name}/resume", "Resume a paused schedule"),
		func(ctx context.Context, in *NameParam) (ScheduleState, error) {
			return ScheduleState{in.Name, false}, f.ops.Jobs.Resume(ctx, callerPrincipal(ctx), in.Name)
		})
}
