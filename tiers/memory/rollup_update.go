package memory

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/tiers"
)

// updateRollup adds the change's added rows to each group, and subtracts its removed rows. The
// changed groups are staged in the temporary table next. They are deleted and reinserted, since an
// UPDATE of scattered rows makes DuckDB rewrite the whole table at commit.
func (e *edit) updateRollup(ctx context.Context, p tiers.Projection) (deleted, inserted int64, err error) {
	table := qualifyTable(p.Table)
	groups, err := e.tx.execCount(ctx, "create temp table next as %s", changedGroupsSQL(p.ProjectionDesign, e.layout, table))
	if err == nil && groups > 0 {
		err = e.recomputeExtremes(ctx, p.ProjectionDesign)
		if err == nil {
			deleted, err = e.tx.execCount(ctx, "delete from %s as old using next where old.rowid = next.id", table)
		}
		if err == nil {
			inserted, err = e.tx.execCount(ctx, "insert into %s select * exclude (id, lost) from next where %s > 0%s", table, columnOf(p.ProjectionDesign, tiers.CountRows), orderBySQL(p.ProjectionDesign, e.layout))
		}
	}
	if err == nil {
		_, err = e.tx.ExecContext(ctx, "drop table temp.next")
	}
	return deleted, inserted, err
}

// changedGroupsSQL returns the query for the new rows of a rollup. Each has the id of its old row,
// and whether its minimum or maximum was removed.
func changedGroupsSQL(d tiers.ProjectionDesign, l layout, table string) string {
	var next, differs, lost []string
	for _, name := range groupColumns(d) {
		next = append(next, "change."+name)
	}
	for _, a := range d.Aggregates {
		name := columnOf(d, a)
		next, differs = append(next, updatedValueSQL(d, a)+" as "+name), append(differs, "plus_"+name+" is distinct from minus_"+name)
		if scalarFunction := extremeFunctions[a.Function]; scalarFunction != "" {
			lost = append(lost, fmt.Sprintf("(minus_%s = old.%[1]s and %s(plus_%[1]s, old.%[1]s) is distinct from plus_%[1]s)", name, scalarFunction))
		}
	}
	return fmt.Sprintf("select %s, old.rowid as id, %s as lost from (%s) as change left join %s as old on %s where %s",
		strings.Join(next, ", "), strings.Join(append(lost, "false"), " or "), deltasSQL(d, l), table, sameGroupSQL(d, "old", "change"), strings.Join(differs, " or "))
}

// deltasSQL returns the query that computes, per group, each aggregate of the added rows as plus
// and of the removed rows as minus. It references each argument once, because planning dominates
// its run time.
func deltasSQL(d tiers.ProjectionDesign, l layout) string {
	groups := groupColumns(d)
	values, totals := []string{isAddedColumn + " as is_added"}, slices.Clone(groups)
	for i, group := range d.Groups {
		values = append(values, group+" as "+groups[i])
	}
	var arguments []string
	for _, a := range d.Aggregates {
		i := slices.Index(arguments, aggregateInputSQL(a))
		if i < 0 {
			i, arguments = len(arguments), append(arguments, aggregateInputSQL(a))
			values = append(values, fmt.Sprintf("%s as a%d", aggregateInputSQL(a), i))
		}
		totals = append(totals, fmt.Sprintf("%s(a%d) filter (is_added) as plus_%s, %[1]s(a%[2]d) filter (not is_added) as minus_%[3]s", a.Function, i, columnOf(d, a)))
	}
	rows := sourceSQL(d, l, "changed", isAddedColumn)
	return fmt.Sprintf("select %s from (select %s from %s) group by %s", strings.Join(totals, ", "), strings.Join(values, ", "), rows, strings.Join(groups, ", "))
}

// aggregateInputSQL returns a row's input to the aggregate, which is NULL if a.Filter excludes the row.
func aggregateInputSQL(a tiers.Aggregate) string {
	value := a.Argument
	if value == tiers.CountRows.Argument {
		value = "true"
	}
	if a.Filter == "" {
		return value
	}
	return "case when " + a.Filter + " then " + value + " end"
}

// updatedValueSQL returns the value of a after plus is added to a group's old value and minus is
// subtracted.
func updatedValueSQL(d tiers.ProjectionDesign, a tiers.Aggregate) string {
	name := columnOf(d, a)
	switch scalarFunction := extremeFunctions[a.Function]; {
	case scalarFunction != "":
		return fmt.Sprintf("%s(old.%s, plus_%[2]s)", scalarFunction, name)
	case a.Function == "count":
		return fmt.Sprintf("coalesce(old.%s, 0) - minus_%[1]s + plus_%[1]s", name)
	default:
		return fmt.Sprintf("case when %s > 0 then coalesce(old.%s, 0) - coalesce(minus_%[2]s, 0) + coalesce(plus_%[2]s, 0) end", updatedValueSQL(d, a.Count()), name)
	}
}

// recomputeExtremes recomputes, from the cache's base table, the minimums and maximums of the
// groups in next from which one was removed.
func (e *edit) recomputeExtremes(ctx context.Context, d tiers.ProjectionDesign) error {
	recomputed := tiers.ProjectionDesign{Groups: d.Groups}
	var set []string
	for _, a := range d.Aggregates {
		if extremeFunctions[a.Function] != "" {
			recomputed.Aggregates = append(recomputed.Aggregates, a)
			set = append(set, columnOf(d, a)+" = recomputed."+columnOf(recomputed, a))
		}
	}
	if len(set) == 0 {
		return nil
	}
	stale := "from next where lost and " + columnOf(d, tiers.CountRows) + " > 0"
	if count, err := e.tx.execCount(ctx, "select count(*) %s", stale); err != nil || count == 0 {
		return err
	}
	inGroup := make([]string, len(d.Groups))
	for i, group := range d.Groups {
		inGroup[i] = "stale." + rollupColumn(i) + " is not distinct from " + group
	}
	rows := fmt.Sprintf("%s semi join (%s) as stale on %s", sourceSQL(d, e.layout, e.table), stale, strings.Join(inGroup, " and "))
	_, err := e.tx.execCount(ctx, "update next set %s from (%s) as recomputed where %s", strings.Join(set, ", "), groupBySQL(recomputed, rows), sameGroupSQL(d, "next", "recomputed"))
	return err
}
