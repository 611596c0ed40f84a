package database

import (
	"context"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/tiers"
)

// updateRows applies a change that retains existing rows.
func (c *commit) updateRows(ctx context.Context, w writer) (o tiers.Outcome, err error) {
	added, err := w.stageRows(ctx)
	if err != nil {
		return o, err
	}
	if err := c.checkKey(ctx, w, added); err != nil {
		return o, err
	}
	if err := w.widenColumns(ctx); err != nil {
		return o, err
	}
	if o.Deleted, err = c.deleteSelected(ctx, w, added); err != nil {
		return o, err
	}
	var replaced int64
	if len(c.table.Key) > 0 {
		unchanged := w.deleteJoinSQL(added, c.target) + " where " + c.sameKeySQL(added)
		for _, column := range c.Schema {
			name := "." + c.quoteName(column.Name)
			unchanged += " and " + w.sameValueSQL(c.target+name, added+name, column.Type)
		}
		if err := exec(ctx, c, unchanged); err != nil {
			return o, err
		}
		if replaced, err = c.execCount(ctx, w.deleteJoinSQL(c.target, added)+" where "+c.sameKeySQL(added)); err != nil {
			return o, err
		}
	}
	o.Written, err = c.execCount(ctx, c.insertSQL(added))
	o.Rows = c.cache.Head.Rows - o.Deleted - replaced + o.Written
	return o, err
}

// deleteSelected deletes the selected rows, except those whose keys are in the table added.
func (c *commit) deleteSelected(ctx context.Context, w writer, added string) (deleted int64, err error) {
	var statements []string
	if c.Remove.Where != nil {
		condition, err := w.filterSQL(ctx, *c.Remove.Where)
		if err != nil {
			return 0, err
		}
		statements = append(statements, "delete from "+c.target+" where ("+condition+")")
	}
	if len(c.Remove.Keys) > 0 {
		keys, err := w.stageKeys(ctx)
		if err != nil {
			return 0, err
		}
		statements = append(statements, w.deleteJoinSQL(c.target, keys)+" where "+c.sameKeySQL(keys))
	}
	for _, statement := range statements {
		if len(c.table.Key) > 0 {
			statement += " and not exists (select 1 from " + added + " where " + c.sameKeySQL(added) + ")"
		}
		rows, err := c.execCount(ctx, statement)
		if err != nil {
			return 0, err
		}
		deleted += rows
	}
	return deleted, nil
}

// sameKeySQL returns the condition that a row of c.target and a row of other have equal keys.
func (c *commit) sameKeySQL(other string) string {
	equal := make([]string, len(c.table.Key))
	for i, column := range c.table.Key {
		equal[i] = c.target + "." + c.quoteName(column) + " = " + other + "." + c.quoteName(column)
	}
	return strings.Join(equal, " and ")
}

func (c *commit) errAltered() error {
	return fault.Permanentf("the columns of %s were altered externally; %s", c.cache.qualifiedName, tiers.FullRefreshRemedy)
}
