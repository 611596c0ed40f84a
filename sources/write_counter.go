package sources

import "context"

// A WriteCounter is a Source that has statistics of the writes to its tables.
type WriteCounter interface {
	// CountWrites returns the counters of the whole table that q reads. It returns the zero
	// WriteCounts if q's rows can change without being counted.
	CountWrites(ctx context.Context, q Query) (WriteCounts, error)
}

// WriteCounts holds cumulative row counts. They may include writes that were rolled back, and lag
// commits by some seconds.
type WriteCounts struct {
	// Epoch is non-empty. Counts with different epochs are not comparable.
	Epoch   string `json:"epoch,omitempty"`
	Writes  int64  `json:"writes,omitempty"` // inserts and updates
	Updates int64  `json:"updates,omitempty"`
	Deletes int64  `json:"deletes,omitempty"`
}
