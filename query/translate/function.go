package translate

import (
	"maps"
	"slices"
	"strings"

	ast "github.com/pganalyze/pg_query_go/v6"

	"github.com/larder-cache/larder/internal/suggest"
	"github.com/larder-cache/larder/query/pg"
)

// Functions holds the overloads of functions and operators by name. A name that starts with :: is
// the cast to a type of that name.
type Functions map[string][]overload

type builder func(b *binder, args []expr) expr

type overload struct {
	params   []parameter
	variadic bool // the last parameter repeats
	build    builder
	// repeatsArgs is set if build passes an argument to more than one template.
	repeatsArgs bool
}

// A parameter of unknown kind accepts any value, or any array if Array is set.
type parameter struct {
	typ          pg.Type
	optional     bool
	defaultValue string
}

var builtIns = Functions{}

func init() {
	for _, define := range []func(Functions){
		numberFunctions, stringFunctions, patternFunctions, timeFunctions, timeOperators, arrayFunctions, jsonFunctions, otherFunctions,
	} {
		define(builtIns)
	}
}

// Add defines a function by a DuckDB SQL template, in which $1 to $9 are its arguments. A signature
// has the form "name alias(text, int4=1) text". It may use the types any, anyarray and approximate,
// and end its parameters with "...".
func (f Functions) Add(signature, template string) {
	result := signatureType(strings.TrimSpace(signature[strings.LastIndex(signature, ")")+1:]))
	// A function is NULL for a NULL argument, even if another one is invalid.
	needsNullTest := strings.Contains(template, "larder_raise(") && strings.Contains(template, "$2")
	f.addBuilder(signature, func(_ *binder, args []expr) expr {
		if needsNullTest {
			return fillStrictTemplate(template, result, args...)
		}
		return fillTemplate(template, result, args...)
	})
}

func (f Functions) addBuilder(signature string, build builder) {
	f.addOverload(signature, overload{build: build})
}

// addRepeatingBuilder is addBuilder for a builder that uses an argument more than once.
func (f Functions) addRepeatingBuilder(signature string, build builder) {
	f.addOverload(signature, overload{build: build, repeatsArgs: true})
}

func (f Functions) addOverload(signature string, o overload) {
	names, rest, _ := strings.Cut(signature, "(")
	rest, o.variadic = strings.CutSuffix(rest[:strings.LastIndex(rest, ")")], "...")
	for param := range strings.SplitSeq(rest, ", ") {
		if name, defaultValue, optional := strings.Cut(param, "="); name != "" {
			o.params = append(o.params, parameter{signatureType(name), optional, defaultValue})
		}
	}
	for name := range strings.FieldsSeq(names) {
		f[name] = append(f[name], o)
	}
}

func signatureType(name string) pg.Type {
	if t, ok := map[string]pg.Type{"any": {}, "anyarray": {Array: true}, "approximate": approximate}[name]; ok {
		return t
	}
	t, ok := pg.TypeByName(name)
	if !ok {
		panic("no such type in a function's signature: " + name)
	}
	return t
}

func (o *overload) param(i int) parameter { return o.params[min(i, len(o.params)-1)] }

// conversionCost ranks PostgreSQL's implicit conversions. It prefers text, double precision and
// timestamptz.
func conversionCost(from, to pg.Type) (int, bool) {
	wider, related := widerKind(from.Kind, to.Kind)
	preferred := toInt(to.Kind != pg.Text && to.Kind != pg.Float8 && to.Kind != pg.TimestampTZ)
	switch {
	case to.Kind == pg.Unknown:
		return 1, from.Array || !to.Array
	case from.Kind == pg.Unknown:
		return toInt(!to.Is(pg.Text)) + preferred, true
	case from.Array != to.Array:
		return 0, false
	case from.Kind == to.Kind:
		return 0, true
	}
	return 100 + 10*preferred + preferred*int(max(to.Kind, from.Kind)-from.Kind), related && (wider == to.Kind || to.Kind.IsText())
}

// selectOverload returns the overload with the lowest conversion cost, and the first one on a tie.
func selectOverload(overloads []overload, args []expr) (best *overload, minCost int) {
next:
	for i := range overloads {
		o, total := &overloads[i], 0
		if (len(args) > len(o.params) && !o.variadic) || (len(args) < len(o.params) && !o.params[len(args)].optional) {
			continue
		}
		for index, arg := range args {
			cost, ok := conversionCost(arg.typ, o.param(index).typ)
			if !ok {
				continue next
			}
			total += cost
		}
		if best == nil || total < minCost {
			best, minCost = o, total
		}
	}
	return best, minCost
}

func (b *binder) applyOverload(o *overload, args []expr) expr {
	converted := make([]expr, max(len(args), len(o.params)))
	for i := range converted {
		switch p := o.param(i); {
		case i >= len(args):
			converted[i] = b.parseConstant(p.defaultValue, p.typ)
		case p.typ.Kind == pg.Unknown:
			converted[i] = args[i]
		default:
			converted[i] = b.coerce(args[i], p.typ)
		}
	}
	if o.repeatsArgs {
		return shareOperands(3, converted, func(args []expr) expr { return o.build(b, args) })
	}
	return o.build(b, converted)
}

