package memory

import (
	"context"
	"sync"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/tiers"
)

// Scan returns the cache's table, whose columns do not change until the snapshot is closed. Each
// statement on it sees the table's latest version.
func (m *Tier) Scan(_ context.Context, t tiers.Table, s tiers.Scan) (*tiers.Snapshot, error) {
	snapshot, l, err := m.openBaseTable(t.Name, s.Version)
	if err != nil {
		return nil, err
	}
	snapshot.Schema = s.RequiredColumns(snapshot.Head.Schema)
	snapshot.SQL = "(select " + l.selectListSQL(snapshot.Schema) + " from " + snapshot.SQL + ")"
	return snapshot, nil
}

// openBaseTable opens a version of a cache's table, with its stored column names.
func (m *Tier) openBaseTable(cache string, version tiers.VersionID) (*tiers.Snapshot, layout, error) {
	if err := m.reopenIfInvalidated(); err != nil {
		return nil, layout{}, err
	}
	m.mu.Lock()
	r := m.records[cache]
	if err := version.Check(r.Head); err != nil {
		m.mu.Unlock()
		return nil, layout{}, err
	}
	snapshot := m.openTable(r.Table, r.Head)
	m.mu.Unlock()
	return snapshot, r.layout(), nil
}

// openTable prevents table from being dropped until the snapshot is closed. The caller holds m.mu.
func (m *Tier) openTable(table string, head tiers.Head) *tiers.Snapshot {
	m.scans[table]++
	return &tiers.Snapshot{
		Relation: engine.Relation{SQL: qualifyTable(table), Close: sync.OnceFunc(func() { m.closeScan(table) })},
		Head:     head,
		LatestHead: func() tiers.Head {
			m.mu.Lock()
			defer m.mu.Unlock()
			if latest := m.tableHeads[table]; latest != nil {
				return *latest
			}
			return tiers.Head{} // the snapshot was closed, and its table dropped
		},
	}
}

// setTableHeads records that statements on r's tables can see r.Head. The caller holds m.mu.
func (m *Tier) setTableHeads(r record) {
	if r.Table == "" {
		return
	}
	for _, table := range r.tables() {
		m.tableHeads[table] = &r.Head
	}
}
