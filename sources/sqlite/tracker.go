package sqlite

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// Position lists no open transactions. SQLite has one writer at a time, so a timestamp that is
// assigned inside a transaction is never older than one already committed.
func (s *Source) Position(context.Context, sources.Query) (sources.Position, error) {
	return sources.Position{Now: time.Now().UTC()}, nil
}

// Max returns the largest value of a column.
func (s *Source) Max(ctx context.Context, q sources.Query, column string) (largest string, err error) {
	err = s.withRelation(ctx, "", q, func(tx *sql.Tx, r *relation) error {
		if _, err := r.allColumns.Require(column); err != nil {
			return fault.Permanent(err)
		}
		found, err := queryStrings(ctx, tx, "select "+formatAsTextSQL("max("+r.operandSQL(column)+")", r.columnKind(column))+" from "+r.fromSQL())
		if err == nil {
			largest = found[0]
		}
		return err
	})
	return largest, err
}

// Distinct lists a column's values, or the starts of its periods.
func (s *Source) Distinct(ctx context.Context, q sources.Query, p model.Partition, zone string, limit int) (values []string, err error) {
	location, err := time.LoadLocation(zone)
	if err != nil {
		return nil, err
	}
	err = s.withRelation(ctx, "", q, func(tx *sql.Tx, r *relation) error {
		if _, err := r.allColumns.Require(p.Column); err != nil {
			return fault.Permanent(err)
		}
		value, kind := r.operandSQL(p.Column), r.columnKind(p.Column)
		zoned := kind == parts.TimestampTZ && p.By != model.ByValue
		if zoned {
			value = "datetime(unixepoch(substr(" + value + ", 1, 19)) / 900 * 900, 'unixepoch')"
		} else if prefixLength, ok := periodLengths[p.By]; ok {
			value = fmt.Sprintf("substr(%s, 1, %d) || '%s'", value, prefixLength, "0000-01-01 00:00:00"[prefixLength:])
		}
		values, err = queryStrings(ctx, tx, "select "+formatAsTextSQL("v", kind)+" from (select distinct "+value+" as v from "+r.fromSQL()+") where v is not null order by v")
		if err == nil && zoned {
			values, err = sources.PeriodStarts(values, p.By, location, limit)
		}
		return err
	})
	if limit > 0 && len(values) > limit {
		values = values[:limit]
	}
	return values, err
}

// periodLengths is the length of the timestamp prefix that identifies a period.
var periodLengths = map[model.Grain]int{model.ByYear: 4, model.ByMonth: 7, model.ByDay: 10, model.ByHour: 13}

func formatAsTextSQL(value string, kind parts.Kind) string {
	switch kind {
	case parts.Date:
		return "substr(" + value + ", 1, 10)"
	case parts.TimestampTZ:
		return value + " || '+00'"
	case parts.Bool:
		return "case " + value + " when 0 then 'false' when 1 then 'true' end"
	case parts.UUID:
		return fmt.Sprintf("substr(%s, 1, 8) || '-' || substr(%[1]s, 9, 4) || '-' || substr(%[1]s, 13, 4) || '-' || substr(%[1]s, 17, 4) || '-' || substr(%[1]s, 21)", value)
	case parts.Binary:
		return `'\x' || lower(hex(` + value + "))"
	}
	return "cast(" + value + " as text)"
}
