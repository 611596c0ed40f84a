package query_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/testenv"
)

// A queryTemplate is a query with placeholders for arguments. <int4> is a constant or a column with
// a value from the list int4, and <int4 column> is always a column. <any> stands for one list
// throughout a query. <row> and <rows> select one row and a few rows of the table samples.
type queryTemplate struct {
	name, sql string
	// mayBeUndefined is set for a signature that only PostgreSQL's catalog is known to have.
	mayBeUndefined bool
}

// argumentLists names the value lists for the parameters of a function whose texts have a meaning.
// An underscore leaves the list to the parameter's type.
var argumentLists = map[string]string{
	"date_trunc": "unit _ zone", "date_part": "unit", "extract": "unit", "timezone": "zone",
	"to_date": "formatted_time parse_format", "to_timestamp": "formatted_time parse_format",
	"make_date": "_ small small", "make_time": "small small", "make_timestamp": "_ small small small small",
	"make_timestamptz": "_ small small small small _ zone",
	"regexp_like":      "_ pattern flags", "regexp_match": "_ pattern flags", "regexp_matches": "_ pattern flags",
	"regexp_split_to_array": "_ pattern flags", "regexp_split_to_table": "_ pattern flags",
	"regexp_replace": "_ pattern replacement flags", "regexp_count": "_ pattern", "regexp_substr": "_ pattern", "substring": "_ pattern",
	"~": "_ pattern", "~*": "_ pattern", "!~": "_ pattern", "!~*": "_ pattern",
	"~~": "_ like_pattern", "~~*": "_ like_pattern", "!~~": "_ like_pattern", "!~~*": "_ like_pattern",
	"format": "format", "encode": "_ encoding", "decode": "encoded encoding", "convert_from": "_ encoding", "convert_to": "_ encoding",
	"repeat": "_ small", "lpad": "_ small", "rpad": "_ small", "generate_series": "small small small",
	"right":           "_ small", // PostgreSQL overflows on the smallest integer
	"percentile_cont": "fraction", "percentile_disc": "fraction", "ntile": "small", "nth_value": "_ small", "lag": "_ small", "lead": "_ small",
}

// callForms replaces the call of a function that cannot be compared as it is.
var callForms = map[string]string{
	"random": "%s < 1", "gen_random_uuid": "%s is null", "version": "%s is null", "current_database": "%s is null",
	"now": "%s is null", "clock_timestamp": "%s is null", "statement_timestamp": "%s is null", "transaction_timestamp": "%s is null",
	// These return a pattern for the engine's own use.
	"like_escape": "%s is null", "similar_to_escape": "%s is null",
}

// untestedFunctions are covered by clauseTemplates, or do not exist in PostgreSQL.
var untestedFunctions = []string{"user_attribute", "generate_series"}

