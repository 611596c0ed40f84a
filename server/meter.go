package server

import (
	"context"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/internal/telemetry"
)

// startMeter must be called after the stores are opened, so that the meter closes first and its
// final export can still read them.
func (n *Node) startMeter(ctx context.Context) (err error) {
	if n.meter, err = telemetry.NewMeter(ctx); err != nil {
		return apierror.Usage{Err: err}
	}
	n.onClose(withNilError(n.meter.Close))
	return n.Backends.Observe(n.meter)
}
