package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// An index is the dependency graph, built once, at first use.
type index struct {
	nodes  map[string]*node
	folded map[string][]*node // by lower-case name
	order  []*node            // topological order, then by name
	cycles [][]string
}

// A node is a dataset with its defaults filled in.
type node struct {
	declaration
	inputs, readers []*node
	forbiddenBy     string   // a source with `cache: none` that it reads
	inputNodes      []string // the serving nodes that store its inputs
	expired         bool
	state           visitState
}

type visitState int

const (
	unvisited visitState = iota
	visiting
	visited
)

func (d *Definitions) index() *index {
	d.once.Do(func() {
		x := &index{nodes: map[string]*node{}, folded: map[string][]*node{}}
		for _, declared := range d.declarations() {
			x.add(declared)
		}
		for name := range d.Runtime.Caches {
			if source, table, ok := d.parseTableName(name); ok && x.nodes[name] == nil {
				x.add(declaration{Dataset: tableDataset(source, table)})
			}
		}
		for _, name := range slices.Sorted(maps.Keys(x.nodes)) {
			d.resolveNode(x, x.nodes[name], nil)
		}
		d.indexed = x
	})
	return d.indexed
}

func (x *index) add(declared declaration) *node {
	if existing := x.nodes[declared.Name]; existing != nil {
		return existing
	}
	n := &node{declaration: declared}
	x.nodes[n.Name] = n
	// Only a listing of the source proves that no other table's name differs only in case.
	if n.Kind != KindTable || n.listed {
		x.folded[strings.ToLower(n.Name)] = append(x.folded[strings.ToLower(n.Name)], n)
	}
	return n
}

// findNode returns the node for name. For an undeclared table, the node is new and not in the
// index.
func (d *Definitions) findNode(x *index, name string) *node {
	if n := x.nodes[name]; n != nil {
		return n
	}
	if matches := x.folded[strings.ToLower(name)]; len(matches) == 1 {
		return matches[0]
	}
	source, table, ok := d.parseTableName(name)
	if !ok {
		return nil
	}
	return cmp.Or(x.nodes[table.Dataset(source)], &node{declaration: declaration{Dataset: tableDataset(source, table)}})
}

// resolveNode links n to its inputs, resolves them, and then completes n.
func (d *Definitions) resolveNode(x *index, n *node, stack []string) {
	if n.state == visiting {
		x.cycles = append(x.cycles, append(slices.Clone(stack[slices.Index(stack, n.Name):]), n.Name))
	}
	if n.state != unvisited {
		return
	}
	n.state = visiting
	stack = append(stack, n.Name)
	inputNames := n.Inputs
	n.Inputs = nil
	for _, name := range inputNames {
		input := d.findNode(x, name)
		if input == nil || slices.Contains(n.Inputs, input.Name) {
			continue
		}
		input = x.add(input.declaration)
		d.resolveNode(x, input, stack)
		n.Inputs = append(n.Inputs, input.Name)
		n.inputs, input.readers = append(n.inputs, input), append(input.readers, n)
	}
	d.completeNode(n)
	n.state = visited
	x.order = append(x.order, n)
}

func (d *Definitions) completeNode(n *node) {
	source := d.Sources[n.Source]
	if source.Cache != nil && source.Cache.None {
		n.forbiddenBy = n.Source
	}
	fingerprintParts := []string{
		canonicalizeURL(source.URL), n.Table, strings.TrimSpace(n.SQL), strings.TrimSpace(n.Where),
		fmt.Sprintf("%q %q", n.Key, slices.Sorted(slices.Values(n.ExcludeColumns))),
	}
	fingerprintParts = append(fingerprintParts, n.traversed...)
	fingerprintParts = append(fingerprintParts, n.ReadOptions.fingerprintParts()...)
	for _, input := range n.inputs {
		fingerprintParts = append(fingerprintParts, input.Fingerprint)
		n.forbiddenBy = cmp.Or(n.forbiddenBy, input.forbiddenBy)
	}
	n.inputNodes = listServingNodes(n.inputs)
	n.Fingerprint = computeDigest(fingerprintParts...)
	n.Mutability = cmp.Or(n.Mutability, Mutable)

	n.layers = d.cacheLayers(n.declaration)
	if len(n.layers) == 0 || n.layers[0].cache.None || n.forbiddenBy != "" || n.dropped {
		return
	}
	cache := mergeLayers(n.layers).applyDefaults(n.Dataset, d.Storage)
	if cache.Tier == Database && cache.Database == "" {
		cache.Database = n.findSingleSource()
	}
	if cache.Tier.OnNode() && cache.Node == "" && len(n.inputNodes) == 1 && n.inputNodes[0] != DefaultNode {
		cache.Node = n.inputNodes[0]
	}
	expiry := d.Runtime.Expiries[n.Name]
	if n.expired = expiry.Done && expiry.After == cache.UncacheAfter; !n.expired {
		n.Cache, n.Placement = &cache, cache.placement(d.Storage)
	}
}

// findSingleSource returns the source of all the node's rows, or "" if there are several.
func (n *node) findSingleSource() string {
	source := ""
	for _, input := range findReachable(n, inputsOf, func(*node) bool { return true }) {
		if source != "" && input.Source != "" && input.Source != source {
			return ""
		}
		source = cmp.Or(source, input.Source)
	}
	return source
}
