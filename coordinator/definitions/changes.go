package definitions

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/coordinator/internal/draft"
	"github.com/larder-cache/larder/model"
)

const kindCache = "cache"

// A block is a definition's JSON values by key. Comparing blocks needs no code specific to the kind
// of definition.
type block map[string]json.RawMessage

func asBlock(text string) block {
	var keys block
	_ = json.Unmarshal([]byte(text), &keys) // A missing definition has no keys.
	return keys
}

func changedKeys(previous, current block) []string {
	return slices.DeleteFunc(union(previous, current), func(key string) bool { return string(previous[key]) == string(current[key]) })
}

func union(a, b block) []string {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(a)), maps.Keys(b))
	slices.Sort(keys)
	return slices.Compact(keys)
}

// sections are the top-level keys of the file. Those with a kind contain named definitions.
var sections = []struct{ key, kind string }{
	{"storage", ""}, {"queries", ""}, {"results", ""}, {"defaults", ""}, {"sources", "source"}, {"mappings", "mapping"}, {"views", "view"},
	{"concepts", "concept"}, {"cubes", "cube"}, {"jobs", "job"}, {"roles", "role"}, {"users", "user"},
}

// diffFiles lists the definitions that differ, with the keys that differ. It includes no values,
// which may be secret.
func diffFiles(applied, file *model.Definitions, stored model.Secrets) []Change {
	changes := []Change{}
	before, after := asBlock(asJSON(applied)), asBlock(asJSON(file))
	for _, section := range sections {
		previous, current := asBlock(string(before[section.key])), asBlock(string(after[section.key]))
		if section.kind == "" {
			if keys := describeDifferences(before[section.key], after[section.key], stored, file.Secrets); keys != "" {
				changes = append(changes, Change{Action: ActionChange, Kind: section.key, Detail: keys})
			}
			continue
		}
		for _, name := range union(previous, current) {
			if previous[name] == nil {
				changes = append(changes, Change{Action: ActionAdd, Kind: section.kind, Name: name})
			} else if current[name] == nil {
				changes = append(changes, Change{Action: ActionRemove, Kind: section.kind, Name: name})
			} else if keys := describeDifferences(previous[name], current[name], stored, file.Secrets); keys != "" {
				changes = append(changes, Change{ActionChange, section.kind, name, keys})
			}
		}
	}
	return changes
}

func describeDifferences(previous, current json.RawMessage, stored, incoming model.Secrets) string {
	var keys []string
	if string(previous) != string(current) {
		keys = changedKeys(asBlock(string(previous)), asBlock(string(current)))
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return key == "inputs" })
	isSecretChanged := func(name string) bool {
		return strings.Contains(string(previous), name) && stored[name] != incoming[name]
	}
	if slices.ContainsFunc(model.SecretNames(string(current)), isSecretChanged) {
		keys = append(keys, "password")
	}
	return strings.Join(keys, ", ")
}

// cacheChanges lists the caches that are new, and the runs that stored ones need.
func cacheChanges(d *draft.Draft) []Change {
	var changes []Change
	for _, dataset := range d.After.Cached() {
		stored, loaded := d.Stored.FindServing(dataset.Name)
		change := Change{Kind: kindCache, Name: dataset.Name}
		switch reason := rebuildReason(d, dataset); {
		case loaded && reason != "":
			change.Action, change.Detail = ActionRebuild, reason
			if stored.Placement != dataset.Placement {
				change.Detail += "; it goes to " + dataset.Placement.String()
			}
		case loaded && stored.Placement != dataset.Placement:
			change.Action, change.Detail = ActionMove, fmt.Sprintf("from %s to %s", stored.Placement, dataset.Placement)
		case loaded && stored.Head.Progress.Layout != dataset.Cache.LayoutDigest():
			change.Action, change.Detail = ActionMove, "its part_count changed"
		case !d.Before.IsCached(dataset.Name):
			change.Action, change.Detail = ActionAdd, fmt.Sprintf("in %s, refresh %s", dataset.Placement, dataset.Cache.Refresh)
		default:
			continue
		}
		changes = append(changes, change)
	}
	return changes
}

// rebuildReason returns the reason that a loaded cache must be rebuilt, or "".
func rebuildReason(d *draft.Draft, dataset model.Dataset) string {
	stored, loaded := d.Stored.FindServing(dataset.Name)
	switch {
	case !loaded:
		return ""
	case stored.Head.Progress.Fingerprint != dataset.Fingerprint:
		return "its definition changed"
	case stored.Head.Progress.Layout != dataset.Cache.LayoutDigest() && !dataset.Cache.DiffersOnlyInPartCount(stored.Head.Progress.Layout):
		return "its strategy or layout changed"
	}
	return ""
}
