package sqlite

import (
	"context"
	"database/sql"

	"github.com/larder-cache/larder/sources"
)

// Count returns the number of rows in q.
func (s *Source) Count(ctx context.Context, q sources.Query) (count int64, err error) {
	err = s.withRelation(ctx, "", q, func(tx *sql.Tx, r *relation) error {
		return tx.QueryRowContext(ctx, "select count(*) from "+r.fromSQL()).Scan(&count)
	})
	return count, err
}
