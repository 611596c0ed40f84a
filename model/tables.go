package model

import (
	"regexp"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
)

var plainName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Dataset returns the table's name in SQL: shop.orders, or shop_audit.orders for a table in a
// non-default schema.
func (t SourceTable) Dataset(source string) string {
	if t.Default || t.Schema == "" {
		return source + "." + t.Name
	}
	return source + "_" + t.Schema + "." + t.Name
}

// NameInSource returns the table's name in the source's SQL.
func (t SourceTable) NameInSource() string {
	quoted := func(name string) string {
		if plainName.MatchString(name) {
			return name
		}
		return sqltext.Name(name)
	}
	if t.Default || t.Schema == "" {
		return quoted(t.Name)
	}
	return quoted(t.Schema) + "." + quoted(t.Name)
}

// Aliases lists the names by which a source's cache settings can refer to the table.
func (t SourceTable) Aliases() []string {
	switch {
	case t.Schema == "":
		return []string{t.Name}
	case t.Default:
		return []string{t.Schema + "." + t.Name, t.Name}
	default:
		return []string{t.Schema + "." + t.Name}
	}
}

// parseTableName parses the name of a source's table. The longest matching source name takes
// precedence, so a source called shop_audit shadows the schema audit of shop.
func (d *Definitions) parseTableName(name string) (source string, table SourceTable, ok bool) {
	prefix, rest, _ := strings.Cut(name, ".")
	if rest == "" {
		return "", SourceTable{}, false
	}
	for candidate := range d.Sources {
		n := len(candidate)
		if n <= len(source) || n > len(prefix) || !strings.EqualFold(prefix[:n], candidate) {
			continue
		}
		if n == len(prefix) {
			source, table = candidate, SourceTable{Name: rest, Default: true}
		} else if prefix[n] == '_' && n+1 < len(prefix) {
			source, table = candidate, SourceTable{Schema: prefix[n+1:], Name: rest}
		}
	}
	return source, table, source != ""
}

func tableDataset(source string, table SourceTable) Dataset {
	return Dataset{Name: table.Dataset(source), Kind: KindTable, Source: source, Table: table.NameInSource()}
}

// findTableKey returns the key of c.Tables that names table, or "".
func (c *SourceCache) findTableKey(table SourceTable) string {
	for _, name := range table.Aliases() {
		if _, ok := c.Tables[name]; ok {
			return name
		}
	}
	return ""
}

// includesTable reports whether a table with no entry of its own is cached. A view is cached only
// if include matches it, because its read cost is unbounded.
func (c *SourceCache) includesTable(table SourceTable) bool {
	matchesTable := func(pattern string) bool {
		matchesName := func(name string) bool { return Match(pattern, name) }
		return matchesName(table.Name) || slices.ContainsFunc(table.Aliases(), matchesName)
	}
	matchesSchema := func(pattern string) bool { return Match(pattern, table.Schema) }
	switch {
	case len(c.Schemas) > 0 && !slices.ContainsFunc(c.Schemas, matchesSchema):
		return false
	case slices.ContainsFunc(c.Exclude, matchesTable):
		return false
	case len(c.Include) > 0:
		return slices.ContainsFunc(c.Include, matchesTable)
	default:
		return !table.View
	}
}

// Match reports whether name matches a pattern in which * is any text and ? is
// any character, in either letter case. Unlike in path.Match, nothing else is
// special, since tables have names with slashes and brackets.
func Match(pattern, name string) bool {
	p, n := []rune(strings.ToLower(pattern)), []rune(strings.ToLower(name))
	star, resume := -1, 0
	i := 0
	for j := 0; j < len(n); {
		switch {
		case i < len(p) && p[i] == '*':
			star, resume = i, j
			i++
		case i < len(p) && (p[i] == '?' || p[i] == n[j]):
			i++
			j++
		case star >= 0:
			resume++
			i, j = star+1, resume
		default:
			return false
		}
	}
	return strings.Trim(string(p[i:]), "*") == ""
}

// IsGlob reports whether a pattern has a wildcard.
func IsGlob(pattern string) bool { return strings.ContainsAny(pattern, "*?") }
