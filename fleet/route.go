package fleet

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/workflows"
)

// Requirements constrain the process on which a run starts, in order of precedence.
type Requirements struct {
	// SnapshotOwnerQueue is the task queue of the process that owns the run's snapshot.
	SnapshotOwnerQueue string
	// InputsNode is the serving node that stores the inputs of a computed dataset.
	InputsNode string
	// Queue is the queue of the only workers that can reach the run's source.
	Queue string
	// Node stores the run's cache. A Heavy run goes to the workers, if there are any, so that it
	// does not slow the node's queries.
	Node  string
	Heavy bool
}

// Members is a snapshot of the fleet's membership.
type Members []catalog.Member

func (p *Process) listMembers(ctx context.Context) (Members, error) {
	return p.catalog.Leases.Members(ctx)
}

// Slots returns how many chunks the live workers of queue can read concurrently.
func (r Members) Slots(queue string) (slots int) {
	for _, m := range r {
		if m.Alive && slices.Contains(m.Queues, queue) {
			slots += m.Slots
		}
	}
	return slots
}

func (r Members) findPrimary(node string) (catalog.Member, bool) {
	for _, m := range r {
		if m.Primary && m.Node == node {
			return m, true
		}
	}
	return catalog.Member{}, false
}

func (r Members) routeToPrimary(node string) workflows.Route {
	primary, found := r.findPrimary(node)
	switch {
	case !found:
		return workflows.Route{WaitReason: fmt.Sprintf("node %s has no server; start one with `larder serve --node %[1]s`", node)}
	case !primary.Alive:
		return workflows.Route{WaitReason: fmt.Sprintf("the primary of node %s, on %s, is down; start it again, or start a replica with --promote", node, primary.Host)}
	}
	return workflows.Route{Queue: workflows.MemberQueue(primary.ID)}
}

func (r Members) routeToWorkers(queue string) workflows.Route {
	if r.Slots(queue) == 0 {
		return workflows.Route{WaitReason: fmt.Sprintf("no worker listens on queue %s; start one with `larder worker --queue %[1]s`", queue)}
	}
	return workflows.Route{Queue: workflows.PlanQueue(queue)}
}

// Route returns the task queue on which a run starts, or the reason that it must wait.
func (r Members) Route(requirements Requirements) workflows.Route {
	isSnapshotOwner := func(m catalog.Member) bool {
		return m.Alive && workflows.MemberQueue(m.ID) == requirements.SnapshotOwnerQueue
	}
	workers := r.routeToWorkers(model.DefaultQueue)
	switch {
	case requirements.Node != "" && r.routeToPrimary(requirements.Node).WaitReason != "":
		return r.routeToPrimary(requirements.Node)
	case slices.ContainsFunc(r, isSnapshotOwner):
		return workflows.Route{Queue: requirements.SnapshotOwnerQueue}
	case requirements.InputsNode != "":
		return r.routeToPrimary(requirements.InputsNode)
	case requirements.Queue != "":
		return r.routeToWorkers(requirements.Queue)
	case workers.WaitReason == "" && (requirements.Node == "" || requirements.Heavy):
		return workers
	case requirements.Node != "":
		return r.routeToPrimary(requirements.Node)
	}
	return workflows.Route{Queue: workflows.TaskQueue} // The serving nodes do the work.
}

// Route returns the task queue on which a run starts.
func (p *Process) Route(ctx context.Context, requirements Requirements) (workflows.Route, error) {
	members, err := p.listMembers(ctx)
	return members.Route(requirements), err
}

// Readers returns the task queue on which the workers of queue read chunks, and their total slot
// count.
func (p *Process) Readers(ctx context.Context, queue string) (taskQueue string, slots int, err error) {
	queue = cmp.Or(queue, model.DefaultQueue)
	members, err := p.listMembers(ctx)
	return workflows.ChunkQueue(queue), members.Slots(queue), err
}
