package httpapi

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/internal/telemetry"
	"github.com/larder-cache/larder/server/auth"
)

// newProbeMux returns the routes that need no credential. /readyz succeeds when checkReady does.
func newProbeMux(checkReady func(context.Context) error) *http.ServeMux {
	public := http.NewServeMux()
	public.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	public.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if checkReady(r.Context()) != nil {
			writeProblem(w, newProblem(http.StatusServiceUnavailable, "not ready"))
		}
	})
	return public
}

// NewWorkerHandler returns a worker's routes: the probes and its metrics.
func NewWorkerHandler(catalogStore *catalog.Catalog, users *auth.Users, checkReady func(context.Context) error, meter *telemetry.Meter) http.Handler {
	routes := newProbeMux(checkReady)
	routes.Handle("GET /metrics", requireCredential(users, serveMetrics(func(ctx context.Context, principal authz.Principal) (http.Handler, error) {
		return status.NewMetricsHandler(ctx, catalogStore, meter, principal)
	})))
	return routes
}
