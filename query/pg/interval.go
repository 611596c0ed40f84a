package pg

import (
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Span is the value of an interval.
type Span struct {
	Months, Days int32
	Micros       int64
}

// Append appends s in PostgreSQL's output format.
func (s Span) Append(out []byte) []byte {
	start, afterNegative := len(out), false
	begin := func(value int64) {
		if len(out) > start {
			out = append(out, ' ')
		}
		if afterNegative && value > 0 {
			out = append(out, '+')
		}
		afterNegative = value < 0
	}
	for i, value := range [...]int32{s.Months / 12, s.Months % 12, s.Days} {
		if value == 0 {
			continue
		}
		begin(int64(value))
		out = append(strconv.AppendInt(out, int64(value), 10), [...]string{" year", " mon", " day"}[i]...)
		if value != 1 {
			out = append(out, 's')
		}
	}
	if s.Micros != 0 || len(out) == start {
		if begin(s.Micros); s.Micros < 0 {
			out = append(out, '-')
		}
		out = AppendTime(out, max(s.Micros, -s.Micros))
	}
	return out
}

// Scale applies a multiplication or a division to s. Fractions of months become
// days, and fractions of days become time.
func (s Span) Scale(apply func(float64) float64) (Span, error) {
	toMicro := func(x float64) float64 { return math.RoundToEven(x*1e6) / 1e6 }
	months, monthFraction := math.Modf(apply(float64(s.Months)))
	days, dayFraction := math.Modf(apply(float64(s.Days)))
	spilledDays, spilledFraction := math.Modf(toMicro(monthFraction * 30))
	seconds := toMicro((dayFraction + spilledFraction) * 86400)
	fullDays := math.Trunc(seconds / 86400)
	micros := math.RoundToEven(apply(float64(s.Micros)) + (seconds-fullDays*86400)*1e6)
	days += spilledDays + fullDays
	if math.Abs(months) <= math.MaxInt32 && math.Abs(days) <= math.MaxInt32 && math.Abs(micros) < math.MaxInt64 {
		return Span{int32(months), int32(days), int64(micros)}, nil
	}
	return Span{}, Errorf(DatetimeOverflow, "interval out of range")
}

var unitSpellings = map[string]string{
	"microseconds": "us usec usecs microsecond", "milliseconds": "ms msec msecs millisecond",
	"second": "s sec secs seconds", "minute": "m min mins minutes", "hour": "h hr hrs hours",
	"day": "d days", "week": "w weeks", "month": "mon mons months", "quarter": "qtr", "year": "y yr yrs years",
	"decade": "dec decs decades", "century": "c cent centuries", "millennium": "mil mils millennia",
}

var units = func() map[string]string {
	bySpelling := map[string]string{}
	for unit, spellings := range unitSpellings {
		for spelling := range strings.FieldsSeq(spellings) {
			bySpelling[spelling] = unit
		}
	}
	return bySpelling
}()

// NormalizeUnit returns the canonical spelling of a time unit, or name in lower case if it is
// unknown.
func NormalizeUnit(name string) string {
	name = strings.ToLower(name)
	if unit, ok := units[name]; ok {
		return unit
	}
	return name
}

var (
	unitMicros = map[string]int64{"microseconds": 1, "milliseconds": 1000, "second": Second, "minute": Minute, "hour": Hour}
	unitDays   = map[string]float64{"day": 1, "week": 7}
	unitMonths = map[string]float64{"year": 12, "decade": 120, "century": 1200, "millennium": 12000}

	spanField = regexp.MustCompile(`^\s*([+-]?)\s*(?:(\d+):(\d+)(?::(\d+(?:\.\d*)?)|(\.\d+))?|(\d+)-(\d+)|(\d+\.?\d*|\.\d+)\s*([a-z]*)),?`)
	spanISO   = regexp.MustCompile(`^p(?:([-\d.]+)y)?(?:([-\d.]+)m)?(?:([-\d.]+)w)?(?:([-\d.]+)d)?(?:t(?:([-\d.]+)h)?(?:([-\d.]+)m)?(?:([-\d.]+)s)?)?$`)
)

// spanSum accumulates the fields of an interval's text.
type spanSum struct {
	months, days float64
	micros       int64
	invalid      bool
	units        []string // each may appear only once
}

func (s *spanSum) add(amount, unit string) {
	value, err := strconv.ParseFloat(amount, 64)
	if err != nil {
		s.invalid = s.invalid || strings.Trim(amount, "+-") != ""
		return
	}
	s.invalid, s.units = s.invalid || slices.Contains(s.units, unit), append(s.units, unit)
	addDays := func(days float64) {
		whole, fraction := math.Modf(days)
		s.days += whole
		s.micros += int64(math.Round(fraction * float64(Day)))
	}
	whole, fraction := math.Modf(value)
	switch size := unitMicros[unit]; {
	case size > 0:
		s.invalid = s.invalid || math.Abs(float64(s.micros)+value*float64(size)) >= math.MaxInt64
		s.micros += int64(whole)*size + int64(math.Round(fraction*float64(size)))
	case unitDays[unit] > 0:
		addDays(value * unitDays[unit])
	case unit == "month":
		s.months += whole
		addDays(fraction * 30)
	case unitMonths[unit] > 0:
		s.months += math.RoundToEven(value * unitMonths[unit])
	default:
		s.invalid = true
	}
}

// addField adds a match of spanField, which rest follows.
func (s *spanSum) addField(match []string, rest, defaultUnit string) {
	sign, hours, minutes, seconds, years, months := match[1], match[2], match[3], match[4], match[6], match[7]
	if fraction := match[5]; fraction != "" {
		hours, minutes, seconds = "0", hours, minutes+fraction
		s.invalid = s.invalid || atoi(match[3]) > 60
	} else if hours != "" && seconds == "" {
		seconds = "0"
	}
	unit := NormalizeUnit(match[9])
	if next := spanField.FindStringSubmatch(rest); unit == "" && rest == "" {
		unit = defaultUnit
	} else if unit == "" && next != nil && (next[2] != "" || NormalizeUnit(next[9]) == "hour") {
		unit = "day"
	}
	wholeSeconds, _, _ := strings.Cut(seconds, ".")
	isDelimited := match[8] != "" || rest == "" || rest[0] == ' ' || strings.HasSuffix(match[0], ",")
	s.invalid = s.invalid || !isDelimited || atoi(minutes) > 59 || atoi(wholeSeconds) > 60 || atoi(months) > 11
	for _, field := range [][2]string{{hours, "hour"}, {minutes, "minute"}, {seconds, "second"}, {years, "year"}, {months, "month"}, {match[8], unit}} {
		s.add(sign+field[0], field[1])
	}
}

// unusualSpan matches the punctuation and the ISO 8601 forms that PostgreSQL may accept.
var unusualSpan = regexp.MustCompile(`^P.|\d.*[^\w\s:.+-]|[^\w\s:.+-].*\d|\d_|(?i:ago).`)

// ParseSpan parses an interval. A trailing number without a unit is in defaultUnit.
func ParseSpan(text, defaultUnit string) (Span, error) {
	var sum spanSum
	rest := strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "@")
	rest, ago := strings.CutSuffix(rest, " ago")
	sum.invalid = rest == "" || rest == "p"
	if iso := spanISO.FindStringSubmatch(rest); iso != nil {
		for i, unit := range []string{"year", "month", "week", "day", "hour", "minute", "second"} {
			sum.add(iso[i+1], unit)
		}
		rest = ""
	}
	for rest != "" && !sum.invalid {
		m := spanField.FindStringSubmatch(rest)
		if sum.invalid = m == nil; sum.invalid {
			break
		}
		rest = rest[len(m[0]):]
		sum.addField(m, rest, defaultUnit)
	}
	if sum.invalid && unusualSpan.MatchString(text) {
		return Span{}, Errorf(NotSupported, "input %q is invalid or not supported for type interval; write it as in 1 day 02:03:04", text)
	} else if sum.invalid {
		return Span{}, Errorf(InvalidDatetime, "invalid input syntax for type interval: %q", text)
	}
	if max(sum.months, sum.days) > math.MaxInt32 || min(sum.months, sum.days) < math.MinInt32 {
		return Span{}, Errorf("22015", "interval field value out of range: %q", text)
	}
	if ago {
		return Span{int32(-sum.months), int32(-sum.days), -sum.micros}, nil
	}
	return Span{int32(sum.months), int32(sum.days), sum.micros}, nil
}

