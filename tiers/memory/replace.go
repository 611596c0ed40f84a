package memory

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
)

const tablePrefix = "rows_"

func newTableName() string { return tablePrefix + strings.ToLower(rand.Text()) }

// A transaction writes one cache.
type transaction struct{ *sql.Tx }

// execCount executes a statement and returns the number of affected rows.
func (tx *transaction) execCount(ctx context.Context, format string, args ...any) (int64, error) {
	var count int64
	err := tx.QueryRowContext(ctx, fmt.Sprintf(format, args...)).Scan(&count)
	return count, engine.ClassifyError(err)
}

// isStrictlyAscending reports whether no key is NULL and each is greater than the previous one,
// which also proves uniqueness. It stops at the first violation.
func (tx *transaction) isStrictlyAscending(ctx context.Context, rows string, key []string) (bool, error) {
	currentKey := "row(" + sqltext.Names(key) + ")"
	var nulls []string
	for _, name := range key {
		nulls = append(nulls, sqltext.Name(name)+" is null")
	}
	violationCount, err := tx.execCount(ctx, "select count(*) from (from (select %s or lag(%s) over () >= %[2]s as breaks from %s) where breaks limit 1)",
		strings.Join(nulls, " or "), currentKey, rows)
	return violationCount == 0, err
}

// replaceRows writes the change's rows to a new table.
func (m *Tier) replaceRows(ctx context.Context, tx *transaction, t tiers.Table, c tiers.Change, old record) (record, error) {
	added, err := m.engine.OpenParts(ctx, c.Add.Parts, c.Schema, nil)
	if err != nil {
		return old, err
	}
	defer added.Close()

	l, table := layoutOf(c.Schema, t.Key), newTableName()
	query, sorted := l.storedRowsSQL(added.SQL), len(t.Key) == 0
	columns, err := tx.chooseColumnDefinitions(ctx, l, query, parts.CountRows(c.Add.Parts))
	if err != nil {
		return old, err
	}
	if !sorted && parts.CountRows(c.Add.Parts) > engine.RowGroupSize {
		if sorted, err = tx.isStrictlyAscending(ctx, added.SQL, t.Key); err != nil {
			return old, err
		}
	}
	if !sorted {
		query += l.orderByKey()
	}
	rows, growthBytes, err := tx.createAndMeasure(ctx, table, columns, query, parts.CountRows(c.Add.Parts) > engine.RowGroupSize)
	if err != nil {
		return old, err
	}
	if !sorted && !c.Add.Unique {
		// Checking uniqueness on sorted rows is far cheaper than grouping.
		unique, err := tx.isStrictlyAscending(ctx, qualifyTable(table), l.key)
		if err == nil && !unique {
			err = tiers.CheckKey(ctx, tx, added.SQL, c.Schema, t.Key)
		}
		if err != nil {
			return old, err
		}
	}
	head := c.NextHead(t, old.Head, tiers.ReplacementOutcome(old.Head, rows))
	// A small table is about the size of its parts, and no table is much larger.
	if head.Bytes = sumPartBytes(c.Add.Parts); growthBytes > 0 {
		head.Bytes = min(2*head.Bytes, growthBytes)
	}
	return record{Head: head, Table: table}, nil
}

// createAndMeasure creates table from query. A large table is written immediately, so the file's
// growth gives its size, apart from concurrent writes of other caches.
func (tx *transaction) createAndMeasure(ctx context.Context, table, columns, query string, large bool) (rows, growthBytes int64, err error) {
	usedBytes := func() int64 {
		if !large || err != nil {
			return 0
		}
		var size int64
		size, err = tx.execCount(ctx, "select used_blocks * block_size from pragma_database_size() where database_name = '%s'", engine.Durable)
		return size
	}
	before := usedBytes()
	if err == nil {
		rows, err = tx.createTable(ctx, table, columns, query)
	}
	growthBytes = usedBytes() - before
	return rows, growthBytes, err
}

// rewriteTable copies a cache's rows, in key order, to a new table of the same or wider types.
func (tx *transaction) rewriteTable(ctx context.Context, r record, to layout) (record, error) {
	from := "(select " + engine.CastListSQL(to.stored) + " from " + qualifyTable(r.Table) + ")"
	r.Table, r.Unsorted = newTableName(), 0
	columns, err := tx.chooseColumnDefinitions(ctx, to, to.storedRowsSQL(from), r.Head.Rows)
	if err == nil {
		_, err = tx.createTable(ctx, r.Table, columns, to.storedRowsSQL(from)+to.orderByKey())
	}
	return r, err
}

func sumPartBytes(list []parts.Part) int64 {
	var bytes int64
	for _, part := range list {
		bytes += part.Bytes
	}
	return bytes
}
