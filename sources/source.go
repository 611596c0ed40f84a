// Package sources defines how larder reads a system that holds data. Each package
// below it reads one kind of system, and all pass the suite in sourcetest.
package sources

import (
	"context"
	"errors"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
)

// A Source reads rows. It is independent of tiers, runs and Temporal. It connects on first use, and
// marks non-retryable errors as permanent with package fault.
type Source interface {
	// Tables lists the readable tables, excluding partition children and larder's own tables.
	Tables(ctx context.Context) ([]Table, error)
	// Describe returns the description of q's result. It reads no rows.
	Describe(ctx context.Context, q Query) (Description, error)
	// Split divides q into 1 to maxChunks chunks, which are consistent until the snapshot is
	// closed.
	Split(ctx context.Context, q Query, maxChunks int) (*Snapshot, error)
	// Read writes the rows of c as target.Schema, and fails if a value does not fit exactly. It
	// uses the snapshot's own connection when that is idle, so one connection is enough.
	Read(ctx context.Context, c Chunk, target parts.Target) ([]parts.Part, error)
	Close() error
}

// A Table is a table or a view of a source.
type Table struct {
	Schema  string
	Name    string
	Default bool // resolvable without a schema qualifier
	View    bool
	Rows    int64 // an estimate
	Bytes   int64
}

// A Query is a dataset's definition in its source, and the slice of it to read.
type Query struct {
	// Table is a name as users type it: orders, public.orders, Order Lines or "a.b"."c". An exact
	// match takes precedence over a case-insensitive one.
	Table string `json:"table,omitempty"`
	SQL   string `json:"sql,omitempty"`   // instead of Table, in the source's dialect
	Where string `json:"where,omitempty"` // in the source's dialect

	Reading model.ReadOptions `json:"reading,omitzero"`

	Exclude []string     `json:"exclude,omitempty"`
	Columns []string     `json:"columns,omitempty"` // in this order; none means all
	Filter  parts.Filter `json:"filter,omitzero"`
	Keys    *Keys        `json:"keys,omitempty"`
	Limit   int64        `json:"limit,omitempty"`

	// AsOf is the ID of an open snapshot to read in, instead of a new one. Every call with it can
	// use that snapshot's connection.
	AsOf string `json:"as_of,omitempty"`
	// Progress, if set, is advanced by every call, and keeps later calls from reading a standby that
	// is behind it.
	Progress *ProgressMark `json:"progress,omitempty"`
}

// Keys selects the rows whose columns equal one of the tuples. Values are written
// as in a parts.Filter.
type Keys struct {
	Columns []string   `json:"columns"`
	Tuples  [][]string `json:"tuples"`
}

// A Description holds the metadata of a query's result.
type Description struct {
	Schema  parts.Schema
	Key     []string // the primary key, if the source guarantees one
	Indexed []string // the first column of each index
	Rows    int64    // an estimate, or -1
	Bytes   int64    // an estimate, or -1

	// Collations holds the collations of the text in Schema.
	Collations parts.Collations
	// CaseInsensitive lists the text columns in which the source treats values as the same key if
	// they differ only in case, accents or trailing spaces.
	CaseInsensitive []string
	// Stamp is a version token that changes whenever the rows may have changed. It is empty if the
	// source cannot detect changes.
	Stamp string
}

// ErrTypeChanged is returned by Read if a value does not fit a type that the source inferred from a
// sample. The source has updated the type: call Describe and Read again.
var ErrTypeChanged = errors.New("a late value changed the type of a column")

// ErrNoSQL is returned for a query that has no equivalent for execution inside the database. Its
// rows can still be read.
var ErrNoSQL = errors.New("the query cannot run inside the database")

// ErrSnapshotUnreachable is returned if a connection cannot join a snapshot that another process
// owns. That process can still read in it, unless it has ended.
var ErrSnapshotUnreachable = errors.New("the snapshot no longer exists, or this worker's connection reached another server")

// A Snapshot is an open, consistent point-in-time view of a source.
type Snapshot struct {
	ID     string       // for Query.AsOf; empty where it cannot be shared
	Schema parts.Schema // with the precision of every unconstrained decimal resolved
	Chunks []Chunk
	Rows   int64 // an estimate, or -1

	// Lost is closed if the snapshot ends early, as when its connection breaks or it is aborted to
	// unblock a migration. It may be nil.
	Lost  <-chan struct{}
	Close func() // may be called more than once
}

// A Chunk is a slice of a snapshot that one activity can read independently. The single chunk of a
// snapshot may be read many times with narrower filters.
type Chunk struct {
	Query    Query  `json:"query"`
	Snapshot string `json:"snapshot,omitempty"`
	Range    string `json:"range,omitempty"` // in a source-specific format
}

// ReadAll reads q in one chunk, into parts in dir.
func ReadAll(ctx context.Context, s Source, q Query, dir string) (parts.Schema, []parts.Part, error) {
	schema, written, err := readAll(ctx, s, q, dir)
	if errors.Is(err, ErrTypeChanged) {
		return readAll(ctx, s, q, dir)
	}
	return schema, written, err
}

func readAll(ctx context.Context, s Source, q Query, dir string) (parts.Schema, []parts.Part, error) {
	snapshot, err := s.Split(ctx, q, 1)
	if err != nil {
		return nil, nil, err
	}
	defer snapshot.Close()
	written, err := s.Read(ctx, snapshot.Chunks[0], parts.Target{Dir: dir, Schema: snapshot.Schema})
	return snapshot.Schema, written, err
}
