package udf

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/query/pg"
)

var formatFunctions = []*function{
	nullableTextUDF("format_moment", formatTimestamp),
	textUDF("format_interval", formatInterval),
	textUDF("parse_moment", parseTimestamp),
	textUDF("format_number", formatNumber),
}

// A numberField is a to_char pattern that formats a number.
type numberField struct {
	width int
	value func(t time.Time) int
}

func isoYear(t time.Time) int {
	year, _ := t.ISOWeek()
	return max(year, 1-year)
}

func centuryOf(t time.Time) int {
	if t.Year() > 0 {
		return (t.Year() + 99) / 100
	}
	return t.Year()/100 - 1
}

func isoWeek(t time.Time) int {
	_, week := t.ISOWeek()
	return week
}

func isoDay(t time.Time) int { return (int(t.Weekday())+6)%7 + 1 }

func yearOf(t time.Time) int { return max(t.Year(), 1-t.Year()) }

func hour12(t time.Time) int { return (t.Hour()+11)%12 + 1 }

func secondOfDay(t time.Time) int { return t.Hour()*3600 + t.Minute()*60 + t.Second() }

var numberFields = map[string]numberField{
	"YYYY": {4, yearOf}, "YYY": {3, func(t time.Time) int { return yearOf(t) % 1000 }},
	"YY": {2, func(t time.Time) int { return yearOf(t) % 100 }}, "Y": {1, func(t time.Time) int { return yearOf(t) % 10 }},
	"IYYY": {4, isoYear}, "IYY": {3, func(t time.Time) int { return isoYear(t) % 1000 }},
	"IY": {2, func(t time.Time) int { return isoYear(t) % 100 }}, "I": {1, func(t time.Time) int { return isoYear(t) % 10 }},
	"IW": {2, isoWeek}, "ID": {1, isoDay}, "IDDD": {3, func(t time.Time) int { return (isoWeek(t)-1)*7 + isoDay(t) }},
	"CC": {2, centuryOf},
	"Q":  {1, func(t time.Time) int { return (int(t.Month()) + 2) / 3 }}, "MM": {2, func(t time.Time) int { return int(t.Month()) }},
	"WW": {2, func(t time.Time) int { return (t.YearDay() + 6) / 7 }}, "W": {1, func(t time.Time) int { return (t.Day() + 6) / 7 }},
	"DDD": {3, time.Time.YearDay}, "DD": {2, time.Time.Day}, "D": {1, func(t time.Time) int { return int(t.Weekday()) + 1 }},
	"J":    {1, func(t time.Time) int { return int((t.Unix()-int64(secondOfDay(t)))/86400) + 2440588 }},
	"HH24": {2, time.Time.Hour}, "HH12": {2, hour12}, "HH": {2, hour12}, "MI": {2, time.Time.Minute}, "SS": {2, time.Time.Second},
	"SSSS": {1, secondOfDay}, "SSSSS": {1, secondOfDay},
}

// timestampPattern matches one to_char pattern with its modifiers, or else literal text.
var timestampPattern = regexp.MustCompile(`(?s)(FM|fm|TM|tm)?(Month|Mon|Day|Dy|` + inBothCases(
	`FX|MONTH|MON|DAY|DY|[AP]\.M\.|[AP]M|A\.D\.|B\.C\.|AD|BC|TZH|TZM|TZ|OF|RM|Y,YYY|HH24|HH12|HH|MI|MM|MS|US|FF[1-6]|SSSSS|SSSS|SS|`+
		`IYYY|IYY|IY|IW|IDDD|ID|I|YYYY|YYY|YY|Y|DDD|DD|D|WW|W|CC|Q|J`) + `)(?:(TH|th)|SP)?|"((?:[^"\\]|\\.)*)"?|\\(")|(?:FM|fm|TM|tm)?(.)`)

func inBothCases(patterns string) string { return patterns + "|" + strings.ToLower(patterns) }

