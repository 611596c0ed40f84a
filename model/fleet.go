package model

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The default node and queue names of a fleet.
const (
	DefaultNode  = "main"
	DefaultQueue = "default"
)

var fleetName = regexp.MustCompile(`^[a-z0-9][a-z0-9_-]{0,62}$`)

// CheckFleetName checks the name of a serving node or of a queue.
func CheckFleetName(name string) error {
	if !fleetName.MatchString(name) {
		return fmt.Errorf("%q must be up to 63 lower-case letters, digits, - and _", name)
	}
	return nil
}

// OnNode reports whether the tier's storage is local to a serving node.
func (t Tier) OnNode() bool { return t == Memory || t == SSD }

// ServingNode returns the node that stores the placement, or "" if every process can access it.
func (p Placement) ServingNode() string {
	if !p.Tier.OnNode() {
		return ""
	}
	return cmp.Or(p.Node, DefaultNode)
}

// InputsNode returns the serving node that stores the caches that a dataset reads, or "".
func (d *Definitions) InputsNode(name string) string {
	if n := d.index().nodes[name]; n != nil && len(n.inputNodes) > 0 {
		return n.inputNodes[0]
	}
	return ""
}

// ReadQueue returns the queue of the workers that reach a dataset's source, or those
// of the inputs that it reads live. It is "" if no source names one.
func (d *Definitions) ReadQueue(dataset Dataset) string {
	if dataset.Source != "" {
		return d.Sources[dataset.Source].Queue
	}
	for _, name := range dataset.Inputs {
		if input, err := d.Dataset(name); err == nil && input.Cache == nil {
			if queue := d.ReadQueue(input); queue != "" {
				return queue
			}
		}
	}
	return ""
}

func listServingNodes(inputs []*node) []string {
	var names []string
	for _, input := range inputs {
		if input.Cache == nil {
			names = append(names, input.inputNodes...)
		} else if servingNode := input.Placement.ServingNode(); servingNode != "" {
			names = append(names, servingNode)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (c *checker) checkNode(n *node) {
	switch cache := n.Cache; {
	case cache.Node == "" || !isValidEnum(cache.Tier):
	case !cache.Tier.OnNode():
		c.report(n.pathOf("node"), "applies to the memory and ssd tiers, and this cache is in %s", cache.Tier)
	default:
		c.reportErr(n.pathOf("node"), CheckFleetName(cache.Node))
	}
}

func (c *checker) checkSingleNode(n *node) {
	if len(n.inputNodes) > 1 {
		c.report(n.path, "reads caches on the nodes %s, and a query runs on one node; put them on one, or move some to the lake",
			strings.Join(n.inputNodes, " and "))
	}
}
