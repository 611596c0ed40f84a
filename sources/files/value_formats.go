package files

import (
	"fmt"
	"strings"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
)

// A valueFormat is a bit set of textual formats and lexical properties of a value. The formats of a
// column are the intersection of those of its values.
type valueFormat uint32

// The formats, in order of precedence. Text has none.
const (
	boolean valueFormat = 1 << iota
	decimalPoint
	decimalComma
	floating
	// scientific is a decimal in which some values have an exponent.
	scientific
	declaredDate
	isoDate
	isoZoned
	dayFirst
	monthFirst
	namedMonth
	shortYear
	uuidFormat
	nested
	// blank is the format of a column in which no value has been seen.
	blank

	noTimeOfDay
	noPoint
	noComma
	fitsBigint

	allFormats = 1<<iota - 1
)

const (
	lexicalProperties = noTimeOfDay | noPoint | noComma | fitsBigint
	numbers           = decimalPoint | decimalComma | floating | scientific
	dates             = declaredDate | isoDate | isoZoned | dayFirst | monthFirst | namedMonth | shortYear
	stringFormats     = dates | lexicalProperties
	// integerFormats are the formats that plain digits match.
	integerFormats = numbers | lexicalProperties

	thousandsSeparators = ` '’\x{a0}\x{202f}` // thousands separators
	isoDay              = `\d{4}-\d\d-\d\d`
	isoTime             = `[T ]\d\d:\d\d(:\d\d(\.\d{1,6}0*)?)?`
	anyTime             = `( \d\d?:\d\d(:\d\d(\.\d{1,6})?)?( [AaPp][Mm])?)?`
)

// A grammar generates SQL that recognises and converts trimmed values.
type grammar struct {
	dateFormat string
	// lenient is set for a column with a declared type: 007 is then a number, and yes is true.
	lenient bool
}

func fullMatch(v, pattern string) string {
	return "regexp_full_match(" + v + ", " + sqltext.String(pattern) + ")"
}

func (g grammar) numberPattern(mark, group string) string {
	sign, whole := `[-−]?`, `0|[1-9]\d*` // a leading zero or plus indicates an identifier or a telephone number
	if g.lenient {
		sign, whole = `[-−+]?`, `\d+`
	}
	grouped := `[1-9]\d{0,2}((` + group + `\d{3})+|([` + thousandsSeparators + `]\d{3})+)`
	unsigned := fmt.Sprintf(`((%s|%s)(%s\d+)?|%[3]s\d+)`, whole, grouped, mark)
	if g.lenient { // in an undeclared column, parentheses may not mean a negative number
		return fmt.Sprintf(`%s%s|%[2]s-|\(%[2]s\)`, sign, unsigned)
	}
	return fmt.Sprintf(`%s%s|(%s|%s)%s\d+-`, sign, unsigned, whole, grouped, mark)
}

// matchSQL returns the condition that v has the format f.
func (g grammar) matchSQL(f valueFormat, v string) string {
	parses := func(pattern string) string {
		return fmt.Sprintf("case when %s then %s is not null else false end", fullMatch(v, pattern), g.timestampSQL(f, v))
	}
	switch f {
	case boolean:
		if g.lenient {
			return fullMatch(v, `(?i)true|false|t|f|yes|no|y|n|1|0`)
		}
		return fullMatch(v, `(?i)true|false`)
	case decimalPoint:
		return fullMatch(v, g.numberPattern(`\.`, `,`))
	case decimalComma:
		return fullMatch(v, g.numberPattern(`,`, `\.`))
	case floating:
		const nonFinite = `|NaN|[-+]?(Infinity|inf)`
		if g.lenient {
			return fullMatch(v, `[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?[0-2]?\d\d?)?`+nonFinite)
		}
		return fullMatch(v, doublePattern+nonFinite)
	case scientific:
		// An exponent that appends zeros indicates lost digits, as when a spreadsheet saves 7.65E+17.
		_, scale := scientificDigitCountSQL(v)
		return fmt.Sprintf("case when %s then true when %s then %s >= 0 else false end",
			fullMatch(v, `-?(0|[1-9]\d*)(\.\d+)?`), fullMatch(v, `-?\d(\.\d+)?[eE][-+]?\d?\d`), scale)
	case declaredDate:
		if g.dateFormat == "" {
			return "false"
		}
		if strings.Contains(g.dateFormat, "%Y") { // %Y would parse 24 as the year 24
			return parses(`.*\d{4}.*`)
		}
		return parses(`.*`)
	case isoDate:
		return parses(`(` + isoDay + `|\d{4}/\d\d?/\d\d?)(` + isoTime + `)?`)
	case isoZoned:
		return parses(isoDay + isoTime + `(Z| UTC|[-+]\d\d(:?\d\d)?)`)
	case dayFirst:
		return parses(`\d\d?[-./]\d\d?[-./]\d{4}` + anyTime)
	case monthFirst:
		return parses(`\d\d?[-/]\d\d?[-/]\d{4}` + anyTime)
	case namedMonth:
		return parses(`(\d\d?[- ][A-Za-z]{3,9}[- ]|[A-Za-z]{3,9} \d\d?, )\d{4}` + anyTime)
	case shortYear:
		return fullMatch(v, `([0-3]?\d/[0-3]?\d/|[0-3]\d\.[01]\d\.|[0-3]?\d-[A-Z][a-z]{2}-)\d\d`+anyTime)
	case uuidFormat:
		return fmt.Sprintf("%t and try_cast(%s as uuid) is not null", g.lenient, v)
	case nested:
		return "true" // only JSON objects and arrays allow this format
	case noTimeOfDay, noPoint, noComma:
		return fmt.Sprintf("not contains(%s, '%s')", v, map[valueFormat]string{noTimeOfDay: ":", noPoint: ".", noComma: ","}[f])
	case fitsBigint:
		return "strlen(" + v + ") <= 18"
	default:
		return "false"
	}
}

