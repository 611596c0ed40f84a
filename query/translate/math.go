package translate

import (
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

func numberFunctions(f Functions) {
	logarithm := func(isUndefined, value string) string {
		return raiseIf(isUndefined, pg.InvalidLogarithm, "cannot take logarithm of zero or a negative number", value)
	}
	for _, t := range []string{"float8", "approximate"} {
		rangeCode, rangeMessage := pg.OutOfRange, "value out of range: overflow or underflow"
		if t == "approximate" {
			rangeCode, rangeMessage = pg.NotSupported, "a numeric power beyond the range of double precision is not supported"
		}
		for name, template := range map[string]string{
			"sqrt": raiseIf("$1 < 0", pg.InvalidPower, "cannot take square root of a negative number", "sqrt($1)"),
			"exp":  raiseIf("($1 > 709.782712893384 or $1 < -745.133219101941) and isfinite($1)", rangeCode, rangeMessage, "exp($1)"),
			"ln":   logarithm("$1 <= 0", "ln($1)"), "log log10": logarithm("$1 <= 0", "log10($1)"),
		} {
			f.Add(name+"("+t+") "+t, template)
		}
		f.Add("power pow("+t+", "+t+") "+t,
			raiseIf("($1 = 0 and $2 < 0) or ($1 < 0 and $2 <> floor($2))", pg.InvalidPower, "the power is undefined or complex",
				raiseIf("(isinf(pow($1, $2)) or pow($1, $2) = 0 and $1 <> 0) and isfinite($1) and isfinite($2)", rangeCode, rangeMessage, "pow($1, $2)")))
	}
	f.Add("log(approximate, approximate) approximate", logarithm("least($1, $2) <= 0", "ln($2) / ln($1)"))
	for name := range strings.FieldsSeq("cbrt sin cos tan asin acos atan sinh cosh tanh asinh atanh radians floor ceil ceiling trunc") {
		f.Add(name+"(float8) float8", name+"($1)")
	}
	f.Add("cot(float8) float8", "(case when $1 = 0 then cast(case when signbit($1) then '-inf' else 'inf' end as double) else cot($1) end)")
	f.Add("acosh(float8) float8", raiseIf("$1 < 1", pg.OutOfRange, "input is out of range", "acosh($1)"))
	f.Add("degrees(float8) float8", raiseIf("isinf(degrees($1)) and isfinite($1)", pg.OutOfRange, "value out of range: overflow", "degrees($1)"))
	f.Add("atan2(float8, float8) float8", "atan2($1, $2)")
	f.Add("round(float8) float8", "round_even($1, 0)")
	f.Add("sign(float8) float8", "cast(sign($1) as double)")
	f.Add("pi() float8", "pi()")
	f.addBuilder("random()", func(b *binder, _ []expr) expr {
		b.plan.Volatile = true
		return call("random", float8)
	})
	for _, t := range []string{"int2", "int4", "int8", "numeric", "float4", "float8"} {
		f.addBuilder("abs("+t+")", func(_ *binder, args []expr) expr { return checkInt2(call("abs", args[0].typ, args...)) })
	}
	for _, t := range []string{"int2", "int4", "int8", "numeric"} {
		f.addBuilder("mod("+t+", "+t+")", func(b *binder, args []expr) expr { return b.arithmetic("%", args[0], args[1]) })
	}
	for _, t := range []string{"int4", "int8"} {
		f.Add("gcd("+t+", "+t+") "+t, "cast(gcd($1, $2) as "+t+")")
		f.Add("lcm("+t+", "+t+") "+t, "cast(lcm($1, $2) as "+t+")")
	}
	for _, name := range []string{"floor", "ceil", "ceiling", "sign"} {
		f.addBuilder(name+"(numeric)", toInteger(name))
	}
	for _, name := range []string{"round", "trunc"} {
		f.addBuilder(name+"(numeric, int4=0)", func(b *binder, args []expr) expr { return b.roundTo(name, args[0], args[1]) })
	}
	f.addBuilder("div(numeric, numeric)", divideTruncating)
	f.addBuilder("trim_scale(numeric)", func(_ *binder, args []expr) expr {
		t := args[0].typ
		t.VariableScale = true
		return expr{sql: args[0].sql, typ: t}
	})
	const bucket = "cast(case when $1 < $2 and $2 < $3 or $1 > $2 and $2 > $3 then 0 when $1 >= $3 and $2 < $3 or $1 <= $3 and $2 > $3 then $4 + 1 " +
		"else floor($4 * ($1 - $2) / ($3 - $2) + 1) end as integer)"
	f.Add("width_bucket(float8, float8, float8, int4) int4",
		raiseIf("$4 <= 0 or $2 = $3 or isnan($1) or not (isfinite($2) and isfinite($3))", "2201G", "width_bucket needs two finite bounds and a positive count",
			raiseIf("isinf($4 * ($3 - $2))", pg.NotSupported, "the bounds of width_bucket are too far apart", bucket)))
	f.addBuilder("width_bucket(numeric, numeric, numeric, int4)", func(b *binder, args []expr) expr {
		return fillTemplate("cast($1 as integer)", int4, call("larder_width_bucket", text, append(mapSlice(args[:3], b.formatOutput), args[3])...))
	})
	f.Add("+(money, money) money", "cast($1 + $2 as decimal(19,2))")
	f.Add("-(money, money) money", "cast($1 - $2 as decimal(19,2))")
	f.Add("*(money, int8) money", "cast($1 * $2 as decimal(19,2))")
	f.Add("*(int8, money) money", "cast($1 * $2 as decimal(19,2))")
}

// divideTruncating translates div, as a division of 128-bit integers.
func divideTruncating(b *binder, args []expr) expr {
	l, r := b.toExact(args[0]), b.toExact(args[1])
	scale := max(l.typ.Scale, r.typ.Scale)
	t := pg.Type{Kind: pg.Numeric, Precision: max(1, min(parts.MaxPrecision, l.typ.Precision-l.typ.Scale+r.typ.Scale))}
	return fillTemplate("cast($1 // $2 as "+duckType(t)+")", t, b.unscale(l, scale), b.unscale(r, scale))
}

// unscale returns the exact numeric e times 10 to the power of scale, as a hugeint.
func (b *binder) unscale(e expr, scale int) expr {
	e = b.cast(e, pg.Type{Kind: pg.Numeric, Precision: parts.MaxPrecision, Scale: scale})
	if scale == 0 {
		return fillTemplate("cast($1 as hugeint)", numeric, e)
	}
	return fillTemplate("cast(replace(cast($1 as varchar), '.', '') as hugeint)", numeric, e)
}
