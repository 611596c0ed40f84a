package model

import "strings"

// MaxProblems is the maximum number of problems that one error lists.
const MaxProblems = 200

// Validate normalizes newly decoded definitions and returns their validation errors, located by
// sourceMap. inputs lists the datasets that a view's SQL references.
func (d *Definitions) Validate(sourceMap *SourceMap, inputs func(sql string) ([]string, error)) Problems {
	d.sourceMap = sourceMap
	c := &checker{Definitions: d}
	c.normalize(inputs)
	c.check()
	return c.problems
}

// normalize resolves paths, extracts passwords and derives the views' inputs.
func (c *checker) normalize(inputs func(sql string) ([]string, error)) {
	for name, source := range c.Sources {
		address, err := ResolveSourceURL(source.URL, c.Dir)
		c.reportErr("sources."+name+".url", err)
		source.URL = c.Secrets.Extract("sources."+name, address)
		c.Sources[name] = source
	}
	for path, storage := range map[string]struct {
		value   *string
		resolve func(location, dir string) (string, error)
	}{
		"storage.lake":            {&c.Storage.Lake, ResolveLakeRoot},
		"storage.ssd":             {&c.Storage.SSD, ResolveDirectory},
		"storage.iceberg_catalog": {&c.Storage.IcebergCatalog, checkCatalogURL},
	} {
		location, err := storage.resolve(strings.TrimSpace(*storage.value), c.Dir)
		c.reportErr(path, err)
		*storage.value = c.Secrets.Extract(path, location)
	}
	for name, m := range c.Mappings {
		m.SQL, m.Where, m.Type = trimStatement(m.SQL), trimStatement(m.Where), strings.ToLower(m.Type)
		c.Mappings[name] = m
	}
	for name, v := range c.Views {
		if v.SQL = trimStatement(v.SQL); v.SQL != "" {
			var err error
			v.Inputs, err = inputs(v.SQL)
			c.reportErr("views."+name+".sql", err)
		}
		c.Views[name] = v
	}
	c.normalizeCubes(inputs)
	c.normalizeAccess(inputs)
	for name, j := range c.Jobs {
		j.Snapshot = strings.ToLower(j.Snapshot)
		c.Jobs[name] = j
	}
}

// trimStatement removes the trailing semicolon, since the SQL becomes a subquery.
func trimStatement(sql string) string { return strings.TrimRight(strings.TrimSpace(sql), "; \t\r\n") }
