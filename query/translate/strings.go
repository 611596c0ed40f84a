package translate

import (
	"strings"

	"github.com/larder-cache/larder/query/pg"
)

func stringFunctions(f Functions) {
	tooLong := func(length, value string) string {
		return raiseIf(length+" > 1048576", pg.TooLarge, "a repeated or padded text can have at most 1 MiB", value)
	}
	for _, definition := range [][2]string{
		{"length char_length character_length(text) int4", "cast(length($1) as integer)"},
		{"length octet_length(bytea) int4", "cast(octet_length($1) as integer)"},
		{"octet_length(text) int4", "cast(strlen($1) as integer)"},
		{"octet_length(bpchar) int4", "cast(strlen($1) as integer)"},
		{"bit_length(text) int4", "cast(8 * strlen($1) as integer)"},
		{"lower(text) text", "lower($1)"},
		{"upper(text) text", "replace(upper($1), 'ẞ', 'ß')"},
		{"initcap(text) text", "larder_initcap($1)"},
		{"btrim(text, text= ) text", "trim($1, $2)"},
		{"ltrim(text, text= ) text", "ltrim($1, $2)"},
		{"rtrim(text, text= ) text", "rtrim($1, $2)"},
		{"lpad(text, int4, text= ) text", tooLong("$2", "case when $3 = '' then left($1, greatest($2, 0 * $2)) else lpad($1, $2, $3) end")},
		{"rpad(text, int4, text= ) text", tooLong("$2", "case when $3 = '' then left($1, greatest($2, 0 * $2)) else rpad($1, $2, $3) end")},
		{"repeat(text, int4) text", tooLong("strlen($1) * $2", "repeat($1, $2)")},
		{"left(text, int4) text", "left($1, $2)"},
		{"right(text, int4) text", "right($1, $2)"},
		{"strpos position(text, text) int4", "cast(strpos($1, $2) as integer)"},
		{"translate(text, text, text) text", "translate($1, $2, $3)"},
		{"reverse(text) text", "larder_reverse($1)"},
		{"starts_with ^@(text, text) bool", "starts_with($1, $2)"},
		{"ascii(text) int4", "ascii($1)"},
		{"chr(int4) text", raiseIf("$1 = 0 or $1 > 1114111 or $1 between 55296 and 57343", pg.TooLarge, "chr takes a Unicode character other than NUL", "chr($1)")},
		{"md5(text) text", "md5($1)"},
		{"md5(bytea) text", "md5($1)"},
		{"sha256(bytea) bytea", "unhex(sha256($1))"},
		{"to_hex(int4) text", "lower(to_hex(cast($1 as bigint) & 4294967295))"},
		{"to_hex(int8) text", "lower(to_hex($1))"},
		{"encode(bytea, text) text", "larder_encode(hex($1), $2)"},
		{"decode(text, text) bytea", "unhex(larder_decode($1, $2))"},
		{"quote_ident(text) text", "larder_quote_ident($1)"},
		{"substring substr(text, int4) text", "substring($1, case when $2 < 1 then 1 else $2 end)"},
		{"split_part(text, text, int4) text", raiseIf("$3 = 0", pg.InvalidParameter, "field position must not be zero",
			"case when $1 is null or $2 is null or $3 is null then null when $2 <> '' then split_part($1, $2, $3) when abs($3) = 1 then $1 else '' end")},
	} {
		f.Add(definition[0], definition[1])
	}
	f.addBuilder("replace(text, text, text)", replaceText)
	f.addBuilder("substring substr(text, int4, int4)", func(_ *binder, args []expr) expr {
		if args[1].constant && args[2].constant && args[1].text > "0" && args[2].text > "0" {
			return call("substring", text, args...)
		}
		const piece = "case when $2 < 1 then left($1, greatest(cast($2 as bigint) + $3 - 1, 0 * $3)) else substring($1, $2, $3) end"
		return fillStrictTemplate(raiseIf("$3 < 0", pg.SubstringError, "negative substring length not allowed", piece), text, args...)
	})
	f.addRepeatingBuilder("overlay(text, text, int4, int4)", overlay)
	f.addRepeatingBuilder("overlay(text, text, int4)", func(b *binder, args []expr) expr { return overlay(b, append(args, b.callBuiltIn("length", args[1]))) })
	f.addBuilder("concat(any...)", func(b *binder, args []expr) expr { return call("concat", text, mapSlice(args, b.formatOutput)...) })
	f.addBuilder("concat_ws(text, any...)", func(b *binder, args []expr) expr { return call("concat_ws", text, mapSlice(args, b.formatOutput)...) })
	formatted := func(b *binder, args []expr) expr {
		return call("larder_format", text, args[0], list(text, mapSlice(args[1:], b.formatOutput)))
	}
	f.addBuilder("format(text)", formatted)
	f.addBuilder("format(text, any...)", formatted)
	f.addBuilder("quote_literal(any)", func(b *binder, args []expr) expr { return call("larder_quote_literal", text, b.cast(args[0], text)) })
	f.addBuilder("quote_nullable(any)", func(b *binder, args []expr) expr {
		return fillTemplate("coalesce($1, 'NULL')", text, b.callBuiltIn("quote_literal", args...))
	})
	f.addBuilder("convert_from(bytea, text)", utf8Conversion(raiseIf("contains(decode($1), chr(0))", pg.InvalidCharacter, "a text cannot contain a NUL byte", "decode($1)"), text))
	toBytes := raiseIf("strlen($1) > 67108864", pg.TooLarge, "convert_to takes at most 64 MiB", "encode($1)")
	f.addBuilder("convert_to(text, text)", utf8Conversion(toBytes, pg.Type{Kind: pg.Bytea}))
}

