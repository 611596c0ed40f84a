// Package files reads CSV, JSON Lines and Parquet files and Delta tables in a directory or a bucket,
// through DuckDB. It disables DuckDB's type detection: values are read as text, and a column gets a
// type only if every value converts to it exactly.
package files

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

var errChanged = errors.New("the files changed while they were read")

// Config holds the location of the files and the engine that reads them.
type Config struct {
	Location string // an absolute path or a bucket URL, of a directory or of one file
	Engine   *engine.Engine
	// MemoDir caches the inferred types, so that a new process need not open unchanged files. It
	// may be empty.
	MemoDir string
}

// A Source is a sources.Source and a sources.Tracker.
type Source struct {
	Config
	root root

	mu      sync.Mutex
	batches map[string]*batch // by stamp
}

var _ interface {
	sources.Source
	sources.Tracker
} = (*Source)(nil)

// Open does no I/O.
func Open(c Config) *Source {
	return &Source{Config: c, root: newRoot(c.Location), batches: map[string]*batch{}}
}

// SetBreaker makes the source list a bucket through b.
func (s *Source) SetBreaker(b *sources.Breaker) { s.root.breaker = b }

// Close removes the local copies of files.
func (s *Source) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.batches {
		b.expiry.Stop()
		b.removeCopies()
	}
	clear(s.batches)
	return nil
}

// Describe only lists the files, without reading them, if they are unchanged since the last call.
func (s *Source) Describe(ctx context.Context, q sources.Query) (sources.Description, error) {
	b, err := s.openBatch(ctx, q)
	if err != nil {
		return sources.Description{}, err
	}
	defer s.releaseBatch(b)
	return b.describe(ctx, q)
}

// Split captures the list of files. It returns one chunk, which DuckDB reads on every core.
func (s *Source) Split(ctx context.Context, q sources.Query, _ int) (*sources.Snapshot, error) {
	b, err := s.openBatch(ctx, q)
	if err != nil {
		return nil, err
	}
	described, err := b.describe(ctx, q)
	if err != nil {
		s.releaseBatch(b)
		return nil, err
	}
	return &sources.Snapshot{
		Schema: described.Schema, Rows: -1, Chunks: []sources.Chunk{{Query: q, Range: b.stamp}},
		Close: sync.OnceFunc(func() { s.releaseBatch(b) }),
	}, nil
}

// Read fails if a file has changed since Split.
func (s *Source) Read(ctx context.Context, c sources.Chunk, target parts.Target) (written []parts.Part, err error) {
	b := s.acquireBatch(c.Range, nil)
	if b == nil {
		if b, err = s.openBatch(ctx, c.Query); err != nil {
			return nil, err
		}
	}
	defer s.releaseBatch(b)
	if b.stamp != c.Range {
		return nil, errChanged
	}
	err = b.runQuery(ctx, c.Query, func(rows string, schema parts.Schema) (err error) {
		if err := checkTarget(schema, target.Schema); err != nil {
			return err
		}
		written, err = b.exportParts(ctx, c.Query, rows, target)
		return err
	})
	// A file that is still being written may appear malformed or truncated.
	if changed := s.checkUnchanged(ctx, c.Query, b); changed != nil && ctx.Err() == nil {
		for _, part := range written {
			_ = objects.Remove(ctx, part.Path) // maintenance deletes any leftover files
		}
		return nil, changed
	}
	return written, err
}

// checkTarget detects that another read has changed the inferred types since target was computed.
func checkTarget(schema, target parts.Schema) error {
	for _, column := range target {
		if now, ok := schema.Find(column.Name); ok && now.Type.Kind == parts.Text && column.Type.Kind != parts.Text {
			return fmt.Errorf("column %q: %w", column.Name, sources.ErrTypeChanged)
		}
	}
	return nil
}

func (s *Source) openBatch(ctx context.Context, q sources.Query) (*batch, error) {
	if q.SQL != "" {
		return nil, fault.Permanentf("files take `table:`, a name or a glob; put the SQL in a view that reads this mapping")
	}
	found, err := s.root.resolveTable(ctx, q.Table)
	if err != nil {
		return nil, err
	}
	b, err := s.newBatch(ctx, q, found)
	if err != nil {
		return nil, err
	}
	return s.acquireBatch(b.stamp, b), nil
}

// checkUnchanged ignores new files, or a directory that continually receives files could never be
// read.
func (s *Source) checkUnchanged(ctx context.Context, q sources.Query, b *batch) error {
	if b.delta != nil { // its data files are immutable
		return nil
	}
	found, err := s.root.resolveTable(ctx, q.Table)
	if fault.IsPermanent(err) {
		return errChanged
	} else if err != nil {
		return err
	}
	if current, err := s.newBatch(ctx, q, fileSet{entries: b.filterEntries(found.entries)}); err != nil || current.stamp != b.stamp {
		return errChanged
	}
	return nil
}
