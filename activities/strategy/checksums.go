package strategy

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

// A checksumComparison compares a cache that has no key with its source, period by period. A cache
// without periods counts as one.
type checksumComparison struct {
	*cache
	schema         parts.Schema
	stored, listed string // relations with schema
	column         parts.Column
	periodSQL      string
}

// planChecksumRepair plans to replace the partitions whose checksums differ from those of listed.
func (c *cache) planChecksumRepair(ctx context.Context, p *plan, cached, listed engine.Relation, purged history) (repair, error) {
	comparison := checksumComparison{
		cache: c, schema: listed.Schema, listed: listed.SQL, periodSQL: "null::date", column: parts.Column{Type: parts.Type{Kind: parts.Date}},
		stored: fmt.Sprintf("(select %s from %s as cached)", engine.CastListSQL(listed.Schema), cached.SQL),
	}
	partitions := c.dataset.Cache.Partition
	i := slices.IndexFunc(partitions, func(partition model.Partition) bool { return partition.By != model.ByValue })
	if i >= 0 {
		comparison.column, _ = listed.Schema.Find(partitions[i].Column)
		comparison.periodSQL = engine.PeriodStartSQL(comparison.column, partitions[i].By, c.zone.String())
	}
	var compared parts.Filter
	var err error
	if purged.rowCount > 0 {
		if purged, err = comparison.excludeMovedRows(ctx, purged, partitions[i].By); err != nil {
			return repair{}, err
		}
		compared = parts.Not(purged.filter)
	}
	different, deletedRows, differentCount, err := comparison.findDifferentPeriods(ctx, compared)
	found := repair{summary: equalSummary, deletedRows: deletedRows, retained: purged}
	if err != nil || differentCount == 0 {
		return found, err
	}
	found.summary = fmt.Sprintf("the checksums of %d partitions differ", differentCount)
	slice := parts.And(different, compared)
	if found.remove.Where = &slice; i < 0 {
		found.summary, found.remove, slice = "its checksum differs", tiers.Selection{All: true}, parts.Filter{}
	}
	found.readRows = func() ([]parts.Part, error) {
		return c.Engine.Export(ctx, fmt.Sprintf("select * from %s as listed where %s", listed.SQL, engine.FilterSQL(slice, listed.Schema)), c.staging.target(p.Change.Schema))
	}
	return found, nil
}

// findDifferentPeriods compares the rows that match compared. deletedRows is the least number of
// rows that a repair deletes.
func (c checksumComparison) findDifferentPeriods(ctx context.Context, compared parts.Filter) (different parts.Filter, deletedRows int64, periodCount int, err error) {
	hashRows := func(relation string, sign int) string {
		return fmt.Sprintf("select %s as start, %d as sign, %s as hash from %s as hashed where %s",
			c.periodSQL, sign, engine.RowHashSQL(c.schema), relation, engine.FilterSQL(compared, c.schema))
	}
	rows, err := c.Engine.QueryStrings(ctx, fmt.Sprintf(`select coalesce(%s, ''), (sum(sign) <> 0 or sum(sign * hash::hugeint) <> 0)::text, greatest(sum(sign), 0)::text
		from (%s union all %s) group by start order by start nulls last`, engine.TextSQL("start", c.column.Type), hashRows(c.stored, 1), hashRows(c.listed, -1)))
	if err != nil {
		return different, 0, 0, err
	}
	for _, row := range rows {
		if surplus, _ := strconv.ParseInt(row[2], 10, 64); row[1] == "true" {
			deletedRows, periodCount = deletedRows+surplus, periodCount+1
		}
	}
	return c.selectPeriods(rows), deletedRows, periodCount, nil
}

// selectPeriods returns a filter for the periods whose second field is "true". rows has the start
// of each period that has rows, in order; "" stands for NULL, and is last.
func (c checksumComparison) selectPeriods(rows [][]string) parts.Filter {
	var ranges []parts.Filter
	isOpen := false // the last range has no upper bound yet
	for _, row := range rows {
		switch start, selected := row[0], row[1] == "true"; {
		case start == "" && selected:
			ranges = append(ranges, parts.Null(c.column.Name))
		case start == "" || selected == isOpen:
		case selected:
			ranges, isOpen = append(ranges, parts.Compare(c.column.Name, parts.OpGreaterOrEqual, start)), true
		default:
			ranges[len(ranges)-1], isOpen = parts.And(ranges[len(ranges)-1], parts.Compare(c.column.Name, parts.OpLess, start)), false
		}
	}
	return parts.Or(ranges...)
}

// excludeMovedRows removes from purged the periods whose rows have all moved to other periods. That
// is detectable only if the other columns identify the source's rows.
func (c checksumComparison) excludeMovedRows(ctx context.Context, purged history, by model.Grain) (history, error) {
	others := slices.DeleteFunc(slices.Clone(c.schema), func(column parts.Column) bool { return column.Name == c.column.Name })
	if len(others) == 0 {
		return purged, nil
	}
	rows, err := c.Engine.QueryStrings(ctx, fmt.Sprintf(`with listed as (select %s as hash from %s as hashed)
		select %s, (bool_and(hash in (from listed)) and (select count(distinct hash) = count(*) from listed))::text
		from (select %s as start, %[1]s as hash from %[5]s as hashed where %s) group by start order by start`,
		engine.RowHashSQL(others), c.listed, engine.TextSQL("start", c.column.Type), c.periodSQL, c.stored, engine.FilterSQL(purged.filter, c.schema)))
	if err != nil {
		return purged, err
	}
	purged.filter = parts.And(purged.filter, parts.Not(c.selectPeriods(rows)))
	remaining, err := c.listPeriods(ctx, c.stored, c.column, by, purged.filter)
	purged.countRows(remaining)
	return purged, err
}
