package query

import (
	"maps"
	"slices"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
)

// access holds one user's read permissions under one set of definitions.
type access struct {
	defs *model.Definitions
	role *model.Role // nil for the owner
}

func newAccess(defs *model.Definitions, name string) (access, error) {
	if name == "" {
		return access{defs: defs}, nil
	}
	user, ok := defs.Users[name]
	if !ok {
		return access{}, pg.Errorf(pg.Denied, "user %q does not exist", name)
	}
	return access{defs, new(defs.Roles[user.Role])}, nil
}

func (a access) lookupRule(dataset string) (rule model.Rule, readable bool) {
	if a.role == nil {
		return rule, true
	}
	_, readable = a.role.Rule(dataset)
	return a.defs.Rule(*a.role, dataset), readable
}

// isRestricted reports whether any row or column of dataset is hidden from the user.
func (a access) isRestricted(dataset string) bool {
	rule, readable := a.lookupRule(dataset)
	return !readable || !rule.IsZero() || (a.role != nil && a.defs.IsRestricted(*a.role, dataset))
}

func (a access) filterReadable(names []string) []string {
	return slices.DeleteFunc(names, func(name string) bool {
		_, readable := a.lookupRule(name)
		return !readable
	})
}

// resolveDataset looks up a dataset by name. With inView it skips the permission check: a
// definition may reference datasets that the user cannot read.
func (a access) resolveDataset(name string, inView bool) (model.Dataset, error) {
	dataset, err := a.defs.Dataset(name)
	if err != nil && a.role == nil {
		return dataset, pg.Errorf(pg.UndefinedTable, "%v", err)
	} else if err != nil {
		return dataset, pg.Errorf(pg.UndefinedTable, "no dataset %q%s", name, suggest.DidYouMean(name, a.filterReadable(a.defs.Names())))
	}
	if _, readable := a.lookupRule(dataset.Name); !readable && !inView {
		return dataset, pg.Errorf(pg.Denied, "permission denied for %s", name)
	}
	return dataset, nil
}

// findRestrictedInput returns a transitive input of d that an access rule restricts for the user,
// or "".
func (a access) findRestrictedInput(d model.Dataset, visited map[string]bool) string {
	if a.role == nil {
		return ""
	}
	for _, name := range d.Inputs {
		if visited[name] {
			continue
		}
		visited[name] = true
		input, err := a.defs.Dataset(name)
		// A rule that a child concept inherits from d is applied to d's own rows, cached or not.
		inherited := a.defs.Concepts[name].Inherits != d.Name && a.defs.IsRestricted(*a.role, name)
		if rule, _ := a.lookupRule(name); err != nil || !rule.IsZero() || inherited {
			return name
		}
		if transitiveInput := a.findRestrictedInput(input, visited); transitiveInput != "" {
			return transitiveInput
		}
	}
	return ""
}

// buildTable converts the definition of d and the user's rule into a translate.Table.
func (a access) buildTable(d model.Dataset) *translate.Table {
	rule, _ := a.lookupRule(d.Name)
	table := &translate.Table{Name: d.Name, Key: d.Key, Where: rule.Where, Hide: rule.Hide}
	if parent := a.defs.Concepts[d.Name].Inherits; parent != "" && a.role != nil {
		table.Parent = a.buildTable(model.Dataset{Name: parent})
	}
	if cube, ok := a.defs.Cubes[d.Name]; ok {
		table.Cube = &translate.Cube{From: model.SQLName(cube.From), Dimensions: cube.Dimensions, Measures: cube.Measures}
	}
	for name, r := range a.defs.Relationships(d.Name) {
		steps := []translate.Step{newStep(r.To, r.Join)}
		if r.Through != "" {
			steps = []translate.Step{newStep(r.Through, r.Join), newStep(r.To, r.Then)}
		}
		if table.Relationships == nil {
			table.Relationships = map[string][]translate.Step{}
		}
		table.Relationships[name] = steps
	}
	return table
}

func newStep(dataset string, join map[string]string) translate.Step {
	s := translate.Step{Name: dataset}
	for _, column := range slices.Sorted(maps.Keys(join)) {
		s.On = append(s.On, [2]string{column, join[column]})
	}
	return s
}
