package spark

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// Position returns only this machine's time: Spark exposes no transactions.
func (*Source) Position(context.Context, sources.Query) (sources.Position, error) {
	return sources.Position{Now: time.Now().UTC()}, nil
}

// Max returns the largest value of a column.
func (s *Source) Max(ctx context.Context, q sources.Query, column string) (string, error) {
	values, err := s.queryValues(ctx, q, column, func(c parts.Column, selection string) string {
		return "select max(" + quoteName(c.Name) + ") as value" + selection
	})
	if len(values) == 0 {
		return "", err
	}
	return values[0], err
}

// Distinct lists a column's values, or the starts of its periods.
func (s *Source) Distinct(ctx context.Context, q sources.Query, p model.Partition, zone string, limit int) ([]string, error) {
	location, err := time.LoadLocation(zone)
	if err != nil {
		return nil, fault.Permanent(err)
	}
	zoned := false
	values, err := s.queryValues(ctx, q, p.Column, func(c parts.Column, selection string) string {
		value := quoteName(c.Name)
		if periodic := p.By != model.ByValue && p.By != ""; periodic && c.Type.Kind == parts.TimestampTZ && location != time.UTC {
			value, zoned = "timestamp_seconds(floor(unix_seconds("+value+") / 900) * 900)", true
		} else if periodic {
			value = "cast(date_trunc(" + quoteString(string(p.By)) + ", " + value + ") as " + formatSparkType(c.Type) + ")"
		}
		if selection += " and " + quoteName(c.Name) + " is not null"; limit > 0 && !zoned {
			selection += fmt.Sprint(" order by 1 limit ", limit)
		}
		return "select distinct " + value + " as value" + selection
	})
	if err != nil || !zoned {
		return values, err
	}
	return sources.PeriodStarts(values, p.By, location, limit)
}

// queryValues runs the query from buildQuery, which has the single column value, and returns its
// non-NULL values.
func (s *Source) queryValues(ctx context.Context, q sources.Query, column string, buildQuery func(c parts.Column, selection string) string) (values []string, err error) {
	err = s.withRelation(ctx, q, true, func(session *session, r *relation) error {
		c, err := r.schema.Require(column)
		if err != nil {
			return fault.Permanent(err)
		}
		selection, err := r.fromClause(q)
		if err != nil {
			return err
		}
		textExpr := "cast(value as string)"
		if c.Type.Kind == parts.Binary {
			textExpr = "concat(" + textLiteral(`\x`) + ", lower(hex(value)))"
		}
		rows, err := session.queryStrings(ctx, "select "+textExpr+" as printed from ("+buildQuery(c, selection)+") where value is not null order by value", 1)
		for _, row := range rows {
			switch c.Type.Kind {
			case parts.TimestampTZ:
				row[0] += "+00"
			case parts.Float32, parts.Float64:
				row[0] = strings.TrimSuffix(row[0], ".0")
			}
			values = append(values, row[0])
		}
		return err
	})
	return values, err
}
