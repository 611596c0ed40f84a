package server

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/larder-cache/larder/model"
)

// DefaultDrain is how long a fleet process lets work in progress continue after shutdown begins.
const DefaultDrain = 30 * time.Second

const maxSlots = 1024

func (c Config) validateRole() error {
	role := c.Role
	switch {
	case c.External.Catalog == "" && (role.Node != "" || role.Promote):
		return errors.New("--node and --promote are for a fleet, and need --catalog")
	case role.AcceptLoss && !role.Promote:
		return errors.New("--accept-loss needs --promote")
	case role.Slots < 0 || role.Slots > maxSlots:
		return fmt.Errorf("--slots is %d; it must be from 1 to %d", role.Slots, maxSlots)
	case c.Drain < 0:
		return fmt.Errorf("--drain is %s; it cannot be negative", c.Drain)
	}
	if err := model.CheckFleetName(cmp.Or(role.Node, model.DefaultNode)); err != nil {
		return fmt.Errorf("--node: %w", err)
	}
	for i, queue := range role.Queues {
		if err := model.CheckFleetName(queue); err != nil {
			return fmt.Errorf("--queue: %w", err)
		}
		if slices.Index(role.Queues, queue) < i {
			return fmt.Errorf("--queue names %s twice", queue)
		}
	}
	return nil
}

// withServerRole returns config with Role completed for a process that has frontends.
func (n *Node) withServerRole(config Config, frontends frontendListeners) Config {
	host := loopback.String()
	if config.Listen.Address != "" {
		host, _ = os.Hostname() // Only for display.
	}
	config.Role.Node, config.Role.DataDir = cmp.Or(config.Role.Node, model.DefaultNode), string(n.DataDir)
	config.Role.Address = net.JoinHostPort(host, strconv.Itoa(listenerPort(frontends.postgres[0])))
	return config
}
