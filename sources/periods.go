package sources

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/larder-cache/larder/model"
)

var fiveDigitYear = regexp.MustCompile(`^\d{5,}-`)

// CompareToYearRange returns -1 if value, a date or a timestamp of a parts.Filter, is before the
// year 1, 1 if it is after the year 9999, and 0 for any other text.
func CompareToYearRange(value string) int {
	switch {
	case value == "-infinity" || strings.HasSuffix(value, " BC"):
		return -1
	case value == "infinity" || fiveDigitYear.MatchString(value):
		return 1
	default:
		return 0
	}
}

// PeriodStarts completes Tracker.Distinct for a source without time zone support. timestamps must
// be sorted, and may be rounded down to 15 minutes. It returns the starts of the first limit
// periods in zone that contain them, or of all if limit is 0.
func PeriodStarts(timestamps []string, by model.Grain, zone *time.Location, limit int) ([]string, error) {
	starts := make([]string, len(timestamps))
	for i, text := range timestamps {
		timestamp, ok := model.ParseISOTimestamp(text)
		if !ok {
			return nil, fmt.Errorf("%q is not a timestamp", text)
		}
		starts[i] = by.Floor(timestamp.In(zone)).UTC().Format(time.DateTime + "-07")
	}
	if starts = slices.Compact(starts); limit > 0 && len(starts) > limit {
		starts = starts[:limit]
	}
	return starts, nil
}
