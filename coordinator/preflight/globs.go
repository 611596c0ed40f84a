package preflight

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
)

// checkRoleGlobs adds a note for each glob of a role that matches nothing. It is not an error,
// since the datasets may be created later.
func (c *checker) checkRoleGlobs(ctx context.Context) {
	tables := map[string][]string{} // by source, loaded lazily
	check := func(path, glob string, applied bool, matches func(glob, name string) bool) {
		if !model.IsGlob(glob) || strings.Trim(glob, "*") == "" || c.isImplicit && applied {
			return
		}
		matched := func(name string) bool { return matches(glob, name) }
		names := c.After.Names()
		for source := range c.After.Sources {
			if slices.ContainsFunc(names, matched) || !strings.Contains(glob, ".") || !canMatchSource(glob, source) {
				continue
			}
			if _, loaded := tables[source]; !loaded {
				tables[source] = c.tableNames(ctx, source)
			}
			if _, unreachable := c.unreachable.Load(source); unreachable {
				return
			}
			names = append(names, tables[source]...)
		}
		if !slices.ContainsFunc(names, matched) {
			c.add(&c.notes, path, "%q matches no dataset%s", glob, suggest.DidYouMean(glob, c.suggestGlobs(glob, names)))
		}
	}
	for name, role := range c.After.Roles {
		previous := c.Before.Roles[name]
		for glob := range role.Read {
			_, applied := previous.Read[glob]
			check("roles."+name+".read."+glob, glob, applied, model.MatchReadPattern)
		}
		for n, glob := range role.Operate {
			check(fmt.Sprintf("roles.%s.operate[%d]", name, n), glob, slices.Contains(previous.Operate, glob), model.Match)
		}
	}
}

// canMatchSource reports whether glob could match a table of source.
func canMatchSource(glob, source string) bool {
	start, source := strings.ToLower(glob[:strings.IndexAny(glob, "*?")]), strings.ToLower(source)
	return strings.HasPrefix(source, start) || strings.HasPrefix(start, source+".") || strings.HasPrefix(start, source+"_")
}

func (c *checker) tableNames(ctx context.Context, name string) (names []string) {
	c.withSource(ctx, name, func(source sources.Source) error {
		tables, err := c.backends.ListTables(ctx, source, name)
		for _, table := range tables {
			names = append(names, table.Dataset(name))
		}
		return err
	})
	return names
}

// suggestGlobs returns globs that have a match and the same suffix as glob.
func (c *checker) suggestGlobs(glob string, names []string) (globs []string) {
	wildcardIndex := strings.IndexAny(glob, "*?")
	for source := range c.After.Sources {
		globs = append(globs, source+".*")
	}
	for _, name := range names {
		for length := max(1, wildcardIndex-1); length <= min(len(name), wildcardIndex+1); length++ {
			if candidate := name[:length] + glob[wildcardIndex:]; model.Match(candidate, name) {
				globs = append(globs, candidate)
			}
		}
	}
	return globs
}
