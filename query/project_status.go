package query

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/project"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// A Projection is a rollup or a sorted copy that this server maintains for a cache in the memory
// tier.
type Projection struct {
	Name   string    `json:"name"`
	Kind   string    `json:"kind" enum:"rollup,sorted"`
	By     []string  `json:"by"` // the grouping or sort expressions
	Rows   int64     `json:"rows"`
	Bytes  int64     `json:"bytes"`
	Hits   int64     `json:"hits"`
	UsedAt time.Time `json:"used_at"`
}

func newProjection(p tiers.Projection) Projection {
	status := Projection{Name: p.Name, Kind: "sorted", By: project.DescribeKeys(p.ProjectionDesign), Rows: p.Rows, Bytes: p.Bytes, Hits: p.Hits, UsedAt: p.UsedAt}
	if p.IsRollup() {
		status.Kind = "rollup"
	}
	return status
}

// String describes the projection for users.
func (p Projection) String() string {
	switch {
	case p.Kind == "sorted":
		return "the copy sorted by " + p.By[0]
	case len(p.By) == 0:
		return "the rollup of totals"
	}
	return "the rollup by " + strings.Join(p.By, ", ")
}

// Projections lists the projections of dataset's cache. There are none unless this server has the
// cache in its memory tier.
func (r *Router) Projections(ctx context.Context, dataset string) []Projection {
	list := []Projection{}
	materializations, err := r.backends.Materializations(ctx, dataset)
	if err != nil || len(materializations) == 0 || materializations[0].Placement.Tier != model.Memory {
		return list
	}
	if advisor, err := r.getAdvisor(ctx, materializations[0].Placement); err == nil {
		for _, p := range advisor.Tier().Projections(dataset) {
			list = append(list, newProjection(p))
		}
	}
	return list
}

// ResetAdvisor clears the counts of the queries for which no projection has been built yet.
func (r *Router) ResetAdvisor() {
	r.lazyAdvisor.mu.Lock()
	defer r.lazyAdvisor.mu.Unlock()
	if r.lazyAdvisor.advisor != nil {
		r.lazyAdvisor.priorCounts.Set(nil)
		r.lazyAdvisor.advisor.Reset()
	}
}

func (p *projectionPlanner) addNote(dataset, text string) {
	if p.notes == nil {
		p.notes = map[string][]string{}
	}
	if p.explaining && !slices.Contains(p.notes[dataset], text) {
		p.notes[dataset] = append(p.notes[dataset], text)
	}
}

// explainProjections annotates reads with the projections that would serve them, and the reasons
// why others would not.
func (q *query) explainProjections(ctx context.Context, plan *translate.Plan, reads []Read) []Read {
	p := q.applyProjections(ctx, plan, true)
	if p == nil {
		return reads
	}
	defer p.close()
	for i := range reads {
		read := &reads[i]
		used, notes := p.cubes[read.Dataset], p.notes[read.Dataset]
		if c := p.caches[read.Dataset]; c != nil {
			for _, projection := range c.used {
				used = append(used, fmt.Sprintf("%s (%d rows)", newProjection(projection), projection.Rows))
			}
			for _, rejection := range c.rejections {
				if note := newProjection(rejection.Projection).String() + " cannot be used: " + rejection.Reason; len(used) == 0 && !slices.Contains(notes, note) {
					notes = append(notes, note)
				}
			}
		}
		// A projection's description reveals columns and rows that a rule hides from the user.
		if q.isRestricted(read.Dataset) {
			used, notes = slices.Repeat([]string{"a projection"}, min(1, len(used))), nil
		}
		if len(used) > 0 {
			read.From, read.Reason = string(LayerProjection), strings.Join(used, " and ")+" serves the query; "+read.Reason
		}
		read.Reason = strings.Join(append([]string{read.Reason}, notes...), "; ")
	}
	return reads
}
