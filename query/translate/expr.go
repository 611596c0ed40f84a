package translate

import (
	"fmt"
	"strconv"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/pg"
)

// An expr is a translated expression. Its SQL can be embedded anywhere without parentheses.
type expr struct {
	sql string
	typ pg.Type

	// textSQL, if set, is SQL for the value in its source's text format, which needs no conversion
	// and works for every value.
	textSQL string
	// quotient marks an approximate numeric that was rounded only once.
	quotient bool

	constant, null bool
	text           string // of a constant, in the format that pg.Input returns
	param          int    // of a parameter that has no type yet

	collation collation // of text
	keyOf     *expr     // the text whose collation key this is

	column     *column
	elements   []expr // of an array constructor or literal
	fields     []expr // of a row
	fieldNames []string
	notNullSQL string // if set, the condition under which the row itself is not NULL
	label      string // the column name of a scalar subquery

	// implies lists filters that are true whenever the condition is. impliesExactly means that the
	// condition is equivalent to them.
	implies        []restriction
	impliesExactly bool
	equalColumns   [][2]*column // column pairs that are equal whenever the condition is true

	bound       *match.Bound // set if the condition is equivalent to this bound
	comparedSQL []string     // the two sides of a comparison
	andOperands []expr       // set if the condition is the conjunction of these
	caseBranch  *match.Case  // set for a CASE with one branch whose ELSE is 0 or NULL
}

func (e expr) conjuncts() []expr {
	if e.andOperands != nil {
		return e.andOperands
	}
	return []expr{e}
}

var (
	boolean     = pg.Type{Kind: pg.Bool}
	int4        = pg.Type{Kind: pg.Int4}
	bigint      = pg.Type{Kind: pg.Int8}
	numeric     = pg.Type{Kind: pg.Numeric}
	approximate = pg.Type{Kind: pg.Numeric, Approximate: true}
	float8      = pg.Type{Kind: pg.Float8}
	text        = pg.Type{Kind: pg.Text}
	date        = pg.Type{Kind: pg.Date}
	timestamp   = pg.Type{Kind: pg.Timestamp}
	timestampTZ = pg.Type{Kind: pg.TimestampTZ}
	interval    = pg.Type{Kind: pg.Interval}
	json        = pg.Type{Kind: pg.JSON}
	jsonb       = pg.Type{Kind: pg.JSONB}
)

func quoteName(name string) string { return sqltext.Name(name) }

func quote(text string) string { return sqltext.String(text) }

func cast(sql, duckType string) string { return "cast(" + sql + " as " + duckType + ")" }

func joinSQL(list []expr, separator string) string {
	return strings.Join(mapSlice(list, func(e expr) string { return e.sql }), separator)
}

func call(function string, t pg.Type, args ...expr) expr {
	return expr{sql: function + "(" + joinSQL(args, ", ") + ")", typ: t}
}

// raiseIf returns SQL that raises the SQLSTATE code where condition is true, and otherwise
// evaluates value. DuckDB's own error() is volatile, so window functions reject it and the
// optimizer skips it. larder_raise also receives the condition; otherwise it would be
// constant-folded and fail immediately.
func raiseIf(condition, code, message, value string) string {
	raise := "case when larder_raise(" + condition + ", " + quote(code) + ", " + quote(message) + ") then null end"
	return "(case when " + condition + " then " + raise + " else " + value + " end)"
}

func newRecord(fields []expr) expr {
	e := call("row", pg.Type{Kind: pg.Record}, fields...)
	e.fields = fields
	for i := range fields {
		e.fieldNames = append(e.fieldNames, "f"+strconv.Itoa(i+1))
	}
	return e
}

// ifPresent returns value, which is computed from the fields of the row e, or NULL where e is NULL.
func (e expr) ifPresent(value expr) expr {
	if e.notNullSQL == "" {
		return value
	}
	return expr{sql: "(case when " + e.notNullSQL + " then " + value.sql + " end)", typ: value.typ}
}

func nodeName(node *ast.Node) string {
	return strings.TrimPrefix(fmt.Sprintf("%T", node.GetNode()), "*pg_query.Node_")
}

func (b *binder) exprs(nodes []*ast.Node) []expr { return mapSlice(nodes, b.expr) }

func (b *binder) expr(node *ast.Node) expr {
	b.enter()
	defer b.leave()
	e := b.deriveCollation(node, b.translateExpr)
	checkSize(e.sql)
	return e
}

