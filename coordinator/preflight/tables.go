package preflight

import (
	"maps"
	"slices"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
)

// checkListing checks the names in a whole-database cache.
func (c *checker) checkListing(source string, tables []model.SourceTable) {
	path, sourceCache := "sources."+source+".cache", c.After.Sources[source].Cache
	var names, schemas []string
	for _, table := range tables {
		names, schemas = append(names, table.Aliases()...), append(schemas, table.Schema)
	}
	applied := c.Before.Sources[source].Cache
	for _, name := range slices.Sorted(maps.Keys(sourceCache.Tables)) {
		if slices.Contains(names, name) {
			continue
		}
		// Settings such as exclude_columns must not silently fail to match their table.
		problems := &c.validationErrors
		if applied != nil {
			if _, exists := applied.Tables[name]; exists {
				problems = &c.notes
			}
		}
		c.add(problems, path+".tables."+name, "no table %q%s", name, suggest.DidYouMean(name, names))
	}
	for _, table := range tables {
		names = append(names, table.Name)
	}
	c.noteUnmatched(path+".include", sourceCache.Include, names, "table")
	c.noteUnmatched(path+".schemas", sourceCache.Schemas, schemas, "schema with tables")
	c.noteUnmatched(path+".exclude", slices.DeleteFunc(slices.Clone(sourceCache.Exclude), model.IsGlob), names, "table")
}

func (c *checker) noteUnmatched(path string, patterns, names []string, what string) {
	for _, pattern := range patterns {
		if !slices.ContainsFunc(names, func(name string) bool { return model.Match(pattern, name) }) {
			c.add(&c.notes, path, "%q matches no %s%s", pattern, what, suggest.DidYouMean(pattern, names))
		}
	}
}
