package httpapi

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

const maxWait = time.Hour

// RefreshOptions specify what a refresh reads.
type RefreshOptions struct {
	Full      bool              `json:"full,omitempty" doc:"Rebuild, whatever the cache's strategy"`
	From      string            `json:"from,omitempty" doc:"Start of the partitions to replace"`
	To        string            `json:"to,omitempty" doc:"Their end, excluded"`
	Partition map[string]string `json:"partition,omitempty" doc:"Values of the partitions to replace, by column"`
}

func (o RefreshOptions) work() model.Work {
	return model.Work{Operation: model.Refresh, Full: o.Full, From: o.From, To: o.To, Partition: o.Partition}
}

// ValidateOptions specify what a validate compares and may change.
type ValidateOptions struct {
	Deep   bool `json:"deep,omitempty" doc:"Compare every column"`
	DryRun bool `json:"dry_run,omitempty" doc:"Report, and change nothing"`
	Force  bool `json:"force,omitempty" doc:"Allow deleting most of the cache"`
}

func (o ValidateOptions) work() model.Work {
	return model.Work{Operation: model.Validate, Deep: o.Deep, DryRun: o.DryRun, Force: o.Force}
}

// A Selection is the caches of one job.
type Selection struct {
	Names []string `json:"names,omitempty" doc:"Datasets, globs, +name or name+"`
	All   bool     `json:"all,omitempty"`
	Pool  int      `json:"pool,omitempty" minimum:"0" doc:"Maximum number of concurrent runs"`
}

// RefreshRequest is the body of POST /v1/refresh.
type RefreshRequest struct {
	Selection
	RefreshOptions
}

// ValidateRequest is the body of POST /v1/validate.
type ValidateRequest struct {
	Selection
	ValidateOptions
}

// Runs is the response of GET /v1/runs.
type Runs struct {
	Runs []model.Run `json:"runs"`
}

// IdempotencyHeader is the header that makes a request safe to retry.
type IdempotencyHeader struct {
	Key string `header:"Idempotency-Key" doc:"Becomes the job's id. For 7 days, a request with the same key starts nothing new"`
}

// IDParam is the id parameter in a route's path.
type IDParam struct {
	ID string `path:"id" maxLength:"1000" doc:"Of a job or of a run"`
}

func (f frontend) submitWork(ctx context.Context, idempotency IdempotencyHeader, caches Selection, work model.Work) (model.JobRun, error) {
	return f.ops.Jobs.Submit(ctx, callerPrincipal(ctx), workflows.JobRequest{ID: idempotency.Key, Names: caches.Names, All: caches.All, Pool: caches.Pool, Work: work})
}

func orZero[T any](optional *T) (value T) {
	if optional != nil {
		value = *optional
	}
	return value
}

func (f frontend) routeRuns() {
	f.routeSubmissions()

	registerRoute(f, newOperation("list-runs", http.MethodGet, "/v1/runs", "The history of runs, newest first"),
		func(ctx context.Context, in *struct {
			Dataset string `query:"dataset"`
			Limit   int    `query:"limit" default:"100" minimum:"1" maximum:"10000"`
		}) (Runs, error) {
			runs, err := f.ops.Jobs.ListRuns(ctx, callerPrincipal(ctx), in.Dataset, in.Limit)
			return Runs{emptyIfNil(runs)}, err
		})

	registerRoute(f, newOperation("get-run", http.MethodGet, "/v1/runs/{id}", "The current state of one job or run"),
		func(ctx context.Context, in *struct {
			IDParam
			Wait string `query:"wait" default:"0s" doc:"How long to wait for its end, at most 1h" example:"60s"`
		}) (model.JobRun, error) {
			wait, err := time.ParseDuration(in.Wait)
			if err != nil || wait < 0 || wait > maxWait {
				return model.JobRun{}, apierror.Usage{Err: fmt.Errorf("wait: %q is not a time between 0s and 1h", in.Wait)}
			}
			return f.ops.Jobs.Wait(ctx, callerPrincipal(ctx), in.ID, wait)
		})

	registerRoute(f, withStatusAccepted(newOperation("cancel-run", http.MethodPost, "/v1/runs/{id}/cancel", "Stop a job or a run")),
		func(ctx context.Context, in *IDParam) (model.JobRun, error) {
			return f.ops.Jobs.Cancel(ctx, callerPrincipal(ctx), in.ID)
		})

	registerRoute(f, withStatusAccepted(newOperation("retry-run", http.MethodPost, "/v1/runs/{id}/retry", "Repeat what failed or was skipped")),
		func(ctx context.Context, in *IDParam) (model.JobRun, error) {
			return f.ops.Jobs.Retry(ctx, callerPrincipal(ctx), in.ID)
		})
}

func (f frontend) routeSubmissions() {
	registerRoute(f, withStatusAccepted(newOperation("refresh-cache", http.MethodPost, "/v1/caches/{name}/refresh", "Start a refresh")),
		func(ctx context.Context, in *struct {
			NameParam
			IdempotencyHeader
			Body *RefreshOptions
		}) (model.JobRun, error) {
			return f.submitWork(ctx, in.IdempotencyHeader, Selection{Names: []string{in.Name}}, orZero(in.Body).work())
		})

	registerRoute(f, withStatusAccepted(newOperation("validate-cache", http.MethodPost, "/v1/caches/{name}/validate", "Start a validate")),
		func(ctx context.Context, in *struct {
			NameParam
			IdempotencyHeader
			Body *ValidateOptions
		}) (model.JobRun, error) {
			return f.submitWork(ctx, in.IdempotencyHeader, Selection{Names: []string{in.Name}}, orZero(in.Body).work())
		})

	registerRoute(f, withStatusAccepted(newOperation("refresh", http.MethodPost, "/v1/refresh", "Refresh several caches as one job")),
		func(ctx context.Context, in *struct {
			IdempotencyHeader
			Body RefreshRequest
		}) (model.JobRun, error) {
			return f.submitWork(ctx, in.IdempotencyHeader, in.Body.Selection, in.Body.work())
		})

	registerRoute(f, withStatusAccepted(newOperation("validate", http.MethodPost, "/v1/validate", "Validate several caches as one job")),
		func(ctx context.Context, in *struct {
			IdempotencyHeader
			Body ValidateRequest
		}) (model.JobRun, error) {
			return f.submitWork(ctx, in.IdempotencyHeader, in.Body.Selection, in.Body.work())
		})
}