func (b *binder) callOverloaded(name string, overloads []overload, args []expr) expr {
	chosen, _ := selectOverload(overloads, args)
	if chosen == nil {
		b.failNoFunction(name, args)
	}
	return b.applyOverload(chosen, args)
}

func (b *binder) failNoFunction(name string, args []expr) {
	names := slices.Concat(slices.Collect(maps.Keys(builtIns)), slices.Collect(maps.Keys(aggregates)), slices.Collect(maps.Keys(setFunctions)))
	slices.Sort(names)
	hint := "; check its arguments' types"
	if !slices.Contains(names, name) {
		hint = suggest.DidYouMean(name, names)
	}
	types := mapSlice(args, func(e expr) string { return e.typ.String() })
	fail(pg.UndefinedFunction, "function %s(%s) does not exist%s", name, strings.Join(types, ", "), hint)
}

// callBuiltIn calls a built-in function.
func (b *binder) callBuiltIn(name string, args ...expr) expr {
	return b.callOverloaded(name, builtIns[name], args)
}

// maxArguments is PostgreSQL's limit on the arguments of a function.
const maxArguments = 100

// checkCall rejects the clauses of a call that the function called name does not read.
func (b *binder) checkCall(name string, node *ast.FuncCall) {
	b.setErrorPosition(node.Location)
	hasAggregateSyntax := node.Over != nil || node.AggStar || node.AggDistinct || node.AggFilter != nil || node.AggOrder != nil
	switch {
	case node.FuncVariadic:
		failUnsupported("VARIADIC")
	case len(node.Args) > maxArguments:
		fail("54023", "cannot pass more than %d arguments to a function", maxArguments)
	case hasAggregateSyntax && b.isPlainFunction(name):
		fail(pg.WrongObject, "%s is neither an aggregate nor a window function", name)
	}
}

func (b *binder) isPlainFunction(name string) bool {
	_, isType := pg.TypeByName(name)
	return isType || builtIns[name] != nil || setFunctions[name] != nil || b.Functions[name] != nil || name == "make_interval"
}

func (b *binder) function(node *ast.FuncCall) expr {
	name := builtInName(node.Funcname)
	b.checkCall(name, node)
	switch {
	case name == "measure":
		return b.measure(node)
	case aggregates[name] != nil:
		return b.aggregate(name, node)
	case name == "make_interval":
		return b.makeInterval(node.Args)
	}
	args := b.exprs(node.Args)
	b.setErrorPosition(node.Location)
	if e, ok := b.adaptCall(name, args); ok {
		return e
	}
	overloads := slices.Concat(b.Functions[name], builtIns[name])
	b.plan.Volatile = b.plan.Volatile || b.Functions[name] != nil
	if setFunctions[name] != nil {
		return b.setInSelect(name, args)
	}
	if t, ok := pg.TypeByName(name); ok && overloads == nil && len(args) == 1 && t.Kind != pg.Enum {
		return b.cast(args[0], t)
	}
	return b.callOverloaded(name, overloads, args)
}

func otherFunctions(f Functions) {
	name := pg.Type{Kind: pg.Name}
	fixed := func(value string, t pg.Type) builder {
		return func(*binder, []expr) expr { return constant(value, t) }
	}
	f.addBuilder("version()", fixed("PostgreSQL "+pg.Version+" (larder)", text))
	f.addBuilder("current_database()", fixed("larder", name))
	f.addBuilder("current_schema()", fixed("public", name))
	f.addBuilder("pg_typeof(any)", func(_ *binder, args []expr) expr { return constant(args[0].typ.String(), text) })
	f.addBuilder("user_attribute(text)", func(b *binder, args []expr) expr {
		b.currentUser()
		if !args[0].constant {
			failUnsupported("user_attribute of a name that is not a constant")
		}
		if value, ok := b.Attributes[args[0].text]; ok {
			return untyped(value) // so that it compares with a column of any type
		}
		return null(pg.Type{})
	})
	f.addBuilder("gen_random_uuid()", func(b *binder, _ []expr) expr {
		b.plan.Volatile = true
		return call("gen_random_uuid", pg.Type{Kind: pg.UUID})
	})
	for function, test := range map[string]string{"num_nulls": "is null", "num_nonnulls": "is not null"} {
		f.addBuilder(function+"(any...)", func(_ *binder, args []expr) expr {
			ones := mapSlice(args, func(e expr) expr { return fillTemplate("cast($1 "+test+" as integer)", int4, e) })
			return expr{sql: "(" + joinSQL(ones, " + ") + ")", typ: int4}
		})
	}
	f.Add("host(inet) text", "split_part($1, '/', 1)")
	f.Add("masklen(inet) int4", "cast(split_part(larder_inet_text($1), '/', 2) as integer)")
	f.Add("family(inet) int4", "(4 + 2 * cast(contains($1, ':') as integer))")
	f.Add("<<=(inet, inet) bool", "larder_inet_within($1, $2, true)")
	f.Add("<<(inet, inet) bool", "larder_inet_within($1, $2, false)")
	f.Add(">>=(inet, inet) bool", "larder_inet_within($2, $1, true)")
	f.Add(">>(inet, inet) bool", "larder_inet_within($2, $1, false)")
}
