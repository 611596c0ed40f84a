package model

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/larder-cache/larder/internal/suggest"
)

// Limits of the definitions.
const (
	maxNameLength  = 200
	maxConnections = 1000
	MaxPool        = 256
	minMemoryLimit = 64 << 20
)

var (
	sourceName = regexp.MustCompile(`^[\pL_][\pL\pN_-]*$`)
	// reservedSchemas are the schemas that are predefined in SQL.
	reservedSchemas = []string{"public", "pg_catalog", "information_schema"}
)

// A checker collects the validation errors of decoded definitions.
type checker struct {
	*Definitions
	problems   Problems
	validZones []string // memoized because loading a time zone is slow
}

func (c *checker) report(path, format string, args ...any) {
	c.problems = append(c.problems, c.Problemf(path, format, args...))
}

func (c *checker) reportErr(path string, err error) {
	if err != nil {
		c.report(path, "%v", err)
	}
}

// hasKey reports whether the file has the key at path, even with a zero value.
func (c *checker) hasKey(path string) bool {
	return c.sourceMap != nil && c.sourceMap.Lines[path] > 0
}

func (c *checker) check() {
	c.checkStorage()
	c.checkResults()
	c.checkSources()
	c.checkMappings()
	c.checkConcepts()
	c.checkRelationships()
	c.checkAccess()
	c.checkGraph()
	c.checkCaches()
	c.checkDependsOn()
	c.checkJobs()
}

func (c *checker) checkStorage() {
	for key, limit := range map[string]Size{"storage.memory_limit": c.Storage.MemoryLimit, "storage.spill_limit": c.Storage.SpillLimit} {
		if c.hasKey(key) && limit < minMemoryLimit {
			c.report(key, "%s is less than %s; write it with a unit, such as 8GiB", limit, Size(minMemoryLimit))
		}
	}
	if c.hasKey("storage.keep_versions") && c.Storage.KeepVersions == 0 {
		c.report("storage.keep_versions", "must be longer than 0, such as 1m")
	}
	if c.Storage.Lake != "" && c.Storage.Lake == c.Storage.SSD {
		c.report("storage.ssd", "is the same directory as storage.lake; use separate directories")
	}
}

// CheckSourceName returns an error if name is invalid for a source, whose name is also a schema
// name.
func CheckSourceName(name string) error {
	switch {
	case !sourceName.MatchString(name) || len(name) > maxNameLength:
		return fmt.Errorf("a source's name has up to %d letters, digits, _ and -, and starts with a letter", maxNameLength)
	case slices.Contains(reservedSchemas, strings.ToLower(name)):
		return fmt.Errorf("a source is also a schema, and SQL already has one called %s; choose another name", name)
	}
	return nil
}

func (c *checker) checkSources() {
	seen := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Sources)) {
		path, source := "sources."+name, c.Sources[name]
		c.reportErr(path, CheckSourceName(name))
		c.checkUnique(seen, name, path)
		c.checkSpark(path, source)
		c.checkRange(path+".max_connections", source.MaxConnections, maxConnections)
	}
}

// checkRange checks that count is omitted or between 1 and maxCount.
func (c *checker) checkRange(path string, count, maxCount int) {
	if count > maxCount || (count == 0 && c.hasKey(path)) {
		c.report(path, "must be between 1 and %d", maxCount)
	}
}

func (c *checker) checkUnique(seen map[string]string, name, path string) {
	if other, exists := seen[strings.ToLower(name)]; exists {
		c.report(path, "SQL cannot distinguish this name from that of %s; rename one", other)
	}
	seen[strings.ToLower(name)] = path
}

func (c *checker) checkName(path, name string) {
	switch {
	case name == "" || name != strings.TrimSpace(name) || strings.ContainsFunc(name, unicode.IsControl):
		c.report(path, "a name cannot be empty, start or end with a space, or contain a control character")
	case len(name) > maxNameLength:
		c.report(ParentPath(path), "a name is longer than %d bytes", maxNameLength)
	}
}

func (c *checker) checkSource(path, name string) bool {
	_, exists := c.Sources[name]
	if !exists {
		c.report(path, "no source %q%s", name, suggest.DidYouMean(name, slices.Collect(maps.Keys(c.Sources))))
	}
	return exists
}

func (c *checker) checkMappings() {
	for name, m := range c.Mappings {
		path := "mappings." + name
		if m.Source == "" {
			c.report(path+".source", "is missing; name one of the sources")
		} else {
			c.checkSource(path+".source", m.Source)
		}
		if m.Table == "" && m.SQL == "" {
			c.report(path+".table", "is missing; a mapping needs table or sql")
		} else if m.Table != "" && m.SQL != "" {
			c.report(path+".sql", "a mapping takes table or sql, not both")
		}
		c.checkReadOptions(path, m)
		if m.Type != "" {
			c.reportErr(path+".type", checkOneOf(m.Type, keyChoices["Mapping.type"]))
		}
	}
	for name, v := range c.Views {
		if v.SQL == "" {
			c.report("views."+name+".sql", "is missing")
		}
	}
}

// checkGraph checks what every kind of dataset has: a name, a key and inputs.
func (c *checker) checkGraph() {
	declared := c.declarations()
	slices.SortFunc(declared, func(a, b declaration) int { return strings.Compare(a.path, b.path) })
	seen := map[string]string{}
	for _, x := range declared {
		c.checkName(x.path, x.Name)
		if strings.Contains(x.Name, ".") {
			c.report(x.path, "a name with a dot means a source's table; choose one without")
		}
		c.checkUnique(seen, x.Name, x.path)
		c.checkKey(x)
		inputsPath := x.path + map[Kind]string{KindView: ".sql", KindConcept: ".mappings", KindCube: ".from", KindMapping: ".depends_on"}[x.Kind]
		c.reportErr(inputsPath, x.relationshipErr)
		for _, input := range x.Inputs {
			if c.findNode(c.index(), input) == nil && len(c.problems) < MaxProblems {
				c.reportErr(inputsPath, c.newUnknownError(input))
			}
		}
	}
	for _, cycle := range c.index().cycles {
		c.report(c.index().nodes[cycle[0]].path, "reads itself: %s", strings.Join(cycle, " → "))
	}
}

func (c *checker) checkKey(x declaration) {
	for i, column := range x.Key {
		path := fmt.Sprintf("%s.key[%d]", x.path, i)
		if slices.Contains(x.Key[:i], column) {
			c.report(path, "names %q twice", column)
		}
		c.checkNotExcluded(path, column, x.Dataset)
	}
}

func (c *checker) checkNotExcluded(path, column string, dataset Dataset) {
	if slices.Contains(dataset.ExcludeColumns, column) {
		c.report(path, "column %q is needed here, but exclude_columns leaves it out", column)
	}
}