// Truncate drops the fields of s that are smaller than a unit.
func (s Span) Truncate(unit string) (Span, error) {
	months := int32(unitMonths[unit])
	switch {
	case unitMicros[unit] > 0:
		s.Micros -= s.Micros % unitMicros[unit]
		return s, nil
	case unit == "day":
		return Span{Months: s.Months, Days: s.Days}, nil
	case unit == "month":
		months = 1
	case unit == "quarter":
		months = 3
	case months == 0:
		return Span{}, Errorf(NotSupported, "unit %q not supported for type interval", unit)
	}
	return Span{Months: s.Months - s.Months%months}, nil
}

// Shift adds s to a timestamp. Months and days follow the calendar of zone.
func (s Span) Shift(micros int64, zone *time.Location) (int64, error) {
	if micros == Infinity || micros == -Infinity {
		return micros, nil
	}
	const limit = 9e18
	if estimate := float64(micros) + (float64(s.Months)*30.44+float64(s.Days))*float64(Day) + float64(s.Micros); estimate < -limit {
		return 0, Errorf(DatetimeOverflow, "timestamp out of range")
	} else if estimate > limit {
		return 0, Errorf(NotSupported, "a date or timestamp after the year 287000 is not supported")
	}
	for _, step := range []Span{{Months: s.Months}, {Days: s.Days}} {
		if step == (Span{}) {
			continue
		}
		t := time.UnixMicro(micros).In(zone)
		month := t.Month() + time.Month(step.Months)
		day := min(t.Day(), time.Date(t.Year(), month+1, 0, 0, 0, 0, 0, time.UTC).Day()) + int(step.Days)
		micros = LocalToInstant(time.Date(t.Year(), month, day, t.Hour(), t.Minute(), t.Second(), t.Nanosecond(), time.UTC).UnixMicro(), zone)
	}
	if micros+s.Micros < MinTimestamp {
		return 0, Errorf(DatetimeOverflow, "timestamp out of range")
	}
	return micros + s.Micros, nil
}