var clauseTemplates = []string{
	"select count(*), min(id) from samples where <rows> group by <any column>",
	"select count(*) from (select distinct <any column> from samples where <rows>) t",
	"select id from (select distinct on (v) id from (select id, <any column> v from samples where <rows>) t order by v, id) t",
	"select count(distinct <any column>) from samples where <rows>",
	"select id from samples where <rows> order by <any column>, id",
	"select id from samples where <rows> order by <any column> desc nulls last, id limit 3",
	"select count(*) from (select <any> from samples where <rows> union select <any> from samples where <rows>) t",
	"select count(*) from (select <any> from samples where <rows> intersect all select <any> from samples where <rows>) t",
	"select count(*) from (select <any> from samples where <rows> except select <any> from samples where <rows>) t",
	"select count(*) from (select <any column> v from samples where <rows>) a join (select <any column> v from samples where <rows>) b using (v)",
	"select id, count(*) over (partition by <any column>), rank() over (order by <any column>) from samples where <rows>",
	"select count(*), grouping(v) from (select <any column> v from samples where <rows>) t group by rollup (v)",
	"select x is null, y is null, n from (select v as x, v as y, count(*) n from (select <any column> v from samples where <rows>) t group by x, rollup (y)) t",
	"select id from samples where <any column> = <any> and id < 60",
	"select id from samples where <any column> >= <any> and id < 60",
	"select id from samples where id < 60 and <any column> between <any> and <any>",
	"select <any> in (select <any> from samples where <rows>) from samples where <row>",
	"select <any> > all (select <any> from samples where <rows>) from samples where <row>",
	"select (<any>, <int2>) in (select <any>, <int2> from samples where <rows>) from samples where <row>",
	"select id, count(*) over (order by <int4 column> range between <small constant> preceding and <int4 constant> following) from samples where <rows>",
	"select id, count(*) over (order by <float8 column> range between <float8 constant> preceding and current row) from samples where <rows>",
	"select id, count(*) over (order by <numeric column> range between current row and <numeric constant> following) from samples where <rows>",
	"select id, count(*) over (order by <timestamp column> range <interval constant> preceding) from samples where <rows>",
	"select id, count(*) over (order by <int2 column> groups between <small constant> preceding and <small constant> preceding exclude ties) from samples where <rows>",
	"select id, count(*) over (order by id rows between <int8 constant> preceding and <int8 constant> following) from samples where <rows>",
	"select id from samples where <rows> order by id limit <int8 constant> offset <int8 constant>",
	"select n from samples, generate_series(<small>, <small>, <small>) n where <row>",
	"select generate_series(<small>::int8, <small>) from samples where <row>",
	"select generate_series(t, t + interval '2 days', <interval>) - t from (select <timestamp> t from samples where <row>) t where isfinite(t)",
	"select generate_series(t, t + interval '2 days', <interval>) - t from (select <timestamptz> t from samples where <row>) t where isfinite(t)",
	"select u.* from samples, unnest(<anyarray>, <_text>) with ordinality u where <row>",
}

var expressionTemplates = []string{
	"<any> is null", "<any> is distinct from <any>", "<any> in (<any>, <any>)", "<any> not between symmetric <any> and <any>",
	"coalesce(<any>, <any>)", "nullif(<any>, <any>)", "greatest(<any>, <any>) = least(<any>, <any>)",
	"case <any> when <any> then 1 when <any> then 2 end", "case when <bool> then <any> else <any> end",
	"(<any>, <int2>) < (<any>, <int2>)", "(<any>, <int2>) = (<any>, <int2>)", "row(<any>, <any>)::text", "row(<any>, <any>) is not null",
	"array[<any>, <any>]", "<any> = any (array[<any>, <any>])", "<int4> < all (<_int4>)", "<text> <> all (<_text>)",
	"(<anyarray>)[<int4>]", "(<anyarray>)[<int4>:<int4>]", "(<jsonb>)[<int4>]", "(<jsonb>)[<text>]", "(<jsonb>)['0'][<small>]",
	"<bool> and <bool> or not <bool>", "<bool> is not unknown", "<text> similar to <like_pattern>", "<text> like <like_pattern> escape <text>",
	"make_interval(<small>, <small>, <small>, <int2>, <int4>, <int4>, <fraction>)",
	"<literal untyped>::interval year", "<literal untyped>::interval day to hour", "<literal untyped>::interval minute to second",
	"<literal untyped>::interval hour to minute", "<literal untyped>::interval month", "<any> = <literal untyped>",
}

// castTargets are the types with modifiers, and those that have no value list.
var castTargets = []string{"numeric(5,2)", "numeric(38,10)", "varchar(2)", "char(3)", `"char"`, `"char"::int4`, "oid::int4", "timestamp(0)", "timestamptz(2)", "time(0)", "int8[]"}

