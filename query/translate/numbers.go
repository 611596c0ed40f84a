package translate

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// narrowDigits is the maximum precision that DuckDB computes in 64 bits. It does not widen a result
// automatically, and reports an overflow instead.
const narrowDigits = 18

var bitOperators = map[string]string{"&": "($1 & $2)", "|": "($1 | $2)", "#": "xor($1, $2)"}

func (b *binder) arithmetic(op string, l, r expr) expr {
	kind := max(l.typ.Kind, r.typ.Kind)
	switch {
	case kind.IsInteger() && bitOperators[op] != "":
		return fillTemplate(bitOperators[op], pg.Type{Kind: kind}, l, r)
	case kind.IsInteger() && (op == "<<" || op == ">>") && r.typ.Kind != pg.Int8:
		return shift(op, l, r)
	case len(op) > 1 || !strings.Contains("+-*/%", op) || (op == "%" && kind > pg.Numeric):
		failNoOperator(op, l, r)
	case kind.IsInteger():
		if op == "%" && (!r.constant || r.text == "-1") { // DuckDB overflows on the smallest integer % -1
			r = fillTemplate("(case when $1 = -1 then 1 else $1 end)", r.typ, r)
		}
		e := fillTemplate("($1 "+strings.Replace(op, "/", "//", 1)+" $2)", pg.Type{Kind: max(kind, pg.Int4)}, l, r)
		return b.coerce(e, pg.Type{Kind: kind})
	case kind == pg.Numeric:
		return b.decimalArithmetic(op, b.coerce(l, numeric), b.coerce(r, numeric))
	}
	t := float8
	if l.typ == r.typ {
		t = l.typ
	}
	return floatArithmetic(op, b.coerce(l, t), b.coerce(r, t))
}

// floatArithmetic raises PostgreSQL's errors where DuckDB would overflow to infinity or underflow
// to zero.
func floatArithmetic(op string, l, r expr) expr {
	result := "($1 " + op + " $2)"
	isOutOfRange := "isinf" + result
	switch {
	case op == "*" || op == "/":
		isOutOfRange = "(" + isOutOfRange + " or " + result + " = 0 and $1 <> 0 and $2 <> 0)"
	case isSmallConstant(l) || isSmallConstant(r):
		return fillTemplate(result, l.typ, l, r)
	}
	template := raiseIf(isOutOfRange+" and isfinite($1) and isfinite($2)", pg.OutOfRange, "value out of range: overflow or underflow", result)
	if op == "/" && (!r.constant || strings.Trim(r.text, "-0") == "") {
		template = "(case when isnan($1) and $2 = 0 then $1 else " + template + " end)"
	}
	return fillTemplate(template, l.typ, l, r)
}

// isSmallConstant reports whether e is a constant too small to make a sum of floats overflow.
func isSmallConstant(e expr) bool { return e.constant && !strings.Contains(e.text, "e+") }

// checkInt2 returns e, and checks its range if it is a smallint, which DuckDB computes as an integer.
func checkInt2(e expr) expr {
	if e.typ.Is(pg.Int2) {
		return castNumber(e, e.typ)
	}
	return e
}

func shift(op string, l, r expr) expr {
	width := map[pg.Kind]int{pg.Int2: 16, pg.Int4: 32, pg.Int8: 64}[l.typ.Kind]
	distance := fmt.Sprintf("(cast($2 as integer) & %d)", max(width, 32)-1)
	if op == ">>" {
		return fillTemplate("($1 >> "+distance+")", l.typ, l, r)
	}
	// PostgreSQL discards the bits that overflow, whereas DuckDB raises an error.
	signBit := uint64(1) << (width - 1)
	const wrapped = "cast(((cast($1 as hugeint) * (cast(1 as hugeint) << %s) + %d) & %d) - %[2]d as %[4]s)"
	return fillTemplate(fmt.Sprintf(wrapped, distance, signBit, 2*signBit-1, duckType(l.typ)), l.typ, l, r)
}

