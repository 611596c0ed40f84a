package pg

import (
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Durations, in microseconds.
const (
	Second int64 = 1e6
	Minute       = 60 * Second
	Hour         = 60 * Minute
	Day          = 24 * Hour
)

// Infinity is the latest timestamp. Others count microseconds from 1970.
const Infinity = math.MaxInt64

// MinTimestamp is the earliest finite timestamp, 4714-11-24 BC.
const MinTimestamp = -2440588 * Day

func appendPadded(out []byte, value int64, width int) []byte {
	if width == 2 && value < 100 {
		return append(out, byte('0'+value/10), byte('0'+value%10))
	}
	for limit := int64(10); width > 1; width, limit = width-1, limit*10 {
		if value < limit {
			out = append(out, '0')
		}
	}
	return strconv.AppendInt(out, value, 10)
}

// AppendTime appends a time of day. The hours may exceed 24.
func AppendTime(out []byte, micros int64) []byte {
	out = append(appendPadded(out, micros/Hour, 2), ':')
	out = append(appendPadded(out, micros/Minute%60, 2), ':')
	out = appendPadded(out, micros/Second%60, 2)
	fraction, width := micros%Second, 6
	if fraction == 0 {
		return out
	}
	for fraction%10 == 0 {
		fraction, width = fraction/10, width-1
	}
	return appendPadded(append(out, '.'), fraction, width)
}

// AppendTimestamp appends a date or a timestamp. zone is used only if kind is TimestampTZ.
func AppendTimestamp(out []byte, micros int64, kind Kind, zone *time.Location) []byte {
	switch {
	case micros == Infinity:
		return append(out, "infinity"...)
	case micros <= -Infinity:
		return append(out, "-infinity"...)
	}
	offset := 0
	if kind == TimestampTZ && zone != time.UTC {
		_, offset = time.UnixMicro(micros).In(zone).Zone()
		micros += int64(offset) * Second
	}
	year, month, day := time.UnixMicro(micros).UTC().Date()
	out = append(appendPadded(out, int64(max(year, 1-year)), 4), '-')
	out = append(appendPadded(out, int64(month), 2), '-')
	out = appendPadded(out, int64(day), 2)
	if kind != Date {
		out = AppendTime(append(out, ' '), (micros%Day+Day)%Day)
	}
	if kind == TimestampTZ {
		out = AppendOffset(out, offset)
	}
	if year <= 0 {
		out = append(out, " BC"...)
	}
	return out
}

// AppendOffset appends a UTC offset, given in seconds.
func AppendOffset(out []byte, offset int) []byte {
	sign := byte('+')
	if offset < 0 {
		sign, offset = '-', -offset
	}
	out = appendPadded(append(out, sign), int64(offset/3600), 2)
	if offset%3600 != 0 {
		out = appendPadded(append(out, ':'), int64(offset/60%60), 2)
	}
	if offset%60 != 0 {
		out = appendPadded(append(out, ':'), int64(offset%60), 2)
	}
	return out
}

const clockPattern = `(\d{1,2}):(\d{1,2})(?::(\d{1,2})(\.\d*)?)?\s*(?:(am|pm)\b)?`

var (
	clockSyntax     = regexp.MustCompile(`(?i)^(?:\d{4}-\d\d-\d\d[ t])?` + clockPattern + `\s*(?:z|[+-](?:0?\d|1[0-5])(?::?[0-5]\d){0,2})?$`)
	timestampSyntax = regexp.MustCompile(`(?i)^(\d{4,6})[-/](\d{1,2})[-/](\d{1,2})( \(bc\))?(?:(?:t|\s+)` + clockPattern +
		`)?\s*(?:([+-])(\d{1,2})(?::?(\d\d))?(?::(\d\d))?|(z|[a-z][a-z_/+\d-]{2,}))?(\s+bc)?$`)
	alternativeDateLayouts = []string{"20060102", "1/2/2006", "Jan 2, 2006", "January 2, 2006", "Jan 2 2006", "January 2 2006", "2 Jan 2006", "2 January 2006", "2-Jan-2006"}
)

func atoi(digits string) int {
	n, _ := strconv.Atoi(digits)
	return n
}

// parseClock parses the capture groups of clockPattern.
func parseClock(groups []string) (micros int64, ok bool) {
	hour, minute, second := int64(atoi(groups[0])), int64(atoi(groups[1])), int64(atoi(groups[2]))
	fraction, _ := strconv.ParseFloat("0"+groups[3], 64)
	if groups[4] != "" {
		if hour > 12 {
			return 0, false
		}
		if hour %= 12; strings.EqualFold(groups[4], "pm") {
			hour += 12
		}
	}
	micros = hour*Hour + minute*Minute + second*Second + int64(math.RoundToEven(fraction*1e6))
	return micros, minute < 60 && second <= 60 && micros <= Day
}

// ParseTime parses a time of day.
func ParseTime(text string) (int64, error) {
	match := clockSyntax.FindStringSubmatch(strings.TrimSpace(text))
	if match == nil {
		return 0, unrecognizedDatetime(text, Time)
	}
	micros, ok := parseClock(match[1:])
	if !ok {
		return 0, fieldOutOfRange(text)
	}
	return micros, nil
}

// possibleDatetime matches the texts that PostgreSQL may accept in a format that is not implemented.
var possibleDatetime = regexp.MustCompile(`(?i)\d|allballs|now|today|tomorrow|yesterday`)

func unrecognizedDatetime(text string, kind Kind) error {
	if possibleDatetime.MatchString(text) {
		return Errorf(NotSupported, "input %q is invalid or not supported for type %s; use ISO 8601, as in 2024-02-29 13:14:15+01", text, Type{Kind: kind})
	}
	return Errorf(InvalidDatetime, "invalid input syntax for type %s: %q", Type{Kind: kind}, text)
}

func fieldOutOfRange(text string) error {
	return Errorf(DatetimeOverflow, "date/time field value out of range: %q", text)
}

// ParseTimestamp parses a date or a timestamp. A TimestampTZ without an explicit zone is
// interpreted in zone.
func ParseTimestamp(text string, kind Kind, zone *time.Location) (int64, error) {
	trimmed := strings.TrimSpace(text)
	switch strings.ToLower(trimmed) {
	case "infinity":
		return Infinity, nil
	case "-infinity":
		return -Infinity, nil
	case "epoch":
		return 0, nil
	}
	m := timestampSyntax.FindStringSubmatch(trimmed)
	if m == nil {
		for _, layout := range alternativeDateLayouts {
			if day, err := time.Parse(layout, trimmed); err == nil {
				return ParseTimestamp(day.Format(time.DateOnly), kind, zone)
			}
		}
		return 0, unrecognizedDatetime(text, kind)
	}
	year, month, day := atoi(m[1]), time.Month(atoi(m[2])), atoi(m[3])
	if year >= 290000 {
		return 0, Errorf(NotSupported, "year %d is not supported; the limit is 289999", year)
	}
	inRange := year > 0
	if m[4] != "" || m[15] != "" {
		year = 1 - year
	}
	date := time.Date(year, month, day, 0, 0, 0, 0, time.UTC)
	sinceMidnight, ok := parseClock(m[5:10])
	if !ok || !inRange || date.Month() != month || date.Day() != day || date.UnixMicro() < MinTimestamp {
		return 0, fieldOutOfRange(text)
	}
	if atoi(m[11]) > 15 || atoi(m[12]) > 59 || atoi(m[13]) > 59 {
		return 0, Errorf("22009", "time zone displacement out of range: %q", text)
	}
	if m[14] != "" {
		var err error
		if zone, err = LoadZoneOrAbbreviation(m[14]); err != nil {
			return 0, err
		}
	}
	local := date.UnixMicro() + sinceMidnight
	offset := int64(atoi(m[11]))*Hour + int64(atoi(m[12]))*Minute + int64(atoi(m[13]))*Second
	switch {
	case kind == Date:
		return date.UnixMicro(), nil
	case kind == Timestamp:
		return local, nil
	case m[10] == "+":
		return local - offset, nil
	case m[10] == "-":
		return local + offset, nil
	}
	return LocalToInstant(local, zone), nil
}
