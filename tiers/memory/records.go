package memory

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/tiers"
)

// recordsTable holds one record for each cache, as JSON.
const recordsTable = engine.Durable + ".records"

// A record is a cache's head, and the name and state of its tables.
type record struct {
	Head  tiers.Head `json:"head"`
	Table string     `json:"table,omitempty"`
	// Unsorted counts the rows written since the table was last in key order.
	Unsorted int64 `json:"unsorted,omitempty"`

	Projections []tiers.Projection `json:"projections,omitempty"`
}

// tables lists the cache's base table and those of its projections.
func (r record) tables() []string {
	tables := []string{r.Table}
	for _, p := range r.Projections {
		tables = append(tables, p.Table)
	}
	return tables
}

// A lookup by key reads all unsorted rows, so they are limited to 1/unsortedDivisor of the table.
// Sorting gains nothing for up to one row group.
const unsortedDivisor = 32

func (r record) needsSorting() bool {
	return len(r.Head.Key) > 0 && r.Unsorted > max(engine.RowGroupSize, r.Head.Rows/unsortedDivisor)
}

func (r record) layout() layout { return layoutOf(r.Head.Schema, r.Head.Key) }

func (m *Tier) getRecord(name string) record {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.records[name]
}

// loadRecords reads the records, and retires the tables that a killed process orphaned.
func (m *Tier) loadRecords(ctx context.Context) error {
	if _, err := m.engine.DB().ExecContext(ctx, "create table if not exists "+recordsTable+" (name text, record text)"); err != nil {
		return err
	}
	tables, err := m.engine.QueryStrings(ctx, fmt.Sprintf(
		"select table_name from duckdb_tables() where database_name = '%s' and starts_with(table_name, '%s')", engine.Durable, tablePrefix))
	if err != nil {
		return err
	}
	records, retired := map[string]record{}, map[string]int64{}
	for _, table := range tables {
		retired[table[0]] = 0
	}
	rows, err := m.engine.QueryStrings(ctx, "select name, record from "+recordsTable)
	if err != nil {
		return err
	}
	for _, row := range rows {
		var r record
		if err := json.Unmarshal([]byte(row[1]), &r); err != nil {
			return fmt.Errorf("the head of %s: %w", row[0], err)
		}
		r.Head.Location = m.engine.File()
		// A release without projection support drops their tables.
		r.Projections = slices.DeleteFunc(r.Projections, func(p tiers.Projection) bool {
			_, exists := retired[p.Table]
			return !exists
		})
		records[row[0]] = r
		for _, table := range r.tables() {
			delete(retired, table)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records, m.retired = records, retired
	for name, r := range records {
		m.syncUsage(name, record{}, r)
		m.setTableHeads(r)
	}
	return nil
}

// write runs change as the cache's only writer, in one transaction with the record
// that it returns. The zero record removes the cache.
func (m *Tier) write(ctx context.Context, name string, change func(*transaction, record) (record, error)) (tiers.Head, error) {
	unlock, err := m.lockCache(ctx, name)
	if err != nil {
		return tiers.Head{}, err
	}
	defer unlock()
	if err := m.reopenIfInvalidated(); err != nil {
		return tiers.Head{}, err
	}
	head, err := m.runTransaction(ctx, name, change)
	if err != nil {
		m.recoverAfterFailure()
		return head, err
	}
	m.collectGarbage()
	return head, nil
}

func (m *Tier) runTransaction(ctx context.Context, name string, change func(*transaction, record) (record, error)) (tiers.Head, error) {
	m.fileMutex.RLock()
	defer m.fileMutex.RUnlock()
	// Statements can be cancelled, but not the transaction: its outcome must be known.
	sqlTx, err := m.engine.DB().BeginTx(context.WithoutCancel(ctx), nil)
	if err != nil {
		return tiers.Head{}, err
	}
	defer func() { _ = sqlTx.Rollback() }()

	old := m.getRecord(name)
	next, err := change(&transaction{sqlTx}, m.withUsage(name, old))
	if err != nil {
		return tiers.Head{}, err
	}
	same := func(a, b tiers.Projection) bool { return a.Table == b.Table && a.Hits == b.Hits }
	if next.Head.Commit == old.Head.Commit && slices.EqualFunc(next.Projections, old.Projections, same) {
		return old.Head, nil
	}
	next.Head.MaintenanceAt = time.Time{}
	if next.needsSorting() || slices.ContainsFunc(next.Projections, isUnsorted) {
		next.Head.MaintenanceAt = time.Now().UTC()
	}
	if err := storeRecord(ctx, sqlTx, name, old, next); err != nil {
		return tiers.Head{}, err
	}
	if err := m.commitTransaction(sqlTx, old, next); err != nil {
		return tiers.Head{}, err
	}
	m.publishRecord(name, old, next)
	return next.Head, nil
}

// commitTransaction updates tableHeads first, because statements see the new rows before Commit
// returns.
func (m *Tier) commitTransaction(tx *sql.Tx, old, next record) error {
	m.mu.Lock()
	m.setTableHeads(next)
	m.mu.Unlock()
	err := tx.Commit()
	if err != nil {
		m.mu.Lock()
		defer m.mu.Unlock()
		for _, table := range next.tables() {
			delete(m.tableHeads, table)
		}
		m.setTableHeads(old)
	}
	return engine.ClassifyError(err)
}

func storeRecord(ctx context.Context, tx *sql.Tx, name string, old, next record) error {
	text, err := json.Marshal(next)
	if err != nil {
		return err
	}
	switch {
	case next.Head.Commit == "":
		_, err = tx.ExecContext(ctx, "delete from "+recordsTable+" where name = $1", name)
	case old.Head.Commit == "":
		_, err = tx.ExecContext(ctx, "insert into "+recordsTable+" values ($1, $2)", name, string(text))
	default:
		_, err = tx.ExecContext(ctx, "update "+recordsTable+" set record = $2 where name = $1", name, string(text))
	}
	return err
}

func (m *Tier) publishRecord(name string, old, next record) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.records[name] = next
	if next.Head.Commit == "" {
		delete(m.records, name)
	}
	if old.Table != "" && old.Table != next.Table {
		m.retired[old.Table] = old.Head.Bytes
	}
	for _, p := range old.Projections {
		if !slices.Contains(next.tables(), p.Table) {
			m.retired[p.Table] = p.Bytes
		}
	}
	m.syncUsage(name, old, next)
}
