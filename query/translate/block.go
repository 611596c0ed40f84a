package translate

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
)

// maxShapeSQLBytes is the maximum SQL size of a SELECT for which a shape is computed.
const maxShapeSQLBytes = 32 << 10

// A block holds the clauses of one SELECT (a query block), from which its shape is computed.
type block struct {
	*selection
	level        *level
	from         string
	where        []expr
	isAccessRule bool // where is an access rule

	groups        grouping
	having, limit string
	hasSmallLimit bool // LIMIT plus OFFSET is at most smallResultRows
	order         []string
	renderedSQL   string // as it appears in the plan, without WITH
}

func (k *block) isAggregated() bool {
	return k.level.grouped || k.level.aggregateCount > 0 || k.having != ""
}

// isFilterProject reports whether the block only filters rows and projects per-row expressions.
func (k *block) isFilterProject() bool {
	nested := func(out *column) bool { return hasSubquery(out.outputSQL()) }
	return !k.isAggregated() && k.level.windowCount+k.level.setFunctionCount+len(k.order) == 0 && k.with+k.distinct+k.limit == "" &&
		!slices.ContainsFunc(k.outputs, nested)
}

// smallResultRows is DuckDB's vector size: it computes that many rows at a time anyway.
const smallResultRows = 2048

func (s *selection) hasSmallResult() bool {
	k := s.block
	if total := k.isAggregated() && !k.level.grouped && k.level.setFunctionCount == 0; total || k.hasSmallLimit {
		return true
	}
	isUnconstrained := func(key string) bool {
		return !slices.ContainsFunc(s.directScan.filters, func(f parts.Filter) bool { return f.Column == key && f.Op == parts.OpIn && len(f.Values) == 1 })
	}
	return s.directScan != nil && len(s.directScan.table.Key) > 0 && !slices.ContainsFunc(s.directScan.table.Key, isUnconstrained)
}

func hasSubquery(sql string) bool { return strings.Contains(sql, "select ") }

func (c *column) outputSQL() string {
	if c.textSQL != "" {
		return c.textSQL
	}
	return c.sql
}

// A flatBlock is a FROM clause with its filter-and-project subqueries inlined.
type flatBlock struct {
	from    string
	table   *Table   // set if from is only a scan of this table
	leaves  []*table // the tables that from joins
	where   []match.Condition
	periods []match.Period

	values         map[string]string  // the expression for each column of the inlined subqueries
	boundedColumns map[string]*column // keyed by the bounded expression of a match.Bound
	tooLong        bool
}

func newFlatBlock(from string, leaves []*table) *flatBlock {
	f := &flatBlock{from: from, values: map[string]string{}, boundedColumns: map[string]*column{}}
	if len(leaves) != 1 || leaves[0].sql != from || !strings.HasSuffix(from, " as "+leaves[0].alias) {
		f.leaves = leaves
		return f
	}
	t := leaves[0]
	if t.inner == nil || !t.inner.isFilterProject() {
		f.table = t.scanned
		return f
	}
	f = t.inner.flatten()
	for i, out := range t.inner.outputs {
		f.values[t.alias+"."+outputName(i)] = f.expand(nonPositionalSQL(out))
	}
	return f
}

// nonPositionalSQL returns SQL for out that GROUP BY and ORDER BY cannot interpret as a column
// position.
func nonPositionalSQL(out *column) string {
	if sql := out.outputSQL(); strings.ContainsAny(sql, "(.") && sql[0] != '\'' && !out.constant {
		return sql
	}
	return cast(out.sql, duckType(out.typ))
}

func (k *block) flatten() *flatBlock {
	f := newFlatBlock(k.from, k.level.leaves)
	for _, e := range k.where {
		condition := rewriteCondition(match.Condition{SQL: e.sql, Bound: e.bound, Rule: k.isAccessRule}, f.expand)
		if f.where = append(f.where, condition); e.bound != nil && len(e.implies) == 1 {
			f.boundedColumns[condition.Bound.Of] = e.implies[0].column
		}
	}
	f.periods = append(f.periods, rewritePeriods(k.level.periods, f.expand)...)
	return f
}

// expand rewrites sql in terms of f.from, by substituting the columns of inlined subqueries.
func (f *flatBlock) expand(sql string) string {
	if len(f.values) == 0 {
		return sql
	}
	size := 0
	return match.Replace(sql, func(rest string) (int, string) {
		column := match.Reference(rest, 't')
		value, ok := f.values[column]
		if size += len(value); size > maxShapeSQLBytes {
			f.tooLong = true
		}
		if !ok || f.tooLong {
			return 0, ""
		}
		return len(column), value
	})
}

func rewriteCondition(c match.Condition, write func(string) string) match.Condition {
	if c.SQL = write(c.SQL); c.Bound != nil {
		c.Bound = new(*c.Bound)
		c.Bound.Of = write(c.Bound.Of)
	}
	return c
}

func rewritePeriods(periods []match.Period, write func(string) string) []match.Period {
	return mapSlice(periods, func(p match.Period) match.Period {
		p.SQL, p.Of = write(p.SQL), write(p.Of)
		return p
	})
}

// isolateTable narrows f to t, one of its joined tables, and returns the join with a placeholder
// for t. It returns nil unless each joined row contains exactly one row of t.
func (f *flatBlock) isolateTable(t *table) (isolated *flatBlock, join string) {
	isNullExtended := func(c *column) bool { return c.nullExtended }
	isAccessRule := func(c match.Condition) bool { return c.Rule }
	if slices.ContainsFunc(t.columns, isNullExtended) || slices.ContainsFunc(f.where, isAccessRule) || strings.Count(f.from, t.sql) != 1 {
		return nil, ""
	}
	if isolated = newFlatBlock(t.sql, []*table{t}); isolated.table == nil {
		return nil, ""
	}
	for _, c := range f.where {
		isolated.where = append(isolated.where, rewriteCondition(c, isolated.expand))
	}
	isolated.periods = append(isolated.periods, rewritePeriods(f.periods, isolated.expand)...)
	join = isolated.expand(strings.Replace(f.from, t.sql, match.Placeholder, 1))
	outer := maps.Clone(f.values)
	for column, value := range outer {
		outer[column] = isolated.expand(value)
	}
	maps.Copy(isolated.values, outer)
	isolated.tooLong = isolated.tooLong || f.tooLong
	return isolated, join
}

// newAliasRenamer returns a function that renames the aliases defined in from to s1, s2 and so on,
// so that equal queries have equal text. It returns nil if from references an outer alias.
func newAliasRenamer(from string) func(string) string {
	names, defined := map[string]string{}, map[string]bool{}
	generated := func(token string) bool { return match.Numbered(token, 't') || match.Numbered(token, 'w') }
	match.Replace(from, func(rest string) (int, string) {
		if token := match.Token(rest); generated(token) {
			if names[token] == "" {
				names[token] = "s" + strconv.Itoa(len(names)+1)
			}
			defines := strings.HasSuffix(from[:len(from)-len(rest)], " as ") || strings.HasPrefix(rest[len(token):], " as (")
			defined[token] = defined[token] || defines
		}
		return 0, ""
	})
	if slices.Contains(slices.Collect(maps.Values(defined)), false) {
		return nil
	}
	return func(sql string) string {
		return match.Replace(sql, func(rest string) (int, string) {
			if token := match.Token(rest); names[token] != "" {
				return len(token), names[token]
			}
			return 0, ""
		})
	}
}
