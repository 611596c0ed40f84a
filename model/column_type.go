package model

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/suggest"
)

// A ColumnType is a value of `columns:`.
type ColumnType struct {
	Kind             string // a parts.Kind
	Precision, Scale int    // of a decimal, which may have no precision

	// Truncates is set if a timestamp's digits beyond microseconds are discarded, not rejected.
	Truncates bool
	// Unit is non-zero if a number is a timestamp: that many units after Origin.
	Unit time.Duration
	// Origin is in seconds since 1970.
	Origin int64
}

// julianOrigin is noon on 24 November 4714 BC, in seconds since 1970.
const julianOrigin = -210_866_760_000

var (
	decimalType = regexp.MustCompile(`^(?:decimal|numeric) ?\( ?(\d\d?) ?(?:, ?(\d\d?) ?)?\)$`)
	typeAliases = map[string]string{
		"varchar": "text", "string": "text", "bool": "boolean", "int": "integer", "numeric": "decimal",
		"double": "double precision", "float": "double precision",
	}
	columnTypes = map[string]ColumnType{
		"text": {Kind: "text"}, "boolean": {Kind: "boolean"}, "uuid": {Kind: "uuid"},
		"integer": {Kind: "integer"}, "bigint": {Kind: "bigint"}, "decimal": {Kind: "decimal"}, "double precision": {Kind: "double precision"},
		"date": {Kind: "date"}, "timestamp": {Kind: "timestamp"}, "timestamptz": {Kind: "timestamptz"},
		"timestamp(6)":       {Kind: "timestamp", Truncates: true},
		"timestamptz(6)":     {Kind: "timestamptz", Truncates: true},
		"epoch_seconds":      {Kind: "timestamp", Truncates: true, Unit: time.Second},
		"epoch_milliseconds": {Kind: "timestamp", Truncates: true, Unit: time.Millisecond},
		"epoch_microseconds": {Kind: "timestamp", Truncates: true, Unit: time.Microsecond},
		"epoch_nanoseconds":  {Kind: "timestamp", Truncates: true, Unit: time.Nanosecond},
		"julian_day":         {Kind: "timestamp", Truncates: true, Unit: 24 * time.Hour, Origin: julianOrigin},
	}
)

// ParseColumnType parses a value of `columns:`.
func ParseColumnType(text string) (ColumnType, error) {
	word := strings.Join(strings.Fields(strings.ToLower(text)), " ")
	if match := decimalType.FindStringSubmatch(word); match != nil {
		precision, _ := strconv.Atoi(match[1]) // the submatches are digits, or empty for 0
		scale, _ := strconv.Atoi(match[2])
		if precision < 1 || precision > 38 || scale > precision {
			return ColumnType{}, fmt.Errorf("%s must have 1 to 38 digits, and no more than those after the point", word)
		}
		return ColumnType{Kind: "decimal", Precision: precision, Scale: scale}, nil
	}
	if name, ok := typeAliases[word]; ok {
		word = name
	}
	if t, ok := columnTypes[word]; ok {
		return t, nil
	}
	choices := slices.Sorted(maps.Keys(columnTypes))
	hint := suggest.DidYouMean(word, choices)
	if strings.Contains(word, "(") && !strings.Contains(word, ")") {
		hint = `; inside { }, write it in quotes: "decimal(12,2)"`
	} else if hint == "" {
		hint = "; the types are " + strings.Join(choices, ", ")
	}
	return ColumnType{}, fmt.Errorf("no type %q%s", text, hint)
}
