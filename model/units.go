package model

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

const day = 24 * time.Hour

var (
	durationTerm  = regexp.MustCompile(`^(\d+(?:\.\d+)?)\s*([a-zµ]+)\s*`)
	durationUnits = map[string]time.Duration{
		"ns": time.Nanosecond, "us": time.Microsecond, "µs": time.Microsecond, "ms": time.Millisecond,
		"s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
		"w": 7 * day, "week": 7 * day, "weeks": 7 * day,
	}
)

// ParseDuration reads a duration such as 90s, 1h30m, 7d or "2 weeks".
func ParseDuration(text string) (Duration, error) {
	rest := strings.TrimSpace(text)
	if rest == "0" {
		return 0, nil
	}
	// A capital M is ambiguous between minutes and months, so it is rejected.
	if !strings.HasSuffix(rest, "M") {
		rest = strings.ToLower(rest)
	}
	var total time.Duration
	for first := true; first || rest != ""; first = false {
		term := durationTerm.FindStringSubmatch(rest)
		if term == nil || durationUnits[term[2]] == 0 {
			return 0, fmt.Errorf("%q is not a duration; write one such as 30s, 5m, 1h30m, 7d or 2w", text)
		}
		count, err := strconv.ParseFloat(term[1], 64)
		length := math.Round(count * float64(durationUnits[term[2]]))
		if err != nil || float64(total)+length > float64(100*366*day) {
			return 0, fmt.Errorf("%q is longer than 100 years", text)
		}
		total += time.Duration(length)
		rest = rest[len(term[0]):]
	}
	return Duration(total), nil
}

func (d Duration) String() string {
	length := time.Duration(d)
	if length > 0 && length%day == 0 {
		return fmt.Sprintf("%dd", length/day)
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(length.String())
}

// ParseSize reads a number of bytes such as 512MB or 8GiB.
func ParseSize(text string) (Size, error) {
	size, err := humanize.ParseBytes(text)
	if err != nil || size > math.MaxInt64 {
		return 0, fmt.Errorf("%q is not a size; write one such as 512MB or 8GiB", text)
	}
	return Size(size), nil
}

func (s Size) String() string { return humanize.IBytes(uint64(s)) }
