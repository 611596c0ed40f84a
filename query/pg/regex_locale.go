package pg

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// These comments in a regular expression pass its collation and its type to CompileRegex.
const (
	// ASCIIRegexMarker limits character classes and letter case to ASCII, as the C locale does.
	ASCIIRegexMarker = "(?#ascii)"
	// IgnoreCaseRegexMarker makes the flag i the default, as citext does.
	IgnoreCaseRegexMarker = "(?#citext)"
)

// cutRegexMarkers removes the markers from pattern, and applies IgnoreCaseRegexMarker to flags.
func cutRegexMarkers(pattern, flags string) (_, _ string, isASCII bool) {
	before, after, isASCII := strings.Cut(pattern, ASCIIRegexMarker)
	before, after, ignoresCase := strings.Cut(before+after, IgnoreCaseRegexMarker)
	if ignoresCase {
		flags = "i" + flags
	}
	return before + after, flags, isASCII
}

var asciiClasses = strings.NewReplacer(`\\`, `\\`, `\pL`, `[:alpha:]`, `\pN`, `[:digit:]`, `\p{Lu}`, `[:upper:]`, `\p{Ll}`, `[:lower:]`)

// restrictRegexToASCII rewrites expression, in RE2's syntax, so that its classes contain only ASCII
// and it ignores only the case of ASCII letters. An invalid expression is returned for the compiler
// to reject.
func restrictRegexToASCII(expression string) string {
	expression = asciiClasses.Replace(expression)
	caseSensitive, ignoresCase := strings.CutPrefix(expression, "(?i")
	if !ignoresCase || utf8.RuneCountInString(expression) == len(expression) {
		return expression
	}
	tree, err := syntax.Parse("(?"+caseSensitive, syntax.Perl)
	if err != nil {
		return expression
	}
	foldASCII(tree)
	return tree.String()
}

func foldASCII(node *syntax.Regexp) {
	for _, child := range node.Sub {
		foldASCII(child)
	}
	switch node.Op {
	case syntax.OpLiteral:
		for _, c := range node.Rune {
			character := &syntax.Regexp{Op: syntax.OpLiteral, Rune: []rune{c}}
			if c < utf8.RuneSelf {
				character.Flags = syntax.FoldCase
			}
			node.Sub = append(node.Sub, character)
		}
		node.Op, node.Rune = syntax.OpConcat, nil
	case syntax.OpCharClass:
		node.Rune = foldASCIIRanges(node.Rune)
	}
}

// foldASCIIRanges adds the other case of each ASCII letter to a class. In a negated class, which the
// parser has inverted, it removes a letter whose other case is missing.
func foldASCIIRanges(ranges []rune) (folded []rune) {
	contains := func(c rune) bool {
		i, found := slices.BinarySearch(ranges, c)
		return found || i%2 == 1
	}
	addRange := func(low, high rune) {
		if last := len(folded) - 1; last > 0 && folded[last]+1 == low {
			folded[last] = high
		} else {
			folded = append(folded, low, high)
		}
	}
	isNegated := contains(unicode.MaxRune)
	for c := range rune(utf8.RuneSelf) {
		lower, upper := contains(unicode.ToLower(c)), contains(unicode.ToUpper(c))
		if lower && upper || !isNegated && lower != upper {
			addRange(c, c)
		}
	}
	for bounds := range slices.Chunk(ranges, 2) {
		if bounds[1] >= utf8.RuneSelf {
			addRange(max(bounds[0], utf8.RuneSelf), bounds[1])
		}
	}
	return folded
}
