package workflows

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/larder-cache/larder/internal/seeded"
)

// Whatever the order of completions, a step starts exactly if all its inputs have succeeded.
func TestGraphStartsEachStepOnceAfterItsInputs(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		steps := make([]Step, rapid.IntRange(1, 30).Draw(t, "step count"))
		succeeds, expected := make([]bool, len(steps)), map[int]bool{}
		for position := range steps {
			steps[position].Position = position
			if position > 0 {
				steps[position].Inputs = rapid.SliceOfNDistinct(rapid.IntRange(0, position-1), 0, 3, rapid.ID).Draw(t, "inputs")
			}
			if !slices.ContainsFunc(steps[position].Inputs, func(input int) bool { return !succeeds[input] }) {
				expected[position], succeeds[position] = true, rapid.IntRange(0, 5).Draw(t, "outcome") > 0
			}
		}

		g, pool := newGraph(StepPage{Steps: steps}), rapid.IntRange(1, 5).Draw(t, "pool")
		var running, started []int
		completed := map[int]bool{}
		for !g.isFinished() {
			for _, step := range g.takeReady(pool - len(running)) {
				for _, input := range step.Inputs {
					require.True(t, completed[input])
				}
				running, started = append(running, step.Position), append(started, step.Position)
			}
			require.LessOrEqual(t, len(running), pool)
			index := rapid.IntRange(0, len(running)-1).Draw(t, "next to end")
			completed[running[index]] = true
			g.complete(running[index], succeeds[running[index]])
			running = slices.Delete(running, index, index+1)
		}
		require.ElementsMatch(t, slices.Collect(maps.Keys(expected)), started)
	})
}