func replaceText(_ *binder, args []expr) expr {
	if args[2].constant && len(args[2].text) <= max(1, len(args[1].text)) {
		return call("replace", text, args...)
	}
	// The first term is a cheap upper bound of the second, which is the exact growth.
	const growsTooMuch = "strlen($1) * strlen($3) > 1048576 and " +
		"(strlen($1) - strlen(replace($1, $2, ''))) // greatest(strlen($2), 1) * (strlen($3) - strlen($2)) > 1048576"
	return fillTemplate(raiseIf(growsTooMuch, pg.TooLarge, "replace can add at most 1 MiB to a text", "replace($1, $2, $3)"), text, args...)
}

func overlay(b *binder, args []expr) expr {
	before := b.callBuiltIn("substring", args[0], integer(1), b.arithmetic("-", args[2], integer(1)))
	return fillTemplate("($1 || $2 || $3)", text, before, args[1], b.callBuiltIn("substring", args[0], b.arithmetic("+", args[2], args[3])))
}

func utf8Conversion(template string, result pg.Type) builder {
	return func(_ *binder, args []expr) expr {
		if !strings.EqualFold(strings.ReplaceAll(args[1].text, "-", ""), "utf8") {
			failUnsupported("an encoding other than UTF8")
		}
		return fillTemplate(template, result, args[0])
	}
}

// foldConstants evaluates a function of two strings at translation time if both are constants, and
// otherwise per row.
func foldConstants(function string, apply func(a, b string) (string, error)) builder {
	return func(_ *binder, args []expr) expr {
		if args[0].constant && args[1].constant && !args[0].null && !args[1].null {
			return constant(must(apply(args[0].text, args[1].text)), text)
		}
		return call(function, text, args...)
	}
}

