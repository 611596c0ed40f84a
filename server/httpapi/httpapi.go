// Package httpapi is the HTTP frontend: it maps requests to the coordinator's operations. The
// larder command uses only this API.
package httpapi

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/larder-cache/larder/coordinator"
	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/internal/build"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/auth"
)

// Limits on a request's body. A file may double in size when it is written as JSON.
const (
	// MaxSQLBody is the limit for a query with its parameters.
	MaxSQLBody  = 4 << 20
	maxBody     = 1 << 20
	maxFileBody = 2*config.MaxFileSize + maxBody
)

type frontend struct {
	api huma.API
	ops *coordinator.Coordinator
}

// New returns the API handler. Every route except the two probes and the static docs page requires
// a credential. /readyz succeeds when checkReady does.
func New(ops *coordinator.Coordinator, users *auth.Users, checkReady func(context.Context) error) http.Handler {
	config := huma.DefaultConfig("larder", build.Version())
	config.OpenAPIPath, config.DocsPath, config.SchemasPath, config.CreateHooks = "", "", "", nil
	config.RejectUnknownQueryParameters = true
	config.Components.SecuritySchemes = map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}, "password": {Type: "http", Scheme: "basic"}}
	config.Security = []map[string][]string{{"token": {}}, {"password": {}}}

	authenticated := http.NewServeMux()
	f := frontend{humago.New(authenticated, config), ops}
	f.routeSQL()
	f.routeDatasets()
	f.routeCaches()
	f.routeRuns()
	f.routeJobs()
	f.routeNodes()
	f.routeDefinitions()
	f.routeEvents()
	authenticated.HandleFunc("GET /v1/datasets/{name}/rows", f.serveRows)
	authenticated.HandleFunc("GET /openapi.json", f.serveOpenAPI)
	authenticated.Handle("GET /metrics", serveMetrics(ops.Status.NewMetricsHandler))

	public := newProbeMux(checkReady)
	public.HandleFunc("GET /docs", serveDocs)
	public.Handle("/", requireCredential(users, telemetry.Handler(authenticated, isTraced)))
	return public
}

// bodyResponse is a response that has only a body.
type bodyResponse[Body any] struct{ Body Body }

// registerRoute registers an operation whose response is one JSON value.
func registerRoute[In, Body any](f frontend, op huma.Operation, handle func(context.Context, *In) (Body, error)) {
	if op.MaxBodyBytes == 0 {
		op.MaxBodyBytes = maxBody
	}
	huma.Register(f.api, op, func(ctx context.Context, in *In) (*bodyResponse[Body], error) {
		body, err := handle(ctx, in)
		if err != nil {
			return nil, toProblem(err)
		}
		return &bodyResponse[Body]{body}, nil
	})
}

func newOperation(id, method, path, summary string) huma.Operation {
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary}
}

// withStatusAccepted marks an operation that starts a job and does not wait for it.
func withStatusAccepted(op huma.Operation) huma.Operation {
	op.DefaultStatus = http.StatusAccepted
	return op
}

func withBodyLimit(op huma.Operation, bytes int64) huma.Operation {
	op.MaxBodyBytes = bytes
	return op
}

// emptyIfNil prevents an empty list from being encoded as null.
func emptyIfNil[T any](items []T) []T {
	if items == nil {
		return []T{}
	}
	return items
}

// An Error is the body of every error response, in the format of RFC 9457.
type Error struct {
	huma.ErrorModel
	// Code is the SQLSTATE of a query that failed.
	Code string `json:"code,omitempty"`
	// Position is the 1-based character offset of the error in the SQL.
	Position int `json:"position,omitempty"`
}

func newProblem(status int, detail string) *Error {
	return &Error{ErrorModel: huma.ErrorModel{Status: status, Title: http.StatusText(status), Detail: detail}}
}

// StatusOf returns the HTTP status for a coordinator error.
func StatusOf(err error) int { return toProblem(err).Status }

func toProblem(err error) *Error {
	if failure, ok := errors.AsType[*pg.Error](err); ok {
		problem := newProblem(statusOfSQL(failure.Code), err.Error())
		problem.Code, problem.Position = failure.Code, failure.Position
		return problem
	}
	switch {
	case errors.As(err, &apierror.NotFound{}):
		return newProblem(http.StatusNotFound, err.Error())
	case errors.As(err, &apierror.Usage{}):
		return newProblem(http.StatusBadRequest, err.Error())
	case errors.Is(err, context.Canceled):
		return newProblem(http.StatusServiceUnavailable, "the server is stopping")
	}
	return newProblem(http.StatusInternalServerError, err.Error())
}

func statusOfSQL(code string) int {
	if code == "42501" {
		return http.StatusForbidden
	}
	switch code[:min(2, len(code))] {
	case "08", "53", "55", "57":
		return http.StatusServiceUnavailable
	case "38", "XX":
		return http.StatusInternalServerError
	}
	return http.StatusBadRequest
}

func writeProblem(w http.ResponseWriter, problem *Error) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	_ = json.NewEncoder(w).Encode(problem) // fails only if the client has disconnected
}
