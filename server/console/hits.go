package console

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/internal/periodic"
	"github.com/larder-cache/larder/query"
)

// hitCounts counts queries by the layer that served them.
type hitCounts struct{ Result, Derived, Projection, Scan int64 }

func newHitCounts(counts map[query.Layer]query.Count) hitCounts {
	last := counts[query.LayerProjection]
	return hitCounts{counts[query.LayerResult].Hits, counts[query.LayerDerived].Hits, last.Hits, last.Misses}
}

// HitCount returns the number of queries that needed no scan.
func (h hitCounts) HitCount() int64 { return h.Result + h.Derived + h.Projection }

// Total counts all the queries.
func (h hitCounts) Total() int64 { return h.HitCount() + h.Scan }

// Percent is the hit rate, or -1 if there was no query.
func (h hitCounts) Percent() int64 {
	if h.Total() == 0 {
		return -1
	}
	return 100 * h.HitCount() / h.Total()
}

func (h hitCounts) String() string {
	if h.Total() == 0 {
		return "–"
	}
	return fmt.Sprintf("%d%%", h.Percent())
}

func (h hitCounts) segments() []segment {
	return layOutSegments([]segment{
		{Class: "shade-1", Label: "result", Amount: h.Result}, {Class: "shade-2", Label: "derived", Amount: h.Derived},
		{Class: "shade-3", Label: "projection", Amount: h.Projection}, {Class: "shade-4", Label: "scan", Amount: h.Scan},
	})
}

const sampledMinutes = 30

// A hitHistory holds a sample of the cumulative counts for each recent minute, newest first.
type hitHistory struct {
	mu      sync.Mutex
	samples []map[string]hitCounts
}

// SampleHits records the hit counts every minute until ctx is done.
func (c *Console) SampleHits(ctx context.Context) {
	periodic.Loop{Interval: time.Minute, FailureMessage: "the console could not count hits"}.Run(ctx, func(ctx context.Context) error {
		counts, err := c.ops.Status.CountLayerHits(ctx, authz.Owner())
		if err == nil {
			c.hits.addSample(counts)
		}
		return err
	})
}

func (l *hitHistory) addSample(counts query.LayerCounts) {
	sample := make(map[string]hitCounts, len(counts.Datasets))
	for name, layerCounts := range counts.Datasets {
		sample[name] = newHitCounts(layerCounts)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.samples = slices.Insert(l.samples[:min(len(l.samples), sampledMinutes-1)], 0, sample)
}

// chart returns a bar for each minute's queries, split by the layer that served them.
func (l *hitHistory) chart(name string, now hitCounts) chart {
	l.mu.Lock()
	defer l.mu.Unlock()
	c := chart{Title: "Hit rate", Headline: now.String(), From: fmt.Sprintf("%d min ago", sampledMinutes), To: "now"}
	minutes := make([]hitCounts, len(l.samples))
	var maxValue int64
	for i, sample := range l.samples {
		previous := sample[name]
		minutes[i] = hitCounts{now.Result - previous.Result, now.Derived - previous.Derived, now.Projection - previous.Projection, now.Scan - previous.Scan}
		maxValue, now = max(maxValue, minutes[i].Total()), previous
	}
	c.MaxLabel = pluralize(maxValue, "query") + " a minute"
	for i, minute := range minutes {
		// Each layer's bar is drawn in front of a taller one that includes it.
		height := minute.Total()
		for _, layer := range slices.Backward(minute.segments()) {
			b := newBar(i, sampledMinutes, float64(height), float64(maxValue))
			b.Class, b.Label = layer.Class, fmt.Sprintf("%d min ago: %s of %s needed no scan", i, minute, pluralize(minute.Total(), "query"))
			c.Bars, height = append(c.Bars, b), height-layer.Amount
		}
	}
	return c
}
