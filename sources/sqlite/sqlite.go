// Package sqlite reads a SQLite file, which it opens read-only.
package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"net/url"
	"os"
	"strings"
	"sync"
	"uuid"

	driver "modernc.org/sqlite"
	codes "modernc.org/sqlite/lib"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources"
)

// A Source is one SQLite file.
type Source struct {
	path      string
	db        *sql.DB
	snapshots sync.Map // of *snapshot, by id
}

// A snapshot is a read transaction. Its mutex serializes the reads of its chunks.
type snapshot struct {
	sync.Mutex
	tx *sql.Tx
}

// Open does not access the file yet. sourceURL is sqlite: followed by a path.
func Open(sourceURL string) (*Source, error) {
	_, path, _ := strings.Cut(sourceURL, ":")
	path = strings.TrimPrefix(path, "//")
	db, err := sql.Open("sqlite", "file:"+(&url.URL{Path: path}).EscapedPath()+"?mode=ro&_pragma=busy_timeout(10000)")
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(0) // An idle connection would continue to read a file that was replaced.
	return &Source{path: path, db: db}, nil
}

// Close closes the file.
func (s *Source) Close() error { return s.db.Close() }

func (s *Source) beginTransaction(ctx context.Context) (*sql.Tx, error) {
	if _, err := os.Stat(s.path); err != nil {
		return nil, fault.Permanentf("cannot read the SQLite file %s: %w", s.path, errors.Unwrap(err))
	}
	tx, err := s.db.BeginTx(context.WithoutCancel(ctx), nil)
	return tx, classifyError(err)
}

// withTransaction calls fn in the snapshot identified by id, or in a new transaction if id is
// empty.
func (s *Source) withTransaction(ctx context.Context, id string, fn func(*sql.Tx) error) error {
	if id == "" {
		tx, err := s.beginTransaction(ctx)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		return classifyError(fn(tx))
	}
	found, ok := s.snapshots.Load(id)
	if !ok {
		return errors.New("the snapshot has been closed")
	}
	openSnapshot := found.(*snapshot)
	openSnapshot.Lock()
	defer openSnapshot.Unlock()
	return classifyError(fn(openSnapshot.tx))
}

func (s *Source) withRelation(ctx context.Context, id string, q sources.Query, fn func(*sql.Tx, *relation) error) error {
	return s.withTransaction(ctx, id, func(tx *sql.Tx) error {
		r, err := resolveRelation(ctx, tx, q)
		if err != nil {
			return err
		}
		return fn(tx, r)
	})
}

// Split opens a snapshot with one chunk: SQLite reads no faster in parallel.
func (s *Source) Split(ctx context.Context, q sources.Query, _ int) (*sources.Snapshot, error) {
	tx, err := s.beginTransaction(ctx)
	if err != nil {
		return nil, err
	}
	r, err := resolveRelation(ctx, tx, q)
	if err != nil {
		_ = tx.Rollback() // The transaction is read-only.
		return nil, classifyError(err)
	}
	id := uuid.New().String()
	s.snapshots.Store(id, &snapshot{tx: tx})
	return &sources.Snapshot{ID: id, Schema: r.schema, Rows: -1, Chunks: []sources.Chunk{{Query: q, Snapshot: id}}, Close: func() {
		s.snapshots.Delete(id)
		_ = tx.Rollback() // The transaction is read-only.
	}}, nil
}

// classifyError marks every SQLite error as permanent, except for locks, I/O errors and interrupts.
func classifyError(err error) error {
	if sqliteErr, ok := errors.AsType[*driver.Error](err); ok {
		switch sqliteErr.Code() & 0xff {
		case codes.SQLITE_BUSY, codes.SQLITE_LOCKED, codes.SQLITE_IOERR, codes.SQLITE_INTERRUPT:
		default:
			return fault.Permanent(err)
		}
	}
	return err
}

// queryStrings runs a single-column query and returns its values, with "" for NULL.
func queryStrings(ctx context.Context, tx *sql.Tx, query string, args ...any) ([]string, error) {
	rows, err := tx.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	var found []string
	for rows.Next() {
		var text sql.NullString
		if err := rows.Scan(&text); err != nil {
			return nil, err
		}
		found = append(found, text.String)
	}
	return found, rows.Err()
}
