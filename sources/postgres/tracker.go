package postgres

import (
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

// Max returns the largest value of a column.
func (s *Source) Max(ctx context.Context, q sources.Query, name string) (maxValue string, err error) {
	err = s.withColumn(ctx, q, name, func(ctx context.Context, conn *pgx.Conn, r *relation, c column) error {
		return conn.QueryRow(ctx, fmt.Sprintf("select coalesce(%s, '') from (select max(%s) as v from %s) as found",
			c.canonicalTextSQL("%s::text", "v"), c.valueExpr(), r.fromSQL())).Scan(&maxValue)
	})
	return maxValue, err
}

// Distinct lists a column's values, or the starts of its periods.
func (s *Source) Distinct(ctx context.Context, q sources.Query, p model.Partition, zone string, limit int) (values []string, err error) {
	err = s.withColumn(ctx, q, p.Column, func(ctx context.Context, conn *pgx.Conn, r *relation, c column) error {
		value, by := c.compareExpr(), sqltext.String(string(p.By))
		switch {
		case p.By == model.ByValue:
		case c.Type.Kind == parts.TimestampTZ:
			value = fmt.Sprintf("date_trunc(%s, %s, %s)", by, value, sqltext.String(cmp.Or(zone, "UTC")))
		default:
			value = fmt.Sprintf("date_trunc(%s, %s::timestamp)::%s", by, value, c.cast)
		}
		rows, _ := conn.Query(ctx, fmt.Sprintf( // CollectRows returns the error.
			"select %s as shown from (select distinct %s as v from %s) as found where v is not null order by v limit nullif(%d, 0)",
			c.canonicalTextSQL("%s::text", "v"), value, r.fromSQL(), limit))
		values, err = pgx.CollectRows(rows, pgx.RowTo[string])
		return err
	})
	return values, err
}

func (s *Source) withColumn(ctx context.Context, q sources.Query, name string, fn func(context.Context, *pgx.Conn, *relation, column) error) error {
	return s.withRelation(ctx, q, func(ctx context.Context, conn *pgx.Conn, r *relation) error {
		if _, err := r.schema.Require(name); err != nil {
			return fault.Permanent(err)
		}
		return fn(ctx, conn, r, r.column(name))
	})
}
