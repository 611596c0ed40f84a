package httpapi

import (
	"context"
	"net/http"
	"strings"

	"github.com/larder-cache/larder/coordinator/authz"
)

// serveMetrics serves each request with the handler that newHandler returns for its caller.
func serveMetrics(newHandler func(context.Context, authz.Principal) (http.Handler, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		handler, err := newHandler(r.Context(), callerPrincipal(r.Context()))
		if err != nil {
			writeProblem(w, toProblem(err))
			return
		}
		handler.ServeHTTP(w, r)
	}
}

// isTraced excludes polling requests, which would dominate the traces.
func isTraced(r *http.Request) bool {
	return r.Method != http.MethodGet || strings.HasPrefix(r.URL.Path, "/v1/datasets/")
}
