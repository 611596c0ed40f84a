package model

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

func inputsOf(n *node) []*node  { return n.inputs }
func readersOf(n *node) []*node { return n.readers }

// findReachable lists the nodes reachable from start through neighbors, in breadth-first order. It
// expands only the nodes for which shouldExpand is true.
func findReachable(start *node, neighbors func(*node) []*node, shouldExpand func(*node) bool) []*node {
	var found []*node
	seen := map[*node]bool{start: true}
	for queue := []*node{start}; len(queue) > 0; queue = queue[1:] {
		for _, n := range neighbors(queue[0]) {
			if seen[n] {
				continue
			}
			seen[n] = true
			found = append(found, n)
			if shouldExpand(n) {
				queue = append(queue, n)
			}
		}
	}
	return found
}

// CachedInputs lists the nearest cached datasets that a dataset reads, through
// any that are not cached.
func (d *Definitions) CachedInputs(name string) []string { return d.nearestCached(name, inputsOf) }

// CachedReaders lists the nearest cached datasets that read a dataset, through
// any that are not cached.
func (d *Definitions) CachedReaders(name string) []string { return d.nearestCached(name, readersOf) }

func (d *Definitions) nearestCached(name string, neighbors func(*node) []*node) []string {
	from := d.findNode(d.index(), name)
	if from == nil {
		return nil
	}
	var names []string
	for _, n := range findReachable(from, neighbors, func(n *node) bool { return n.Cache == nil }) {
		if n.Cache != nil {
			names = append(names, n.Name)
		}
	}
	slices.Sort(names)
	return names
}

// errNoLongerCached marks a cache that expired or whose table was dropped. It does not fail the
// other caches of a request.
var errNoLongerCached = errors.New("is no longer cached")

// Select returns the cached datasets that match patterns, without duplicates, inputs first. A
// pattern is a name or a glob; a + prefix adds its inputs and a + suffix its readers. A pattern
// that matches no cache is an error, which is an UnknownError if it matches no dataset.
func (d *Definitions) Select(patterns []string) ([]Dataset, error) {
	isSelected := map[*node]bool{}
	var uncachedErr error
	for _, pattern := range patterns {
		matched, err := d.matchPattern(pattern)
		if errors.Is(err, errNoLongerCached) {
			uncachedErr = err
		} else if err != nil {
			return nil, err
		}
		for _, n := range matched {
			isSelected[n] = true
		}
	}
	if len(isSelected) == 0 {
		return nil, uncachedErr
	}
	selected := make([]Dataset, 0, len(isSelected))
	for _, n := range d.index().order {
		if isSelected[n] {
			selected = append(selected, n.Dataset)
		}
	}
	return selected, nil
}

// matchPattern returns the cached nodes that match pattern.
func (d *Definitions) matchPattern(pattern string) ([]*node, error) {
	x := d.index()
	name, withInputs, withReaders := pattern, false, false
	if x.nodes[pattern] == nil {
		name, withInputs = strings.CutPrefix(name, "+")
		name, withReaders = strings.CutSuffix(name, "+")
	}
	var matched []*node
	glob := IsGlob(name) && x.nodes[name] == nil
	if glob {
		matched = slices.DeleteFunc(slices.Clone(x.order), func(n *node) bool { return !Match(name, n.Name) })
	} else if n := d.findNode(x, name); n != nil {
		matched = []*node{n}
	} else {
		return nil, d.newUnknownError(name)
	}

	always := func(*node) bool { return true }
	cached := slices.Clone(matched)
	for _, n := range matched {
		if withInputs {
			cached = append(cached, findReachable(n, inputsOf, always)...)
		}
		if withReaders {
			cached = append(cached, findReachable(n, readersOf, always)...)
		}
	}
	cached = slices.DeleteFunc(cached, func(n *node) bool { return n.Cache == nil })
	switch {
	case len(cached) > 0:
		return cached, nil
	case glob:
		return nil, UnknownError{Name: pattern, Hint: ": the pattern matches no cache"}
	default:
		return nil, d.newNotCachedError(matched[0])
	}
}

func (d *Definitions) newNotCachedError(n *node) error {
	switch {
	case n.expired:
		return fmt.Errorf("%s %w: its uncache_after has passed; `larder cache %[1]s` starts it again", n.Name, errNoLongerCached)
	case n.dropped:
		return fmt.Errorf("%s %w: source %s has dropped the table", n.Name, errNoLongerCached, n.Source)
	case n.state == unvisited && len(d.Runtime.Tables[n.Source]) > 0 && d.Sources[n.Source].CachesAll():
		return d.newUnknownError(n.Name)
	case n.forbiddenBy != "":
		return fmt.Errorf("%s is not cached: source %s has `cache: none`", n.Name, n.forbiddenBy)
	default:
		return fmt.Errorf("%s is not cached; give it a `cache:` in the file, or run `larder cache %[1]s`", n.Name)
	}
}
