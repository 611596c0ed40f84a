package mysql

import (
	"context"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

var periodFormats = map[model.Grain]string{
	model.ByHour: "%Y-%m-%d %H:00:00", model.ByDay: "%Y-%m-%d 00:00:00",
	model.ByMonth: "%Y-%m-01 00:00:00", model.ByYear: "%Y-01-01 00:00:00",
}

// Max returns the largest value of a column.
func (s *Source) Max(ctx context.Context, q sources.Query, columnName string) (string, error) {
	c, values, err := s.queryValues(ctx, q, columnName, func(c column, selection string) string {
		if c.isLocalTime { // the subquery can use an index
			selection += fmt.Sprintf(" and %s >= timestampadd(hour, -%d, (select max(%[1]s)%[3]s))", quoteName(c.Name), maxClockChangeHours, selection)
		}
		return "select max(" + c.comparableExpr() + ")" + selection
	})
	if err != nil || len(values) == 0 {
		return "", err
	}
	return c.formatValue(values[0])
}

// Distinct lists a column's values, or the starts of its periods.
func (s *Source) Distinct(ctx context.Context, q sources.Query, p model.Partition, zone string, limit int) ([]string, error) {
	location, err := time.LoadLocation(zone)
	if err != nil {
		return nil, fault.Permanent(err)
	}
	format, periodic := periodFormats[p.By]
	zoned := func(c column) bool { return periodic && c.Type.Kind == parts.TimestampTZ && location != time.UTC }
	c, values, err := s.queryValues(ctx, q, p.Column, func(c column, selection string) string {
		value, limitClause := c.comparableExpr(), ""
		if limit > 0 && !zoned(c) {
			limitClause = " limit " + strconv.Itoa(limit)
		}
		if zoned(c) {
			// Many servers have no time zone tables. In every zone, periods start on a multiple of
			// 15 minutes.
			value = fmt.Sprintf("timestampadd(second, timestampdiff(second, %s, %s) div 900 * 900, %[1]s)", epochSQL, value)
		} else if periodic {
			value = "date_format(" + value + ", '" + format + "')"
		}
		return "select distinct " + value + selection + " and " + c.validCondition() + " order by 1" + limitClause
	})
	for i := 0; i < len(values) && err == nil; i++ {
		values[i], err = c.formatValue(values[i])
	}
	if err != nil || !zoned(c) {
		return values, err
	}
	return sources.PeriodStarts(values, p.By, location, limit)
}

// queryValues runs the single-column query from buildQuery, and omits NULL values.
func (s *Source) queryValues(ctx context.Context, q sources.Query, columnName string, buildQuery func(c column, selection string) string) (c column, values []string, err error) {
	q.Keys = nil
	values, err = withSession(ctx, s.pool, func(session *session) (values []string, err error) {
		r, err := s.resolveRelation(ctx, session, q)
		if err != nil {
			return nil, err
		}
		if c, err = r.findColumn(columnName); err != nil {
			return nil, err
		}
		selections, err := r.fromClauses(q)
		if err != nil {
			return nil, err
		}
		err = session.query(ctx, buildQuery(c, selections[0]), func(fields []wire.Field) (wire.RowFunc, error) {
			return func(_ []byte, row [][]byte) error {
				if row[0] != nil {
					values = append(values, fields[0].Text(row[0]))
				}
				return nil
			}, nil
		})
		return values, err
	})
	return c, values, err
}

// comparableExpr returns an expression for the column under which only identical values compare as
// equal.
func (c column) comparableExpr() string {
	if c.field.Type == wire.Bit {
		return c.selectExpr()
	}
	return c.exactExpr()
}

// validCondition selects the rows whose value is neither NULL nor a zero date.
func (c column) validCondition() string {
	if c.Type.Kind.IsDateOrTimestamp() {
		return fmt.Sprintf("month(%s) > 0 and day(%[1]s) > 0", quoteName(c.Name))
	}
	return quoteName(c.Name) + " is not null"
}

// formatValue converts value from MySQL's text format to that of a parts.Filter.
func (c column) formatValue(value string) (string, error) {
	switch {
	case c.Type.Kind == parts.Bool:
		return strconv.FormatBool(value != "0"), nil
	case c.Type.Kind == parts.Binary:
		return `\x` + hex.EncodeToString([]byte(value)), nil
	case !c.Type.Kind.IsDateOrTimestamp():
		return value, nil
	}
	if _, ok := model.ParseISOTimestamp(value); !ok {
		return "", newInvalidDateError(c.Name, value)
	}
	switch c.Type.Kind {
	case parts.Date:
		value, _, _ = strings.Cut(value, " ")
	case parts.TimestampTZ:
		value += "+00"
	}
	if rest, ok := strings.CutPrefix(value, "0000"); ok {
		value = "0001" + rest + " BC"
	}
	return value, nil
}
