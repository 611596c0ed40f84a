package lake

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/footer"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// DuckDB sizes its buffers by row count, so it needs memory for a whole file of wide rows. A merge
// therefore compares such rows by digest, and copies them one row group at a time.
const (
	// wideRowBytes is the uncompressed row size above which a row group is wide.
	wideRowBytes = 4 << 10
	// minWideFileBytes is the size below which a file fits in memory, however well it is compressed.
	minWideFileBytes = 1 << 20
	// rowNumberColumn is a virtual column of DuckDB's Parquet reader.
	rowNumberColumn = "file_row_number"
)

// readWideRowGroups returns the row count of each row group of part, or nil if none is wide.
func (m *merge) readWideRowGroups(ctx context.Context, part parts.Part) ([]int64, error) {
	if part.Bytes < minWideFileBytes {
		return nil, nil
	}
	partFooter, err := footer.Read(ctx, part.Path, part.Bytes)
	if err != nil {
		return nil, explainMissingFile(m.record.Dataset, err)
	}
	var rowCounts []int64
	var wide bool
	for _, group := range partFooter.RowGroups {
		rowCounts, wide = append(rowCounts, group.NumRows), wide || group.TotalByteSize > group.NumRows*wideRowBytes
	}
	if !wide {
		return nil, nil
	}
	return rowCounts, nil
}

// buildComparisonListSQL returns the select list by which the rows of list are compared.
func (m *merge) buildComparisonListSQL(ctx context.Context, list []parts.Part) (string, error) {
	for _, part := range list {
		rowCounts, err := m.readWideRowGroups(ctx, part)
		if err != nil {
			return "", err
		}
		if rowCounts == nil {
			continue
		}
		items := make([]string, len(m.schema))
		for i, column := range m.schema {
			items[i] = sqltext.Name(column.Name)
			if kind := column.Type.Kind; (kind == parts.Text || kind == parts.Binary) && !slices.Contains(m.key, column.Name) {
				items[i] = "sha256(" + items[i] + ") as " + items[i]
			}
		}
		return strings.Join(items, ", "), nil
	}
	return "*", nil
}

// copyRows writes the rows that buildQuery selects from a table expression over list. Each row group
// of a wide part gets its own files.
func (m *merge) copyRows(ctx context.Context, list []parts.Part, g engine.Grouping, buildQuery func(rows string) string) (files []format.File, err error) {
	canSplit := m.record.PartCount == 0 && !slices.ContainsFunc(m.schema, func(c parts.Column) bool { return strings.EqualFold(c.Name, rowNumberColumn) })
	var narrow []parts.Part
	for _, part := range list {
		rowCounts, err := m.readWideRowGroups(ctx, part)
		if err != nil {
			return nil, err
		}
		if rowCounts == nil || !canSplit {
			narrow = append(narrow, part)
			continue
		}
		written, err := m.copyRowGroups(ctx, part, rowCounts, g, buildQuery)
		if err != nil {
			return nil, err
		}
		files = append(files, written...)
	}
	if len(narrow) == 0 {
		return files, nil
	}
	rows, err := m.engine.OpenParts(ctx, narrow, m.schema, nil)
	if err != nil {
		return nil, explainMissingFile(m.record.Dataset, err)
	}
	defer rows.Close()
	written, err := m.writeFiles(ctx, buildQuery(rows.SQL), g)
	return append(files, written...), err
}

func (m *merge) copyRowGroups(ctx context.Context, part parts.Part, rowCounts []int64, g engine.Grouping, buildQuery func(rows string) string) (files []format.File, err error) {
	m.wideCopyMutex.Lock()
	defer m.wideCopyMutex.Unlock()
	paths, release, err := m.engine.Fetch(ctx, []parts.Part{part}, m.schema.Names())
	if err != nil {
		return nil, explainMissingFile(m.record.Dataset, err)
	}
	defer release()
	var start int64
	for _, rowCount := range rowCounts {
		rows := fmt.Sprintf("(select %s from %s where %s >= %d and %[3]s < %[5]d)",
			engine.CastListSQL(m.schema), engine.ReadWithFilenameSQL(paths, strings.Trim(fileColumn, `"`)), rowNumberColumn, start, start+rowCount)
		written, err := m.writeFiles(ctx, buildQuery(rows), g)
		if err != nil {
			return nil, err
		}
		files, start = append(files, written...), start+rowCount
	}
	return files, nil
}
