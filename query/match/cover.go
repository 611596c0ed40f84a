package match

import (
	"slices"
	"strconv"
	"time"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// A Piece is the rows that one cached read contributes to another read.
type Piece struct {
	ReadIndex int // index of the cached read
	Filter    parts.Filter
}

// The maximum number of pieces in one read, and of gaps between them.
const (
	maxPieces = 32
	maxGaps   = 4
)

// Cover partitions the rows that requested selects into pieces, each from the first of cached that
// contains it, and the gaps that none contains. All are disjoint.
func Cover(requested parts.Filter, cached []parts.Filter, schema parts.Schema) (pieces []Piece, gaps []parts.Filter) {
	c := filterConverter{schema: schema, filters: map[string]parts.Filter{}}
	uncovered := [][]Condition{c.toConditions(requested)}
	for i, filter := range cached {
		cachedConditions := c.toConditions(filter)
		var remaining [][]Condition
		for _, gap := range uncovered {
			unmet := slices.DeleteFunc(slices.Clone(cachedConditions), func(c Condition) bool { return isImplied(c, gap) })
			if len(pieces) == maxPieces || (len(unmet) > 0 && (len(uncovered) >= maxGaps || findRemainder(gap, unmet) == nil)) {
				remaining = append(remaining, gap)
				continue
			}
			for _, bound := range unmet {
				remaining, gap = append(remaining, addCondition(gap, c.fromBound(bound.Bound.negate()))), addCondition(gap, bound)
			}
			pieces = append(pieces, Piece{i, c.toFilter(gap)})
		}
		if uncovered = remaining; len(uncovered) == 0 {
			break
		}
	}
	for _, gap := range uncovered {
		gaps = append(gaps, c.toFilter(gap))
	}
	return pieces, gaps
}

// addCondition appends added to conditions, and removes those that it makes redundant.
func addCondition(conditions []Condition, added Condition) []Condition {
	return append(slices.DeleteFunc(slices.Clone(conditions), func(c Condition) bool { return added.Bound.isSubsetOf(c.Bound) }), added)
}

// A filterConverter converts filters to conditions and back.
type filterConverter struct {
	schema  parts.Schema
	filters map[string]parts.Filter // by their SQL
}

func (c filterConverter) toConditions(f parts.Filter) (all []Condition) {
	column, _ := c.schema.Find(f.Column)
	switch {
	case f.IsZero():
	case f.Op == parts.OpAnd:
		for _, operand := range f.Operands {
			all = append(all, c.toConditions(operand)...)
		}
	case len(f.Values) > 0:
		all = append(all, c.fromBound(toHalfOpen(&Bound{Of: f.Column, Kind: pg.FromStored(column.Type).Kind, Op: f.Op, Values: f.Values})))
	default:
		all = append(all, c.newCondition(f, nil))
	}
	return all
}

func (c filterConverter) fromBound(b *Bound) Condition {
	return c.newCondition(parts.Filter{Op: b.Op, Column: b.Of, Values: b.Values}, b)
}

func (c filterConverter) newCondition(f parts.Filter, b *Bound) Condition {
	sql := f.SQL()
	c.filters[sql] = f
	return Condition{SQL: sql, Bound: b}
}

func (c filterConverter) toFilter(conditions []Condition) parts.Filter {
	filters := make([]parts.Filter, len(conditions))
	for i, condition := range conditions {
		filters[i] = c.filters[condition.SQL]
	}
	return parts.And(filters...)
}

// toHalfOpen rewrites a bound on dates or integers with >= or <, so that adjacent windows leave no
// gap.
func toHalfOpen(b *Bound) *Bound {
	op, closed := map[parts.Op]parts.Op{parts.OpGreater: parts.OpGreaterOrEqual, parts.OpLessOrEqual: parts.OpLess}[b.Op]
	bits, isInteger := map[pg.Kind]int{pg.Int2: 16, pg.Int4: 32, pg.Int8: 64}[b.Kind]
	if n, err := strconv.ParseInt(b.Values[0], 10, 64); closed && isInteger && err == nil && n < 1<<(bits-1)-1 {
		b.Op, b.Values = op, []string{strconv.FormatInt(n+1, 10)}
	} else if day, err := time.Parse(time.DateOnly, b.Values[0]); closed && b.Kind == pg.Date && err == nil && day.Year() < 9999 {
		b.Op, b.Values = op, []string{day.AddDate(0, 0, 1).Format(time.DateOnly)}
	}
	return b
}
