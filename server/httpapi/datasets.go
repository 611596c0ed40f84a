package httpapi

import (
	"context"
	"net/http"
)

// DatasetNames is the response of GET /v1/datasets.
type DatasetNames struct {
	Names []string `json:"names"`
}

func (f frontend) routeDatasets() {
	registerRoute(f, newOperation("list-datasets", http.MethodGet, "/v1/datasets", "The names of the datasets that the caller may read"),
		func(ctx context.Context, _ *struct{}) (DatasetNames, error) {
			names, err := f.ops.Status.ListDatasetNames(ctx, callerPrincipal(ctx))
			return DatasetNames{emptyIfNil(names)}, err
		})
}
