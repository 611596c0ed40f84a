package match

import (
	"slices"
	"strconv"
	"strings"
)

// RewriteQuery rewrites query over the rows described by stored, or returns the reason why they
// cannot serve it. The reason refers to the stored rows as "it".
func RewriteQuery(query, stored *Shape) (rewrite *Rewrite, reason string) {
	return matchShapes(query, stored, false)
}

// RewriteWithRemainder is like RewriteQuery, but the stored rows may cover only a part of the
// query's window. The rewrite then has a Remainder, which it reads from the query's own FROM.
func RewriteWithRemainder(query, stored *Shape) (rewrite *Rewrite, reason string) {
	return matchShapes(query, stored, true)
}

// A matcher holds the state of one match attempt. After a rejection it generates no more SQL.
type matcher struct {
	*Rewrite
	oneRowPerGroup bool // each of the query's groups is one stored row
	reason         string
}

func matchShapes(query, stored *Shape, allowRemainder bool) (*Rewrite, string) {
	switch {
	case query.From != stored.From:
		return nil, "it contains other rows"
	case !stored.Reusable():
		return nil, "it was computed with " + stored.reuseBlocker()
	case stored.Grouped && !query.Grouped:
		return nil, "it contains groups, and the query needs the detail rows"
	case stored.Grouped && len(stored.Groups) == 0 && (len(query.Groups) > 0 || query.Join != ""):
		return nil, "it contains only totals"
	}
	m := &matcher{Rewrite: &Rewrite{query: query, stored: stored, used: make([]bool, len(stored.Columns))}}
	unmet := slices.DeleteFunc(slices.Clone(stored.Where), func(c Condition) bool { return isImplied(c, query.Where) })
	if len(unmet) > 0 {
		if allowRemainder && query.Join == "" {
			m.Remainder = findRemainder(query.Where, unmet)
		}
		if m.Remainder == nil {
			// The reason omits the condition: its values may belong to another user.
			return nil, "it contains only some of the rows that the query needs"
		}
	}
	m.rewriteWhere()
	m.oneRowPerGroup = m.hasOneRowPerGroup()
	if m.rewriteClauses(); m.reason != "" {
		return nil, m.reason
	}
	return m.Rewrite, ""
}

func (m *matcher) reject(reason string) {
	if m.reason == "" {
		m.reason = reason
	}
}

// tryRewrite calls generate, and rolls back the matcher's state if that is rejected.
func (m *matcher) tryRewrite(generate func() string) (string, bool) {
	reason, used := m.reason, slices.Clone(m.used)
	m.reason = ""
	sql := generate()
	ok := m.reason == ""
	if m.reason = reason; !ok {
		m.used = used
	}
	return sql, ok
}

func (m *matcher) useColumn(column int) string {
	m.used[column] = true
	return alias + "." + ColumnName(column)
}

// rewriteWhere rewrites the conditions that the stored rows do not already satisfy.
func (m *matcher) rewriteWhere() {
	for _, c := range m.query.Where {
		if !isImplied(c, m.stored.Where) {
			m.where = append(m.where, Condition{SQL: m.rewriteRowExpression(c.SQL), Rule: c.Rule})
		}
	}
}

func (m *matcher) hasOneRowPerGroup() bool {
	q, stored := m.query, m.stored
	if !stored.Grouped || m.Remainder != nil || q.Join != "" || q.Sets != "" {
		return false
	}
	if len(q.Groups) == 0 { // the query returns a row even if every stored row is filtered out
		return len(stored.Groups) == 0 && len(m.where) == 0
	}
	return !slices.ContainsFunc(stored.Groups, func(group string) bool { return !slices.Contains(q.Groups, group) && !isConstant(group, q.Where) })
}

func (m *matcher) rewriteClauses() {
	q, generate := m.query, m.rewriteRowExpression
	if q.Grouped {
		generate = m.rewriteGroupExpression
		for _, group := range q.Groups {
			m.groups = append(m.groups, m.rewriteRowExpression(group))
		}
	}
	for i, column := range q.Columns {
		m.columns = append(m.columns, m.rewriteOutput(i, column.SQL, generate))
	}
	m.join, m.sets, m.distinct, m.having = m.rewriteRowExpression(q.Join), generate(q.Sets), generate(q.Distinct), generate(q.Having)
	m.order = generate(strings.Join(q.Order, ", "))
}

