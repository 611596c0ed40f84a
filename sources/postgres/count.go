package postgres

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/sources"
)

// Count returns the number of rows in q.
func (s *Source) Count(ctx context.Context, q sources.Query) (count int64, err error) {
	err = s.withRelation(ctx, q, func(ctx context.Context, conn *pgx.Conn, r *relation) error {
		return conn.QueryRow(ctx, "select count(*) from "+r.fromSQL()).Scan(&count)
	})
	return count, err
}
