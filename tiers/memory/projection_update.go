package memory

import (
	"context"
	"slices"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/tiers"
)

// A projectionError reports that a change could not be applied to a projection. The change is then
// retried without that projection: a projection must never fail a commit.
type projectionError struct {
	error
	name string
}

func (e projectionError) Unwrap() error { return e.error }

// isAddedColumn distinguishes added rows from removed ones. No source column name collides with it.
var isAddedColumn = sqltext.Name("\x01is_added")

// updateProjections applies the edit's change to each projection. The tracked columns of the added
// and removed rows are in the temporary table changed.
func (e *edit) updateProjections(ctx context.Context, c tiers.Change) error {
	changed := "select true as " + isAddedColumn + e.trackedColumnsSQL("added") + " from added"
	for _, list := range e.lists {
		changed += " union all select false" + e.trackedColumnsSQL(list) + " from " + list + " where not unchanged"
	}
	if _, err := e.tx.execCount(ctx, "create temp table changed as %s", changed); err != nil {
		return projectionError{err, e.projections[0].Name}
	}
	isAffected, err := e.findAffectedRollups(ctx)
	if err != nil {
		return projectionError{err, e.projections[0].Name}
	}
	for i := range e.projections {
		p := &e.projections[i]
		var deleted, inserted int64
		if !p.IsRollup() {
			deleted, inserted, err = e.updateSortedCopy(ctx, *p, c)
		} else if isAffected(p.ProjectionDesign) {
			deleted, inserted, err = e.updateRollup(ctx, *p)
		}
		if err != nil {
			return projectionError{err, p.Name}
		}
		rows := p.Rows - deleted + inserted
		if p.Rows > 0 {
			p.Bytes = int64(float64(p.Bytes) * float64(rows) / float64(p.Rows))
		}
		p.Rows, p.Unsorted = rows, p.Unsorted+inserted
	}
	_, err = e.tx.ExecContext(ctx, "drop table temp.changed")
	return err
}

// findAffectedRollups returns a predicate for the rollups that the change affects. A change that
// only updates rows does not affect a rollup whose input columns are unchanged.
func (e *edit) findAffectedRollups(ctx context.Context) (func(tiers.ProjectionDesign) bool, error) {
	if len(e.key) == 0 || e.deleted > 0 || e.removed != e.written {
		return func(tiers.ProjectionDesign) bool { return true }, nil
	}
	tests := make([]string, len(e.trackedColumns))
	for i := range tests {
		tests[i] = "bool_and" + tiers.SameRowSQL("changed", "added", e.stored.Select(e.trackedColumns[i:i+1])) + "::text"
	}
	unchanged, err := engine.QueryStrings(ctx, e.tx, "select "+strings.Join(tests, ", ")+" from changed join added on "+tiers.SameKeySQL("changed", "added", e.key)+" where not "+isAddedColumn)
	differs := func(column string) bool { return unchanged[0][slices.Index(e.trackedColumns, column)] != "true" }
	return func(d tiers.ProjectionDesign) bool { return slices.ContainsFunc(e.storedNames(d.Reads), differs) }, err
}

func (e *edit) updateSortedCopy(ctx context.Context, p tiers.Projection, c tiers.Change) (deleted, inserted int64, err error) {
	table := qualifyTable(p.Table)
	switch {
	case e.removed == 0:
	case len(e.key) == 0:
		deleted, err = e.tx.execCount(ctx, "delete from %s where %s", table, e.filterSQL(*c.Remove.Where))
	default:
		deleted, err = e.tx.execCount(ctx, "delete from %s as existing using (select %s from changed where not %s) as added where %s", table, sqltext.Names(e.key), isAddedColumn, e.joinConditionSQL())
	}
	if err == nil && e.written > 0 {
		inserted, err = e.tx.execCount(ctx, "insert into %s %s", table, selectSQL(p.ProjectionDesign, e.layout, "added"))
	}
	return deleted, inserted, err
}
