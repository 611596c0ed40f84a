package match

import (
	"slices"
	"strings"
)

// alias is the SQL alias of the stored rows in a rewrite.
const alias = "kept"

// A Rewrite is a query over stored rows.
type Rewrite struct {
	// Remainder is set if some rows must still be read from the query's own FROM.
	Remainder *Remainder

	query, stored *Shape
	used          []bool // by stored column

	where                               []Condition
	columns, groups                     []string
	join, sets, distinct, having, order string
}

// Query is the shape that was rewritten.
func (r *Rewrite) Query() *Shape { return r.query }

// Uses reports whether the rewrite reads the stored column with the index column.
func (r *Rewrite) Uses(column int) bool { return r.used[column] }

// SQL returns the query over relation, which holds the stored rows as columns c1, c2 and so on.
// from is the query's own FROM, which only a remainder reads.
func (r *Rewrite) SQL(relation, from string) string {
	if r.Remainder != nil {
		relation = r.unionRemainder(relation, from)
	}
	var where []string
	for _, c := range r.where {
		if c.Rule {
			// OFFSET prevents later conditions, whose errors reveal values, from being evaluated on
			// hidden rows.
			relation = "(select * from " + relation + " as " + alias + " where " + c.SQL + " offset 0)"
		} else {
			where = append(where, c.SQL)
		}
	}
	if relation += " as " + alias; r.join != "" {
		relation = strings.Replace(r.join, Placeholder, relation, 1)
	}
	groups := r.sets
	if groups == "" && r.query.Grouped {
		groups = formatGroupList(r.groups)
	}
	return "select " + r.distinct + formatSelectList(r.columns) + " from " + relation + formatClause("where", strings.Join(where, " and ")) +
		formatClause("group by", groups) + formatClause("having", r.having) + formatClause("order by", r.order) + r.query.Limit
}

// unionRemainder returns the union of the stored rows and those computed from the remainder.
func (r *Rewrite) unionRemainder(relation, from string) string {
	names, values := []string{"1"}, []string{"1"}
	var groups []string
	for i, column := range r.stored.Columns {
		if !r.used[i] {
			continue
		}
		names, values = append(names, ColumnName(i)), append(values, column.SQL)
		if !slices.ContainsFunc(r.stored.Aggregates, func(a Aggregate) bool { return a.SQL == column.SQL }) {
			groups = append(groups, column.SQL)
		}
	}
	missing := "select " + strings.Join(values, ", ") + " from " + from + " where " + guardedConjunction(r.query.Where, "("+guardedConjunction(r.Remainder.storedBounds, "true")+") is not true")
	if r.stored.Grouped {
		missing += " group by " + formatGroupList(groups) + " having count(*) > 0"
	}
	return "(select " + strings.Join(names, ", ") + " from " + relation + " union all " + missing + ")"
}

// guardedConjunction returns the conjunction of conditions and last, in which access rules are
// evaluated first.
func guardedConjunction(conditions []Condition, last string) string {
	for _, c := range slices.Backward(conditions) {
		if !c.Rule {
			last = c.SQL + " and " + last
		}
	}
	for _, c := range slices.Backward(conditions) {
		if c.Rule {
			last = "case when " + c.SQL + " then " + last + " end"
		}
	}
	return last
}

func formatSelectList(columns []string) string {
	if len(columns) == 0 {
		return "1"
	}
	items := make([]string, len(columns))
	for i, sql := range columns {
		items[i] = sql + " as " + ColumnName(i)
	}
	return strings.Join(items, ", ")
}

func formatGroupList(groups []string) string {
	if len(groups) == 0 {
		return "()"
	}
	return strings.Join(groups, ", ")
}

func formatClause(keyword, sql string) string {
	if sql == "" {
		return ""
	}
	return " " + keyword + " " + sql
}
