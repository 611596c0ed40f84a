package httpapi

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder/catalog"
)

// Nodes is the response of GET /v1/nodes.
type Nodes struct {
	Members []catalog.Member `json:"members"`
}

func (f frontend) routeNodes() {
	registerRoute(f, newOperation("list-nodes", http.MethodGet, "/v1/nodes", "The serving nodes and workers of a fleet"),
		func(ctx context.Context, _ *struct{}) (Nodes, error) {
			members, err := f.ops.Status.ListNodes(ctx, callerPrincipal(ctx))
			return Nodes{emptyIfNil(members)}, err
		})
}
