package translate

import (
	"regexp"

	"github.com/larder-cache/larder/query/pg"
)

// nonCompositeTypes matches the other types whose text can start with a parenthesis. The PostgreSQL
// source prefixes the name of a user-defined range type.
var nonCompositeTypes = regexp.MustCompile(`^(range .*|(int4|int8|num|ts|tstz|date)range|point|box|path|polygon|tid|xml|tsquery|cube)$`)

// mayBeComposite reports whether a value of type t is a composite if its text starts with a
// parenthesis.
func mayBeComposite(t pg.Type) bool {
	return t.Is(pg.Record) || (t.Is(pg.Other) && !nonCompositeTypes.MatchString(t.Native))
}

// testCompositeForNull translates IS [NOT] NULL of a row that is held as text, in which a NULL field
// is empty. The test is true only if it is true of every field.
func testCompositeForNull(e expr, isNotNull bool) expr {
	if isNotNull {
		const hasNullField = `starts_with($1, '(') and regexp_matches(regexp_replace($1, '"[^"]*"', 'x', 'g'), '[(,][,)]')`
		return fillTemplate("coalesce(not ("+hasNullField+"), false)", boolean, e)
	}
	return fillTemplate(`coalesce(regexp_full_match($1, '\(,*\)'), true)`, boolean, e)
}
