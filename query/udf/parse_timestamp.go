package udf

import (
	"cmp"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/larder-cache/larder/query/pg"
)

// inputWidths maps each numeric pattern of to_timestamp to its number of digits.
var inputWidths = map[string]int{"YYYY": 4, "YY": 2, "MM": 2, "DD": 2, "DDD": 3, "HH24": 2, "HH12": 2, "HH": 2, "MI": 2, "SS": 2, "MS": 3, "US": 6}

// inputWords maps each other pattern to the words that it accepts.
var inputWords = map[string]string{
	"MONTH": "january february march april may june july august september october november december",
	"MON":   "jan feb mar apr may jun jul aug sep oct nov dec",
	"DAY":   "sunday monday tuesday wednesday thursday friday saturday", "DY": "sun mon tue wed thu fri sat",
	"AM": "am pm", "PM": "am pm", "AD": "ad bc", "BC": "ad bc",
}

// fieldOfPattern maps the patterns that set the same field as another to that one.
var fieldOfPattern = map[string]string{
	"YY": "YYYY", "MONTH": "MM", "MON": "MM", "HH12": "HH24", "HH": "HH24", "MS": "US", "PM": "AM", "AD": "BC", "DY": "DAY",
}

// A timestampParser reads a text in a format, with PostgreSQL's rules for spaces and separators.
type timestampParser struct {
	rest string
	// skippedCount is the number of spaces skipped that no element of the format has accounted for.
	skippedCount int
	fields       map[string]int
	is12Hour     bool
}

var (
	signedInteger = regexp.MustCompile(`^[+-]?\d+`)
	separator     = regexp.MustCompile(`^[[:punct:][:space:]]`)
)

func (p *timestampParser) skipSpaces() {
	trimmed := strings.TrimLeftFunc(p.rest, unicode.IsSpace)
	p.skippedCount, p.rest = p.skippedCount+len(p.rest)-len(trimmed), trimmed
}

// skipLiteral consumes the input for one character of a format that is not a pattern.
func (p *timestampParser) skipLiteral(isSeparator bool) {
	switch _, size := utf8.DecodeRuneInString(p.rest); {
	case isSeparator && separator.MatchString(p.rest):
		p.rest = p.rest[1:]
	case isSeparator || p.skippedCount > 0:
		p.skippedCount--
	default:
		p.rest = p.rest[size:]
	}
}

// readField reads the value of pattern. If isFixedWidth is set, another number follows directly.
func (p *timestampParser) readField(pattern string, isFixedWidth bool) (int, error) {
	invalid := pg.Errorf(pg.InvalidDatetime, "invalid value %q for %q", p.rest, pattern)
	if words, ok := inputWords[pattern]; ok {
		for i, word := range strings.Fields(words) {
			if strings.EqualFold(p.rest[:min(len(word), len(p.rest))], word) {
				p.rest = p.rest[len(word):]
				return i + 1, nil
			}
		}
		return 0, invalid
	}
	width, digits := inputWidths[pattern], signedInteger.FindString(p.rest)
	if isFixedWidth {
		if len(digits) < width {
			return 0, invalid
		}
		digits = digits[:width]
	}
	value, err := strconv.ParseInt(digits, 10, 32)
	if err != nil {
		return 0, invalid
	}
	switch p.rest = p.rest[len(digits):]; {
	case pattern == "MS" || pattern == "US":
		for range 6 - min(len(digits), width) {
			value *= 10
		}
	case pattern == "YY" && len(digits) < 4 && value < 1000: // the nearest such year to 2020
		if value >= 70 && value < 100 {
			value += 1900
		} else {
			value += 2000 - 1000*(max(value, 0)/520)
		}
	}
	return int(value), nil
}

func (p *timestampParser) readFormat(format string) error {
	elements := timestampPattern.FindAllStringSubmatch(format, -1)
	p.skipSpaces()
	for i, element := range elements {
		pattern := strings.ToUpper(element[2])
		if pattern == "" {
			for range element[4] + element[5] + element[6] {
				p.skipLiteral(separator.MatchString(element[6]))
			}
			continue
		}
		if p.rest == "" {
			break
		}
		field := cmp.Or(fieldOfPattern[pattern], pattern)
		if _, isRepeated := p.fields[field]; isRepeated || element[3] != "" || (inputWidths[pattern] == 0 && inputWords[pattern] == "") {
			return pg.Errorf(pg.NotSupported, "pattern %q is not supported here in to_date and to_timestamp", element[0])
		}
		isFixedWidth := false
		if i+1 < len(elements) && !strings.EqualFold(element[1], "FM") {
			next := elements[i+1]
			isFixedWidth = inputWidths[strings.ToUpper(next[2])] > 0 || signedInteger.MatchString(next[4]+next[6])
		}
		p.skipSpaces()
		value, err := p.readField(pattern, isFixedWidth)
		if err != nil {
			return err
		}
		p.fields[field], p.is12Hour, p.skippedCount = value, p.is12Hour || field == "AM" || pattern == "HH" || pattern == "HH12", 0
		p.skipSpaces()
	}
	return nil
}

// localMicros combines the fields, of which a zero means none.
func (p *timestampParser) localMicros() (micros int64, ok bool) {
	f := p.fields
	year, month, day, hour := f["YYYY"], cmp.Or(f["MM"], 1), cmp.Or(f["DD"], 1), f["HH24"]
	if f["BC"] == 2 {
		year = -year
	}
	if year < 0 {
		year++
	}
	if p.is12Hour {
		if hour < 1 || hour > 12 {
			return 0, false
		}
		hour = hour%12 + 12*(f["AM"]/2)
	}
	date := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	ok = month >= 1 && month <= 12 && day >= 1 && day <= 31 && (date.Day() == day || f["YYYY"] == 0)
	if f["DDD"] != 0 {
		date = time.Date(year, 1, f["DDD"], 0, 0, 0, 0, time.UTC)
		ok = ok && f["YYYY"] != 0 && date.Year() == year
	}
	micros = date.UnixMicro() + int64(hour)*pg.Hour + int64(f["MI"])*pg.Minute + int64(f["SS"])*pg.Second + int64(f["US"])
	return micros, ok && micros >= pg.MinTimestamp && year > -5000 &&
		min(hour, f["MI"], f["SS"], f["US"]) >= 0 && hour < 24 && max(f["MI"], f["SS"]) < 60 && f["US"] < 1e6
}

// parseTimestamp parses a text in a format, and returns microseconds since 1970.
func parseTimestamp(a args) (string, error) {
	p := &timestampParser{rest: a.text(0), fields: map[string]int{}}
	zone, err := a.zone(2)
	if err = cmp.Or(err, p.readFormat(a.text(1))); err != nil {
		return "", err
	}
	if f := p.fields; max(f["YYYY"], -f["YYYY"]) >= 290000 || (f["DDD"] != 0 && f["MM"]+f["DD"] != 0) {
		return "", pg.Errorf(pg.NotSupported, "%q has a year beyond 289999, or both a day of the year and a month or day", a.text(0))
	}
	local, ok := p.localMicros()
	if !ok {
		return "", pg.Errorf(pg.DatetimeOverflow, "date/time field value out of range: %q", a.text(0))
	}
	return strconv.FormatInt(pg.LocalToInstant(local, zone), 10), nil
}
