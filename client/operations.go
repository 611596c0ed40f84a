package client

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/server/httpapi"
)

// escapePathSegment escapes name for a URL path, including dots, which are special in paths.
func escapePathSegment(name string) string {
	return strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
}

// Plan returns the changes that applying file would make.
func (c *Client) Plan(ctx context.Context, file definitions.File) (definitions.Plan, error) {
	return call[definitions.Plan](ctx, c, http.MethodPost, "/v1/plan", file)
}

// Apply replaces the server's definitions with those of file.
func (c *Client) Apply(ctx context.Context, file definitions.File, options definitions.ApplyOptions) (definitions.Plan, error) {
	return call[definitions.Plan](ctx, c, http.MethodPost, "/v1/apply", httpapi.ApplyRequest{File: file, ApplyOptions: options})
}

// FileDiffers reports whether file differs from the one last applied.
func (c *Client) FileDiffers(ctx context.Context, file definitions.File) (bool, error) {
	comparison, err := call[httpapi.Comparison](ctx, c, http.MethodPost, "/v1/compare", file)
	return comparison.Differs, err
}

// Refresh starts a job that refreshes caches.
func (c *Client) Refresh(ctx context.Context, request httpapi.RefreshRequest) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodPost, "/v1/refresh", request)
}

// Validate starts a job that validates caches.
func (c *Client) Validate(ctx context.Context, request httpapi.ValidateRequest) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodPost, "/v1/validate", request)
}

// RunJob starts a named job.
func (c *Client) RunJob(ctx context.Context, name string) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodPost, "/v1/jobs/"+escapePathSegment(name)+"/run", nil)
}

// Cache starts a job that loads or moves a cache.
func (c *Client) Cache(ctx context.Context, request definitions.CacheRequest) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodPost, "/v1/caches", request)
}

// Uncache starts a job that drops a cache.
func (c *Client) Uncache(ctx context.Context, name string) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodDelete, "/v1/caches/"+escapePathSegment(name), nil)
}

// Wait returns a job or run when it ends, or its current state after timeout.
func (c *Client) Wait(ctx context.Context, id string, timeout time.Duration) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodGet, "/v1/runs/"+escapePathSegment(id)+"?wait="+url.QueryEscape(timeout.String()), nil)
}

// Retry starts a job that repeats what failed or was skipped.
func (c *Client) Retry(ctx context.Context, id string) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodPost, "/v1/runs/"+escapePathSegment(id)+"/retry", nil)
}

// Cancel asks a job or a run to stop.
func (c *Client) Cancel(ctx context.Context, id string) (model.JobRun, error) {
	return call[model.JobRun](ctx, c, http.MethodPost, "/v1/runs/"+escapePathSegment(id)+"/cancel", nil)
}

// Pause stops the schedule of a job or a cache.
func (c *Client) Pause(ctx context.Context, name string) (httpapi.ScheduleState, error) {
	return call[httpapi.ScheduleState](ctx, c, http.MethodPost, "/v1/schedules/"+escapePathSegment(name)+"/pause", nil)
}

// Resume undoes Pause.
func (c *Client) Resume(ctx context.Context, name string) (httpapi.ScheduleState, error) {
	return call[httpapi.ScheduleState](ctx, c, http.MethodPost, "/v1/schedules/"+escapePathSegment(name)+"/resume", nil)
}

// Status returns the state of the named caches, or of all caches if names is empty.
func (c *Client) Status(ctx context.Context, names ...string) (httpapi.Caches, error) {
	return call[httpapi.Caches](ctx, c, http.MethodGet, "/v1/caches?"+url.Values{"name": names}.Encode(), nil)
}

// Datasets returns the names of all readable datasets.
func (c *Client) Datasets(ctx context.Context) (httpapi.DatasetNames, error) {
	return call[httpapi.DatasetNames](ctx, c, http.MethodGet, "/v1/datasets", nil)
}

// Runs returns the latest runs of dataset, or of all datasets if it is empty.
func (c *Client) Runs(ctx context.Context, dataset string, limit int) (httpapi.Runs, error) {
	query := url.Values{"dataset": {dataset}, "limit": {strconv.Itoa(limit)}}
	return call[httpapi.Runs](ctx, c, http.MethodGet, "/v1/runs?"+query.Encode(), nil)
}

// Jobs returns the state of the named jobs.
func (c *Client) Jobs(ctx context.Context) (httpapi.Jobs, error) {
	return call[httpapi.Jobs](ctx, c, http.MethodGet, "/v1/jobs", nil)
}

// Nodes lists a fleet's processes.
func (c *Client) Nodes(ctx context.Context) (httpapi.Nodes, error) {
	return call[httpapi.Nodes](ctx, c, http.MethodGet, "/v1/nodes", nil)
}

// Explain returns what would serve a query.
func (c *Client) Explain(ctx context.Context, request httpapi.SQLRequest) (httpapi.Explanation, error) {
	return call[httpapi.Explanation](ctx, c, http.MethodPost, "/v1/explain", request)
}

// Events calls handle for every new event, until handle fails or ctx is done.
func (c *Client) Events(ctx context.Context, handle func(httpapi.Event) error) error {
	stream, err := c.send(ctx, http.MethodGet, "/v1/events", nil)
	if err != nil {
		return err
	}
	defer func() { _ = stream.Close() }()
	for lines := json.NewDecoder(stream); ; {
		var line struct {
			httpapi.Event
			httpapi.EventsEnd
		}
		if err := lines.Decode(&line); err != nil {
			return c.wrapConnectionError(ctx, err)
		}
		if line.Error != "" {
			return fmt.Errorf("events cannot be followed: %s", line.Error)
		}
		if err := handle(line.Event); err != nil {
			return err
		}
	}
}
