package model

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/internal/suggest"
)

// A Concept is the rows of one or several datasets under one set of names, with those
// of the concepts that inherit from it.
type Concept struct {
	Inherits   string   `json:"inherits,omitempty"`
	Key        []string `json:"key,omitempty"`
	Properties []string `json:"properties,omitempty"`
	// Mappings maps, for each dataset, a property to its column where the names differ. An empty
	// column means NULL.
	Mappings      map[string]map[string]string `json:"mappings,omitempty"`
	Relationships map[string]Relationship      `json:"relationships,omitempty"`
	Cache         *Cache                       `json:"cache,omitempty"`
}

// A Cube is a dataset's rows, aggregated by dimensions.
type Cube struct {
	From       string            `json:"from"`
	Dimensions map[string]string `json:"dimensions,omitempty"`
	Measures   map[string]string `json:"measures,omitempty"`
	Cache      *Cache            `json:"cache,omitempty"`

	// Columns are the dimensions and then the measures, in the file's order. They and
	// Inputs are derived, never declared.
	Columns []string `json:"columns,omitempty" yaml:"-"`
	Inputs  []string `json:"inputs,omitempty" yaml:"-"`
}

// SQLName returns a dataset's name as a quoted SQL identifier.
func SQLName(dataset string) string { return sqltext.Name(strings.SplitN(dataset, ".", 2)...) }

// buildSQL returns the query that computes the cube.
func (c Cube) buildSQL() string {
	var items, groups []string
	for i, name := range c.Columns {
		items = append(items, "("+cmp.Or(c.Dimensions[name], c.Measures[name])+"\n) as "+sqltext.Name(name))
		if _, ok := c.Dimensions[name]; ok {
			groups = append(groups, fmt.Sprint(i+1))
		}
	}
	return "select " + strings.Join(items, ", ") + " from " + SQLName(c.From) + " group by " + cmp.Or(strings.Join(groups, ", "), "()")
}

// listInheritanceChain lists a concept's ancestors, root first, and then the concept.
func (d *Definitions) listInheritanceChain(name string) []Concept {
	var chain []Concept
	for concept, ok := d.Concepts[name]; ok && len(chain) < len(d.Concepts); concept, ok = d.Concepts[concept.Inherits] {
		chain = append(chain, concept)
	}
	slices.Reverse(chain)
	return chain
}

// Ancestors names the concepts that a concept inherits from, its parent first.
func (d *Definitions) Ancestors(name string) []string {
	var names []string
	for name = d.Concepts[name].Inherits; name != "" && !slices.Contains(names, name); name = d.Concepts[name].Inherits {
		names = append(names, name)
	}
	return names
}

// listProperties lists a concept's properties, the inherited ones first.
func (d *Definitions) listProperties(name string) []string {
	var properties []string
	for _, concept := range d.listInheritanceChain(name) {
		for _, property := range concept.Properties {
			if !slices.Contains(properties, property) {
				properties = append(properties, property)
			}
		}
	}
	return properties
}

func (d *Definitions) conceptDataset(name string) Dataset {
	concept, properties := d.Concepts[name], d.listProperties(name)
	dataset := Dataset{Name: name, Kind: KindConcept, Inputs: slices.Sorted(maps.Keys(concept.Mappings))}
	for _, ancestor := range d.listInheritanceChain(name) {
		if len(ancestor.Key) > 0 {
			dataset.Key = ancestor.Key
		}
	}
	for _, other := range slices.Sorted(maps.Keys(d.Concepts)) {
		if d.Concepts[other].Inherits == name {
			dataset.Inputs = append(dataset.Inputs, other)
		}
	}
	var selects []string
	for _, input := range dataset.Inputs {
		var items []string
		for _, property := range properties {
			value := sqltext.Name(property)
			if column, renamed := concept.Mappings[input][property]; renamed && column == "" {
				value = "null"
			} else if renamed {
				value = sqltext.Name(column)
			}
			items = append(items, value+" as "+sqltext.Name(property))
		}
		selects = append(selects, "select "+cmp.Or(strings.Join(items, ", "), "*")+" from "+SQLName(input))
	}
	dataset.SQL = strings.Join(selects, " union all ")
	return dataset
}

func (c *checker) normalizeCubes(inputs func(sql string) ([]string, error)) {
	for name, cube := range c.Cubes {
		path := "cubes." + name
		valid := cube.From != ""
		for _, group := range []struct {
			key         string
			expressions map[string]string
		}{{".dimensions.", cube.Dimensions}, {".measures.", cube.Measures}} {
			compareFileOrder := func(a, b string) int {
				return c.sourceMap.EntryIndexes[path+group.key+a] - c.sourceMap.EntryIndexes[path+group.key+b]
			}
			for _, column := range slices.SortedFunc(maps.Keys(group.expressions), compareFileOrder) {
				if slices.Contains(cube.Columns, column) {
					c.report(path+group.key+column, "is also the name of a dimension")
				}
				cube.Columns = append(cube.Columns, column)
				valid = c.checkExpression(path+group.key+column, group.expressions[column], inputs) && valid
			}
		}
		if valid && len(cube.Measures) > 0 {
			var err error
			cube.Inputs, err = inputs(cube.buildSQL())
			c.reportErr(path, err)
		}
		c.Cubes[name] = cube
	}
}

// checkExpression reports whether text is a single SQL expression.
func (c *checker) checkExpression(path, text string, inputs func(sql string) ([]string, error)) bool {
	if strings.TrimSpace(text) == "" {
		c.report(path, "is empty; write a column or an expression")
		return false
	}
	_, err := inputs("select case when " + text + "\n then 1 end")
	c.reportErr(path, err)
	return err == nil
}

func (c *checker) checkConcepts() {
	for name, concept := range c.Concepts {
		path, properties := "concepts."+name, c.listProperties(name)
		if _, ok := c.Concepts[concept.Inherits]; !ok && concept.Inherits != "" {
			c.report(path+".inherits", "no concept %q%s", concept.Inherits, suggest.DidYouMean(concept.Inherits, slices.Collect(maps.Keys(c.Concepts))))
		}
		dataset := c.conceptDataset(name)
		switch {
		case len(dataset.Inputs) == 0:
			c.report(path+".mappings", "is missing; a concept needs a mapping, or another concept that inherits from it")
		case len(properties) == 0 && (len(dataset.Inputs) > 1 || len(concept.Mappings) == 0):
			c.report(path+".properties", "is missing; list the columns that the concept's inputs share")
		}
		checkProperty := func(path, property string) {
			if !slices.Contains(properties, property) {
				c.report(path, "%q is not among the concept's properties%s", property, suggest.DidYouMean(property, properties))
			}
		}
		for input, columns := range concept.Mappings {
			for property := range columns {
				checkProperty(path+".mappings."+input+"."+property, property)
			}
		}
		if len(properties) > 0 {
			for _, property := range concept.Key {
				checkProperty(path+".key", property)
			}
		}
	}
	for name, cube := range c.Cubes {
		if cube.From == "" {
			c.report("cubes."+name+".from", "is missing; name the dataset that the cube aggregates")
		}
		if len(cube.Measures) == 0 {
			c.report("cubes."+name+".measures", "is missing; a cube needs at least one")
		}
	}
}
