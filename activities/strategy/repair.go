package strategy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

const (
	// massDeleteRows is the row count from which deleting more than half of a cache requires --force.
	massDeleteRows = 1000

	equalSummary = "equal to the source"
)

// A repair is the change that makes a cache equal to its source, except for its history.
type repair struct {
	summary     string
	deletedRows int64
	retained    history
	remove      tiers.Selection
	readRows    func() ([]parts.Part, error) // returns the rows to add; nil if nothing differs
}

// planRepair converts a complete listing of the source into the plan's change.
func (c *cache) planRepair(ctx context.Context, p *plan, listing []parts.Part) error {
	cached, err := c.scan(ctx, p, p.Read.Columns, parts.Filter{})
	if err != nil {
		return err
	}
	defer cached.Close()
	listed, err := c.Engine.OpenParts(ctx, listing, p.Change.Schema, p.Read.Columns)
	if err != nil {
		return err
	}
	defer listed.Close()
	purged, err := c.findListedHistory(ctx, p, listed)
	if err != nil {
		return err
	}
	findRepair := c.planKeyedRepair
	if len(p.Table.Key) == 0 {
		findRepair = c.planChecksumRepair
	}
	found, err := findRepair(ctx, p, cached.Relation, listed, purged)
	if err != nil {
		return err
	}
	p.addNote("%s", found.summary)
	p.addHistoryNote(found.retained)
	work := c.attempt.Work
	if p.Change.Add.Parts = nil; work.DryRun || found.readRows == nil {
		p.Change.Schema = p.Change.Base.Schema
		return nil
	}
	if guard := p.checkMassDelete(found.deletedRows, found.retained); guard != nil && !work.Force {
		if work.Operation == model.Validate {
			return guard
		}
		// A refresh still applies the inserts and updates.
		found.remove, p.Divergence = tiers.Selection{}, guard.Error()
		p.addNote("no row was deleted: %s", guard)
	}
	p.Change.Remove = found.remove
	p.Change.Add.Parts, err = found.readRows()
	return err
}

// planKeyedRepair plans to replace the keys that differ from listed.
func (c *cache) planKeyedRepair(ctx context.Context, p *plan, cached, listed engine.Relation, purged history) (repair, error) {
	key, stored := p.Table.Key, cached.SQL
	if purged.rowCount > 0 {
		// A row whose key is still in the source has only moved to another period.
		isListed := fmt.Sprintf("exists (select 1 from %s as listed where %s)", listed.SQL, tiers.SameKeySQL("cached", "listed", key))
		stored = fmt.Sprintf("(select * from %s as cached where %s or %s)", cached.SQL, engine.FilterSQL(parts.Not(purged.filter), p.Change.Schema), isListed)
		column, _ := p.Change.Base.Schema.Find(p.State.Periods.Column)
		remaining, err := c.listPeriods(ctx, fmt.Sprintf("(select * from %s as cached where not %s)", cached.SQL, isListed), column, p.State.Periods.By, purged.filter)
		if err != nil {
			return repair{}, err
		}
		purged.countRows(remaining)
	}
	diffs, err := c.compare(ctx, p, stored, listed)
	found := repair{summary: diffs.String(), deletedRows: diffs.deleted, retained: purged, remove: tiers.Selection{Keys: diffs.keys}}
	if err != nil || len(diffs.keys) == 0 {
		return found, err
	}
	if diffs.missing+diffs.changed == 0 {
		found.readRows = func() ([]parts.Part, error) { return nil, nil }
		return found, nil
	}
	found.readRows = func() ([]parts.Part, error) {
		if len(p.Read.Columns) > 0 {
			return c.fetchDifferent(ctx, p, diffs)
		}
		return c.exportDifferent(ctx, p, diffs, listed)
	}
	bypassedRows, err := c.countBypassedRows(ctx, p, diffs, stored, listed)
	if bypassedRows > 0 {
		found.summary += fmt.Sprintf("; writes bypass the watermark %q in %d rows, so set it in every write, as with a trigger", c.dataset.Cache.Watermark, bypassedRows)
	}
	return found, err
}

