package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"
)

// ErrNotFound is returned for an id that is not in the history.
var ErrNotFound = errors.New("no such run or job")

// maxErrorBytes limits error messages so that a job's summary fits in one event and one Temporal
// payload.
const maxErrorBytes = 2000

// A transaction is one database transaction or, from newAutocommit, a series of independent
// statements. Its first error is sticky: later statements are skipped, so callers check err once.
type transaction struct {
	ctx       context.Context
	db        statementExecutor
	now       int64
	err       error
	notifyIDs []string // the ids whose watchers are notified after the commit
	// runStatement executes one statement. In autocommit mode it may retry.
	runStatement func(context.Context, func(context.Context) error) error
}

type statementExecutor interface {
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// writeHistory runs change in a transaction, serialized with all other history writers in any
// process. It retries after a lost connection.
func (d *database) writeHistory(ctx context.Context, change func(*transaction)) error {
	// Writers queue here in FIFO order: SQLite's busy handler sleeps and is not fair.
	if err := d.historyMutex.Acquire(ctx, 1); err != nil {
		return err
	}
	defer d.historyMutex.Release(1)
	return d.transact(ctx, historyLock, change)
}

// newAutocommit returns a transaction in autocommit mode: each statement runs independently.
func (d *database) newAutocommit(ctx context.Context) *transaction {
	return &transaction{ctx: ctx, db: d.db, now: time.Now().UnixMicro(), runStatement: d.runWithRetries}
}

func (tx *transaction) fail(err error) {
	if tx.err == nil && err != nil {
		tx.err = fmt.Errorf("catalog: %w", err)
	}
}

// exec returns the number of rows changed.
func (tx *transaction) exec(query string, args ...any) (changed int64) {
	if tx.err != nil {
		return 0
	}
	tx.fail(tx.runStatement(tx.ctx, func(ctx context.Context) error {
		result, err := tx.db.ExecContext(ctx, query, sanitizeArgs(args)...)
		if err == nil {
			changed, err = result.RowsAffected()
		}
		return err
	}))
	return changed
}

// queryRows scans every row into a T. fields returns the scan destinations of a T.
func queryRows[T any](tx *transaction, fields func(*T) []any, query string, args ...any) (items []T) {
	if tx.err != nil {
		return nil
	}
	tx.fail(tx.runStatement(tx.ctx, func(ctx context.Context) error {
		items = nil
		rows, err := tx.db.QueryContext(ctx, query, sanitizeArgs(args)...)
		if err != nil {
			return err
		}
		for err == nil && rows.Next() {
			var item T
			err = rows.Scan(fields(&item)...)
			items = append(items, item)
		}
		return errors.Join(err, rows.Err(), rows.Close())
	}))
	return items
}

// sanitizeArgs replaces bytes that are invalid in PostgreSQL's text type. A source's error message
// may contain arbitrary bytes, and the end of its run must still be recorded.
func sanitizeArgs(args []any) []any {
	for i, arg := range args {
		if text, ok := arg.(string); ok {
			args[i] = sanitizeText(text)
		}
	}
	return args
}

func sanitizeText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

func queryColumn[T any](tx *transaction, query string, args ...any) []T {
	return queryRows(tx, func(value *T) []any { return []any{value} }, query, args...)
}

func firstItem[T any](items []T) (item T, ok bool) {
	if len(items) == 0 {
		return item, false
	}
	return items[0], true
}

// queryValue returns the first column of the first row, or the zero value if there are no rows.
func queryValue[T any](tx *transaction, query string, args ...any) T {
	item, _ := firstItem(queryColumn[T](tx, query, args...))
	return item
}

func (tx *transaction) encodeJSON(v any) string {
	text, err := json.Marshal(v)
	tx.fail(err)
	return string(text)
}

// jsonColumn scans JSON text into a value.
type jsonColumn struct{ destination any }

func (j jsonColumn) Scan(src any) error {
	var text sql.NullString
	if err := text.Scan(src); err != nil {
		return err
	}
	return json.Unmarshal([]byte(text.String), j.destination)
}

// timeColumn scans microseconds, or NULL, into a time.
type timeColumn struct{ destination **time.Time }

func (t timeColumn) Scan(src any) error {
	if micros, ok := src.(int64); ok {
		*t.destination = new(time.UnixMicro(micros).UTC())
	}
	return nil
}

// toErrorColumn converts message to its stored form: NULL if empty, truncated to maxErrorBytes.
func toErrorColumn(message string) sql.NullString {
	if len(message) > maxErrorBytes {
		message = strings.ToValidUTF8(message[:maxErrorBytes], "") + "…"
	}
	return sql.NullString{String: sanitizeText(message), Valid: message != ""}
}