// listTemplates returns a template for every function, operator, cast and clause. The functions come
// from the translator's tables, and PostgreSQL's catalog adds its own overloads of them.
func listTemplates(t *testing.T, db *testenv.Database, lists map[string]valueList) []queryTemplate {
	bySQL := map[string]queryTemplate{}
	add := func(name, sql string, mayBeUndefined bool) {
		if _, exists := bySQL[sql]; !exists && sql != "" {
			bySQL[sql] = queryTemplate{name, sql, mayBeUndefined}
		}
	}
	names := translate.AggregateNames()
	for _, signature := range translate.Signatures() {
		types := make([]string, len(signature.Params))
		for i, param := range signature.Params {
			if types[i] = param.ShortName(); param.Kind == pg.Unknown {
				types[i] = map[bool]string{false: "any", true: "anyarray"}[param.Array]
			}
		}
		names = append(names, signature.Name)
		add(signature.Name, callTemplate(signature.Name, "f", types, lists), false)
	}
	const typeNames = "(select coalesce(string_agg(typname, ' ' order by n), '') from unnest(%s) with ordinality u(oid, n) join pg_type using (oid))"
	for _, row := range db.Rows(t, fmt.Sprintf(`
		select proname::text, prokind::text, `+typeNames+` from pg_proc where pronamespace = 'pg_catalog'::regnamespace
		union all select oprname::text, 'o', `+typeNames+` from pg_operator`, "proargtypes::oid[]", "array[oprleft, oprright]")) {
		if name, kind := row[0], row[1]; kind == "o" || slices.Contains(names, name) {
			add(name, callTemplate(name, kind, strings.Fields(row[2]), lists), true)
		}
	}
	for _, from := range slices.Sorted(maps.Keys(lists)) {
		if lists[from].isGeneral() || from == "literal" {
			for _, to := range castTargets {
				add("cast", selectOneRow("<"+from+">::"+to), true)
			}
			for to := range lists {
				if lists[to].isGeneral() && to == lists[to].typeName() {
					add("cast", selectOneRow("<"+from+">::"+lists[to].sqlType), true)
				}
			}
		}
	}
	for _, sql := range clauseTemplates {
		add("clause", sql, true)
	}
	for _, expression := range expressionTemplates {
		add("expression", selectOneRow(expression), true)
	}
	return slices.SortedFunc(maps.Values(bySQL), func(a, b queryTemplate) int { return strings.Compare(a.name+a.sql, b.name+b.sql) })
}

func selectOneRow(expression string) string {
	return "select " + expression + " as v from samples where <row>"
}

// callTemplate returns the query that calls a function or an operator, or "" if a type has no value
// list. kind is a value of pg_proc.prokind.
func callTemplate(name, kind string, types []string, lists map[string]valueList) string {
	args, hints := make([]string, len(types)), strings.Fields(argumentLists[name])
	for i, list := range types {
		switch {
		case i < len(hints) && lists[hints[i]].sqlType == list:
			list = hints[i]
		case kind == "a" && list == "float8": // whether a sum overflows or cancels depends on the order of rows
			list = "measurement"
		case kind == "a" && list == "bpchar": // which of two equal values min returns is unspecified
			list = "bpchar_fixed"
		case name == "to_char" && i == 1:
			list = map[bool]string{false: "number_format", true: "time_format"}[strings.HasPrefix(types[0], "time") || types[0] == "interval"]
		case list == "anyarray" || list == "anycompatiblearray":
			list = "anyarray"
		case slices.Contains([]string{"any", "anyelement", "anynonarray", "anycompatible"}, list):
			list = "any"
		case lists[list].sqlType == "":
			return ""
		}
		args[i] = "<" + list + ">"
	}
	call := `"` + name + `"(` + strings.Join(args, ", ") + ")"
	switch {
	case slices.Contains(untestedFunctions, name):
		return ""
	case !functionNamePattern.MatchString(name) && len(args) == 1:
		return selectOneRow(name + " " + args[0])
	case !functionNamePattern.MatchString(name):
		return selectOneRow(args[0] + " " + name + " " + args[1])
	case kind == "w":
		return "select id, " + call + " over (order by id) from samples where <rows>"
	case kind == "a":
		return "select " + aggregateCall(name, args) + " from samples where <rows>"
	case strings.Contains(name, "_each"):
		return "select e.* from samples, " + call + " e where <row>"
	case callForms[name] != "":
		call = fmt.Sprintf(callForms[name], call)
	}
	return selectOneRow(call)
}

func aggregateCall(name string, args []string) string {
	list := strings.Join(args, ", ")
	switch {
	case len(args) == 0:
		list = "*"
	case name == "mode" || strings.HasPrefix(name, "percentile_"):
		last := len(args) - 1
		return name + "(" + strings.ReplaceAll(strings.Join(args[:last], ", "), ">", " constant>") + ") within group (order by " + args[last] + ")"
	case strings.HasSuffix(name, "_agg"):
		list += " order by id"
	}
	return name + "(" + list + ")"
}
