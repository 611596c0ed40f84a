package translate

import (
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

func (b *binder) caseExpr(node *ast.CaseExpr) expr {
	var subject expr
	if node.Arg != nil {
		subject = b.defaultToText(b.expr(node.Arg))
	}
	var conditions, results []expr
	for _, branch := range node.Args {
		conditions = append(conditions, b.expr(branch.GetCaseWhen().Expr))
		results = append(results, b.expr(branch.GetCaseWhen().Result))
	}
	otherwise := null(pg.Type{})
	if node.Defresult != nil {
		otherwise = b.expr(node.Defresult)
	}
	b.setErrorPosition(node.Location)
	results = b.unify("CASE", append(results, otherwise)...)
	b.operandCollation = mergeCollations(results...)
	if node.Arg == nil {
		return buildCase(mapSlice(conditions, func(e expr) expr { return b.boolean(e, "CASE/WHEN") }), results)
	}
	build := func(subject []expr) expr {
		return buildCase(mapSlice(conditions, func(value expr) expr { return b.compare("=", subject[0], value) }), results)
	}
	// The branches are evaluated conditionally, so they cannot be arguments of the lambda.
	if !slices.ContainsFunc(slices.Concat(conditions, results), func(e expr) bool { return !fitsInLambda(e) }) {
		return shareOperands(len(conditions), []expr{subject}, build)
	}
	if shouldBind(subject, len(conditions)) {
		return b.selectBranch(subject, conditions, results)
	}
	return build([]expr{subject})
}

// selectBranch translates a simple CASE whose branches cannot be in a lambda's body.
func (b *binder) selectBranch(subject expr, values, results []expr) expr {
	index := bindOperands(append([]expr{subject}, values...), func(bound []expr) expr {
		var conditions, indexes []expr
		for i, value := range bound[1:] {
			conditions, indexes = append(conditions, b.compare("=", bound[0], value)), append(indexes, integer(i+1))
		}
		return buildCase(conditions, append(indexes, integer(len(results))))
	})
	isTotal := func(e expr) bool { return e.constant || e.column != nil || e.label != "" }
	switch {
	case !slices.ContainsFunc(results, func(e expr) bool { return !isTotal(e) }):
		// DuckDB evaluates a subquery in every branch anyway, and the other results cannot fail.
		return bindOperands(append([]expr{index}, results...), func(bound []expr) expr { return switchOnIndex(bound[0], bound[1:]) })
	case len(index.sql)*len(values) > maxRepeatedBytes:
		fail(pg.TooComplex, "the operand of CASE is too complex for its %d branches; compute it in a subquery", len(values))
	case isRandom(index):
		failUnsupported("a random operand of CASE with such branches")
	}
	return switchOnIndex(index, results)
}

// switchOnIndex returns the result at the 1-based index.
func switchOnIndex(index expr, results []expr) expr {
	conditions := make([]expr, len(results)-1)
	for i := range conditions {
		conditions[i] = fillTemplate("($1 = $2)", boolean, index, integer(i+1))
	}
	return buildCase(conditions, results)
}

// buildCase builds a searched CASE. The last of results is its ELSE.
func buildCase(conditions, results []expr) expr {
	var sql strings.Builder
	for i, condition := range conditions {
		sql.WriteString(" when " + condition.sql + " then " + results[i].sql)
	}
	last := results[len(conditions)]
	e := expr{sql: "(case" + sql.String() + " else " + last.sql + " end)", typ: results[0].typ}
	if len(conditions) == 1 && last.constant && strings.Trim(last.text, "0.") == "" {
		e.caseBranch = &match.Case{When: conditions[0].sql, Then: results[0].sql, Else: last.sql}
	}
	return e
}
