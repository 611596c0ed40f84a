package files

import (
	"regexp"
	"slices"
	"strings"
)

var (
	nullPattern        = regexp.MustCompile(`(?i)^(n/?a|null|none|nan|[-+]?inf(inity)?|\\N|#.*)?$`)
	placeholderPattern = regexp.MustCompile(`^(-|\[.*\]|\(.*\))?$`) // the field of a units row above a text column
)

// startsWithUnits reports whether the first of rows has only words in the numeric and date columns,
// and only placeholders in the others. Read as a data row, it would make all of them text.
func startsWithUnits(rows []record, nulls []string) bool {
	const minRows = 3 // the units row, and two to compare with
	if len(rows) < minRows {
		return false
	}
	units, emptyFields := 0, 0
	for i, field := range rows[0].fields {
		field = strings.TrimSpace(field)
		switch {
		case valuePattern.MatchString(field):
			return false
		case field == "":
			emptyFields++
		case nullPattern.MatchString(field) || slices.Contains(nulls, field):
		case containsOnlyValues(rows[1:], i):
			units++
		case !placeholderPattern.MatchString(field):
			return false
		}
	}
	return units > 1 || units == 1 && emptyFields > 0
}

func containsOnlyValues(rows []record, column int) (seen bool) {
	for _, r := range rows {
		if column >= len(r.fields) || strings.TrimSpace(r.fields[column]) == "" {
			continue
		}
		if seen = valuePattern.MatchString(strings.TrimSpace(r.fields[column])); !seen {
			return false
		}
	}
	return seen
}
