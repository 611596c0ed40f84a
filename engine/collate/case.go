package collate

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/cases"
	"golang.org/x/text/language"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A CaseFunction is an SQL function that changes letter case.
type CaseFunction string

// The functions, by their names in SQL.
const (
	Lower   CaseFunction = "lower"
	Upper   CaseFunction = "upper"
	InitCap CaseFunction = "initcap"
)

// CaseRules name the mapping between upper and lower case. Those of ICU, which can change the
// number of characters, are named by their language.
type CaseRules string

// The rules that map each character to one character.
const (
	UnicodeCase CaseRules = "unicode"
	ASCIICase   CaseRules = "ascii"
	turkishCase CaseRules = "turkish"
)

const fullCaseBuiltInLocale = "PG_UNICODE_FAST"

// FindCaseRules returns the rules of c.
func FindCaseRules(c parts.Collation) CaseRules {
	locale := cmp.Or(c.CType, c.Locale)
	languageCode := strings.ToLower(locale[:strings.IndexAny(locale+"-", "-_@.")])
	isTurkic := languageCode == "tr" || languageCode == "az"
	switch {
	case c.Provider == parts.ProviderICU && (isTurkic || languageCode == "lt" || languageCode == "el" || languageCode == "nl"):
		return CaseRules(languageCode)
	case c.Provider == parts.ProviderICU, locale == fullCaseBuiltInLocale:
		return "und"
	case locale == "C" || locale == "POSIX":
		return ASCIICase
	case c.Provider == parts.ProviderLibc && isTurkic:
		return turkishCase
	}
	return UnicodeCase
}

// ChangeCaseSQL returns a call of function on text, an SQL expression.
func ChangeCaseSQL(function CaseFunction, rules CaseRules, text string) string {
	return fmt.Sprintf("larder_%s_case(%s, '%s')", function, text, rules)
}

// LikeSQL returns the condition that text matches pattern under the nondeterministic collation c.
func LikeSQL(c parts.Collation, text, pattern string) (string, error) {
	keySQL := func(sql string) string { return ChangeCaseSQL(Lower, ASCIICase, sql) }
	switch {
	case c.Provider == parts.ProviderMySQL && strings.HasSuffix(c.Locale, "_bin"), c.Provider == parts.ProviderSQLite && c.Locale == "rtrim":
		return "(" + text + " like " + pattern + ` escape '\')`, nil
	case c.Provider == parts.ProviderSQLite && c.Locale == "nocase":
		return "(" + keySQL(text) + " like " + keySQL(pattern) + ` escape '\')`, nil
	case c.Provider == parts.ProviderICU:
		return "", errors.New(`nondeterministic collations are not supported for LIKE; add COLLATE "default"`)
	}
	if _, err := SortKeySQL(c, text); err != nil {
		return "", err
	}
	table, err := findMySQLTable(c.Locale)
	return "larder_mysql_like(" + text + ", " + sqltext.String(table) + ", " + pattern + ")", err
}

// newCaseMapper returns a function that appends its text in another case. It is not safe for
// concurrent use.
func newCaseMapper(function CaseFunction, rules CaseRules) func(buffer []byte, text string) []byte {
	var lower, upper func(rune) rune
	var caser cases.Caser
	switch rules {
	case ASCIICase:
		return func(buffer []byte, text string) []byte { return appendASCIICase(buffer, text, function) }
	case UnicodeCase:
		lower, upper = unicode.ToLower, unicode.ToUpper
	case turkishCase:
		lower, upper = unicode.TurkishCase.ToLower, unicode.TurkishCase.ToUpper
	default:
		newCaser := map[CaseFunction]func(language.Tag, ...cases.Option) cases.Caser{Lower: cases.Lower, Upper: cases.Upper, InitCap: cases.Title}[function]
		caser = newCaser(language.Make(string(rules)))
		return func(buffer []byte, text string) []byte {
			if rules == "und" && function != InitCap && isASCII(text) {
				return appendASCIICase(buffer, text, function)
			} else if function == InitCap {
				return appendTitleCase(buffer, text, caser, cases.Lower(language.Make(string(rules))))
			}
			return append(buffer, caser.String(text)...)
		}
	}
	return func(buffer []byte, text string) []byte {
		inWord := false
		for _, c := range text {
			if function == Upper || function == InitCap && !inWord {
				buffer = utf8.AppendRune(buffer, upper(c))
			} else {
				buffer = utf8.AppendRune(buffer, lower(c))
			}
			inWord = unicode.IsLetter(c) || unicode.IsDigit(c)
		}
		return buffer
	}
}

// appendTitleCase capitalizes the first letter, digit or symbol of each word, as ICU does, so 1st
// stays 1st. An underscore does not end a word, nor does an apostrophe or a period between letters.
func appendTitleCase(buffer []byte, text string, title, lower cases.Caser) []byte {
	characters := []rune(text)
	continuesWord := func(i int) bool {
		c := characters[i]
		if i > 0 && i+1 < len(characters) {
			before, after := characters[i-1], characters[i+1]
			if strings.ContainsRune("'’.·", c) && unicode.IsLetter(before) && unicode.IsLetter(after) ||
				strings.ContainsRune("'’.,;", c) && unicode.IsDigit(before) && unicode.IsDigit(after) {
				return true
			}
		}
		return unicode.In(c, unicode.Lu, unicode.Ll, unicode.Lt, unicode.M, unicode.Nd, unicode.Pc, unicode.Cf)
	}
	for start := 0; start < len(characters); {
		end := start + 1
		for continuesWord(start) && end < len(characters) && continuesWord(end) {
			end++
		}
		word, caser := string(characters[start:end]), title
		if first, _ := utf8.DecodeRuneInString(strings.TrimLeft(word, "_")); unicode.IsDigit(first) {
			caser = lower
		}
		buffer, start = append(buffer, caser.String(word)...), end
	}
	return buffer
}

func isASCII(text string) bool {
	for i := range len(text) {
		if text[i] >= utf8.RuneSelf {
			return false
		}
	}
	return true
}

func appendASCIICase(buffer []byte, text string, function CaseFunction) []byte {
	const caseBit = 'a' - 'A'
	buffer = append(buffer, text...)
	mapped, toUpper, isInitCap := buffer[len(buffer)-len(text):], function != Lower, function == InitCap
	for i, c := range mapped {
		isLetter := (c|caseBit)-'a' <= 'z'-'a'
		if isLetter && toUpper {
			mapped[i] = c &^ caseBit
		} else if isLetter {
			mapped[i] = c | caseBit
		}
		if isInitCap {
			toUpper = !isLetter && c-'0' > 9
		}
	}
	return buffer
}
