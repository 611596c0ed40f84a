package status

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/fleet"
	"github.com/larder-cache/larder/model"
)

// ListNodes lists the serving nodes of a fleet, primaries first, and then its workers. It requires
// the apply permission, and is empty on a single machine.
func (s *Service) ListNodes(ctx context.Context, principal authz.Principal) ([]catalog.Member, error) {
	if _, err := authz.Require(ctx, s.catalog, principal, authz.Permissions.AuthorizeApply); err != nil || !s.catalog.Shared() {
		return nil, err
	}
	members, err := s.catalog.Leases.Members(ctx)
	roles := []string{"primary", "replica", "worker"}
	slices.SortFunc(members, func(a, b catalog.Member) int {
		return cmp.Or(slices.Index(roles, a.Role())-slices.Index(roles, b.Role()), cmp.Compare(a.Node, b.Node), cmp.Compare(a.Host, b.Host))
	})
	return members, err
}

// A Fleet lists the existing processes together with the nodes and queues that the definitions
// require.
type Fleet struct {
	Nodes   []NodeStatus
	Workers []catalog.Member
	Queues  []QueueStatus
}

// A NodeStatus is a node that has a server or a cache.
type NodeStatus struct {
	Name    string
	Caches  int
	Servers []catalog.Member // its primary first
	// Waiting is the reason that its caches' runs cannot start.
	Waiting string
}

// A QueueStatus is a queue that has a worker or a source.
type QueueStatus struct {
	Name    string
	Sources []string
	// Workers and Slots count those that are alive.
	Workers, Slots int
	// Waiting is the reason that its sources' runs cannot start.
	Waiting string
}

// DescribeFleet returns the fleet's state. It requires the apply permission, and is empty on a
// single machine.
func (s *Service) DescribeFleet(ctx context.Context, principal authz.Principal) (Fleet, error) {
	p, err := authz.Require(ctx, s.catalog, principal, authz.Permissions.AuthorizeApply)
	if err != nil || !s.catalog.Shared() {
		return Fleet{}, err
	}
	members, err := s.ListNodes(ctx, principal)
	isServer := func(m catalog.Member) bool { return m.Node != "" }
	return Fleet{
		Nodes: nodeStatuses(p.Definitions(), members), Workers: slices.DeleteFunc(slices.Clone(members), isServer), Queues: queueStatuses(p.Definitions(), members),
	}, err
}

func nodeStatuses(defs *model.Definitions, members fleet.Members) (nodes []NodeStatus) {
	byName := map[string]NodeStatus{}
	for _, m := range members {
		node := byName[m.Node]
		node.Servers = append(node.Servers, m)
		byName[m.Node] = node
	}
	for _, dataset := range defs.Cached() {
		node := byName[dataset.Placement.ServingNode()]
		node.Caches++
		byName[dataset.Placement.ServingNode()] = node
	}
	delete(byName, "") // workers, and the caches that every process reaches
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		node := byName[name]
		node.Name, node.Waiting = name, members.Route(fleet.Requirements{Node: name}).WaitReason
		nodes = append(nodes, node)
	}
	return nodes
}

func queueStatuses(defs *model.Definitions, members fleet.Members) (queues []QueueStatus) {
	byName := map[string]QueueStatus{}
	for _, m := range members {
		for _, name := range m.Queues {
			queue := byName[name]
			if m.Alive {
				queue.Workers++
			}
			byName[name] = queue
		}
	}
	for _, source := range slices.Sorted(maps.Keys(defs.Sources)) {
		named := defs.Sources[source].Queue
		name := cmp.Or(named, model.DefaultQueue)
		queue := byName[name]
		queue.Sources = append(queue.Sources, source)
		queue.Waiting = cmp.Or(queue.Waiting, members.Route(fleet.Requirements{Queue: named}).WaitReason)
		byName[name] = queue
	}
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		queue := byName[name]
		queue.Name, queue.Slots = name, members.Slots(name)
		queues = append(queues, queue)
	}
	return queues
}
