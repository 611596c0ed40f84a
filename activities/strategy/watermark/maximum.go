package watermark

import (
	"cmp"
	"math"
	"time"

	"github.com/larder-cache/larder/parts"
)

const (
	// maxOutliers is the maximum number of integer outliers that are skipped.
	maxOutliers = 4
	// minOutlierGap is the gap below which an integer is never treated as an outlier.
	minOutlierGap = 1000
)

// A MaxQuery returns the watermark's maximum in the source among the rows that match filter.
type MaxQuery func(filter parts.Filter) (string, error)

// A Maximum holds the largest watermark values in a source. Either may be nil.
type Maximum struct {
	Highest *int64
	// Trusted is the largest value that later rows are expected to exceed.
	Trusted *int64
}

// FindMaximum excludes from Trusted the values that would advance the watermark past rows not yet
// written: current or future times, and integers far above all others. Each refresh reads the rows
// with such values again.
func (c Column) FindMaximum(now time.Time, queryMax MaxQuery) (maximum Maximum, err error) {
	find := func(filter parts.Filter) *int64 {
		if err != nil {
			return nil
		}
		var text string
		text, err = queryMax(filter)
		if value, ok := c.parse(text); ok {
			return &value
		}
		return nil
	}
	maximum.Highest = find(parts.Filter{})
	maximum.Trusted = maximum.Highest
	if !c.isInteger() {
		if minFutureValue := c.minFutureValue(now); maximum.Highest == nil || *maximum.Highest >= minFutureValue {
			maximum.Trusted = find(c.below(minFutureValue))
		}
		return Maximum{Highest: cmp.Or(maximum.Highest, maximum.Trusted), Trusted: maximum.Trusted}, err
	}
	for value, checked := maximum.Highest, 0; value != nil && checked < maxOutliers; checked++ {
		next := find(c.below(*value))
		if next != nil && float64(*value)-float64(*next) > max(minOutlierGap, math.Abs(float64(*next))) {
			maximum.Trusted = next
		}
		value = next
	}
	return maximum, err
}

func (c Column) below(value int64) parts.Filter {
	return parts.Compare(c.name, parts.OpLess, c.Format(value))
}
