package translate

import (
	"slices"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/udf"
)

// pollDuringJoin makes a join's condition check for cancellation, if it is computed for each pair of
// rows. DuckDB checks only when a join produces rows, which such a condition can delay for minutes.
func (b *binder) pollDuringJoin(node *ast.Node, condition expr) expr {
	l := b.scope.level
	if (l.clause != "WHERE" && l.clause != "JOIN/ON") || len(l.leaves) < 2 || node.GetBoolExpr() != nil || hasSubquery(condition.sql) {
		return condition
	}
	// The optimizer needs to see a comparison whose sides read different tables, to use it as a join key.
	isPairwise := func(conjunct expr) bool {
		if sides := mapSlice(conjunct.comparedSQL, listAliases); len(sides) == 2 && len(sides[0]) > 0 && len(sides[1]) > 0 &&
			!slices.ContainsFunc(sides[0], func(alias string) bool { return slices.Contains(sides[1], alias) }) {
			return false
		}
		return len(listAliases(conjunct.sql)) > 1
	}
	if slices.ContainsFunc(condition.conjuncts(), func(conjunct expr) bool { return !isPairwise(conjunct) }) {
		return condition
	}
	return expr{sql: "(case when " + udf.PollSQL + " then " + condition.sql + " end)", typ: boolean}
}

// listAliases lists the FROM items whose columns sql references.
func listAliases(sql string) (aliases []string) {
	match.Replace(sql, func(rest string) (int, string) {
		if token := match.Token(rest); match.Numbered(token, 't') && !slices.Contains(aliases, token) {
			aliases = append(aliases, token)
		}
		return 0, ""
	})
	return aliases
}
