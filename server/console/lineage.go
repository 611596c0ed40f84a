package console

import (
	"maps"
	"slices"

	"github.com/larder-cache/larder/coordinator/apierror"
	"github.com/larder-cache/larder/coordinator/status"
	"github.com/larder-cache/larder/model"
)

type lineageView struct {
	pageMetadata
	// Focus is the selected dataset or source. If it is nil, the graph shows all nodes, provided
	// that they fit.
	Focus    *lineageRow
	Graph    graph
	Total    int
	Filter   filter
	Datasets []lineageRow
	Pager    pager
}

type lineageRow struct {
	Name, Link      string
	Kind            string
	Cache           *cacheRow
	Inputs, Readers int
	MayCache        bool
	// Relation is "upstream" or "downstream", relative to the focus.
	Relation string
}

const kindSource = "source"

// A lineageGraph holds the sources and datasets that a user may see, in topological order.
type lineageGraph struct {
	rows    []lineageRow
	inputs  [][]int
	readers [][]int
}

func buildLineageGraph(req userRequest, sourceStatuses []status.SourceStatus, caches map[string]*cacheRow) lineageGraph {
	var g lineageGraph
	add := func(row lineageRow, inputs []int) int {
		index := len(g.rows)
		for _, input := range inputs {
			g.readers[input] = append(g.readers[input], index)
			g.rows[input].Readers++
		}
		row.Inputs = len(inputs)
		g.rows, g.inputs, g.readers = append(g.rows, row), append(g.inputs, inputs), append(g.readers, nil)
		return index
	}
	sources, datasets := map[string]int{}, map[string]int{}
	for _, source := range sourceStatuses {
		sources[source.Name] = add(lineageRow{Name: source.Name, Kind: kindSource, Link: pageURL("lineage", "source", source.Name)}, nil)
	}
	defs := req.permissions.Definitions()
	read := map[string]bool{}
	var visible []model.Dataset
	for _, name := range defs.Names() {
		if dataset, err := defs.Dataset(name); err == nil && (req.permissions.CanView(name) || req.permissions.CanRead(name)) {
			visible = append(visible, dataset)
			for _, input := range dataset.Inputs {
				read[input] = true
			}
		}
	}
	for _, dataset := range visible {
		// A table that is neither cached nor read by another dataset is not part of the model.
		if dataset.Kind == model.KindTable && dataset.Cache == nil && !read[dataset.Name] {
			continue
		}
		var inputs []int
		if source, seen := sources[dataset.Source]; seen {
			inputs = append(inputs, source)
		}
		for _, name := range dataset.Inputs {
			if input, seen := datasets[name]; seen {
				inputs = append(inputs, input)
			}
		}
		row := lineageRow{Name: dataset.Name, Kind: string(dataset.Kind), Cache: caches[dataset.Name], Link: pageURL("lineage", "name", dataset.Name)}
		datasets[dataset.Name] = add(row, inputs)
	}
	return g
}

