package project

import (
	"cmp"
	"slices"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/query/match"
	"github.com/larder-cache/larder/query/translate"
	"github.com/larder-cache/larder/tiers"
)

// A Rejection records why a projection cannot serve a query.
type Rejection struct {
	Projection tiers.Projection
	Reason     string
}

// FindRollup returns the smallest of a cache's rollups that serves shape. rewrite is nil if none
// does.
func (a *Advisor) FindRollup(view tiers.View, shape *match.Shape) (best tiers.Projection, rewrite *match.Rewrite, rejections []Rejection) {
	var rollups []*tiers.Projection
	for i := range view.Projections {
		if view.Projections[i].IsRollup() {
			rollups = append(rollups, &view.Projections[i])
		}
	}
	slices.SortFunc(rollups, func(a, b *tiers.Projection) int { return cmp.Compare(a.Rows, b.Rows) })
	for _, p := range rollups {
		stored, ok := a.shapes.GetIfPresent(p.Table)
		if !ok {
			stored = decodeMetadata(p.ProjectionDesign).shape(p.ProjectionDesign)
			a.shapes.Set(p.Table, stored)
		}
		found, reason := match.RewriteQuery(shape, stored)
		if found != nil {
			return *p, found, nil
		}
		rejections = append(rejections, Rejection{*p, reason})
	}
	return best, nil, rejections
}

// A ColumnFilter is a read's conditions on one column, in the forms that a sorted table can seek.
type ColumnFilter struct {
	Column  string
	Filters []parts.Filter // an equality first, if there is one
}

func (cf ColumnFilter) isEquality() bool { return cf.Filters[0].Op == parts.OpIn }

// listColumnFilters groups the conjuncts of filter by column, equalities first.
func listColumnFilters(filter parts.Filter) (list []ColumnFilter) {
	conjuncts := []parts.Filter{filter}
	if filter.Op == parts.OpAnd {
		conjuncts = filter.Operands
	}
	for _, equalities := range []bool{true, false} {
		for _, f := range conjuncts {
			if len(f.Values) == 0 || equalities != (f.Op == parts.OpIn) {
				continue
			}
			if i := slices.IndexFunc(list, func(cf ColumnFilter) bool { return cf.Column == f.Column }); i >= 0 {
				list[i].Filters = append(list[i].Filters, f)
			} else {
				list = append(list, ColumnFilter{f.Column, []parts.Filter{f}})
			}
		}
	}
	return list
}

// SeeksKey reports whether read has an equality filter on the column that the cache's base table is
// sorted by.
func SeeksKey(read translate.Read) bool {
	return len(read.Table.Key) > 0 && slices.ContainsFunc(listColumnFilters(read.Filter), func(cf ColumnFilter) bool {
		return cf.Column == read.Table.Key[0] && cf.isEquality()
	})
}

// listSeekableFilters lists the column filters by which a sorted copy could serve read.
func listSeekableFilters(read translate.Read) []ColumnFilter {
	list := listColumnFilters(read.Filter)
	byKey := func(cf ColumnFilter) bool { return len(read.Table.Key) > 0 && cf.Column == read.Table.Key[0] }
	keyed := slices.ContainsFunc(list, byKey)
	return slices.DeleteFunc(list, func(cf ColumnFilter) bool {
		// Rows with one value are in key order, so a LIMIT selects the same ones.
		inOrder := cf.isEquality() && len(cf.Filters[0].Values) == 1 && len(read.Table.Key) > 0
		return byKey(cf) || (keyed && !cf.isEquality()) || (read.Limit > 0 && !inOrder)
	})
}

// FindSortedCopy returns a sorted copy that serves read.
func FindSortedCopy(view tiers.View, read translate.Read, unstable bool) (best tiers.Projection, found bool, rejections []Rejection) {
	list, bestIndex := listSeekableFilters(read), 0
	for _, p := range view.Projections {
		if p.IsRollup() {
			continue
		}
		i := slices.IndexFunc(list, func(cf ColumnFilter) bool { return cf.Column == p.SortBy })
		missingIndex := slices.IndexFunc(read.Columns, func(name string) bool { return !slices.Contains(p.Reads, name) })
		switch {
		case i < 0:
			rejections = append(rejections, Rejection{p, "the query gains nothing from its order"})
		case missingIndex >= 0:
			rejections = append(rejections, Rejection{p, "it does not store " + read.Columns[missingIndex]})
		case unstable:
			rejections = append(rejections, Rejection{p, "the result depends on the order in which rows are read"})
		case !found || i < bestIndex:
			best, found, bestIndex = p, true, i
		}
	}
	return best, found, rejections
}
