package mysql

import (
	"context"
	"strconv"

	"github.com/larder-cache/larder/sources"
)

// Count returns the number of rows in q.
func (s *Source) Count(ctx context.Context, q sources.Query) (int64, error) {
	_, values, err := s.queryValues(ctx, q, q.Columns[0], func(_ column, selection string) string { return "select count(*)" + selection })
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(values[0], 10, 64)
}
