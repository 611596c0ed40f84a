package main

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/larder-cache/larder/catalog"
)

func (a *app) nodesCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "nodes",
		Short:   "Show a fleet's serving nodes and workers",
		Example: "  larder nodes",
		Args:    validateArgCount(0, 0),
		RunE: a.withSession(warnIfChanged, func(ctx context.Context, s session, _ []string) error {
			list, err := s.Nodes(ctx)
			if err != nil {
				return err
			}
			return a.print(list, func() { a.printNodes(list.Members) })
		}),
	}
}

func (a *app) printNodes(members []catalog.Member) {
	var rows [][]string
	for _, m := range members {
		state, name, detail := "up", m.Node, m.Address
		if m.Node == "" {
			name, detail = strings.Join(m.Queues, ", "), fmt.Sprintf("%d slots", m.Slots)
		}
		if !m.Alive {
			state = "last seen " + formatRelativeTime(m.SeenAt)
		} else if m.LaggingCaches > 0 {
			state = fmt.Sprintf("lagging in %d of its caches", m.LaggingCaches)
		}
		rows = append(rows, []string{m.Role(), name, m.Host, state, detail})
	}
	a.printTable([]column{{name: "ROLE"}, {name: "NODE OR QUEUES"}, {name: "HOST"}, {name: "STATE"}, {name: "DETAIL"}}, rows,
		"this server is not part of a fleet")
}