// selectDifferent returns a relation over the rows of listed that are missing or changed.
func (c *cache) selectDifferent(ctx context.Context, p *plan, found differences, listed engine.Relation) (engine.Relation, error) {
	rows, err := c.Engine.OpenParts(ctx, found.keys, p.diffSchema(), p.Table.Key)
	rows.SQL = fmt.Sprintf("(select * from %s as listed semi join %s as different on %s)", listed.SQL, rows.SQL, tiers.SameKeySQL("listed", "different", p.Table.Key))
	return rows, err
}

// exportDifferent is fetchDifferent for a listing that has every column.
func (c *cache) exportDifferent(ctx context.Context, p *plan, found differences, listed engine.Relation) ([]parts.Part, error) {
	rows, err := c.selectDifferent(ctx, p, found, listed)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	return c.Engine.Export(ctx, "select * from "+rows.SQL, c.staging.target(p.Change.Schema))
}

// countBypassedRows counts the differing rows whose write did not advance their watermark.
func (c *cache) countBypassedRows(ctx context.Context, p *plan, found differences, stored string, listed engine.Relation) (rowCount int64, err error) {
	if c.dataset.Cache.Refresh != model.CDC || c.isComputed() {
		return 0, nil
	}
	rows, err := c.selectDifferent(ctx, p, found, listed)
	if err != nil {
		return 0, err
	}
	defer rows.Close()
	const isSafeColumn = "\x01safe"
	column, _ := listed.Schema.Find(c.dataset.Cache.Watermark)
	condition := sqltext.Name("written", isSafeColumn)
	if column.Type.Kind != parts.Date { // Two writes on one day have the same date.
		condition += fmt.Sprintf(" or written.%s = stored.%[1]s", sqltext.Name(column.Name))
	}
	columns := slices.Compact(slices.Sorted(slices.Values(append(slices.Clone(p.Table.Key), column.Name))))
	err = c.Engine.DB().QueryRowContext(ctx, fmt.Sprintf(
		"select count(*) from (select %s, not (%s) as %s from %s) as written left join %s as stored on %s where %s",
		sqltext.Names(columns), engine.FilterSQL(p.AboveSafeWatermark, listed.Schema), sqltext.Name(isSafeColumn), rows.SQL,
		stored, tiers.SameKeySQL("written", "stored", p.Table.Key), condition)).Scan(&rowCount)
	return rowCount, err
}

// A massDeleteError reports that a change was rejected because it deletes most of a cache.
type massDeleteError string

func (e massDeleteError) Error() string { return string(e) }

// checkMassDelete fails if deletedRows is most of a large cache. retained is the history that the
// change would not delete.
func (p *plan) checkMassDelete(deletedRows int64, retained history) error {
	rows := p.Change.Base.Rows
	if rows < massDeleteRows || deletedRows <= rows/2 {
		return nil
	}
	message := fmt.Sprintf("the source no longer has %d of the cache's %d rows; if the source is right, validate with --force, which deletes them permanently", deletedRows, rows)
	if retained.rowCount > 0 {
		message += ", and also the purged " + retained.String()
	}
	return fault.Permanent(massDeleteError(message))
}

// recordDivergence stores in the head that the cache differs from its source, if cause is a
// massDeleteError. It returns cause.
func (c *cache) recordDivergence(ctx context.Context, p *plan, cause error) error {
	base := p.Change.Base
	if _, isMassDelete := errors.AsType[massDeleteError](cause); !isMassDelete || !base.Loaded() || base.Progress.Divergence == cause.Error() {
		return cause
	}
	// Under the run's own id, this commit would count as its success.
	change := tiers.Change{Run: c.attempt.Run + "/divergence/" + base.Commit, Base: base, Progress: base.Progress}
	change.Progress.Divergence = cause.Error()
	head, err := c.commitChange(ctx, tiers.Table{Name: c.dataset.Name, Key: base.Key}, change)
	if err == nil {
		err = c.publishHead(ctx, head)
	}
	return errors.Join(cause, err)
}
