package memory

import (
	"context"
	"fmt"
)

// recoverAfterFailure reopens the file if DuckDB has invalidated the database, as it does when a
// checkpoint fails on a full disk. All committed data is still in the write-ahead log.
func (m *Tier) recoverAfterFailure() {
	if _, err := m.engine.DB().Exec("select count(*) from " + recordsTable); err != nil {
		m.invalidated.Store(true)
		_ = m.reopenIfInvalidated() // the next call retries, and returns the error
	}
}

// reopenIfInvalidated reopens the file if DuckDB has invalidated the database.
func (m *Tier) reopenIfInvalidated() error {
	if !m.invalidated.Load() {
		return nil
	}
	m.fileMutex.Lock()
	defer m.fileMutex.Unlock()
	if !m.invalidated.Load() {
		return nil
	}
	ctx := context.Background()
	err := m.engine.Reopen(ctx)
	if err == nil {
		err = m.loadRecords(ctx)
	}
	if err != nil {
		return fmt.Errorf("reopen the memory tier: %w", err)
	}
	m.invalidated.Store(false)
	return nil
}
