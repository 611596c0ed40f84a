package translate

import (
	"fmt"
	"strconv"
	"time"

	"github.com/larder-cache/larder/query/pg"
)

// toText casts to a character type, which differs slightly from the output format.
func (b *binder) toText(e expr, to pg.Type) expr {
	switch {
	case e.typ.Is(pg.Char) && to.Kind != pg.Char:
		e = fillTemplate("rtrim($1, ' ')", text, e)
	case e.typ.Is(pg.Bool):
		e = fillTemplate("cast($1 as varchar)", text, e)
	case e.typ.Is(pg.Inet):
		e = call("larder_inet_text", text, e)
	default:
		e = b.formatOutput(e)
	}
	length := strconv.Itoa(to.Precision)
	switch {
	case to.Precision == 0:
		return expr{sql: e.sql, typ: to}
	case to.Kind == pg.Char:
		return fillTemplate("rpad($1, "+length+", ' ')", to, e)
	}
	return fillTemplate("left($1, "+length+")", to, e)
}

// formatOutput converts e to PostgreSQL's text output format.
func (b *binder) formatOutput(e expr) expr {
	t := e.typ
	switch {
	case e.textSQL != "" && (t.Kind != pg.TimestampTZ || b.Zone == time.UTC):
		return expr{sql: e.textSQL, typ: text}
	case e.fields != nil:
		return e.ifPresent(call("larder_record", text, list(text, mapSlice(e.fields, b.formatOutput))))
	case t.Array:
		return call("larder_array_text", text, mapList(e, b.formatOutput(lambdaValue(t.Element()))))
	case t.Kind == pg.Unknown:
		return b.defaultToText(e)
	case duckType(t) == "varchar":
		return expr{sql: e.sql, typ: text}
	case t.Kind == pg.Bool:
		return fillTemplate("left(cast($1 as varchar), 1)", text, e)
	case t.Approximate:
		return fillTemplate(fmt.Sprintf("larder_approximate($1, %t)", t.VariableScale), text, e)
	case t.Kind == pg.Numeric || t.Kind == pg.Money:
		return formatDecimal(e)
	case t.Kind == pg.Bytea:
		return fillTemplate(`('\x' || lower(hex($1)))`, text, e)
	case t.Kind == pg.Date:
		return fillTemplate("replace(cast($1 as varchar), ' (BC)', ' BC')", text, e)
	case t.Kind.IsDateOrTimestamp():
		return fillTemplate("larder_moment(cast($1 as varchar), $2, $3)", text, e, integer(int(t.Kind)), b.zoneName())
	case t.Kind == pg.Float4 || t.Kind == pg.Float8 || t.Kind == pg.Interval:
		return call("larder_output", text, e)
	}
	return fillTemplate("cast($1 as varchar)", text, e)
}

func formatDecimal(e expr) expr {
	t := e.typ
	printed := fillTemplate("cast($1 as varchar)", text, e)
	switch {
	case t.Kind == pg.Money:
		return call("larder_money", text, printed)
	case t.Scale == t.Precision:
		printed = fillTemplate("regexp_replace($1, '^(-?)\\.', '\\10.')", text, printed)
	}
	if t.VariableScale && t.Scale > 0 {
		return fillTemplate("rtrim(rtrim($1, '0'), '.')", text, printed)
	}
	return printed
}

// fromText parses the text e as the type to, following PostgreSQL's input rules.
func (b *binder) fromText(e expr, to pg.Type) expr {
	if to.Kind == pg.Numeric && to.VariableScale {
		to = pg.Type{Kind: pg.Numeric, Array: to.Array}
	}
	read := fromOutputText(call("larder_input", text, e, constant(to.Declaration(), text), b.zoneName()).sql, to)
	return expr{sql: read.sql, typ: read.typ}
}

// fromOutputText converts sql, a value in PostgreSQL's text output format, to type t.
func fromOutputText(sql string, t pg.Type) expr {
	printed, template := expr{sql: sql}, "cast($1 as "+duckType(t)+")"
	switch {
	case t.Array:
		e := mapList(call("larder_array", text.List(), printed), fromOutputText("element", t.Element()))
		e.textSQL = sql
		return e
	case duckType(t) == "varchar":
		return expr{sql: sql, typ: t}
	case t.Kind == pg.Numeric && t.Precision == 0:
		printed = call("larder_open_numeric", text, printed)
	case t.Kind == pg.Interval:
		template = "larder_interval($1)"
	case t.Kind == pg.Bytea:
		template = "unhex(substring($1, 3))"
	case t.Kind == pg.Money:
		printed = call("larder_input", text, printed, constant("money", text), constant("UTC", text))
	case t.Kind.IsDateOrTimestamp():
		printed = fillTemplate(`regexp_replace($1, '^(\S+)(.*) BC$', '\1 (BC)\2')`, text, printed)
	}
	e := fillTemplate(template, withDefaultPrecision(t), printed)
	e.textSQL = sql
	return e
}
