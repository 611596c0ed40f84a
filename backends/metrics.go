package backends

import (
	"context"

	"github.com/larder-cache/larder/internal/telemetry"
)

var breakerOpen = telemetry.Observable{Name: "larder_source_breaker_open", Help: "1 while this process finds the source down."}

// Observe registers the metric for the sources' circuit breakers.
func (b *Backends) Observe(meter *telemetry.Meter) error {
	return meter.Observe(func(ctx context.Context, report telemetry.ReportFunc) error {
		defs, err := b.Catalog.Definitions.Current(ctx)
		if err != nil {
			return err
		}
		for name := range defs.Sources {
			_, open := b.Outage(ctx, name)
			report(breakerOpen, telemetry.BoolValue(open), "source", name)
		}
		return nil
	}, breakerOpen)
}
