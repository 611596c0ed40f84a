package workflows

import (
	"cmp"
	"slices"

	"github.com/larder-cache/larder/model"
)

// A Step is a node of a job's graph: one operation on one cache.
type Step struct {
	ID        string          `json:"id"`
	Operation model.Operation `json:"operation"`
	Dataset   string          `json:"dataset"`
	Tier      model.Tier      `json:"tier,omitempty"`
	// Position orders the steps of a job topologically.
	Position int `json:"position"`
	// Inputs are the positions of the steps that must succeed first.
	Inputs []int `json:"inputs,omitempty"`
	// Enqueued means that an earlier execution of the job's workflow has started the step.
	Enqueued bool `json:"enqueued,omitempty"`
}

// A StepPage is a part of a job's open steps. Pages keep a job of any size within Temporal's
// payload limit.
type StepPage struct {
	Steps []Step `json:"steps,omitempty"`
	// Next is the position of the next page, or 0 if this is the last.
	Next int `json:"next,omitempty"`
}

// A StepCursor requests a StepPage.
type StepCursor struct {
	JobID    string `json:"job_id"`
	Position int    `json:"position"`
}

// A graph orders a job's steps by their edges. It is deterministic.
type graph struct {
	nodes map[int]*node // by position
	ready []*node       // sorted by compareNodes
	// nextPage is the position of the first step that has not been added, or 0 if all have been.
	nextPage int

	openCount, succeededCount, unsuccessfulCount int
}

type node struct {
	Step
	inDegree   int
	dependents []*node
	ended      bool
}

// compareNodes puts enqueued steps first, since they occupy the pool already.
func compareNodes(a, b *node) int {
	switch {
	case a.Enqueued == b.Enqueued:
		return cmp.Compare(a.Position, b.Position)
	case a.Enqueued:
		return -1
	}
	return 1
}

func newGraph(firstPage StepPage) *graph {
	g := &graph{nodes: map[int]*node{}}
	g.addPage(firstPage)
	return g
}

// addPage adds the steps of page that the graph does not have yet.
func (g *graph) addPage(page StepPage) {
	g.nextPage = page.Next
	for _, step := range page.Steps {
		if g.nodes[step.Position] != nil {
			continue
		}
		added := &node{Step: step}
		g.nodes[step.Position] = added
		g.openCount++
		for _, position := range step.Inputs {
			if input := g.nodes[position]; input != nil && !input.ended {
				input.dependents = append(input.dependents, added)
				added.inDegree++
			}
		}
		g.queueIfReady(added)
	}
}

func (g *graph) queueIfReady(n *node) {
	if n.inDegree == 0 && !n.ended {
		index, _ := slices.BinarySearchFunc(g.ready, n, compareNodes)
		g.ready = slices.Insert(g.ready, index, n)
	}
}

// takeReady removes and returns up to limit steps whose inputs have all succeeded.
func (g *graph) takeReady(limit int) (steps []Step) {
	for len(g.ready) > 0 && len(steps) < limit {
		steps, g.ready = append(steps, g.ready[0].Step), g.ready[1:]
	}
	return steps
}

// complete ends the step at position. Unless it succeeded, all that depends on it ends too.
func (g *graph) complete(position int, succeeded bool) {
	n := g.nodes[position]
	if n.ended {
		return
	}
	n.ended = true
	g.openCount--
	if succeeded {
		g.succeededCount++
	} else {
		g.unsuccessfulCount++
	}
	for _, dependent := range n.dependents {
		if succeeded {
			dependent.inDegree--
			g.queueIfReady(dependent)
		} else {
			g.complete(dependent.Position, false)
		}
	}
}

func (g *graph) isFinished() bool { return g.openCount == 0 && g.nextPage == 0 }
