// Package layout arranges the nodes of a directed acyclic graph in columns, from left to right, and
// routes the edges between them.
package layout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// NodeWidth and NodeHeight are the size of every node. All measures are in pixels.
const (
	NodeWidth  = 188
	NodeHeight = 48
)

const (
	columnGap, rowGap = 56, 12
	laneHeight        = 2 // of an edge that passes between two nodes
	margin            = 6 // space for the focus ring around a node
	isolatedPerRow    = 5
)

// A Point is the top left corner of a node.
type Point struct{ X, Y int }

// A Drawing holds the coordinates of a graph's nodes and edges.
type Drawing struct {
	Width, Height int
	Nodes         []Point
	Edges         []string // SVG paths
}

// A slot is a position in a column, occupied by a node or by an edge that crosses the column.
type slot struct {
	column, height, top int
	inputs, readers     []*slot
}

func (s *slot) middle() int { return s.top + s.height/2 }

func columnX(column int) int { return margin + column*(NodeWidth+columnGap) }

// Compute lays out nodes, each given as the indexes of its inputs, which must precede it. Each node
// goes in the column after its last input, aligned with its inputs as far as space allows. Nodes
// without edges go in rows below.
func Compute(nodes [][]int) Drawing {
	slots, columns := assignColumns(nodes)
	for i, column := range columns {
		stackColumn(column, func(s *slot) []*slot { return s.inputs }, i > 0)
	}
	if len(columns) > 0 {
		// Aligning the first column with its readers, and then the others again, removes most
		// crossings.
		stackColumn(columns[0], func(s *slot) []*slot { return s.readers }, true)
		for _, column := range columns[1:] {
			stackColumn(column, func(s *slot) []*slot { return s.inputs }, true)
		}
	}
	g, top, bottom := Drawing{Nodes: make([]Point, len(nodes))}, 1<<30, margin
	for _, s := range slices.Concat(columns...) {
		top = min(top, s.top)
	}
	for _, s := range slices.Concat(columns...) {
		s.top += margin - top
		bottom = max(bottom, s.top+s.height+rowGap)
	}
	for _, s := range slices.Concat(columns...) {
		g.Edges = append(g.Edges, edgesInto(s)...)
	}
	isolatedCount := 0
	for i, s := range slots {
		g.Nodes[i].X, g.Nodes[i].Y = columnX(s.column), s.top
		if len(s.inputs)+len(s.readers) == 0 {
			g.Nodes[i].X, g.Nodes[i].Y = margin+isolatedCount%isolatedPerRow*(NodeWidth+rowGap), bottom+isolatedCount/isolatedPerRow*(NodeHeight+rowGap)
			isolatedCount++
		}
		g.Width, g.Height = max(g.Width, g.Nodes[i].X+NodeWidth+margin), max(g.Height, g.Nodes[i].Y+NodeHeight+margin, bottom)
	}
	return g
}

// assignColumns gives each node a slot, and each edge a lane in every column that it passes.
func assignColumns(nodes [][]int) (slots []*slot, columns [][]*slot) {
	type lane struct{ from, column int }
	lanes := map[lane]*slot{}
	connect := func(from, to *slot) { from.readers, to.inputs = append(from.readers, to), append(to.inputs, from) }
	var laneSlots []*slot
	for _, inputs := range nodes {
		s := &slot{height: NodeHeight}
		for _, input := range inputs {
			s.column = max(s.column, slots[input].column+1)
		}
		for _, input := range inputs {
			from := slots[input]
			for column := from.column + 1; column < s.column; column++ {
				if lanes[lane{input, column}] == nil {
					laneSlot := &slot{column: column, height: laneHeight}
					connect(from, laneSlot)
					lanes[lane{input, column}], laneSlots = laneSlot, append(laneSlots, laneSlot)
				}
				from = lanes[lane{input, column}]
			}
			connect(from, s)
		}
		slots = append(slots, s)
	}
	for _, s := range slices.Concat(slots, laneSlots) {
		if len(s.inputs)+len(s.readers) > 0 {
			columns = append(columns, make([][]*slot, max(0, s.column+1-len(columns)))...)
			columns[s.column] = append(columns[s.column], s)
		}
	}
	return slots, columns
}

// stackColumn stacks a column's slots vertically, each as close as possible to the mean position of
// its neighbours.
func stackColumn(column []*slot, neighbours func(*slot) []*slot, align bool) {
	targetY := make(map[*slot]int, len(column))
	for _, s := range column {
		if others := neighbours(s); align && len(others) > 0 {
			for _, other := range others {
				targetY[s] += other.middle()
			}
			targetY[s] /= len(others)
		}
	}
	slices.SortStableFunc(column, func(a, b *slot) int { return cmp.Compare(targetY[a], targetY[b]) })
	displacement := 0
	for i, s := range column {
		if s.top = targetY[s] - s.height/2; i > 0 {
			s.top = max(s.top, column[i-1].top+column[i-1].height+rowGap)
		}
		displacement += s.middle() - targetY[s]
	}
	for _, s := range column {
		s.top -= displacement / len(column)
	}
}

func edgesInto(s *slot) (paths []string) {
	for _, from := range s.inputs {
		var path strings.Builder
		start, end := columnX(from.column)+NodeWidth, columnX(s.column)
		fmt.Fprintf(&path, "M%d %dC%d %[2]d %[3]d %[4]d %[5]d %[4]d", start, from.middle(), (start+end)/2, s.middle(), end)
		if s.height == laneHeight {
			fmt.Fprintf(&path, "h%d", NodeWidth)
		} else {
			path.WriteString("m-5 -4l5 4l-5 4")
		}
		paths = append(paths, path.String())
	}
	return paths
}
