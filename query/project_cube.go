package query

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// A cubePlan is a cube's cache in the form that the matcher needs.
type cubePlan struct {
	commit string // of the cache's head
	shape  *match.Shape
	plan   *translate.Plan
}

// applyCube serves shape from a cube's cache, if that was computed from exactly the versions that
// the query would read. alternativeRows is the number of memory-tier rows that are read otherwise,
// or -1.
func (p *projectionPlanner) applyCube(ctx context.Context, shape *match.Shape, alternativeRows int64) bool {
	for _, name := range slices.Sorted(maps.Keys(p.defs.Cubes)) {
		detailIndex := slices.IndexFunc(p.orderedRoutes, func(r *route) bool { return strings.EqualFold(r.dataset.Name, p.defs.Cubes[name].From) })
		if detailIndex < 0 || (p.orderedRoutes[detailIndex].materialization == nil && p.orderedRoutes[detailIndex].dataset.Source != "") {
			continue
		}
		cube, err := p.defs.Dataset(name)
		if err != nil || cube.Cache == nil {
			continue
		}
		materializations, err := p.backends.Materializations(ctx, name)
		if err != nil || len(materializations) == 0 || !materializations[0].CanServe(cube, p.options.Now) {
			continue
		}
		stored := materializations[0]
		if alternativeRows >= 0 && (stored.Placement.Tier != model.Memory || stored.Head.Rows >= alternativeRows) {
			continue
		}
		translated := p.loadCubePlan(ctx, cube, stored)
		if translated.shape == nil || translated.shape.From != shape.From {
			continue
		}
		rewrite, reason := match.RewriteQuery(shape, translated.shape)
		if rewrite != nil {
			reason = p.cubeMismatchReason(stored, translated)
		}
		displayName := "the cube " + name
		if _, readable := p.lookupRule(name); !readable {
			displayName = "a cube"
		}
		if reason == "" && p.readCube(ctx, stored, translated, rewrite) {
			if p.cubes == nil {
				p.cubes = map[string][]string{}
			}
			for _, read := range translated.plan.Reads {
				p.cubes[read.Table.Name] = append(p.cubes[read.Table.Name], displayName)
			}
			return true
		} else if reason != "" && len(translated.plan.Reads) > 0 {
			p.addNote(translated.plan.Reads[0].Table.Name, displayName+" cannot be used: "+reason)
		}
	}
	return false
}

// loadCubePlan translates a cube's definition, once for each of its commits.
func (p *projectionPlanner) loadCubePlan(ctx context.Context, cube model.Dataset, stored catalog.Materialization) *cubePlan {
	if cached, ok := p.cubePlans.Load(cube.Name); ok && cached.(*cubePlan).commit == stored.Head.Commit {
		return cached.(*cubePlan)
	}
	translated := &cubePlan{commit: stored.Head.Commit}
	owner, err := p.newQuery(ctx, Request{SQL: cube.SQL})
	if err == nil {
		translated.plan, err = owner.translate(ctx)
	}
	if err == nil && !translated.plan.Volatile {
		translated.shape = translated.plan.Shape()
	}
	if ctx.Err() == nil {
		p.cubePlans.Store(cube.Name, translated)
	}
	return translated
}

func (p *projectionPlanner) cubeMismatchReason(stored catalog.Materialization, translated *cubePlan) string {
	if p.plan.Unstable {
		return "the result depends on the order in which rows are read"
	}
	for _, read := range translated.plan.Reads {
		r := p.routes[read.Table.Name]
		if r == nil || r.materialization == nil || stored.Head.Progress.Inputs[r.dataset.Name] != r.materialization.Head.ContentID() || !slices.Equal(read.Table.Schema, r.table.Schema) {
			return "it was not computed from the current version of " + read.Table.Name
		}
	}
	return ""
}

func (p *projectionPlanner) readCube(ctx context.Context, stored catalog.Materialization, translated *cubePlan, rewrite *match.Rewrite) bool {
	scan := tiers.Scan{Columns: []string{translated.plan.Columns[0].Name}}
	for i, column := range translated.plan.Columns[1:] {
		if rewrite.Uses(i + 1) {
			scan.Columns = append(scan.Columns, column.Name)
		}
	}
	if p.explaining {
		return p.plan.Substitute(rewrite, "cube")
	}
	snapshot, err := p.scanMaterialization(ctx, &stored, scan)
	if err != nil {
		return false // fall back to the detail rows
	}
	p.relations = append(p.relations, snapshot.Relation)
	// Only the version in stored is known to be computed from the routed inputs.
	p.reads = append(p.reads, datasetRead{stored.Dataset, snapshot}, datasetRead{stored.Dataset, &tiers.Snapshot{Head: stored.Head}})
	for _, read := range translated.plan.Reads {
		p.reads = append(p.reads, newPrecomputedRead(p.routes[read.Table.Name]))
	}
	return p.plan.Substitute(rewrite, "(select "+translated.plan.DecodeStoredSQL(snapshot.Schema)+" from "+snapshot.SQL+")")
}
