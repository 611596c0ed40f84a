package translate

import (
	"fmt"
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

// toJSON converts e to JSON text. NULL stays NULL.
func (b *binder) toJSON(e expr) expr {
	e = b.defaultToText(e)
	switch t := e.typ; {
	case e.fields != nil:
		members := make([]expr, len(e.fields))
		for i, field := range e.fields {
			members[i] = fillTemplate("$1 || $2", text, constant(string(pg.AppendJSONString(nil, e.fieldNames[i]))+":", text), b.jsonValue(field))
		}
		return e.ifPresent(joinJSONMembers("{", members, ",", "}"))
	case t.Array:
		return fillTemplate("('[' || larder_join($1, ',') || ']')", json, mapList(e, b.jsonValue(lambdaValue(t.Element()))))
	case t.Kind == pg.Record:
		failUnsupported("JSON of a row that a subquery returned")
	case mayBeComposite(t):
		const message = "JSON of a composite value is not supported; cast it to text"
		e = fillTemplate(raiseIf("starts_with($1, '(')", pg.NotSupported, message, "$1"), t, e)
	case t.Kind == pg.JSON || t.Kind == pg.JSONB:
		return expr{sql: e.sql, typ: json}
	case t.Kind == pg.Bool:
		return fillTemplate("cast($1 as varchar)", json, e)
	}
	return call("larder_to_json", json, b.formatOutput(e), integer(int(e.typ.Kind)))
}

func (b *binder) jsonValue(e expr) expr {
	return fillTemplate("coalesce($1, 'null')", json, b.toJSON(e))
}

func (b *binder) jsonKey(e expr) expr {
	key := b.toJSON(e)
	switch t := e.typ; {
	case t.Array || t.Kind == pg.Record || t.Kind == pg.JSON || t.Kind == pg.JSONB:
		fail(pg.InvalidParameter, "the key of a JSON object must be a scalar, not %s", t)
	case t.Kind == pg.Bool || t.Kind.IsNumber():
		key = call("larder_to_json", json, b.cast(e, text), integer(int(pg.Text)))
	}
	return fillTemplate(raiseIf("$1 is null", "22004", "the key of a JSON object must not be null", "$1"), json, key)
}

func joinJSONMembers(open string, members []expr, separator, closing string) expr {
	if len(members) == 0 {
		return constant(open+closing, json)
	}
	return expr{sql: "(" + quote(open) + " || " + joinSQL(members, " || "+quote(separator)+" || ") + " || " + quote(closing) + ")", typ: json}
}

func jsonFunctions(f Functions) {
	for _, t := range []pg.Type{json, jsonb} {
		name, element := t.String(), fmt.Sprintf("larder_json_element($1, $2, %t)", t == jsonb)
		for _, definition := range [][2]string{
			{"->(J, text) J", "larder_json_member($1, $2)"},
			{"->(J, int4) J", element},
			{"->>(J, text) text", "larder_json_text(larder_json_member($1, $2))"},
			{"->>(J, int4) text", "larder_json_text(" + element + ")"},
			{"#>(J, text[]) J", "larder_json_path($1, $2)"},
			{"#>>(J, text[]) text", "larder_json_text(larder_json_path($1, $2))"},
			{"J_typeof(J) text", "larder_json_type($1)"},
			{"J_array_length(J) int4", "cast(len(larder_json_values($1, 'array')) as integer)"},
		} {
			f.Add(strings.ReplaceAll(definition[0], "J", name), definition[1])
		}
		for function, op := range map[string]string{"_extract_path": "#>", "_extract_path_text": "#>>"} {
			f.addBuilder(name+function+"("+name+", text...)", func(b *binder, args []expr) expr { return b.operator(op, args[0], list(text, args[1:])) })
		}
		f.addBuilder("to_"+name+"(any)", func(b *binder, args []expr) expr { return b.cast(b.toJSON(args[0]), t) })
		array := func(b *binder, args []expr) expr {
			return b.cast(joinJSONMembers("[", mapSlice(args, b.jsonValue), ", ", "]"), t)
		}
		object := func(b *binder, args []expr) expr {
			if len(args)%2 != 0 {
				fail(pg.InvalidParameter, "argument list must have even number of elements")
			}
			var members []expr
			for i := 0; i < len(args); i += 2 {
				members = append(members, fillTemplate("$1 || ' : ' || $2", text, b.jsonKey(args[i]), b.jsonValue(args[i+1])))
			}
			return b.cast(joinJSONMembers("{", members, ", ", "}"), t)
		}
		for _, params := range []string{"()", "(any...)"} {
			f.addBuilder(name+"_build_array"+params, array)
			f.addBuilder(name+"_build_object"+params, object)
		}
	}
	f.addBuilder("array_to_json(anyarray)", func(b *binder, args []expr) expr { return b.toJSON(args[0]) })
	f.addBuilder("row_to_json(any)", func(b *binder, args []expr) expr {
		if args[0].typ.Kind != pg.Record && args[0].typ.Kind != pg.Unknown {
			b.failNoFunction("row_to_json", args)
		}
		return b.toJSON(args[0])
	})
	f.Add("@>(jsonb, jsonb) bool", "larder_json_contains($1, $2)")
	f.Add("<@(jsonb, jsonb) bool", "larder_json_contains($2, $1)")
	f.Add("? jsonb_exists(jsonb, text) bool", "larder_json_has($1, case when $2 is not null then [$2] end, true)")
	f.Add("?|(jsonb, text[]) bool", "larder_json_has($1, $2, false)")
	f.Add("?&(jsonb, text[]) bool", "larder_json_has($1, $2, true)")
	f.Add("jsonb_strip_nulls(jsonb) jsonb", "larder_json_strip($1)")
	f.Add("-(jsonb, text) jsonb", "larder_json_without($1, case when $2 is not null then [$2] end)")
	f.Add("-(jsonb, text[]) jsonb", "larder_json_without($1, $2)")
}
