package translate

import (
	"slices"
	"strings"

	"github.com/larder-cache/larder/engine/collate"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// changeCase calls function on the text e, with the letter case of rules.
func (b *binder) changeCase(function collate.CaseFunction, rules parts.Collation, e expr) expr {
	e = expr{sql: e.sql, typ: text}
	if caseRules := collate.FindCaseRules(rules); caseRules != collate.UnicodeCase {
		return expr{sql: collate.ChangeCaseSQL(function, caseRules, e.sql), typ: text}
	}
	return b.callBuiltIn(string(function), e)
}

// adaptCall translates a call of the function called name if its collation or citext changes the
// result. Otherwise it reports false, and may have replaced an argument.
func (b *binder) adaptCall(name string, args []expr) (expr, bool) {
	if len(args) == 0 || !isCollatable(args[0].typ) {
		return expr{}, false
	}
	switch name {
	case "array_position", "array_remove", "array_replace":
		if ignoresSpelling(args[0].withCollation(mergeCollations(args...))) {
			failInexact(name)
		}
	}
	if slices.ContainsFunc(args[:min(2, len(args))], func(e expr) bool { return e.typ.Array || !isCollatable(e.typ) }) {
		return expr{}, false
	}
	switch {
	case len(args) == 1 && (name == "lower" || name == "upper" || name == "initcap"):
		return b.changeCase(collate.CaseFunction(name), b.resolveRules(args[0].collation), b.coerce(args[0], text)), true
	case len(args) == 1:
	case strings.HasPrefix(name, "regexp_") || name == "substring" && len(args) == 2:
		hasCitextVersion := !slices.Contains([]string{"substring", "regexp_like", "regexp_count", "regexp_substr"}, name)
		args[1] = b.annotateRegex(args[0], args[1], hasCitextVersion && isCitextOperation(args[0], args[1]))
	case slices.Contains([]string{"strpos", "position", "replace", "split_part", "starts_with", "string_to_array", "translate"}, name):
		if name != "translate" {
			checkDeterministicICU(mergeCollations(args...), "substring searches")
		}
		if isCitextOperation(args[0], args[1]) {
			return b.callCitextFunction(name, args)
		}
	}
	return expr{}, false
}

func checkDeterministicICU(c collation, operation string) {
	if c.isNondeterministic() && c.rules.Provider == parts.ProviderICU {
		fail(pg.NotSupported, `nondeterministic collations are not supported for %s; add COLLATE "default"`, operation)
	}
}

// callCitextFunction translates the string functions that citext redefines to ignore case.
func (b *binder) callCitextFunction(name string, args []expr) (expr, bool) {
	rules, subject, target := b.resolveRules(mergeCollations(args...)), b.coerce(args[0], text), b.coerce(args[1], text)
	replace := func(replacement expr) expr {
		pattern := b.annotateRegex(subject, call("regexp_escape", text, target), true)
		return b.callBuiltIn("regexp_replace", subject, pattern, replacement, constant("g", text))
	}
	switch {
	case name == "strpos" && len(args) == 2:
		return b.callBuiltIn(name, b.changeCase(collate.Lower, rules, subject), b.changeCase(collate.Lower, rules, target)), true
	case len(args) != 3:
	case name == "replace" && isCitextOperation(args[0], args[2]):
		return replace(b.coerce(args[2], text)), true
	case name == "split_part":
		pieces := b.callBuiltIn("string_to_array", replace(target), target)
		return fillTemplate("list_extract($1, greatest($2, 0))", text, pieces, b.coerce(args[2], int4)), true
	case name == "translate":
		translated := b.callBuiltIn(name, subject, b.changeCase(collate.Lower, rules, target), args[2])
		return b.callBuiltIn(name, translated, b.changeCase(collate.Upper, rules, target), args[2]), true
	}
	return expr{}, false
}

// annotateRegex returns pattern with the markers that make it match subject as their collation does.
func (b *binder) annotateRegex(subject, pattern expr, ignoresCase bool) expr {
	merged, markers := mergeCollations(subject, pattern), ""
	checkDeterministicICU(merged, "regular expressions")
	if collate.FindCaseRules(b.resolveRules(merged)) == collate.ASCIICase {
		markers = pg.ASCIIRegexMarker
	}
	if ignoresCase {
		markers += pg.IgnoreCaseRegexMarker
	}
	if pattern = b.coerce(pattern, text); markers == "" || pattern.null {
		return pattern
	} else if pattern.constant {
		return constant(markers+pattern.text, text)
	}
	return fillTemplate("($1 || $2)", text, constant(markers, text), pattern)
}

// matchPattern translates LIKE, ILIKE and the regular expression operators under the operands'
// collation.
func (b *binder) matchPattern(op string, subject, pattern expr) expr {
	for _, e := range []expr{subject, pattern} {
		if e.typ.Array || !isCollatable(e.typ) {
			failNoOperator(op, subject, pattern)
		}
	}
	if subject.typ.IsCitext() && (op == "~~" || op == "~") {
		op += "*"
	}
	merged := mergeCollations(subject, pattern)
	if op != "~~" && op != "~~*" {
		return b.matchPatternBytes(op, subject, b.annotateRegex(subject, pattern, false))
	}
	subject, pattern = b.defaultToText(subject), b.coerce(pattern, text)
	if op == "~~*" && (merged.isNondeterministic() || collate.FindCaseRules(b.resolveRules(merged)) != collate.UnicodeCase) {
		rules := b.resolveRules(merged)
		op, subject, pattern = "~~", b.changeCase(collate.Lower, rules, subject), b.changeCase(collate.Lower, rules, pattern)
	}
	if merged.isNondeterministic() {
		return expr{sql: mustCollate(collate.LikeSQL(*merged.rules, subject.sql, pattern.sql)), typ: boolean}
	}
	return b.matchPatternBytes(op, subject, pattern)
}
