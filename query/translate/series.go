package translate

import (
	"fmt"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/query/pg"
)

// setFunctions are the set-returning functions. Each builds a row of arrays, one for each of its
// columns, or a single array.
var setFunctions = Functions{}

func init() {
	f := setFunctions
	f.addBuilder("unnest(anyarray)", func(_ *binder, args []expr) expr { return args[0] })
	f.Add("generate_subscripts(anyarray, int4) int4[]", "cast(range(1, case when $2 = 1 then len($1) + 1 end) as integer[])")
	f.addBuilder("generate_series(int4, int4, int4=1)", buildSeries)
	f.addBuilder("generate_series(int8, int8, int8=1)", buildSeries)
	f.addBuilder("generate_series(timestamptz, timestamptz, interval)", func(b *binder, args []expr) expr {
		local := call("larder_series", text.List(), b.formatOutput(args[0]), b.formatOutput(args[1]), args[2], b.zoneName(), integer(maxSeriesLength(args)))
		return mapList(local, fillTemplate("make_timestamptz(cast($1 as bigint))", timestampTZ, lambdaValue(text)))
	})
	f.addBuilder("generate_series(timestamp, timestamp, interval)", buildSeries)
	f.addBuilder("string_to_table(text, text)", func(b *binder, args []expr) expr { return b.callBuiltIn("string_to_array", args...) })
	f.Add("regexp_split_to_table(text, text, text=) text[]", "larder_regexp_split($1, $2, $3)")
	f.addBuilder("regexp_matches(text, text, text=)", func(_ *binder, args []expr) expr {
		return call("larder_regexp_matches", text.List(), args...)
	})
	for _, t := range []pg.Type{json, jsonb} {
		name := t.String()
		values := func(of expr, kind string, asText bool) expr {
			all := call("larder_json_values", t.List(), of, constant(kind, text))
			if asText {
				return mapList(all, call("larder_json_text", text, lambdaValue(t)))
			}
			return all
		}
		f.Add(name+"_object_keys("+name+") text[]", "larder_json_keys($1)")
		for suffix, asText := range map[string]bool{"": false, "_text": true} {
			f.addBuilder(name+"_array_elements"+suffix+"("+name+")", func(_ *binder, args []expr) expr {
				return expr{fields: []expr{values(args[0], "array", asText)}, fieldNames: []string{"value"}}
			})
			f.addBuilder(name+"_each"+suffix+"("+name+")", func(_ *binder, args []expr) expr {
				keys := call("larder_json_keys", text.List(), args[0])
				return expr{fields: []expr{keys, values(args[0], "object", asText)}, fieldNames: []string{"key", "value"}}
			})
		}
	}
}

// buildSeries returns the series as an array, which must be short because it does not count towards
// the memory limit. Its label is the same series as a table function, which streams.
func buildSeries(_ *binder, args []expr) expr {
	length, zero, maxLength := "(cast($2 as double) - $1) / $3", "0", maxSeriesLength(args)
	if args[2].typ == interval {
		length, zero = "(epoch($2) - epoch($1)) / epoch($3)", "interval 0 days"
	}
	t, step := args[0].typ.List(), requireNonZero(args[2], zero)
	end := raiseIf(fmt.Sprint(length, " > ", maxLength), pg.TooLarge, fmt.Sprintf("a series of more than %d rows must stand in FROM", maxLength), "$2")
	e := fillTemplate(cast("generate_series($1, "+end+", $3)", duckType(t)), t, args[0], args[1], step)
	e.label = call("generate_series", t, args[0], args[1], step).sql
	return e
}

// maxSeriesLength returns a lower limit for a series that is computed per row than for a constant
// one.
func maxSeriesLength(args []expr) int {
	if args[0].constant && args[1].constant && args[2].constant {
		return 1_000_000
	}
	return 10_000
}

func requireNonZero(step expr, zero string) expr {
	if step.constant && strings.Trim(step.text, "0:") != "" {
		return step
	}
	return fillTemplate(raiseIf("$1 = "+zero, pg.InvalidParameter, "step size cannot equal zero", "$1"), step.typ, step)
}

// unnestArray returns the elements of array as rows.
func unnestArray(array expr, nested bool) expr {
	e := call("unnest", array.typ.Element(), array)
	if nested {
		return expr{sql: e.sql, typ: text.List(), textSQL: e.sql}
	}
	return e
}

func (b *binder) setInSelect(name string, args []expr) expr {
	l := b.scope.level
	if l.clause != "" || l.inAggregate {
		fail(pg.NotSupported, "set-returning functions are allowed only in the select list and in FROM")
	}
	l.setFunctionCount++
	rows := b.callOverloaded(name, setFunctions[name], args)
	if len(rows.fields) > 1 {
		fail(pg.NotSupported, "%s returns several columns; call it in FROM", name)
	} else if rows.fields != nil {
		rows = rows.fields[0]
	}
	e := unnestArray(rows, name == "regexp_matches")
	if e.textSQL != "" {
		return fromOutputText(e.textSQL, e.typ)
	}
	return e
}

// functionTable translates a function in FROM.
func (b *binder) functionTable(node *ast.RangeFunction) *table {
	function := node.Functions[0].GetList().Items[0]
	name, l := defaultColumnName(function, expr{}), b.scope.level
	clause := l.clause
	l.clause = "functions in FROM"
	defer func() { l.clause = clause }()

	s := &selection{}
	var arrays []expr
	var names []string
	funcCall := function.GetFuncCall()
	if funcCall != nil {
		b.checkCall(builtInName(funcCall.Funcname), funcCall)
	}
	switch {
	case funcCall == nil || setFunctions[builtInName(funcCall.Funcname)] == nil:
		s.outputs = []*column{{expr: b.expr(function)}}
	case name == "unnest":
		arrays = mapSlice(b.exprs(funcCall.Args), func(e expr) expr { return b.callOverloaded(name, setFunctions[name], []expr{e}) })
	default:
		rows := b.callOverloaded(name, setFunctions[name], b.exprs(funcCall.Args))
		if arrays, names = rows.fields, rows.fieldNames; arrays == nil {
			arrays = []expr{rows}
		}
	}
	for _, array := range arrays {
		s.outputs = append(s.outputs, &column{expr: unnestArray(array, name == "regexp_matches")})
	}
	if len(s.outputs) == 0 {
		b.failNoFunction(name, nil)
	}
	scalar := len(s.outputs) == 1
	for i, out := range s.outputs {
		if out.name = name; names != nil {
			out.name = names[i]
		} else if scalar && node.Alias != nil {
			out.name = node.Alias.Aliasname
		}
	}
	lengths := append(mapSlice(arrays, func(array expr) expr { return call("len", bigint, array) }), integer(toInt(arrays == nil)))
	ordinality := fillTemplate("unnest(range(1, $1 + 1))", bigint, call("greatest", bigint, lengths...))
	if name == "generate_series" && arrays[0].label != "" {
		s.outputs[0].sql, s.rest = cast("generate_series", duckType(s.outputs[0].typ)), " from "+arrays[0].label
		if ordinality.sql = "ordinality"; node.Ordinality {
			s.rest += " with ordinality"
		}
	}
	if node.Ordinality {
		s.outputs = append(s.outputs, &column{name: "ordinality", expr: ordinality})
	}
	t := b.deriveTable(s, name)
	t.scalar = scalar
	t.rename(node.Alias)
	return t
}
