package statistics

import (
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
)

// At or beyond these row counts, size alone determines the type.
const (
	MaxSmallRows = 100_000
	MinLargeRows = 1_000_000
)

// Classify infers the type of a table that declares none. rows is negative if unknown, and the
// table is then never classified as a dimension, which may be cached in memory.
func Classify(rows int64, use catalog.TableUsage) model.TableType {
	switch {
	case rows >= 0 && rows <= MaxSmallRows:
		return model.Dimension
	case rows >= MinLargeRows:
		return model.Fact
	case 2*use.Aggregated > use.Count && use.Aggregated >= use.Joined:
		return model.Fact
	case 2*use.Joined > use.Count && rows >= 0:
		return model.Dimension
	}
	return model.Other
}
