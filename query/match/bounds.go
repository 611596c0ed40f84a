package match

import (
	"cmp"
	"math/big"
	"slices"
	"time"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/pg"
)

// compareValues orders two values of a bound. It returns false if it cannot parse them.
func compareValues(kind pg.Kind, a, b string) (int, bool) {
	if kind.IsDateOrTimestamp() {
		x, errX := pg.ParseTimestamp(a, kind, time.UTC)
		y, errY := pg.ParseTimestamp(b, kind, time.UTC)
		return cmp.Compare(x, y), errX == nil && errY == nil
	}
	x, okX := new(big.Rat).SetString(a)
	y, okY := new(big.Rat).SetString(b)
	if !kind.IsNumber() || !okX || !okY {
		return 0, false
	}
	return x.Cmp(y), true
}

func (b *Bound) isLower() bool { return b.Op == parts.OpGreater || b.Op == parts.OpGreaterOrEqual }

func (b *Bound) isStrict() bool { return b.Op == parts.OpGreater || b.Op == parts.OpLess }

// containsValue reports whether value is guaranteed to satisfy b.
func (b *Bound) containsValue(value string) bool {
	if b.Op == parts.OpIn {
		return slices.Contains(b.Values, value)
	}
	order, ok := compareValues(b.Kind, value, b.Values[0])
	return ok && ((order == 0 && !b.isStrict()) || (order != 0 && order > 0 == b.isLower()))
}

// isSubsetOf reports whether every value that satisfies b also satisfies wider.
func (b *Bound) isSubsetOf(wider *Bound) bool {
	switch {
	case b == nil || wider == nil || b.Of != wider.Of || b.Kind != wider.Kind:
		return false
	case b.Op == parts.OpIn:
		return !slices.ContainsFunc(b.Values, func(value string) bool { return !wider.containsValue(value) })
	case wider.Op == parts.OpIn || b.isLower() != wider.isLower():
		return false
	}
	return wider.containsValue(b.Values[0]) || (b.isStrict() && b.Values[0] == wider.Values[0])
}

var negatedOps = map[parts.Op]parts.Op{
	parts.OpLess: parts.OpGreaterOrEqual, parts.OpGreaterOrEqual: parts.OpLess, parts.OpGreater: parts.OpLessOrEqual, parts.OpLessOrEqual: parts.OpGreater,
}

// negate returns the complement of b, which must be an inequality.
func (b *Bound) negate() *Bound {
	return &Bound{Of: b.Of, Kind: b.Kind, Op: negatedOps[b.Op], Values: b.Values}
}

// isImplied reports whether the conjunction of premises implies c.
func isImplied(c Condition, premises []Condition) bool {
	return slices.ContainsFunc(premises, func(other Condition) bool {
		return other.SQL == c.SQL || other.Bound.isSubsetOf(c.Bound) || (other.Bound != nil && c.SQL == "("+other.Bound.Of+" is not null)")
	})
}

// isConstant reports whether premises restrict the expression sql to a single value.
func isConstant(sql string, premises []Condition) bool {
	return slices.ContainsFunc(premises, func(c Condition) bool {
		return c.Bound != nil && c.Bound.Of == sql && c.Bound.Op == parts.OpIn && len(c.Bound.Values) == 1
	})
}

// A Remainder is the part of a query's window that the stored rows lack.
type Remainder struct {
	Of string
	// Filter selects it among the query's rows. It names no column.
	Filter parts.Filter

	storedBounds []Condition
}

// findRemainder returns the part of a query's window that fails unmet, the stored conditions that
// query does not imply. It returns nil unless they are all bounds of one window that overlaps the
// query's.
func findRemainder(query, unmet []Condition) *Remainder {
	r := &Remainder{storedBounds: unmet}
	var sides []parts.Filter
	for _, c := range unmet {
		if c.Bound == nil || c.Bound.Op == parts.OpIn || c.Bound.Of != unmet[0].Bound.Of {
			return nil
		}
		complement := c.Bound.negate()
		// The query needs its own bound on the expression to exclude NULL, which is on neither
		// side.
		bounded := slices.ContainsFunc(query, func(q Condition) bool { return q.Bound != nil && q.Bound.Of == complement.Of })
		if !bounded || isImplied(Condition{Bound: complement}, query) {
			return nil
		}
		r.Of, sides = complement.Of, append(sides, parts.Filter{Op: complement.Op, Values: complement.Values})
	}
	if r.Filter = parts.Or(sides...); len(sides) == 1 {
		r.Filter = sides[0]
	}
	return r
}
