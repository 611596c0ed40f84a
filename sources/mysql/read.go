package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/zeebo/xxh3"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

// Read writes the rows of c, in key order if they are read by ranges. Only the Source that created
// c can read it, unless it is detached.
func (s *Source) Read(ctx context.Context, c sources.Chunk, target parts.Target) ([]parts.Part, error) {
	s.mu.Lock()
	snap := s.snapshots[c.Snapshot]
	s.mu.Unlock()
	if snap == nil && c.Range == detachedRange {
		return s.readInNewSnapshot(ctx, c.Query, target)
	} else if snap == nil {
		return nil, errSnapshotEnded
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(snap.lifetime, func() { cancel(context.Cause(snap.lifetime)) })()
	return snap.readRanges(ctx, c.Query, target)
}

// detachedRange is the Range of a detached chunk.
const detachedRange = "any moment"

// DetachChunk implements sources.ChunkDetacher.
func (*Source) DetachChunk(c sources.Chunk) sources.Chunk {
	c.Range = detachedRange
	return c
}

func (s *Source) readInNewSnapshot(ctx context.Context, q sources.Query, target parts.Target) ([]parts.Part, error) {
	own, err := s.Split(ctx, q, 1)
	if err != nil {
		return nil, err
	}
	defer own.Close()
	return s.Read(ctx, own.Chunks[0], target)
}

func (s *snapshot) readRanges(ctx context.Context, q sources.Query, target parts.Target) ([]parts.Part, error) {
	columns, err := s.findColumns(target.Schema.Names())
	if err != nil {
		return nil, err
	}
	list := make([]string, len(columns))
	for i, c := range columns {
		list[i] = c.selectExpr()
	}
	selections, err := s.fromClauses(q)
	if err != nil {
		return nil, err
	}
	target.OnRowsWritten = serializeCallback(target.OnRowsWritten)
	written := make([][]parts.Part, len(s.ranges))
	group, reading := errgroup.WithContext(ctx)
	group.SetLimit(cap(s.idleSessions))
	for i, rangeCondition := range s.ranges {
		statements := make([]string, len(selections))
		for j, selection := range selections {
			statements[j] = "select " + strings.Join(list, ", ") + selection + " and " + rangeCondition
		}
		group.Go(func() (err error) {
			written[i], err = s.writeRange(reading, statements, q.Limit, target)
			return err
		})
	}
	err = group.Wait()
	all := slices.Concat(written...)
	if err != nil {
		for _, part := range all {
			_ = objects.Remove(context.WithoutCancel(ctx), part.Path) // maintenance deletes any leftover files
		}
		return nil, err
	}
	return all, nil
}

func serializeCallback(wrote func(rows int64)) func(rows int64) {
	if wrote == nil {
		return nil
	}
	var mu sync.Mutex
	return func(rows int64) {
		mu.Lock()
		defer mu.Unlock()
		wrote(rows)
	}
}

// writeRange runs statements in one of the snapshot's sessions, and writes at most limit rows, or
// all if limit is 0.
func (s *snapshot) writeRange(ctx context.Context, statements []string, limit int64, target parts.Target) ([]parts.Part, error) {
	var c *session
	select {
	case c = <-s.idleSessions:
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	defer func() { s.idleSessions <- c }()
	if s.lifetime.Err() != nil {
		return nil, context.Cause(s.lifetime)
	}
	if !objects.IsLocal(target.Dir) || sources.IsLowPriority(ctx) { // the consumer of the rows may be slow
		if err := c.exec(ctx, "set "+defaultTimeouts); err != nil {
			return nil, err
		}
	}
	w, err := parts.NewWriter(ctx, target)
	if err != nil {
		return nil, err
	}
	defer w.Abort()
	rows := rowWriter{Writer: w}
	for _, sql := range statements {
		if limit > 0 {
			sql += fmt.Sprintf(" limit %d", limit-rows.count)
		}
		if err := c.query(ctx, sql, rows.start); err != nil {
			s.cancel(err) // the server may have rolled the transaction back
			return nil, err
		}
	}
	return w.Close()
}

// A rowWriter decodes results into parts.
type rowWriter struct {
	*parts.Writer
	count int64
}

func (w *rowWriter) start(fields []wire.Field) (wire.RowFunc, error) {
	columns := w.Columns()
	if len(fields) != len(columns) {
		return nil, fmt.Errorf("the server sent %d columns, expected %d", len(fields), len(columns))
	}
	decoders := make([]decoder, len(columns))
	for i, column := range columns {
		if decoders[i] = newDecoder(fields[i], column); decoders[i] == nil {
			return nil, fmt.Errorf("column %q changed from %s to %s as the read began", column.Name, column.Type, mapFieldType(fields[i]))
		}
	}
	return func(row []byte, values [][]byte) error {
		for i, value := range values {
			if value == nil {
				columns[i].Null()
			} else if err := decoders[i](value); err != nil {
				return err
			}
		}
		w.count++
		return w.EndRow(xxh3.Hash(row))
	}, nil
}
