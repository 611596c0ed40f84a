package memory

import "github.com/larder-cache/larder/engine"

// checkpointThresholdBytes is how many bytes are dropped before a checkpoint frees their blocks.
// Without a checkpoint the next table could not reuse them, and the file would grow.
const checkpointThresholdBytes = 256 << 10

func (m *Tier) closeScan(table string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.scans[table]--; m.scans[table] > 0 {
		return
	}
	delete(m.scans, table)
	if _, retired := m.retired[table]; retired {
		m.engine.RunInBackground(m.collectGarbage)
	}
}

// collectGarbage drops the retired tables that have no open scan. It never fails a commit: what it
// cannot drop is retried by the next call.
func (m *Tier) collectGarbage() {
	if err := m.dropUnpinnedTables(); err != nil {
		m.recoverAfterFailure()
	}
}

func (m *Tier) dropUnpinnedTables() (err error) {
	m.fileMutex.RLock()
	defer m.fileMutex.RUnlock()
	for table, bytes := range m.takeUnpinnedTables() {
		if _, dropErr := m.engine.DB().Exec("drop table if exists " + qualifyTable(table)); dropErr != nil {
			m.mu.Lock()
			m.retired[table], err = bytes, dropErr
			m.mu.Unlock()
			continue
		}
		m.droppedBytes.Add(bytes)
	}
	if err != nil || m.droppedBytes.Load() < checkpointThresholdBytes {
		return err
	}
	freed := m.droppedBytes.Swap(0)
	if _, err = m.engine.DB().Exec("checkpoint " + engine.Durable); err != nil {
		m.droppedBytes.Add(freed)
	}
	return err
}

func (m *Tier) takeUnpinnedTables() map[string]int64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	unpinned := map[string]int64{}
	for table, bytes := range m.retired {
		if m.scans[table] == 0 {
			unpinned[table] = bytes
			delete(m.retired, table)
			delete(m.tableHeads, table)
		}
	}
	return unpinned
}
