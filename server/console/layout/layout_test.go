package layout_test

import (
	"image"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/seeded"
	"github.com/larder-cache/larder/server/console/layout"
)

func TestNodesNeverOverlapAndFollowTheirInputs(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		inputs, edges := make([][]int, rapid.IntRange(0, 40).Draw(t, "nodes")), 0
		for i := 1; i < len(inputs); i++ {
			inputs[i] = rapid.SliceOfNDistinct(rapid.IntRange(0, i-1), 0, min(i, 3), rapid.ID).Draw(t, "inputs")
			edges += len(inputs[i])
		}
		drawing := layout.Compute(inputs)
		require.Len(t, drawing.Nodes, len(inputs))
		require.GreaterOrEqual(t, len(drawing.Edges), edges)

		bounds := func(i int) image.Rectangle {
			corner := drawing.Nodes[i]
			return image.Rect(corner.X, corner.Y, corner.X+layout.NodeWidth, corner.Y+layout.NodeHeight)
		}
		for i := range inputs {
			require.True(t, bounds(i).In(image.Rect(0, 0, drawing.Width, drawing.Height)), "node %d is cut off", i)
			for other := range i {
				require.False(t, bounds(i).Overlaps(bounds(other)), "node %d covers node %d", i, other)
			}
			for _, input := range inputs[i] {
				require.Greater(t, bounds(i).Min.X, bounds(input).Max.X)
			}
		}
	})
}
