package query

import (
	"slices"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// A datasetRead is one of the ways in which a statement reads a dataset: from its cache, a
// projection, a cube or a cached result.
type datasetRead struct {
	dataset  string
	snapshot *tiers.Snapshot // nil for rows of the dataset's source
}

// newPrecomputedRead describes rows that were computed earlier from the version that r is routed to.
func newPrecomputedRead(r *route) datasetRead {
	if r.materialization == nil {
		return datasetRead{dataset: r.dataset.Name}
	}
	return datasetRead{r.dataset.Name, &tiers.Snapshot{Head: r.materialization.Head}}
}

// appendBaseReads appends the open routes of baseReads to reads.
func (q *query) appendBaseReads(reads []datasetRead, baseReads []translate.Read) []datasetRead {
	for _, read := range baseReads {
		reads = append(reads, datasetRead{read.Table.Name, q.routes[read.Table.Name].snapshot})
	}
	return reads
}

// readsOneVersion reports whether a statement that has started sees the same rows in all its reads
// of each dataset.
func (q *query) readsOneVersion(reads []datasetRead) bool {
	for i, read := range reads {
		j := slices.IndexFunc(reads[:i], func(other datasetRead) bool { return other.dataset == read.dataset })
		switch {
		case j < 0:
		case read.snapshot == nil || reads[j].snapshot == nil:
			if q.routes[read.dataset].dataset.Mutability != model.Immutable {
				return false
			}
		case read.snapshot.VerifySameVersion(reads[j].snapshot) != nil:
			return false
		}
	}
	return true
}

// readsRoutedVersions reports whether the started statement sees no commit later than the versions
// that the query was routed to.
func (q *query) readsRoutedVersions() bool {
	if q.projections != nil && slices.ContainsFunc(q.projections.reads, func(read datasetRead) bool { return read.snapshot.Verify() != nil }) {
		return false
	}
	return !slices.ContainsFunc(q.orderedRoutes, func(r *route) bool { return r.snapshot != nil && r.snapshot.Verify() != nil })
}
