package preflight

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/sources"
)

// checkRoles checks the tables and columns that rules name. A rule that was applied
// before gets only notes, unless its dataset changes.
func (c *checker) checkRoles(ctx context.Context) {
	for name, role := range c.After.Roles {
		for pattern, rule := range role.Read {
			previous, exists := c.Before.Roles[name].Read[pattern]
			changed := !exists || previous.Where != rule.Where || !slices.Equal(previous.Hide, rule.Hide)
			dataset, err := c.After.Dataset(pattern)
			if rule.IsZero() && model.IsGlob(pattern) || c.isImplicit && !changed {
				continue
			}
			path, problems := "roles."+name+".read."+pattern, &c.notes
			if changed || c.After.HasDataset(dataset.Name) && c.changesDataset(dataset) {
				problems = &c.validationErrors
			}
			if model.IsGlob(pattern) {
				c.checkGlobRule(ctx, path, pattern, rule)
			} else if err == nil && (dataset.Kind != model.KindTable || c.checkRuleTable(ctx, problems, path, dataset, rule)) {
				c.checkRule(ctx, problems, path, dataset.Name, rule)
			}
		}
	}
}

// checkRuleTable reports whether the source has the table. A rule that fails to match its table
// would leave it readable through a glob, so a rule that cannot be checked is rejected too.
func (c *checker) checkRuleTable(ctx context.Context, problems *model.Problems, path string, table model.Dataset, rule model.Rule) bool {
	_, err := c.loadDescription(ctx, table)
	if _, unreachable := c.unreachable.Load(table.Source); err != nil && unreachable {
		if !rule.IsZero() {
			c.add(problems, path, "a rule for a source's table can be checked only while the source is reachable: %v", err)
		}
		return false
	}
	if schema, name := sources.SplitName(table.Table); err == nil && schema != "" {
		c.withSource(ctx, table.Source, func(source sources.Source) error {
			tables, listErr := c.backends.ListTables(ctx, source, table.Source)
			for _, t := range tables {
				if t.Default && strings.EqualFold(t.Schema, schema) && strings.EqualFold(t.Name, name) {
					err = fmt.Errorf("no dataset %q; did you mean %q?", table.Name, t.Dataset(table.Source))
				}
			}
			return listErr
		})
	}
	if err != nil {
		c.add(problems, path, "%v", err)
	}
	return err == nil
}

func (c *checker) checkRule(ctx context.Context, problems *model.Problems, path, dataset string, rule model.Rule) {
	if rule.IsZero() {
		return
	}
	schema, err := query.Check(c.After, dataset, c.describer(ctx))
	if err != nil {
		return // The error is in the dataset, not in the rule.
	}
	for n, column := range rule.Hide {
		if _, err := schema.Require(column); err != nil {
			c.add(problems, fmt.Sprintf("%s.hide[%d]", path, n), "%v", err)
		}
	}
	if err := query.CheckFilter(c.After, dataset, rule.Where, c.describer(ctx)); err != nil && !errors.Is(err, query.ErrNoSchema) {
		c.add(problems, path+".where", "%v", err)
	}
}

// checkGlobRule adds a note if the filter is valid for none of the known datasets that pattern
// matches.
func (c *checker) checkGlobRule(ctx context.Context, path, pattern string, rule model.Rule) {
	var err error
	isValidFor := func(name string) bool {
		if !model.MatchReadPattern(pattern, name) {
			return false
		}
		err = query.CheckFilter(c.After, name, rule.Where, c.describer(ctx))
		return err == nil || errors.Is(err, query.ErrNoSchema)
	}
	if !slices.ContainsFunc(c.After.Names(), isValidFor) && err != nil {
		c.add(&c.notes, path+".where", "%v", err)
	}
}

func (c *checker) describer(ctx context.Context) query.DescribeFunc {
	return func(dataset model.Dataset) sources.Description {
		description, _ := c.loadDescription(ctx, dataset) // Without a schema the check is skipped.
		return description
	}
}

// loadDescription returns a dataset's columns, querying its source unless an earlier check did.
func (c *checker) loadDescription(ctx context.Context, dataset model.Dataset) (sources.Description, error) {
	var err error
	if c.schemas[dataset.Name].Schema == nil && len(dataset.ReadOptions.DependsOn) == 0 {
		c.withSource(ctx, dataset.Source, func(source sources.Source) error {
			if c.schemas[dataset.Name], err = Describe(ctx, source, dataset); fault.IsPermanent(err) {
				return nil
			}
			return err
		})
		if sourceErr, ok := c.unreachable.Load(dataset.Source); ok {
			err, _ = sourceErr.(error)
		}
	}
	return c.schemas[dataset.Name], err
}

// withSource calls visit for one source, unless it is already known to be unreachable.
func (c *checker) withSource(ctx context.Context, name string, visit func(sources.Source) error) {
	if _, unreachable := c.unreachable.Load(name); !unreachable {
		c.forEachSource(ctx, func(other string) bool { return other == name }, func(_ string, source sources.Source) error { return visit(source) })
	}
}
