package query

import (
	"fmt"
	"time"

	"github.com/larder-cache/larder/query/translate"
)

// A Read describes where a query reads a dataset from.
type Read struct {
	Dataset   string     `json:"dataset"`
	From      string     `json:"from"` // a Layer, a tier, or "live"
	Reason    string     `json:"reason"`
	FreshAsOf *time.Time `json:"fresh_as_of,omitempty"`
}

// explain lists the datasets whose rows are read. The reason why a view's cache is not used is
// reported with each of its inputs.
func (q *query) explain(plan *translate.Plan) []Read {
	reads := []Read{}
	for _, planned := range plan.Reads {
		r := q.routes[planned.Table.Name]
		read := Read{Dataset: r.dataset.Name, From: "live", Reason: r.reason}
		if r.materialization != nil {
			read.From, read.FreshAsOf = string(r.materialization.Placement.Tier), &r.materialization.Head.Progress.FreshAsOf
			read.Reason = fmt.Sprintf("its cache is at version %d and %s old", r.materialization.Head.Version, q.cacheAge(*r.materialization))
		}
		read.Reason += q.explainDependents(r.dataset.Name, map[string]bool{})
		reads = append(reads, read)
	}
	return reads
}

func (q *query) explainDependents(input string, visited map[string]bool) (reason string) {
	for _, r := range q.orderedRoutes {
		for _, name := range r.dataset.Inputs {
			if name == input && r.materialization == nil && !visited[r.dataset.Name] {
				visited[r.dataset.Name] = true
				reason += fmt.Sprintf("; %s is computed from %s, as %s", r.dataset.Name, input, r.reason) + q.explainDependents(r.dataset.Name, visited)
			}
		}
	}
	return reason
}
