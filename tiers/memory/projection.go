package memory

import (
	"slices"
	"strconv"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// extremeFunctions maps each minimum or maximum aggregate to its two-argument scalar function.
var extremeFunctions = map[string]string{"min": "least", "bool_and": "least", "max": "greatest", "bool_or": "greatest"}

func isUnsorted(p tiers.Projection) bool {
	return p.Unsorted > max(engine.RowGroupSize, p.Rows/unsortedDivisor)
}

// staysValid reports whether d has the same meaning once the cache's schema changes from before to
// after.
func staysValid(d tiers.ProjectionDesign, before, after parts.Schema) bool {
	exact := func(t parts.Type) bool {
		return t.Kind == parts.Int32 || t.Kind == parts.Int64 || t.Kind == parts.Decimal
	}
	return !slices.ContainsFunc(d.Reads, func(name string) bool {
		old, _ := before.Find(name)
		next, ok := after.Find(name)
		return !ok || (d.IsRollup() && old.Type != next.Type && (!exact(old.Type) || !exact(next.Type)))
	})
}

// copiedColumns lists the columns of a sorted copy. Without a key, all columns are needed to
// identify the rows that a change removes.
func copiedColumns(d tiers.ProjectionDesign, l layout) []string {
	return slices.DeleteFunc(slices.Clone(l.names), func(name string) bool {
		return len(l.key) > 0 && !slices.Contains(d.Reads, name) && !slices.Contains(l.key, l.storedName(name))
	})
}

// selectSQL returns the query that computes the design's rows, in order, from the table expression
// rows.
func selectSQL(d tiers.ProjectionDesign, l layout, rows string) string {
	if d.IsRollup() {
		return groupBySQL(d, sourceSQL(d, l, rows)) + orderBySQL(d, l)
	}
	return "select " + strings.Join(l.storedNames(copiedColumns(d, l)), ", ") + " from " + rows + orderBySQL(d, l)
}

// orderBySQL returns the ORDER BY clause of the design's rows.
func orderBySQL(d tiers.ProjectionDesign, l layout) string {
	columns := groupColumns(d)
	if !d.IsRollup() {
		columns = append([]string{l.storedName(d.SortBy)}, l.key...)
	}
	return " order by " + strings.Join(columns, ", ")
}

func groupBySQL(d tiers.ProjectionDesign, from string) string {
	items, ordinals := slices.Clone(d.Groups), make([]string, len(d.Groups))
	for _, a := range d.Aggregates {
		items = append(items, a.SQL())
	}
	for i := range items {
		items[i] += " as " + rollupColumn(i)
	}
	for i := range ordinals {
		ordinals[i] = strconv.Itoa(i + 1)
	}
	return "select " + strings.Join(items, ", ") + " from " + from + " group by " + strings.Join(ordinals, ", ")
}

// sourceSQL aliases the stored columns of rows to the names that the design's SQL uses, after
// extraColumns.
func sourceSQL(d tiers.ProjectionDesign, l layout, rows string, extraColumns ...string) string {
	for _, name := range d.Reads {
		extraColumns = append(extraColumns, l.storedName(name)+" as "+sqltext.Name(name))
	}
	if len(extraColumns) == 0 {
		return rows + " as s1"
	}
	return "(select " + strings.Join(extraColumns, ", ") + " from " + rows + ") as s1"
}

func rollupColumn(i int) string { return "c" + strconv.Itoa(i+1) }

func groupColumns(d tiers.ProjectionDesign) []string {
	names := make([]string, len(d.Groups))
	for i := range names {
		names[i] = rollupColumn(i)
	}
	return names
}

func columnOf(d tiers.ProjectionDesign, a tiers.Aggregate) string {
	return rollupColumn(len(d.Groups) + slices.Index(d.Aggregates, a))
}

// sameGroupSQL returns the condition that the rows with the aliases a and b are in the same group.
func sameGroupSQL(d tiers.ProjectionDesign, a, b string) string {
	equal := groupColumns(d)
	for i, name := range equal {
		equal[i] = a + "." + name + " is not distinct from " + b + "." + name
	}
	return strings.Join(equal, " and ")
}