func (b *binder) translateExpr(node *ast.Node) expr {
	switch n := node.GetNode().(type) {
	case *ast.Node_ColumnRef:
		return b.columnRef(n.ColumnRef)
	case *ast.Node_AConst:
		return b.literal(n.AConst)
	case *ast.Node_ParamRef:
		return b.parameter(n.ParamRef)
	case *ast.Node_TypeCast:
		return b.typeCast(n.TypeCast)
	case *ast.Node_AExpr:
		return b.operation(n.AExpr)
	case *ast.Node_BoolExpr:
		return b.boolExpr(n.BoolExpr)
	case *ast.Node_NullTest:
		return b.nullTest(n.NullTest)
	case *ast.Node_BooleanTest:
		test := strings.ToLower(strings.ReplaceAll(n.BooleanTest.Booltesttype.String(), "_", " "))
		return fillTemplate("($1 "+strings.Replace(test, "unknown", "null", 1)+")", boolean, b.boolean(b.expr(n.BooleanTest.Arg), strings.ToUpper(test)))
	case *ast.Node_CaseExpr:
		return b.caseExpr(n.CaseExpr)
	case *ast.Node_CoalesceExpr:
		return b.selectorFunction("coalesce", n.CoalesceExpr.Args)
	case *ast.Node_MinMaxExpr:
		e := b.selectorFunction(defaultColumnName(node, expr{}), n.MinMaxExpr.Args)
		checkNativeOrder(e.typ)
		return e
	case *ast.Node_FuncCall:
		return b.function(n.FuncCall)
	case *ast.Node_SqlvalueFunction:
		return b.valueFunction(n.SqlvalueFunction)
	case *ast.Node_GroupingFunc:
		return fillTemplate("cast($1 as integer)", int4, call("grouping", bigint, mapSlice(b.exprs(n.GroupingFunc.Args), b.groupingKey)...))
	case *ast.Node_SubLink:
		return b.subLink(n.SubLink)
	case *ast.Node_RowExpr:
		return b.row(n.RowExpr)
	case *ast.Node_AArrayExpr:
		return b.array(b.unify("ARRAY", b.exprs(n.AArrayExpr.Elements)...))
	case *ast.Node_AIndirection:
		return b.indirection(n.AIndirection)
	case *ast.Node_CollateClause:
		return b.collateClause(n.CollateClause)
	}
	failUnsupported("an expression of the kind %s", nodeName(node))
	return expr{}
}

func (b *binder) row(node *ast.RowExpr) expr {
	var fields []expr
	for _, arg := range node.Args {
		if ref := arg.GetColumnRef(); isStar(ref) {
			fields = append(fields, mapSlice(b.expandStar(ref), b.referenceColumn)...)
		} else {
			fields = append(fields, b.expr(arg))
		}
	}
	return newRecord(fields)
}

func (b *binder) boolean(e expr, construct string) expr {
	if e.typ.Kind != pg.Unknown && !e.typ.Is(pg.Bool) {
		fail(pg.TypeMismatch, "argument of %s must be type boolean, not type %s", construct, e.typ)
	}
	return b.coerce(e, boolean)
}

// selectorFunction translates a function that returns one of its arguments.
func (b *binder) selectorFunction(function string, nodes []*ast.Node) expr {
	args := b.unify(strings.ToUpper(function), b.exprs(nodes)...)
	if e, ok := b.selectByCollation(function, args); ok {
		return e
	}
	return call(function, args[0].typ, args...)
}

func (b *binder) indirection(node *ast.A_Indirection) expr {
	e := b.expr(node.Arg)
	for i, step := range node.Indirection {
		index := step.GetAIndices()
		switch {
		case index == nil:
			e = selectField(e, step.GetString_().GetSval())
		case e.typ.Is(pg.JSONB) && !index.IsSlice:
			key := b.defaultToText(b.expr(index.Uidx))
			if !key.typ.Is(pg.Int2) && !key.typ.Is(pg.Int4) && (key.typ.Array || !key.typ.Kind.IsText()) {
				fail(pg.TypeMismatch, "a jsonb subscript must be an integer or text, not %s", key.typ)
			}
			e = b.operator("#>", e, list(text, []expr{b.cast(key, text)}))
		case !e.typ.Array || (i > 0 && node.Indirection[i-1].GetAIndices() != nil):
			fail(pg.TypeMismatch, "cannot subscript type %s: only jsonb keys and one array dimension are supported", e.typ)
		case index.IsSlice:
			bound := func(node *ast.Node, missing int) expr {
				if node == nil {
					return integer(missing)
				}
				return b.cast(b.expr(node), int4)
			}
			const slice = "(case when $2 + cast($3 as bigint) is not null then list_slice($1, greatest($2, 1), greatest($3, 0)) end)"
			e = fillTemplate(slice, e.typ, e, bound(index.Lidx, 1), bound(index.Uidx, 1<<31-1))
		default:
			e = fillTemplate("list_extract($1, greatest($2, 0))", e.typ.Element(), e, b.cast(b.expr(index.Uidx), int4))
		}
	}
	return e
}

func selectField(row expr, name string) expr {
	for i, field := range row.fieldNames {
		if field == name {
			return row.fields[i]
		}
	}
	fail(pg.UndefinedColumn, "a value of type %s has no field %q that can be read", row.typ, name)
	return expr{}
}
