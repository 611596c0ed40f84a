package periods

import (
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/parts"
)

// MaxChunks is the most chunks that a load may be split into.
const MaxChunks = 100_000

// ErrTooManyChunks is returned for a split into more than MaxChunks chunks.
var ErrTooManyChunks = fmt.Errorf("more than %d chunks; split by a longer period", MaxChunks)

// Starts lists the starts of the periods from the one that holds from up to to.
func (c Calendar) Starts(from, to time.Time) ([]string, error) {
	var starts []string
	for t := c.Floor(from); t.Before(to); t = c.Next(t) {
		if len(starts) == MaxChunks {
			return nil, ErrTooManyChunks
		}
		starts = append(starts, Format(t, c.kind))
	}
	return starts, nil
}

// SplitAt returns filters that select every row exactly once: one from each start to the next, and
// a final one for earlier rows and NULLs.
func (c Calendar) SplitAt(starts []time.Time) []parts.Filter {
	if len(starts) == 0 {
		return []parts.Filter{{}}
	}
	starts = slices.CompactFunc(slices.SortedFunc(slices.Values(starts), time.Time.Compare), time.Time.Equal)
	filters := make([]parts.Filter, 0, len(starts)+1)
	for i, start := range starts {
		filter := c.From(start)
		if i+1 < len(starts) {
			filter = parts.And(filter, c.Before(starts[i+1]))
		}
		filters = append(filters, filter)
	}
	return append(filters, parts.Or(c.Before(starts[0]), parts.Null(c.Column)))
}

// SplitByValue returns filters that select every row exactly once: one for each value, and a final
// one for the rest. The source must treat the values as distinct.
func SplitByValue(column string, values []string) []parts.Filter {
	filters := make([]parts.Filter, 0, len(values)+1)
	for _, value := range values {
		filters = append(filters, parts.In(column, value))
	}
	return append(filters, parts.Not(parts.In(column, values...)))
}
