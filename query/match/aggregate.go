package match

import "slices"

// mergeFunctions maps each aggregate whose partial values can be merged to the aggregate that
// merges them.
var mergeFunctions = map[string]string{
	"count": "sum", "sum": "sum", "min": "min", "max": "max",
	"bool_and": "bool_and", "bool_or": "bool_or", "bit_and": "bit_and", "bit_or": "bit_or",
}

// ignoresDuplicates reports whether duplicate rows leave the value unchanged.
func (a Aggregate) ignoresDuplicates() bool {
	return a.Distinct || a.Function == "arg_min" || a.Function == "arg_max" || (mergeFunctions[a.Function] != "" && mergeFunctions[a.Function] != "sum")
}

// Mergeable reports whether the value for a set of rows can be computed exactly from the values for
// its partitions.
func (a Aggregate) Mergeable() bool {
	return mergeFunctions[a.Function] != "" && !a.Unstable && (!a.Distinct || mergeFunctions[a.Function] != "sum")
}

// merge returns SQL for the aggregate over column, which holds its partial values. If filter is not
// empty, only the partial values that satisfy it are merged.
func (a Aggregate) merge(column, filter string) string {
	sql := mergeFunctions[a.Function] + "(" + column + ")"
	if filter != "" {
		sql += " filter (where " + filter + ")"
	}
	if a.Function == "count" {
		return "cast(coalesce(" + sql + ", 0) as bigint)"
	}
	return a.cast(sql)
}

func (a Aggregate) cast(sql string) string {
	if a.Cast == "" {
		return sql
	}
	return "cast(" + sql + " as " + a.Cast + ")"
}

// unconditional returns the sum of a.Case.Then over all rows.
func (a Aggregate) unconditional() Aggregate {
	a.Argument, a.Case = a.Case.Then, Case{}
	return a
}

// equivalent reports whether a and b have the same value, ignoring their casts.
func (a Aggregate) equivalent(b Aggregate) bool {
	return a.Function == b.Function && a.Argument == b.Argument && a.Filter == b.Filter && a.Distinct == b.Distinct
}

// findAggregateColumn returns the index of the stored column that holds requested, or -1.
func (s *Shape) findAggregateColumn(requested Aggregate) int {
	for _, stored := range s.Aggregates {
		if !stored.equivalent(requested) {
			continue
		}
		if i := slices.Index(s.Columns, Column{SQL: stored.SQL}); i >= 0 {
			return i
		}
	}
	return -1
}

// RollUp returns the index of the stored column from which requested can be computed, or -1, and
// the aggregate that merges its values.
func (s *Shape) RollUp(requested Aggregate) (column int, merge string) {
	if !requested.Mergeable() {
		return -1, ""
	}
	return s.findAggregateColumn(requested), mergeFunctions[requested.Function]
}

// rewriteAggregate rewrites one of the query's aggregates over the stored rows.
func (m *matcher) rewriteAggregate(a Aggregate) string {
	if !m.stored.Grouped {
		if a.Unstable && (len(m.stored.Order) > 0 || m.Remainder != nil) {
			m.reject(formatUnstableReason(a))
		}
		return m.rewriteRowExpression(a.SQL)
	}
	if i, _ := m.stored.RollUp(a); i >= 0 {
		return a.merge(m.useColumn(i), "")
	}
	// An aggregation without groups stores one row even for an empty input.
	if len(m.stored.Groups) > 0 {
		if sql, ok := m.tryRewrite(func() string { return m.rewriteOverGroups(a) }); ok {
			return sql
		}
	}
	switch {
	case a.Unstable:
		m.reject(formatUnstableReason(a))
	case !a.Mergeable():
		m.reject(formatExpression(a.SQL) + " cannot be rolled up from groups")
	default:
		m.reject("it does not store " + formatExpression(a.SQL))
	}
	return ""
}

// rewriteOverGroups rewrites an aggregate whose argument or filter depends only on the stored
// groups.
func (m *matcher) rewriteOverGroups(a Aggregate) string {
	if i, _ := m.stored.RollUp(a.unconditional()); i >= 0 && a.Case.When != "" {
		return a.merge("case when "+m.rewriteRowExpression(a.Case.When)+" then "+m.useColumn(i)+" else "+a.Case.Else+" end", "")
	}
	unfiltered := a
	unfiltered.Filter = ""
	if i, _ := m.stored.RollUp(unfiltered); i >= 0 {
		return a.merge(m.useColumn(i), m.rewriteRowExpression(a.Filter))
	}
	if a.ignoresDuplicates() && !a.Unstable {
		return m.rewriteRowExpression(a.SQL)
	}
	countColumn := m.stored.findAggregateColumn(Aggregate{Function: "count", Argument: "*"})
	if a.Function != "count" || countColumn < 0 {
		m.reject("it does not store a row count")
		return ""
	}
	filter := "(" + a.Argument + " is not null)"
	if a.Filter != "" {
		filter += " and " + a.Filter
	}
	return a.merge(m.useColumn(countColumn), m.rewriteRowExpression(filter))
}

func formatUnstableReason(a Aggregate) string {
	return formatExpression(a.SQL) + " depends on the order in which rows are read"
}
