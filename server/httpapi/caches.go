package httpapi

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder/coordinator/definitions"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
)

// Caches is the response of GET /v1/caches.
type Caches struct {
	Caches []status.CacheStatus `json:"caches"`
}

// NameParam is the name parameter in a route's path.
type NameParam struct {
	Name string `path:"name" maxLength:"1000"`
}

func (f frontend) routeCaches() {
	registerRoute(f, newOperation("list-caches", http.MethodGet, "/v1/caches", "Freshness, size and next run of the caches"),
		func(ctx context.Context, in *struct {
			Names []string `query:"name,explode" doc:"Datasets, globs, +name or name+; default: all"`
		}) (Caches, error) {
			caches, err := f.ops.Status.ListCaches(ctx, callerPrincipal(ctx), in.Names...)
			return Caches{emptyIfNil(caches)}, err
		})

	registerRoute(f, withStatusAccepted(newOperation("cache", http.MethodPost, "/v1/caches", "Cache a dataset, or move its cache")),
		func(ctx context.Context, in *struct{ Body definitions.CacheRequest }) (model.JobRun, error) {
			return f.ops.Definitions.Cache(ctx, callerPrincipal(ctx), in.Body)
		})

	registerRoute(f, withStatusAccepted(newOperation("uncache", http.MethodDelete, "/v1/caches/{name}", "Remove a cache and all that it stored")),
		func(ctx context.Context, in *NameParam) (model.JobRun, error) {
			return f.ops.Definitions.Uncache(ctx, callerPrincipal(ctx), in.Name)
		})
}
