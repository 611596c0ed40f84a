package memory

import (
	"context"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
)

// DuckDB decompresses a whole block of strings to read one, which is half the time of a lookup by
// key. Short, mostly distinct strings gain the least from compression, so a keyed table stores them
// uncompressed.
const (
	textSampleRows    = 2048
	maxShortTextBytes = 64
)

// chooseColumnDefinitions returns the column list of a large table for the query rows, which is in
// stored form. It returns "" if DuckDB's defaults are suitable.
func (tx *transaction) chooseColumnDefinitions(ctx context.Context, l layout, rows string, count int64) (string, error) {
	var tests []string
	for _, column := range l.stored {
		if column.Type.Kind == parts.Text {
			tests = append(tests, fmt.Sprintf("coalesce(2 * approx_count_distinct(%s) > count(*) and avg(strlen(%[1]s)) <= %d, false)::text", column.Name, maxShortTextBytes))
		}
	}
	if len(l.key) == 0 || len(tests) == 0 || count <= engine.RowGroupSize {
		return "", nil
	}
	found, err := engine.QueryStrings(ctx, tx, fmt.Sprintf("select %s from (from (%s) limit %d)", strings.Join(tests, ", "), rows, textSampleRows))
	if err != nil {
		return "", err
	}
	var columns []string
	uncompressed := found[0]
	for _, column := range l.stored {
		definition := column.Name + " " + column.Type.SQL()
		if column.Type.Kind == parts.Text {
			if uncompressed[0] == "true" {
				definition += " using compression uncompressed"
			}
			uncompressed = uncompressed[1:]
		}
		columns = append(columns, definition)
	}
	return strings.Join(columns, ", ") + ", mark ubigint", nil
}

// createTable creates table from the rows of query, with the column list columns unless that is
// empty.
func (tx *transaction) createTable(ctx context.Context, table, columns, query string) (rows int64, err error) {
	if columns == "" {
		return tx.execCount(ctx, "create table %s as %s", qualifyTable(table), query)
	}
	if _, err := tx.ExecContext(ctx, "create table "+qualifyTable(table)+" ("+columns+")"); err != nil {
		return 0, engine.ClassifyError(err)
	}
	return tx.execCount(ctx, "insert into %s %s", qualifyTable(table), query)
}
