package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
)

// A Relationship defines a join from a dataset's rows to those of another.
type Relationship struct {
	To string `json:"to"`
	// Join maps each of this dataset's join columns to the column of To, or of Through.
	Join map[string]string `json:"join"`

	// Through is the junction dataset of a many-to-many relationship, and Then joins it with To.
	Through string            `json:"through,omitempty"`
	Then    map[string]string `json:"then,omitempty"`
}

// RelationshipSeparator separates a dataset from each relationship that SQL traverses from it, in
// the inputs of a definition.
const RelationshipSeparator = "->"

// Relationships returns those that start at a dataset, inherited ones included.
func (d *Definitions) Relationships(dataset string) map[string]Relationship {
	chain := d.listInheritanceChain(dataset)
	if own := d.Mappings[dataset].Relationships; own != nil {
		return own
	} else if len(chain) == 0 {
		return d.Views[dataset].Relationships
	}
	all := map[string]Relationship{}
	for _, concept := range chain {
		maps.Copy(all, concept.Relationships)
	}
	return all
}

// declaredName returns name in the case that its definition uses.
func (d *Definitions) declaredName(name string) string {
	for _, declared := range slices.Concat(slices.Collect(maps.Keys(d.Mappings)), slices.Collect(maps.Keys(d.Views)), slices.Collect(maps.Keys(d.Concepts))) {
		if strings.EqualFold(declared, name) {
			return declared
		}
	}
	return name
}

// resolveRelationships replaces the relationship paths in x.Inputs with the datasets on them.
func (d *Definitions) resolveRelationships(x *declaration) {
	inputPaths := x.Inputs
	x.Inputs = nil
	for _, input := range inputPaths {
		path := strings.Split(input, RelationshipSeparator)
		from := path[0]
		for _, name := range path[1:] {
			choices := d.Relationships(d.declaredName(from))
			relationship, ok := choices[name]
			if !ok {
				x.relationshipErr = fmt.Errorf("%s has no relationship %q%s", from, name, suggest.DidYouMean(name, slices.Collect(maps.Keys(choices))))
				break
			}
			x.Inputs = append(x.Inputs, from, cmp.Or(relationship.Through, from))
			x.traversed, from = append(x.traversed, fmt.Sprintf("%q", relationship)), relationship.To
		}
		x.Inputs = append(x.Inputs, from)
	}
}

func (c *checker) checkRelationships() {
	for name, m := range c.Mappings {
		c.checkRelationshipsAt("mappings."+name, m.Relationships)
	}
	for name, v := range c.Views {
		c.checkRelationshipsAt("views."+name, v.Relationships)
	}
	for name, concept := range c.Concepts {
		c.checkRelationshipsAt("concepts."+name, concept.Relationships)
	}
}

func (c *checker) checkRelationshipsAt(owner string, relationships map[string]Relationship) {
	for name, r := range relationships {
		path := owner + ".relationships." + name
		if strings.Contains(name, RelationshipSeparator) {
			c.report(path, "a relationship's name cannot contain %s", RelationshipSeparator)
		}
		if r.To == "" {
			c.report(path+".to", "is missing; name a dataset")
		}
		c.checkDataset(path+".to", r.To)
		c.checkDataset(path+".through", r.Through)
		if len(r.Join) == 0 {
			c.report(path+".join", "is missing; write {own_column: other_column}")
		}
		if (r.Through == "") != (len(r.Then) == 0) {
			c.report(path, "through and then go together: join leads to through, and then from there to to")
		}
	}
}

func (c *checker) checkDataset(path, name string) {
	if name != "" && c.findNode(c.index(), name) == nil {
		c.reportErr(path, c.newUnknownError(name))
	}
}
