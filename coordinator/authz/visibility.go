package authz

import (
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/model"
)

// CanAdministerAll reports whether the principal may see every detail of all caches and jobs. That
// is so if it can start jobs on every cache, as applying a file does.
func (p Permissions) CanAdministerAll() bool { return p.role.Apply || p.canOperateAll() }

// CanAdminister reports whether the principal may see the dataset's errors and definition.
func (p Permissions) CanAdminister(dataset string) bool {
	return p.role.Apply || p.role.CanOperate(dataset)
}

// CanRead reports whether the principal may query dataset, possibly with a row filter.
func (p Permissions) CanRead(dataset string) bool {
	_, readable := p.role.Rule(dataset)
	return p.IsOwner() || readable
}

// CanView reports whether the principal may see the state of a dataset's cache, and its runs. It is
// false for a dataset that a rule restricts, since its counts and its watermark reveal rows and
// columns that the user may not read.
func (p Permissions) CanView(dataset string) bool {
	return p.CanAdminister(dataset) || p.CanRead(dataset) && !p.isRestricted(dataset, map[string]bool{})
}

func (p Permissions) isRestricted(name string, seen map[string]bool) bool {
	if seen[name] {
		return false
	}
	seen[name] = true
	dataset, err := p.Definitions().Dataset(name)
	return err != nil || p.Definitions().IsRestricted(p.role, name) || slices.ContainsFunc(dataset.Inputs, func(input string) bool { return p.isRestricted(input, seen) })
}

// CanViewSource reports whether the role names the source's tables, or can administer one of its
// mappings.
func (p Permissions) CanViewSource(name string) bool {
	namesTables := func(pattern string) bool {
		schema, _, dotted := strings.Cut(pattern, ".")
		return dotted && (model.Match(schema, name) || model.Match(name+"_*", schema))
	}
	for mapping, declared := range p.Definitions().Mappings {
		if declared.Source == name && p.CanAdminister(mapping) {
			return true
		}
	}
	return p.CanAdministerAll() || p.role.CanOperate(name+".*") || slices.ContainsFunc(slices.AppendSeq(slices.Clone(p.role.Operate), maps.Keys(p.role.Read)), namesTables)
}

// HidesLabel reports whether a metric's label names something that the caller may not see.
func (p Permissions) HidesLabel(label, value string) bool {
	return !p.CanAdministerAll() && (label == "source" || label == "queue" || label == "dataset" && !p.CanView(value))
}
