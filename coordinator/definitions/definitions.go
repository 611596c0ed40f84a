// Package definitions implements the operations that change what is declared: plan and apply, cache
// and uncache, expiry, and runtime-defined jobs.
package definitions

import (
	"sync/atomic"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/internal/dispatch"
)

// A Service implements the operations that change the definitions.
type Service struct {
	backends   *backends.Backends
	catalog    *catalog.Catalog
	dispatcher *dispatch.Dispatcher

	lastComparison atomic.Pointer[fileComparison]
}

// New returns a Service.
func New(opener *backends.Backends, dispatcher *dispatch.Dispatcher) *Service {
	return &Service{backends: opener, catalog: opener.Catalog, dispatcher: dispatcher}
}
