package match

import (
	"slices"
	"strings"
)

// Requirements is the minimum that a rollup must contain to serve a query, for any filter values.
type Requirements struct {
	// Groups start with those that the query filters by.
	Groups     []string
	Periods    []Period // for the groups that are periods
	Aggregates []Aggregate
}

// A PeriodsFunc lists the periods of column that a rollup could be grouped by, coarsest first. zone
// is that of the query's periods, or "" if the query only compares the column.
type PeriodsFunc func(column, zone string) []Period

type requirementsBuilder struct {
	Requirements
	query        *Shape
	exactColumns []string            // the columns whose exact values are needed
	periods      map[string][]Period // by column
}

// FindRequirements returns the requirements of a grouped query. The rollup includes only the
// aggregates that isSupported accepts; RewriteQuery determines whether they suffice.
func FindRequirements(query *Shape, listPeriods PeriodsFunc, isSupported func(Aggregate) bool) Requirements {
	b := &requirementsBuilder{query: query, periods: map[string][]Period{}}
	// Rows that are sorted by the equality columns first are contiguous for any range.
	for _, equalities := range []bool{true, false} {
		for _, c := range query.Where {
			if equalities == (c.Bound != nil && !c.Bound.Kind.IsDateOrTimestamp()) {
				b.addCondition(c)
			}
		}
	}
	for _, group := range query.Groups {
		b.addExpression(group, slices.Contains(query.Columns, Column{SQL: group}))
	}
	b.walk(query.Join)
	used := strings.Join(append([]string{query.Having, query.Distinct}, query.Order...), " ") + formatSelectList(listColumnSQL(query))
	for _, a := range query.Aggregates {
		if strings.Contains(used, a.SQL) {
			b.addAggregate(a, isSupported)
		}
	}
	for i, column := range b.Groups {
		if requested := b.periods[column]; requested != nil && !slices.Contains(b.exactColumns, column) {
			b.Groups[i] = b.coarsen(column, requested, listPeriods)
		}
	}
	return b.Requirements
}

func listColumnSQL(s *Shape) []string {
	list := make([]string, len(s.Columns))
	for i, c := range s.Columns {
		list[i] = c.SQL
	}
	return list
}

func (b *requirementsBuilder) addGroup(group string) {
	if !slices.Contains(b.Groups, group) {
		b.Groups = append(b.Groups, group)
	}
}

// addCondition groups by the condition itself if it contains no literal that could vary.
func (b *requirementsBuilder) addCondition(c Condition) {
	hasValue := anyToken(c.SQL, func(token string) bool { return token[0] == '\'' || (token[0] >= '0' && token[0] <= '9') })
	b.addExpression(c.SQL, c.Bound == nil && !hasValue)
}

// addExpression groups by the expression sql if allowWhole is set, and otherwise by the columns
// that it reads.
func (b *requirementsBuilder) addExpression(sql string, allowWhole bool) {
	if allowWhole && readsOnlyOwnTables(sql) && len(References(sql)) > 0 && Reference(sql, 's') != sql && !b.hasPeriod(sql) {
		b.addGroup(sql)
	} else {
		b.walk(sql)
	}
}

func (b *requirementsBuilder) hasPeriod(sql string) bool {
	return slices.ContainsFunc(b.query.Periods, func(p Period) bool { return strings.Contains(sql, p.SQL) })
}

func (b *requirementsBuilder) walk(sql string) {
	Replace(sql, func(rest string) (int, string) {
		for _, p := range b.query.Periods {
			if Reference(p.Of, 's') == p.Of && StartsWith(rest, p.SQL) {
				b.addGroup(p.Of)
				b.periods[p.Of] = append(b.periods[p.Of], p)
				return len(p.SQL), ""
			}
		}
		if column := Reference(rest, 's'); column != "" {
			b.addGroup(column)
			b.exactColumns = append(b.exactColumns, column)
		}
		return 0, ""
	})
}

func (b *requirementsBuilder) addAggregate(a Aggregate, isSupported func(Aggregate) bool) {
	if !a.Mergeable() || a.Distinct || !isSupported(a) || !readsOnlyOwnTables(a.Argument) {
		b.walk(a.SQL)
		return
	}
	// A time filter shifts, and would need a new column each day.
	if a.Filter == "" && b.hasPeriod(a.Case.When) {
		b.walk(a.Case.When)
		a = a.unconditional()
	}
	if !readsOnlyOwnTables(a.Filter) || b.hasPeriod(a.Filter) {
		b.walk(a.Filter)
		a.Filter = ""
	}
	b.Aggregates = append(b.Aggregates, a)
}

func (b *requirementsBuilder) coarsen(column string, requested []Period, listPeriods PeriodsFunc) string {
	var zone string
	for _, p := range requested {
		if p.Zone != "" {
			zone = p.Zone
		}
	}
	for _, p := range listPeriods(column, zone) {
		if !slices.ContainsFunc(requested, func(requested Period) bool { return !p.determines(requested) }) {
			b.Periods = append(b.Periods, p)
			return p.SQL
		}
	}
	return column
}

// readsOnlyOwnTables reports whether the expression sql reads only the tables of the shape's FROM.
func readsOnlyOwnTables(sql string) bool {
	return !anyToken(sql, func(token string) bool { return token == "select" || Numbered(token, 't') })
}

func anyToken(sql string, predicate func(string) bool) (found bool) {
	Replace(sql, func(rest string) (int, string) {
		found = found || predicate(Token(rest))
		return 0, ""
	})
	return found
}