func formatTimestamp(a args) (*string, error) {
	micros, zone, err := a.timestamp(0, 2)
	if err != nil || micros == pg.Infinity || micros == -pg.Infinity || a.text(1) == "" {
		return nil, err
	}
	name, offset := "", 0
	if pg.Kind(a.integer(2)) == pg.TimestampTZ {
		name, offset = time.UnixMicro(micros).In(zone).Zone()
	}
	t := time.UnixMicro(micros + int64(offset)*pg.Second).UTC()
	var out strings.Builder
	for _, match := range timestampPattern.FindAllStringSubmatch(a.text(1), -1) {
		pattern, upper := match[2], strings.ToUpper(match[2])
		compact := strings.ContainsAny(match[1], "Mm")
		if field, ok := numberFields[upper]; ok {
			if strings.EqualFold(match[1], "FM") {
				field.width = 0
			} else if field.value(t) < 0 {
				field.width++ // for the sign
			}
			fmt.Fprintf(&out, "%0*d%s", field.width, field.value(t), matchCase(match[3], ordinalSuffix(field.value(t))))
			continue
		}
		word, width := formatTextField(upper, t, name, offset)
		if compact {
			width = 0
		}
		if match[3] != "" && word != "" && word[0] <= '9' && upper[0] != 'T' && upper != "OF" {
			number, _ := strconv.Atoi(strings.ReplaceAll(word, ",", ""))
			out.WriteString(word + matchCase(match[3], ordinalSuffix(number)))
			continue
		}
		if upper == "OF" && strings.EqualFold(match[1], "FM") && word[1] == '0' {
			word = word[:1] + word[2:]
		}
		fmt.Fprintf(&out, "%-*s%s", width, matchCase(pattern, word), strings.ReplaceAll(match[4], `\"`, `"`)+match[5]+match[6])
	}
	return new(out.String()), nil
}

func formatInterval(a args) (string, error) {
	s := a.span(0)
	fields := map[string]int64{
		"YYYY": int64(s.Months / 12), "MM": int64(s.Months % 12), "DD": int64(s.Days),
		"HH24": s.Micros / pg.Hour, "HH12": (s.Micros/pg.Hour+11)%12 + 1, "HH": (s.Micros/pg.Hour+11)%12 + 1,
		"MI": s.Micros / pg.Minute % 60, "SS": s.Micros / pg.Second % 60, "MS": s.Micros % pg.Second / 1000, "US": s.Micros % pg.Second,
	}
	var out strings.Builder
	for _, match := range timestampPattern.FindAllStringSubmatch(a.text(1), -1) {
		pattern := strings.ToUpper(match[2])
		value, supported := fields[pattern]
		width := max(numberFields[pattern].width, map[string]int{"MS": 3, "US": 6}[pattern])
		switch {
		case pattern == "":
			out.WriteString(match[4] + match[5] + match[6])
		case pattern == "AM" || pattern == "PM":
			out.WriteString(matchCase(match[2], time.UnixMicro(s.Micros).UTC().Format("PM")))
		case !supported || match[3] != "" || s.Micros < 0 || value < 0:
			return "", pg.Errorf(pg.NotSupported, "pattern %q is not supported for this interval", match[0])
		case match[1] != "" && numberFields[pattern].width > 0:
			fmt.Fprint(&out, value)
		default:
			fmt.Fprintf(&out, "%0*d", width, value)
		}
	}
	return out.String(), nil
}

// formatTextField formats the patterns that are not plain numbers, and returns the width to pad
// them to.
func formatTextField(pattern string, t time.Time, zone string, offset int) (string, int) {
	fraction := fmt.Sprintf("%06d", t.Nanosecond()/1000)
	switch pattern {
	case "MONTH":
		return t.Month().String(), 9
	case "MON":
		return t.Format("Jan"), 0
	case "DAY":
		return t.Weekday().String(), 9
	case "DY":
		return t.Format("Mon"), 0
	case "RM":
		return strings.Fields("I II III IV V VI VII VIII IX X XI XII")[t.Month()-1], 4
	case "AM", "PM":
		return t.Format("PM"), 0
	case "A.M.", "P.M.":
		return t.Format("PM")[:1] + ".M.", 0
	case "AD", "BC":
		return map[bool]string{true: "AD", false: "BC"}[t.Year() > 0], 0
	case "A.D.", "B.C.":
		return map[bool]string{true: "A.D.", false: "B.C."}[t.Year() > 0], 0
	case "Y,YYY":
		return fmt.Sprintf("%d,%03d", yearOf(t)/1000, yearOf(t)%1000), 0
	case "MS":
		return fraction[:3], 0
	case "US":
		return fraction, 0
	case "FF1", "FF2", "FF3", "FF4", "FF5", "FF6":
		return fraction[:pattern[2]-'0'], 0
	case "TZ":
		return zone, 0
	case "OF":
		return string(pg.AppendOffset(nil, offset/60*60)), 0
	case "TZH":
		return string(pg.AppendOffset(nil, offset)[:3]), 0
	case "TZM":
		return fmt.Sprintf("%02d", max(offset, -offset)/60%60), 0
	}
	return "", 0
}

// matchCase returns word in the capitalization of pattern, or "" if pattern is empty.
func matchCase(pattern, word string) string {
	switch pattern {
	case "":
		return ""
	case strings.ToUpper(pattern):
		return strings.ToUpper(word)
	case strings.ToLower(pattern):
		return strings.ToLower(word)
	}
	return word
}

func ordinalSuffix(n int) string {
	if n = max(n, -n); n%10 > 3 || n/10%10 == 1 {
		return "th"
	}
	return [...]string{"th", "st", "nd", "rd"}[n%10]
}