func (b *binder) decimalArithmetic(op string, l, r expr) expr {
	t := widerNumeric(l.typ, r.typ)
	switch {
	case op == "/":
		return b.divide(l, r)
	case t.Approximate && op == "%":
		return b.decimalArithmetic(op, b.toExact(l), b.toExact(r))
	case t.Approximate && op == "*":
		return floatArithmetic(op, b.coerce(l, t), b.coerce(r, t))
	case t.Approximate:
		return fillTemplate("($1 "+op+" $2)", t, b.coerce(l, t), b.coerce(r, t))
	case op == "%":
		return fillTemplate("cast($1 % $2 as "+duckType(t)+")", t, b.coerce(l, t), b.coerce(r, t))
	case op == "*":
		t.Precision, t.Scale = l.typ.Precision+r.typ.Precision, l.typ.Scale+r.typ.Scale
	default:
		t.Precision++
	}
	if t.Precision = min(t.Precision, parts.MaxPrecision); t.Scale > t.Precision {
		fail(pg.OutOfRange, "a product would have more than %d digits after the decimal point; round its factors", parts.MaxPrecision)
	}
	switch {
	case t.Precision <= narrowDigits:
	case b.scope.level.inAggregate && !b.Wide:
		b.plan.Narrow = true
	default:
		l.sql = cast(l.sql, fmt.Sprintf("decimal(%d,%d)", parts.MaxPrecision, l.typ.Scale))
	}
	return fillTemplate("($1 "+op+" $2)", t, l, r)
}

func (b *binder) toExact(e expr) expr {
	if !e.typ.Approximate {
		return e
	}
	return b.cast(e, pg.Type{Kind: pg.Numeric, Precision: parts.MaxPrecision, Scale: 16, VariableScale: true})
}

// divide scales numerics to integers, which doubles represent exactly, before dividing, so that 0.3
// / 0.1 is 3.
func (b *binder) divide(l, r expr) expr {
	scale := max(l.typ.Scale, r.typ.Scale)
	roundedOnce := !l.typ.Approximate && !r.typ.Approximate && scale <= 15
	scaleToInteger := func(e expr) expr {
		if e = b.coerce(e, approximate); roundedOnce && scale > 0 {
			return fillTemplate("round($1 * 1e"+strconv.Itoa(scale)+")", approximate, e)
		}
		return e
	}
	e := fillTemplate("($1 / $2)", approximate, scaleToInteger(l), scaleToInteger(r))
	e.quotient = roundedOnce
	return e
}

// roundTo translates round and trunc of a numeric.
func (b *binder) roundTo(function string, e, digits expr) expr {
	if digits.null {
		return null(e.typ)
	}
	if !digits.constant {
		t := e.typ
		t.VariableScale = true
		if !t.Approximate {
			t.Precision = min(parts.MaxPrecision, t.Precision+1)
		}
		rounded := call("larder_round", text, b.formatOutput(e), digits, expr{sql: strconv.FormatBool(function == "trunc")})
		return expr{sql: cast(rounded.sql, duckType(t)), typ: t}
	}
	scale, _ := strconv.Atoi(digits.text)
	if scale >= parts.MaxPrecision || scale < -parts.MaxPrecision {
		fail(pg.OutOfRange, "%s to %d digits is beyond the %d of a numeric", function, scale, parts.MaxPrecision)
	}
	t := pg.Type{Kind: pg.Numeric, Precision: parts.MaxPrecision, Scale: max(scale, 0)}
	switch {
	case e.typ.Approximate && function == "round" && scale >= 0:
		return b.cast(e, t)
	case e.typ.Approximate:
		e = b.toExact(e)
	default:
		t.Precision = min(parts.MaxPrecision, e.typ.Precision-e.typ.Scale+1+t.Scale)
	}
	return fillTemplate("cast("+function+"($1, $2) as "+duckType(t)+")", t, e, digits)
}

// toInteger translates floor, ceil and sign of a numeric.
func toInteger(function string) builder {
	return func(_ *binder, args []expr) expr {
		t := pg.Type{Kind: pg.Numeric, Precision: parts.MaxPrecision}
		if from := args[0].typ; !from.Approximate {
			t.Precision = min(t.Precision, from.Precision-from.Scale+1)
		}
		return fillTemplate("cast("+function+"($1) as "+duckType(t)+")", t, roundApproximate(args[0]))
	}
}
