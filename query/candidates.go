package query

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/larder-cache/larder/query/results"
)

// A candidate is a cached result from which other results might be derived.
type candidate struct {
	results.Header
	cost     time.Duration // time taken to compute it
	useCount atomic.Int64
}

const (
	// maxCandidates bounds the cached results per FROM clause that a query is matched against.
	maxCandidates          = 32
	maxCandidateIndexBytes = 32 << 20
)

// candidateIndex indexes candidates by Shape.From. Each list is immutable.
type candidateIndex struct {
	lists *otter.Cache[string, []*candidate]
}

func newCandidateIndex() candidateIndex {
	return candidateIndex{otter.Must(&otter.Options[string, []*candidate]{
		MaximumWeight: maxCandidateIndexBytes,
		Weigher: func(_ string, list []*candidate) (weight uint32) {
			for _, c := range list {
				weight += uint32(c.Weight())
			}
			return weight
		},
		Executor: results.SyncExecutor,
	})}
}

func (index candidateIndex) isEmpty() bool { return index.lists.EstimatedSize() == 0 }

func (index candidateIndex) lookup(from string) []*candidate {
	list, _ := index.lists.GetIfPresent(from)
	return list
}

// add inserts c. If the list is full, it evicts the candidates of other input versions, and then
// the one that has saved the least time.
func (index candidateIndex) add(c *candidate) {
	index.lists.Compute(c.Shape.From, func(list []*candidate, _ bool) ([]*candidate, otter.ComputeOp) {
		list = slices.DeleteFunc(slices.Clone(list), func(other *candidate) bool { return other.Key == c.Key })
		if len(list) >= maxCandidates {
			list = slices.DeleteFunc(list, func(other *candidate) bool { return !slices.Equal(other.Inputs, c.Inputs) })
		}
		if len(list) >= maxCandidates {
			savedTime := func(c *candidate) time.Duration {
				return c.cost * time.Duration(int64(boolToByte(c.Shape.Reusable()))+c.useCount.Load())
			}
			victim := slices.MinFunc(list, func(a, b *candidate) int { return cmp.Compare(savedTime(a), savedTime(b)) })
			list = slices.DeleteFunc(list, func(other *candidate) bool { return other == victim })
		}
		return append(list, c), otter.WriteOp
	})
}

func (index candidateIndex) removeIf(shouldRemove func(*candidate) bool) {
	for from := range index.lists.Keys() {
		index.lists.ComputeIfPresent(from, func(list []*candidate) ([]*candidate, otter.ComputeOp) {
			if list = slices.DeleteFunc(slices.Clone(list), shouldRemove); len(list) == 0 {
				return nil, otter.InvalidateOp
			}
			return list, otter.WriteOp
		})
	}
}

// register adds the entry with header h as a candidate, unless it is already one or has no shape.
func (index candidateIndex) register(h *results.Header, cost time.Duration) {
	isDuplicate := func(other *candidate) bool { return other.Key == h.Key && other.ReadAt.Equal(h.ReadAt) }
	if h.Shape != nil && !slices.ContainsFunc(index.lookup(h.Shape.From), isDuplicate) {
		index.add(&candidate{Header: *h, cost: max(cost, time.Millisecond)})
	}
}

// isCached reports whether the rows of c are still in the result store.
func (rc *resultCache) isCached(c *candidate) bool {
	h := rc.results.Peek(c.Key)
	return h != nil && h.ReadAt.Equal(c.ReadAt)
}
