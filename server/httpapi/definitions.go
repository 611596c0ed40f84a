package httpapi

import (
	"context"
	"net/http"

	"github.com/larder-cache/larder/coordinator/definitions"
)

// ApplyRequest is the body of POST /v1/apply.
type ApplyRequest struct {
	definitions.File
	definitions.ApplyOptions
}

// Comparison is the response of POST /v1/compare.
type Comparison struct {
	Differs bool `json:"differs"`
}

func (f frontend) routeDefinitions() {
	registerRoute(f, withBodyLimit(newOperation("plan", http.MethodPost, "/v1/plan", "What applying a file would change"), maxFileBody),
		func(ctx context.Context, in *struct{ Body definitions.File }) (definitions.Plan, error) {
			return f.ops.Definitions.Plan(ctx, callerPrincipal(ctx), in.Body)
		})

	registerRoute(f, withBodyLimit(newOperation("apply", http.MethodPost, "/v1/apply", "Apply a file"), maxFileBody),
		func(ctx context.Context, in *struct{ Body ApplyRequest }) (definitions.Plan, error) {
			return f.ops.Definitions.Apply(ctx, callerPrincipal(ctx), in.Body.File, in.Body.ApplyOptions)
		})

	registerRoute(f, withBodyLimit(newOperation("compare", http.MethodPost, "/v1/compare", "Whether a file differs from the applied one"), maxFileBody),
		func(ctx context.Context, in *struct{ Body definitions.File }) (Comparison, error) {
			differs, err := f.ops.Definitions.FileDiffers(ctx, callerPrincipal(ctx), in.Body)
			return Comparison{differs}, err
		})
}
