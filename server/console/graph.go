package console

import (
	"cmp"
	"slices"

	"github.com/larder-cache/larder/server/console/layout"
)

const (
	maxLabelLength = 21
	maxNodes       = 40
)

// A node is a vertex of a graph. Its inputs are the indexes of earlier nodes.
type node struct {
	Name, Detail, Link string
	Tone               tone
	Selected           bool
	layout.Point
	inputs []int
}

// Label returns the name, truncated to fit the node.
func (n node) Label() string { return truncateMiddle(n.Name, maxLabelLength) }

// A graph is drawn from left to right.
type graph struct {
	Width, Height int
	Nodes         []node
	Edges         []string // SVG paths
	// OmittedCount is the number of nodes that are not drawn.
	OmittedCount int
}

// indexesByRank returns the indexes below n in ascending order of rank.
func indexesByRank(n int, rank func(i int) int) []int {
	order := make([]int, n)
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(rank(a), rank(b)) })
	return order
}

// subgraph returns the nodes at indexes, with the edges among them.
func subgraph(nodes []node, indexes []int) (selected []node) {
	slices.Sort(indexes)
	for _, i := range indexes {
		n := nodes[i]
		n.inputs = nil
		for _, input := range nodes[i].inputs {
			if index, ok := slices.BinarySearch(indexes, input); ok {
				n.inputs = append(n.inputs, index)
			}
		}
		selected = append(selected, n)
	}
	return selected
}

func layOutGraph(nodes []node, omittedCount int) graph {
	inputs := make([][]int, len(nodes))
	for i, n := range nodes {
		inputs[i] = n.inputs
	}
	drawing := layout.Compute(inputs)
	for i, corner := range drawing.Nodes {
		nodes[i].Point = corner
	}
	return graph{drawing.Width, drawing.Height, nodes, drawing.Edges, omittedCount}
}