func (c *Console) lineagePage(req userRequest) (lineageView, error) {
	caches, anyRunning, err := c.cachesByName(req)
	if err != nil {
		return lineageView{}, err
	}
	sources, err := c.ops.Status.ListSources(req.ctx, req.principal)
	if err != nil {
		return lineageView{}, err
	}
	g := buildLineageGraph(req, sources, caches)
	view := lineageView{pageMetadata: pageMetadata{"Lineage", "lineage", pollInterval(anyRunning)}, Total: len(g.rows)}
	focus := slices.IndexFunc(g.rows, func(row lineageRow) bool {
		return row.Kind == kindSource && row.Name == req.formValue("source") || row.Kind != kindSource && row.Name == req.formValue("name")
	})
	listed := slices.Clone(g.rows)
	switch {
	case focus >= 0:
		distances := g.computeDistances(focus)
		view.Focus, view.Graph, view.Title = &g.rows[focus], g.graph(distances, focus), "Lineage of "+g.rows[focus].Name
		view.Focus.MayCache = view.Focus.Kind != kindSource && mayCache(req, view.Focus.Name)
		listed = slices.DeleteFunc(slices.Clone(g.rows), func(row lineageRow) bool { return row.Relation == "" })
	case req.hasValue("name") || req.hasValue("source"):
		return view, apierror.NotFoundf("nothing in the lineage is called %s", req.formValue("name")+req.formValue("source"))
	case len(g.rows) <= maxNodes:
		view.Graph = g.graph(make([]int, len(g.rows)), -1)
	default:
		// The nodes with the most edges are the most likely search targets.
		slices.SortStableFunc(listed, func(a, b lineageRow) int { return b.Inputs + b.Readers - a.Inputs - a.Readers })
	}
	view.Filter = newFilter(req, "Search datasets", dropdown{Key: "kind", Label: "Any kind", Values: []string{
		kindSource, string(model.KindTable), string(model.KindMapping), string(model.KindConcept), string(model.KindView), string(model.KindCube),
	}})
	view.Datasets, view.Pager = paginate(req, slices.DeleteFunc(listed, func(row lineageRow) bool {
		return !containsFold(row.Name, req.formValue("q")) || !req.matchesFilter("kind", row.Kind)
	}))
	return view, nil
}

func mayCache(req userRequest, name string) bool {
	defs := req.permissions.Definitions()
	return !defs.IsCached(name) && defs.CacheDeclaredAt(name) == "" && defs.ForbiddenBy(name) == "" && req.permissions.AuthorizeOperate(name) == nil
}

// unrelated is the distance of a row that is neither upstream nor downstream of the focus.
const unrelated = -1

// computeDistances returns each row's distance from focus and sets its Relation.
func (g lineageGraph) computeDistances(focus int) []int {
	distances := slices.Repeat([]int{unrelated}, len(g.rows))
	distances[focus] = 0
	for relation, edges := range map[string][][]int{"upstream": g.inputs, "downstream": g.readers} {
		for queue := []int{focus}; len(queue) > 0; queue = queue[1:] {
			for _, next := range edges[queue[0]] {
				if distances[next] == unrelated {
					distances[next], g.rows[next].Relation, queue = distances[queue[0]]+1, relation, append(queue, next)
				}
			}
		}
	}
	return distances
}

// maxNodesPerLevel prevents one wide level of a focused graph from displacing the more distant
// levels.
const maxNodesPerLevel = 8

// selectNearest selects the rows to draw: all at distance 0, and up to maxNodesPerLevel at each
// greater distance.
func (g lineageGraph) selectNearest(distances []int) (selected map[int]bool, omittedCount int) {
	type level struct {
		relation string
		distance int
	}
	selected, countByLevel := map[int]bool{}, map[level]int{}
	for _, i := range indexesByRank(len(g.rows), func(i int) int { return distances[i] }) {
		currentLevel := level{g.rows[i].Relation, distances[i]}
		attached := slices.ContainsFunc(slices.Concat(g.inputs[i], g.readers[i]), func(other int) bool { return selected[other] })
		switch {
		case distances[i] == unrelated:
		case distances[i] == 0 || attached && countByLevel[currentLevel] < maxNodesPerLevel && len(selected) < maxNodes:
			selected[i] = true
			countByLevel[currentLevel]++
		default:
			omittedCount++
		}
	}
	return selected, omittedCount
}

func (g lineageGraph) graph(distances []int, focus int) graph {
	selected, omittedCount := g.selectNearest(distances)
	nodes := make([]node, len(g.rows))
	for i := range selected {
		row := g.rows[i]
		nodes[i] = node{Name: row.Name, Detail: row.Kind, Link: row.Link, Selected: i == focus, inputs: g.inputs[i]}
		if row.Cache != nil {
			nodes[i].Detail, nodes[i].Tone = row.Kind+", "+string(row.Cache.Tier)+", "+row.Cache.State.Label, row.Cache.State.Tone
		}
	}
	return layOutGraph(subgraph(nodes, slices.Collect(maps.Keys(selected))), omittedCount)
}
