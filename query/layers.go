package query

import (
	"sync"
	"sync/atomic"
)

// A Layer is a mechanism that can serve a query without a full scan of its datasets.
type Layer string

// The layers, in the order in which they are tried.
const (
	LayerResult     Layer = "result"
	LayerDerived    Layer = "derived"
	LayerProjection Layer = "projection"
	// LayerScan means that no layer served the query: the datasets' caches or sources were read.
	LayerScan Layer = "scan"
)

var layers = [...]Layer{LayerResult, LayerDerived, LayerProjection}

// A Count holds the hits and misses of one layer.
type Count struct {
	Hits   int64 `json:"hits"`
	Misses int64 `json:"misses"`
}

// LayerCounts are counted since the process started. A query counts once in All, and
// once for each dataset that it reads, directly or through a view.
type LayerCounts struct {
	All      map[Layer]Count            `json:"all"`
	Datasets map[string]map[Layer]Count `json:"datasets"`
}

// layerCounters holds the counters of each layer, for one dataset or for all.
type layerCounters [len(layers)]struct{ hits, misses atomic.Int64 }

func (t *layerCounters) snapshot() map[Layer]Count {
	counts := map[Layer]Count{}
	for i, layer := range layers {
		counts[layer] = Count{t[i].hits.Load(), t[i].misses.Load()}
	}
	return counts
}

type layerStats struct {
	all      layerCounters
	datasets sync.Map // *layerCounters by dataset name
}

// record counts a hit for servedBy, and a miss for each earlier layer that request allowed.
func (t *layerStats) record(request Request, datasets []string, servedBy Layer) {
	increment := func(counters *layerCounters) {
		for i, layer := range layers {
			if layer == servedBy {
				counters[i].hits.Add(1)
				return
			} else if request.allows(layer) {
				counters[i].misses.Add(1)
			}
		}
	}
	increment(&t.all)
	for _, name := range datasets {
		counters, ok := t.datasets.Load(name)
		if !ok {
			counters, _ = t.datasets.LoadOrStore(name, &layerCounters{})
		}
		increment(counters.(*layerCounters))
	}
}

func (r Request) allows(layer Layer) bool {
	if layer == LayerProjection {
		return !r.Live && !r.NoProjections
	}
	return !r.Live && !r.NoResultCache
}

// isFrontendIndependent reports whether the request has the same meaning on every frontend.
func (r Request) isFrontendIndependent() bool {
	return r.System.Table == nil && r.System.Functions == nil
}

// Layers returns the hits and misses of each layer.
func (r *Router) Layers() LayerCounts {
	counts := LayerCounts{All: r.stats.all.snapshot(), Datasets: map[string]map[Layer]Count{}}
	for name, counters := range r.stats.datasets.Range {
		counts.Datasets[name.(string)] = counters.(*layerCounters).snapshot()
	}
	return counts
}
