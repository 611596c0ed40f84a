package memory

import (
	"context"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/tiers"
)

// updateRows applies a change that retains existing rows.
func (m *Tier) updateRows(ctx context.Context, tx *transaction, t tiers.Table, c tiers.Change, r record) (record, error) {
	var err error
	l, old := layoutOf(c.Schema, t.Key), r.Head
	if c.Widens(old) {
		if r, err = tx.rewriteTable(ctx, r, l); err != nil {
			return r, err
		}
	}
	e := &edit{tx: tx, layout: l, table: qualifyTable(r.Table), rows: old.Rows}
	if !c.Widens(old) { // otherwise they are all rebuilt
		e.projections = r.Projections
	}
	if !c.IsEmpty() {
		if err := m.applyEdit(ctx, e, t, c); err != nil {
			return r, err
		}
	}
	r.Head = c.NextHead(t, old, tiers.Outcome{Rows: e.rows, Written: e.written, Deleted: e.deleted})
	r.Unsorted += e.written
	r.Head.Bytes = sumPartBytes(c.Add.Parts)
	if old.Rows > 0 {
		r.Head.Bytes = int64(float64(old.Bytes) * (float64(r.Head.Rows) / float64(old.Rows)))
	}
	return r, nil
}

// An edit changes a table in place, and counts the affected rows. The rows to add are staged in the
// temporary table added.
//
// Each temporary table is filled by the statement that creates it. If a transaction inserts no rows
// into a table and then many, DuckDB loses their statistics, and queries omit them.
type edit struct {
	layout
	tx            *transaction
	table         string
	hashFirstOnly bool

	rows, written, deleted int64

	lists          []string           // temporary tables created by findRows
	projections    []tiers.Projection // updated in place
	trackedColumns []string           // the key, and the columns of a deleted row that rollups need
	removed        int64              // deleted rows, including replaced ones
}

func (m *Tier) applyEdit(ctx context.Context, e *edit, t tiers.Table, c tiers.Change) error {
	added, err := m.engine.OpenParts(ctx, c.Add.Parts, c.Schema, nil)
	if err != nil {
		return err
	}
	defer added.Close()
	if !c.Add.Unique && len(c.Add.Parts) > 0 {
		if err := tiers.CheckKey(ctx, e.tx, added.SQL, c.Schema, t.Key); err != nil {
			return err
		}
	}
	count, err := e.tx.execCount(ctx, "create temp table added as %s", e.storedRowsSQL(added.SQL))
	if err != nil {
		return err
	}
	if err := e.prepareSearch(ctx); err != nil {
		return err
	}
	if c.Remove.Where != nil {
		if err := e.deleteSelected(ctx, e.filterSQL(*c.Remove.Where)); err != nil {
			return err
		}
	}
	if len(c.Remove.Keys) > 0 {
		keys, err := m.engine.OpenParts(ctx, c.Remove.Keys, c.Schema, t.Key)
		if err != nil {
			return err
		}
		defer keys.Close()
		if err := e.deleteSelected(ctx, e.keyInSQL(keys.SQL)); err != nil {
			return err
		}
	}
	if count > 0 {
		if err := e.upsertRows(ctx); err != nil {
			return err
		}
	}
	if len(e.projections) > 0 && e.removed+e.written > 0 {
		if err := e.updateProjections(ctx, c); err != nil {
			return err
		}
	}
	_, err = e.tx.ExecContext(ctx, "drop table temp."+strings.Join(append(e.lists, "added"), "; drop table temp."))
	return err
}

// keyInSQL returns the condition that the key of the row with the alias existing is in keys.
func (e *edit) keyInSQL(keys string) string {
	return fmt.Sprintf("exists (from %s as listed(%s) where %s)", keys, sqltext.Names(e.key), tiers.SameKeySQL("existing", "listed", e.key))
}

// deleteSelected deletes the rows that match condition, except those whose keys are in added, which
// upsertRows handles.
func (e *edit) deleteSelected(ctx context.Context, condition string) error {
	if len(e.key) > 0 {
		condition = "(" + condition + ") and not " + e.keyInSQL("(select "+sqltext.Names(e.key)+" from added)")
	}
	list, found, err := e.findRows(ctx, "false", "where "+condition)
	if err != nil {
		return err
	}
	e.deleted += found
	return e.deleteListed(ctx, list, found)
}

// upsertRows inserts the rows in added, replacing stored rows with the same keys.
func (e *edit) upsertRows(ctx context.Context) error {
	if len(e.key) > 0 {
		if err := e.deleteConflicts(ctx); err != nil {
			return err
		}
	}
	written, err := e.tx.execCount(ctx, "insert into %s from added%s", e.table, e.orderByKey())
	e.rows += written
	e.written += written
	return err
}

// deleteConflicts deletes the stored rows that added rows replace, and the added rows that equal
// stored ones. One scan of the key finds both.
func (e *edit) deleteConflicts(ctx context.Context) error {
	if err := e.chooseJoin(ctx); err != nil {
		return err
	}
	list, found, err := e.findRows(ctx, "existing.mark = added.mark", "join added on "+e.joinConditionSQL())
	if err != nil || found == 0 {
		return err
	}
	unchangedCount, err := e.tx.execCount(ctx, "delete from added using %s as listed where listed.unchanged and %s", list, tiers.SameKeySQL("added", "listed", e.key))
	if err != nil {
		return err
	}
	return e.deleteListed(ctx, list, found-unchangedCount)
}

// chooseJoin checks whether the key's first column is nearly unique. Hashing every stored key
// dominates an upsert, and hashing one column takes half the time.
func (e *edit) chooseJoin(ctx context.Context) error {
	const sampleRows, maxDuplicates = 4096, 16
	if len(e.key) == 1 || e.rows <= engine.RowGroupSize {
		return nil
	}
	duplicateCount, err := e.tx.execCount(ctx, "select max(duplicates) from (select count(*) as duplicates from added group by %s "+
		"union all select count(*) from (select %[1]s from %s limit %d) group by %[1]s)", e.key[0], e.table, sampleRows)
	e.hashFirstOnly = duplicateCount <= maxDuplicates
	return err
}

// joinConditionSQL returns the condition that joins existing and added rows by key.
func (e *edit) joinConditionSQL() string {
	if !e.hashFirstOnly {
		return tiers.SameKeySQL("existing", "added", e.key)
	}
	// DuckDB does not use an expression inside CASE as a hash key.
	return fmt.Sprintf("%s and case when %s then true end", tiers.SameKeySQL("existing", "added", e.key[:1]), tiers.SameKeySQL("existing", "added", e.key[1:]))
}
