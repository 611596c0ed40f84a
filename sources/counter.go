package sources

import "context"

// A RowCounter is a Source that counts rows without sending them.
type RowCounter interface {
	// Count returns the number of rows in q, which must set Columns and neither Keys nor Limit.
	Count(ctx context.Context, q Query) (int64, error)
}