func patternFunctions(f Functions) {
	f.addBuilder("like_escape(text, text)", foldConstants("larder_like_escape", pg.LikeEscape))
	f.addBuilder(`similar_to_escape(text, text=\)`, foldConstants("larder_similar", pg.SimilarToRegex))
	f.addBuilder("regexp_like(text, text, text=)", func(_ *binder, args []expr) expr { return matchRegex(args[0], args[1], args[2]) })
	f.Add("substring(text, text) text", "larder_regexp_match($1, $2, '')[1]")
	f.Add("regexp_match(text, text, text=) text[]", "larder_regexp_match($1, $2, $3)")
	f.Add("regexp_replace(text, text, text, text=) text", "larder_regexp_replace($1, $2, $3, $4)")
	f.Add("regexp_split_to_array(text, text, text=) text[]", "larder_regexp_split($1, $2, $3)")
	f.Add("regexp_count(text, text) int4", "cast(len(larder_regexp_matches($1, $2, 'g')) as integer)")
	f.Add("regexp_substr(text, text) text", "larder_regexp_match($1, '(' || $2 || ')', '')[1]")
}

func arrayFunctions(f Functions) {
	f.Add("cardinality(anyarray) int4", "cast(len($1) as integer)")
	f.Add("array_length array_upper(anyarray, int4) int4", "(case when $2 = 1 then cast(nullif(len($1), 0) as integer) end)")
	f.Add("array_lower(anyarray, int4) int4", "(case when $2 = 1 and len($1) > 0 then 1 end)")
	f.Add("array_ndims(anyarray) int4", "(case when len($1) > 0 then 1 end)")
	const split = "(case when $1 = '' then cast([] as varchar[]) when $2 = '' and $1 is not null then [$1] else string_split($1, coalesce($2, '')) end)"
	f.Add("string_to_array(text, text) text[]", split)
	f.Add("string_to_array(text, text, text) text[]", "list_transform("+split+", lambda piece: nullif(piece, $3))")
	joinedBy := func(b *binder, args []expr) expr {
		element := b.formatOutput(lambdaValue(args[0].typ.Element()))
		if len(args) > 2 {
			element = call("coalesce", text, element, args[2])
		}
		return call("larder_join", text, mapList(args[0], element), args[1])
	}
	f.addBuilder("array_to_string(anyarray, text)", joinedBy)
	f.addBuilder("array_to_string(anyarray, text, text)", func(b *binder, args []expr) expr {
		return bindOperands(args, func(args []expr) expr { return joinedBy(b, args) })
	})
	f.addBuilder("array_cat(any, any)", func(b *binder, args []expr) expr { return b.concatenateArrays(args[0], args[1]) })
	// withElements coerces an array and the arguments that follow it to one element type.
	withElements := func(template string, result func(array pg.Type) pg.Type) builder {
		return func(b *binder, args []expr) expr {
			element := commonType("an array function", append([]expr{lambdaValue(args[0].typ.Element())}, args[1:]...))
			converted := mapSlice(args[1:], func(e expr) expr { return b.coerce(e, element) })
			return fillTemplate(template, result(element.List()), append([]expr{b.coerce(args[0], element.List())}, converted...)...)
		}
	}
	same := func(array pg.Type) pg.Type { return array }
	f.addBuilder("array_append(anyarray, any)", withElements("list_concat($1, [$2])", same))
	f.addBuilder("array_prepend(any, anyarray)", func(b *binder, args []expr) expr {
		return withElements("list_concat([$2], $1)", same)(b, []expr{args[1], args[0]})
	})
	f.addBuilder("array_remove(anyarray, any)", withElements("list_filter($1, lambda item: item is distinct from $2)", same))
	f.addBuilder("array_replace(anyarray, any, any)",
		withElements(raiseIf("len($1) * (strlen(cast($3 as varchar)) - 64) > 67108864", pg.TooLarge, "array_replace can add at most 64 MiB to an array",
			"list_transform($1, lambda item: case when item is distinct from $2 then item else $3 end)"), same))
	f.addBuilder("array_position(anyarray, any)", withElements("cast(list_position($1, $2) as integer)", func(pg.Type) pg.Type { return int4 }))
}
