package console

import (
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/coordinator/status"
)

type fleetView struct {
	pageMetadata
	status.Fleet
}

func (c *Console) fleetPage(req userRequest) (fleetView, error) {
	fleet, err := c.ops.Status.DescribeFleet(req.ctx, req.principal)
	catchingUp := slices.ContainsFunc(fleet.Nodes, func(node status.NodeStatus) bool {
		return slices.ContainsFunc(node.Servers, func(m catalog.Member) bool { return m.Alive && m.LaggingCaches > 0 })
	})
	return fleetView{pageMetadata{"Fleet", "fleet", pollInterval(catchingUp)}, fleet}, err
}

func memberState(m catalog.Member) state {
	switch {
	case !m.Alive:
		return state{"down", bad}
	case m.LaggingCaches > 0:
		return state{"lagging", warning}
	}
	return state{"up", good}
}

// formatLag returns "" if m is a primary or its lag is unknown.
func formatLag(m catalog.Member) string {
	switch {
	case m.Primary || !m.Alive:
		return ""
	case m.LaggingCaches == 0:
		return "none"
	}
	return fmt.Sprintf("%s, for %s", pluralize(m.LaggingCaches, "cache"), formatCoarseDuration(time.Duration(m.LagSeconds)*time.Second))
}

func queueState(q status.QueueStatus) state {
	switch {
	case q.Workers > 0:
		return state{"listening", good}
	case q.Waiting != "":
		return state{"no listener", bad}
	case len(q.Sources) > 0:
		return state{"left to the servers", quiet}
	}
	return state{"unused", quiet}
}
