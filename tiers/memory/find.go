package memory

import (
	"context"
	"fmt"
	"github.com/larder-cache/larder/tiers"
	"slices"
	"strconv"
	"strings"
)

// prepareSearch prepares the edit for findRows.
func (e *edit) prepareSearch(ctx context.Context) error {
	required := slices.Clone(e.key)
	for _, p := range e.projections {
		if p.IsRollup() {
			required = append(required, e.storedNames(p.Reads)...)
		}
	}
	slices.Sort(required)
	e.trackedColumns = slices.Compact(required)
	// A checkpoint changes row ids when it compacts deleted rows. It does not compact while any
	// open transaction has started a DELETE.
	_, err := e.tx.execCount(ctx, "delete from %s where false", e.table)
	return err
}

// trackedColumnsSQL returns the rest of a select list: the tracked columns of the alias row, each
// preceded by a comma.
func (e *edit) trackedColumnsSQL(row string) string {
	return strings.Join(append([]string{""}, e.trackedColumns...), ", "+row+".")
}

// findRows lists in a temporary table the rows, with the alias existing, that selection (a WHERE or
// JOIN clause) selects: each with its id, whether it is unchanged, and its tracked columns. DELETE
// with RETURNING would fetch all columns, one row at a time.
func (e *edit) findRows(ctx context.Context, unchangedSQL, selection string) (list string, rows int64, err error) {
	list = "found" + strconv.Itoa(len(e.lists))
	e.lists = append(e.lists, list)
	rows, err = e.tx.execCount(ctx, "create temp table %s as select existing.rowid as id, %s as unchanged%s from %s as existing %s", list, unchangedSQL, e.trackedColumnsSQL("existing"), e.table, selection)
	return list, rows, err
}

// deleteListed deletes the rows in list that are not marked unchanged, and fails unless their count
// is expectedRows.
func (e *edit) deleteListed(ctx context.Context, list string, expectedRows int64) error {
	if expectedRows == 0 {
		return nil
	}
	deleted, err := e.tx.execCount(ctx, "delete from %s as existing using %s as listed where existing.rowid = listed.id and not listed.unchanged", e.table, list)
	if err == nil && deleted != expectedRows {
		return fmt.Errorf("the engine found %d rows to delete, and deleted %d; %s", expectedRows, deleted, tiers.FullRefreshRemedy)
	}
	e.rows -= deleted
	e.removed += deleted
	return err
}