var dayFormats = map[valueFormat][]string{
	dayFirst:   {"%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y"},
	monthFirst: {"%m/%d/%Y", "%m-%d-%Y"},
	namedMonth: {"%d %b %Y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y"},
}

// timestampSQL returns an expression that parses v as a timestamp, or is NULL for an invalid date.
func (g grammar) timestampSQL(f valueFormat, v string) string {
	var formats []string
	switch f {
	case isoDate:
		return "try_cast(" + v + " as timestamp)"
	case isoZoned:
		return "try_cast(" + v + " as timestamptz)"
	case declaredDate:
		formats = g.withTimes(g.dateFormat)
	}
	for _, day := range dayFormats[f] {
		formats = append(formats, g.withTimes(day)...)
	}
	return "try_strptime(" + v + ", [" + sqltext.Strings(formats) + "])"
}

func (grammar) withTimes(day string) []string {
	if strings.Contains(day, "%H") || strings.Contains(day, "%I") {
		return []string{day}
	}
	return []string{day, day + " %H:%M:%S", day + " %H:%M", day + " %H:%M:%S.%f", day + " %I:%M:%S %p", day + " %I:%M %p"}
}

// convertSQL returns an expression that converts v from the format f to t, or is NULL if t cannot
// hold it exactly.
func (g grammar) convertSQL(f valueFormat, v string, t parts.Type) string {
	switch {
	case f == decimalPoint || f == decimalComma:
		mark := map[valueFormat]string{decimalPoint: ".", decimalComma: ","}[f]
		plain := fmt.Sprintf(`translate(regexp_replace(%s, '[^-−()0-9%s]', '', 'g'), '−,', '-.')`, v, mark)
		// The second cast is for a negative number that is written 1.50- or (1.50).
		value := fmt.Sprintf(`coalesce(try_cast(%s as %s), try_cast('-' || nullif(regexp_extract(%[1]s, '^\(?([0-9.]+)[-)]$', 1), '') as %[2]s))`, plain, t.SQL())
		if t.Kind == parts.Float64 {
			return value
		}
		return fmt.Sprintf(`case when not regexp_matches(%s, '\.\d{%d,}[1-9]') then %s end`, plain, t.Scale, value)
	case f == scientific:
		return fmt.Sprintf("case when %s then try_cast(%s as %s) end", fitsScaleSQL(v, t.Scale), v, t.SQL())
	case f&dates != 0 && t.Kind == parts.Date:
		return fmt.Sprintf("case when %s = date_trunc('day', %[1]s) then cast(%[1]s as date) end", g.timestampSQL(f, v))
	case f&dates != 0:
		return "cast(" + g.timestampSQL(f, v) + " as " + t.SQL() + ")"
	default:
		return "try_cast(" + v + " as " + t.SQL() + ")"
	}
}

// digitCountSQL returns expressions for the number of digits of v before and after separator,
// including thousands separators.
func digitCountSQL(v, separator string) (integerDigits, scale string) {
	at := fmt.Sprintf("instr(%s || '%s', '%[2]s')", v, separator)
	return fmt.Sprintf("%s - 1 - starts_with(%s, '-')::int", at, v), fmt.Sprintf("greatest(length(rtrim(%s, ')-')) - %s, 0)", v, at)
}
