package files

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// Position lists no transactions, since files have none. Its generation makes incremental caches
// reload after an upgrade that reads the same files differently.
func (s *Source) Position(context.Context, sources.Query) (sources.Position, error) {
	return sources.Position{Now: time.Now().UTC(), Generation: fmt.Sprint("parser ", parserVersion)}, nil
}

// Max returns the largest value of a column.
func (s *Source) Max(ctx context.Context, q sources.Query, column string) (string, error) {
	values, err := s.queryValues(ctx, q, column, func(rows string, c parts.Column) string {
		return "select max(" + sqltext.Name(c.Name) + ") as value from (" + rows + ")"
	})
	if len(values) == 0 {
		return "", err
	}
	return values[0], err
}

// Distinct lists a column's values, or the starts of its periods.
func (s *Source) Distinct(ctx context.Context, q sources.Query, p model.Partition, zone string, limit int) ([]string, error) {
	return s.queryValues(ctx, q, p.Column, func(rows string, c parts.Column) string {
		distinct := "select distinct " + engine.PeriodStartSQL(c, p.By, zone) + " as value from (" + rows + ") order by 1"
		if limit > 0 {
			distinct += fmt.Sprint(" limit ", limit)
		}
		return distinct
	})
}

// queryValues runs the query from buildQuery, which has the single column value, and returns its
// non-NULL values.
func (s *Source) queryValues(ctx context.Context, q sources.Query, name string, buildQuery func(rows string, c parts.Column) string) (values []string, err error) {
	b, err := s.openBatch(ctx, q)
	if err != nil {
		return nil, err
	}
	defer s.releaseBatch(b)
	run := func(rows string, schema parts.Schema) error {
		c, err := schema.Require(name)
		if err != nil {
			return fault.Permanent(err)
		}
		texts, err := s.Engine.QueryStrings(ctx, "select "+engine.TextSQL("value", c.Type)+" from ("+buildQuery(rows, c)+") where value is not null order by value")
		for _, row := range texts {
			values = append(values, row[0])
		}
		return err
	}
	if err = b.runQuery(ctx, q, run); errors.Is(err, sources.ErrTypeChanged) {
		err = b.runQuery(ctx, q, run)
	}
	return values, err
}
