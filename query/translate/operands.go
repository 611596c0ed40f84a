package translate

import (
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

// A construct that repeats an operand's SQL would grow exponentially when nested, and would
// evaluate random() more than once. Such an operand is bound to a lambda parameter instead:
//
//	invoke(lambda v: v >= 0 and v <= 9, operand)
//
// DuckDB allows no subquery or unnest in a lambda's body, and takes exponential time to bind lambdas
// that are nested in bodies. So an operand that contains one of those is always an argument.
const (
	// maxRepeatedTerms is the number of terms that the copies of an operand may add. Cheap operands
	// are repeated, because the optimizer cannot see through a lambda.
	maxRepeatedTerms = 24
	bytesPerTerm     = 64
	// maxRepeatedBytes limits the copies of an operand that cannot be bound.
	maxRepeatedBytes = 64 << 10
	parameterPrefix  = "operand_"
)

// shouldBind reports whether an operand that is used useCount times must be evaluated only once.
func shouldBind(operand expr, useCount int) bool {
	if operand.fields != nil {
		return slices.ContainsFunc(operand.fields, func(field expr) bool { return shouldBind(field, useCount) })
	}
	termCount := strings.Count(operand.sql, "(") + len(operand.sql)/bytesPerTerm
	if operand.column != nil || operand.constant {
		termCount = len(operand.sql) / (4 * bytesPerTerm)
	}
	return useCount > 1 && (termCount*(useCount-1) > maxRepeatedTerms || isRandom(operand))
}

// isRandom reports whether e may have another value each time that it is evaluated.
func isRandom(e expr) bool {
	return !e.constant && (strings.Contains(e.sql, "random()") || strings.Contains(e.sql, "gen_random_uuid()"))
}

// fitsInLambda reports whether e may be part of a lambda's body.
func fitsInLambda(e expr) bool {
	return e.constant || !hasSubquery(e.sql) && !strings.Contains(e.sql, "lambda ") && !strings.Contains(e.sql, "unnest(")
}

// A binding holds the parameters and arguments of one invoke call.
type binding struct{ parameters, arguments []string }

// bind returns the lambda parameter for operand.
func (v *binding) bind(operand expr) expr {
	switch {
	case operand.fields != nil:
		row := newRecord(mapSlice(operand.fields, v.bind))
		row.fieldNames = operand.fieldNames
		if operand.notNullSQL != "" {
			row.notNullSQL, row.sql = operand.notNullSQL, operand.ifPresent(row).sql
		}
		return row
	case operand.sql == "" || operand.typ.Kind == pg.Unknown && operand.constant:
		return operand
	case operand.constant && len(operand.sql) < 4*bytesPerTerm:
		return operand
	}
	// Equal expressions get equal SQL, as GROUP BY and shapes require. Shadowing is harmless, because
	// an outer parameter reaches an inner lambda only as an argument.
	name := parameterPrefix + strconv.Itoa(len(v.parameters))
	v.parameters, v.arguments = append(v.parameters, name), append(v.arguments, operand.sql)
	return expr{sql: name, typ: operand.typ, quotient: operand.quotient, collation: operand.collation}
}

// hasUnboundParameter reports whether sql is valid only in the body of a lambda.
func hasUnboundParameter(sql string) bool {
	return strings.Contains(sql, parameterPrefix) && !strings.Contains(sql, "lambda "+parameterPrefix)
}

// wrap returns the SQL that evaluates body with the bound operands.
func (v *binding) wrap(body string) string {
	if v.parameters == nil {
		return body
	}
	return checkSize("invoke(lambda " + strings.Join(v.parameters, ", ") + ": " + body + ", " + strings.Join(v.arguments, ", ") + ")")
}

// bindOperands returns build(operands), with each operand evaluated once.
func bindOperands(operands []expr, build func(operands []expr) expr) expr {
	var v binding
	body := build(mapSlice(operands, v.bind))
	return expr{sql: v.wrap(body.sql), typ: body.typ, quotient: body.quotient}
}

// shareOperands returns build(operands), where build uses each operand at most useCount times.
func shareOperands(useCount int, operands []expr, build func(operands []expr) expr) expr {
	if slices.ContainsFunc(operands, func(e expr) bool { return shouldBind(e, useCount) }) {
		return bindOperands(operands, build)
	}
	return build(operands)
}

// repeatingMacros are the DuckDB macros whose expansion repeats an argument.
var repeatingMacros = []string{"nullif(", "split_part("}

// fillTemplate substitutes the SQL of args for $1 to $9 in template.
func fillTemplate(template string, t pg.Type, args ...expr) expr {
	usesMacro := slices.ContainsFunc(repeatingMacros, func(macro string) bool { return strings.Contains(template, macro) })
	_, lambdaBody, _ := strings.Cut(template, "lambda ")
	for i, arg := range args {
		placeholder := "$" + strconv.Itoa(i+1)
		if shouldBind(arg, strings.Count(template, placeholder)*(1+3*toInt(usesMacro))) || (strings.Contains(lambdaBody, placeholder) && !fitsInLambda(arg)) {
			used := slices.Clone(args)
			for j := range used {
				if !strings.Contains(template, "$"+strconv.Itoa(j+1)) {
					used[j] = expr{}
				}
			}
			return bindOperands(used, func(bound []expr) expr { return expr{sql: substitute(template, bound), typ: t} })
		}
	}
	return expr{sql: substitute(template, args), typ: t}
}

// fillStrictTemplate is fillTemplate for a template that is not evaluated if an argument is NULL.
func fillStrictTemplate(template string, t pg.Type, args ...expr) expr {
	var tests []string
	for i, arg := range args {
		if !arg.constant || arg.null {
			tests = append(tests, "$"+strconv.Itoa(i+1)+" is not null")
		}
	}
	if tests != nil {
		template = "(case when " + strings.Join(tests, " and ") + " then " + template + " end)"
	}
	return fillTemplate(template, t, args...)
}

func substitute(template string, args []expr) string {
	var sql strings.Builder
	for i := 0; i < len(template); i++ {
		if template[i] == '$' && i+1 < len(template) && template[i+1] >= '1' && template[i+1] <= '9' {
			i++
			sql.WriteString(args[template[i]-'1'].sql)
		} else {
			sql.WriteByte(template[i])
		}
	}
	return checkSize(sql.String())
}

// checkSize returns sql, and fails if it exceeds maxExpression.
func checkSize(sql string) string {
	if len(sql) > maxExpression {
		fail(pg.TooComplex, "the query is too large once translated")
	}
	return sql
}
