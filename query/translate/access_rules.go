package translate

import (
	"slices"
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

// listRuleDatasets lists dataset and the ancestors whose access rules apply to it. If reader is the
// parent, it applies its own rules afterwards, and needs the hidden columns to do so.
func listRuleDatasets(dataset *Table, reader string) []*Table {
	ruleDatasets := []*Table{dataset}
	if dataset.Parent != nil && dataset.Parent.Name != reader {
		ruleDatasets = append(ruleDatasets, listRuleDatasets(dataset.Parent, "")...)
	}
	return ruleDatasets
}

// applyAccessRules applies a user's access rules to t: its dataset's, and then any inherited ones.
func (b *binder) applyAccessRules(t *table, ruleDatasets ...*Table) *table {
	hide := slices.Concat(mapSlice(ruleDatasets, func(d *Table) []string { return d.Hide })...)
	filters := slices.DeleteFunc(slices.Clone(ruleDatasets), func(d *Table) bool { return d.Where == "" })
	if len(filters)+len(hide) == 0 {
		return t
	}
	s := &selection{rest: " from " + t.sql, directScan: t.directScan}
	b.bindDefinition(func() {
		collect, l := b.collectedDeps, &level{leaves: []*table{t}}
		s.block = &block{selection: s, level: l, from: t.sql, isAccessRule: true}
		b.scope, b.collectedDeps = &scope{level: l, items: []*table{t}}, nil
		defer func() { b.collectedDeps = collect }()
		b.assignLevel(t)
		s.outputs = mapSlice(t.columns, b.projectColumn)
		if len(filters) == 0 {
			return
		}
		l.fromComplete, b.inRule = true, true
		conditions := mapSlice(filters, func(dataset *Table) string {
			rule := b.rowFilter(t, dataset)
			s.block.where = append(s.block.where, rule.conjuncts()...)
			if !pushDown(rule, t) || l.joins != "" {
				s.directScan = nil
			}
			return "(" + rule.sql + ")"
		})
		s.block.from += l.joins
		// OFFSET is an optimization fence: the user's own conditions, whose errors can reveal
		// values, are not evaluated on the rows that the rule excludes.
		s.rest += l.joins + " where " + strings.Join(conditions, " and ") + " offset 0"
	})
	if t.directScan != nil && len(filters) > 0 {
		t.directScan.fenced = true
	}
	for _, name := range hide {
		if t.find(name) == nil {
			// A hidden column must not become visible by being renamed.
			fail(pg.Denied, "permission denied for %s: its rule hides column %q, which does not exist", ruleDatasets[0].Name, name)
		}
	}
	for _, out := range s.outputs {
		if slices.Contains(hide, out.name) {
			out.expr, out.deps, out.sinks = null(out.typ), nil, nil
		}
	}
	narrowed := b.deriveTable(s, "")
	for _, name := range hide {
		b.hasHiddenColumns = true
		narrowed.find(name).forbid(pg.Errorf(pg.Denied, "permission denied for column %q of %s", name, ruleDatasets[0].Name))
	}
	return narrowed
}

// rowFilter translates the row filter of dataset over t, and renames t to that dataset's name.
func (b *binder) rowFilter(t *table, dataset *Table) expr {
	t.name, t.dataset, t.followed = dataset.Name[strings.LastIndex(dataset.Name, ".")+1:], dataset, nil
	rule := b.condition(parseExpression(dataset.Where), "an access rule")
	if path := b.scope.level.toMany; path != "" {
		fail(pg.NotSupported, "the rule for %s would repeat rows, since %s %s; write exists(select from %s r where ...)", dataset.Name, path, toManyReason, path)
	}
	return rule
}
