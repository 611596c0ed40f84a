package parts

import (
	"context"
	"slices"

	"github.com/apache/arrow-go/v18/parquet/schema"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/objects"
)

// A page ends at whichever limit it reaches first, and so does a row group. The limits bound a
// Writer's memory for any row size.
const (
	pageRows   = 8192
	pageBytes  = 2 << 20
	groupRows  = 15 * pageRows // as in DuckDB, which scans row groups in parallel
	groupBytes = 32 << 20
	partBytes  = 256 << 20
)

// A Writer writes rows as parts. Add one value to each of its columns, call EndRow, and finish with
// Close or Abort. It does not allocate per value.
type Writer struct {
	ctx     context.Context
	target  Target
	layout  *schema.Schema
	columns []*ColumnWriter
	pages   pageEncoder

	pageRows, pageBytes int
	groupRows           int
	digest              uint64

	file *partFile
	done []Part
}

// NewWriter returns a Writer for a target whose decimals all have a precision. It creates no file
// until there are rows.
func NewWriter(ctx context.Context, to Target) (*Writer, error) {
	if len(to.Schema) == 0 {
		return nil, fault.Permanentf("there are no columns to write")
	}
	layout, err := parquetSchema(to)
	if err != nil {
		return nil, err
	}
	w := &Writer{ctx: ctx, target: to, layout: layout}
	w.pages.compress = to.Final || !objects.IsLocal(to.Dir)
	for i, column := range to.Schema {
		w.columns = append(w.columns, newColumnWriter(w, column, layout.Column(i)))
	}
	return w, nil
}

// Columns returns the writers of the target's columns, in order.
func (w *Writer) Columns() []*ColumnWriter { return w.columns }

// EndRow ends a row and adds its hash to the part's digest. A value that its
// column cannot hold may be reported by a later call, or by Close.
func (w *Writer) EndRow(hash uint64) error {
	w.digest += hash
	w.pageRows++
	if w.pageRows < pageRows && w.pageBytes < pageBytes {
		return nil
	}
	return w.flush(false)
}

// Close writes the remaining rows and returns the parts. If it fails, it leaves none.
func (w *Writer) Close() ([]Part, error) {
	if err := w.flush(true); err != nil {
		w.Abort()
		return nil, err
	}
	done := w.done
	w.done = nil
	return done, nil
}

// Abort removes what was written. After Close it does nothing.
func (w *Writer) Abort() {
	if w.file != nil {
		w.file.out.Abort()
	}
	for _, part := range w.done {
		_ = objects.Remove(context.WithoutCancel(w.ctx), part.Path) // maintenance removes any leftover file
	}
	w.file, w.done = nil, nil
}

func (w *Writer) flush(last bool) error {
	if err := w.endPage(); err != nil {
		return err
	}
	size := 0
	for _, column := range w.columns {
		size += column.chunk.rawBytes
	}
	if w.groupRows > 0 && (last || w.groupRows >= groupRows || size >= groupBytes) {
		if err := w.endGroup(); err != nil {
			return err
		}
	}
	if w.file == nil || !last && (w.groupRows > 0 || w.file.size < partBytes) {
		return nil
	}
	part, err := w.file.finish(w.target.Final)
	if err != nil {
		return err
	}
	part.Digest = w.digest
	w.file, w.digest, w.done = nil, 0, append(w.done, part)
	return nil
}

func (w *Writer) endPage() error {
	if w.pageRows == 0 {
		return nil
	}
	if w.ctx.Err() != nil {
		return context.Cause(w.ctx)
	}
	for _, column := range w.columns {
		if err := column.endPage(); err != nil {
			return err
		}
	}
	if w.target.OnRowsWritten != nil {
		w.target.OnRowsWritten(int64(w.pageRows))
	}
	w.groupRows += w.pageRows
	w.pageRows, w.pageBytes = 0, 0
	return nil
}

func (w *Writer) endGroup() (err error) {
	if w.file == nil {
		if w.file, err = createPart(w.ctx, w.target.Dir, w.layout, w.pages.compress); err != nil {
			return err
		}
	}
	err = w.file.writeGroup(w.groupRows, w.columns)
	w.groupRows = 0
	return err
}

// resetBuffer empties buffer, and releases it if a burst of long values left it oversized.
func resetBuffer(buffer []byte) []byte {
	if cap(buffer) > 256<<10 && cap(buffer) > 4*len(buffer) {
		return nil
	}
	return buffer[:0]
}

// extendSlice lengthens buffer by n items without initializing them.
func extendSlice[T any](buffer []T, n int) []T {
	return slices.Grow(buffer, n)[:len(buffer)+n]
}