// rewriteOutput rewrites the output column at index. It may use an inexact column, if that is only
// returned to the client.
func (m *matcher) rewriteOutput(index int, sql string, generate func(string) string) string {
	q := m.query
	i := slices.Index(m.stored.Columns, Column{SQL: sql, Inexact: true})
	ordered := slices.ContainsFunc(q.Order, func(term string) bool { return Token(term) == strconv.Itoa(index+1) })
	switch {
	case i < 0 || ordered || q.Distinct != "" || !q.IsTopLevel:
	case m.oneRowPerGroup && !slices.Contains(q.Groups, sql):
		return "first(" + m.useColumn(i) + ")"
	case !q.Grouped:
		return m.useColumn(i)
	}
	return generate(sql)
}

// rewriteRowExpression rewrites an expression of one detail row over one stored row.
func (m *matcher) rewriteRowExpression(sql string) string {
	if m.reason != "" {
		return ""
	}
	return Replace(sql, func(rest string) (int, string) {
		if i := m.findLongestColumn(rest, m.isRowLevel); i >= 0 {
			return len(m.stored.Columns[i].SQL), "(" + m.useColumn(i) + ")"
		}
		for _, requested := range m.query.Periods {
			if !StartsWith(rest, requested.SQL) {
				continue
			}
			for _, stored := range m.stored.Periods {
				if i := slices.Index(m.stored.Columns, Column{SQL: stored.SQL}); i >= 0 && m.isRowLevel(stored.SQL) && stored.determines(requested) {
					return len(requested.SQL), "(" + replaceExpression(requested.SQL, requested.Of, stored.timestampSQL(m.useColumn(i))) + ")"
				}
			}
		}
		if column := Reference(rest, 's'); column != "" {
			m.reject(m.formatMissingColumnReason(column))
		}
		return 0, ""
	})
}

// isRowLevel reports whether the stored column sql is a value of each detail row that it
// represents.
func (m *matcher) isRowLevel(sql string) bool {
	aggregated := func(a Aggregate) bool { return strings.Contains(sql, a.SQL) }
	return len(References(sql)) > 0 && !slices.ContainsFunc(m.stored.Aggregates, aggregated)
}

// findLongestColumn returns the index of the longest stored column that is a prefix of sql and
// satisfies predicate, or -1.
func (m *matcher) findLongestColumn(sql string, predicate func(string) bool) int {
	best := -1
	for i, c := range m.stored.Columns {
		if !c.Inexact && StartsWith(sql, c.SQL) && (best < 0 || len(c.SQL) > len(m.stored.Columns[best].SQL)) && predicate(c.SQL) {
			best = i
		}
	}
	return best
}

func (m *matcher) formatMissingColumnReason(column string) string {
	for _, p := range m.stored.Periods {
		if p.Of == column && p.Start != "" && slices.Contains(m.stored.Columns, Column{SQL: p.SQL}) {
			return "it stores " + p.describe() + ", and the query needs a finer granularity"
		}
	}
	return "it does not store " + formatExpression(column)
}

// rewriteGroupExpression rewrites an expression of one of the query's groups over the stored rows.
func (m *matcher) rewriteGroupExpression(sql string) string {
	if m.reason != "" {
		return ""
	}
	aggregated := func(sql string) bool {
		return slices.ContainsFunc(m.query.Aggregates, func(a Aggregate) bool { return strings.Contains(sql, a.SQL) })
	}
	return Replace(sql, func(rest string) (int, string) {
		if m.oneRowPerGroup {
			if i := m.findLongestColumn(rest, aggregated); i >= 0 {
				return len(m.stored.Columns[i].SQL), "(first(" + m.useColumn(i) + "))"
			}
		}
		for _, a := range m.query.Aggregates {
			if StartsWith(rest, a.SQL) {
				return len(a.SQL), "(" + m.rewriteAggregate(a) + ")"
			}
		}
		// DuckDB recognizes a group only by the exact expression in GROUP BY.
		length, replacement := 0, ""
		for i, group := range m.query.Groups {
			if len(group) > length && group != m.groups[i] && StartsWith(rest, group) {
				length, replacement = len(group), "("+m.groups[i]+")"
			}
		}
		if column := Reference(rest, 's'); length == 0 && column != "" {
			m.reject("the query is not grouped by " + formatExpression(column))
		}
		return length, replacement
	})
}
