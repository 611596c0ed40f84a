package lake

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"uuid"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake/format"
)

// Columns that a merge adds to the table's own.
const (
	fileColumn    = `"larder: file"`
	matchedColumn = `"larder: matched"`
	markColumn    = `"larder: mark"`
)

// countByReading counts the matches in files by reading their rows.
func (m *merge) countByReading(ctx context.Context, files []format.File, removed []parts.Part) ([]matchCounts, error) {
	stored, err := m.openWithFilePaths(ctx, files, slices.Concat(m.key, m.filter().Columns()))
	if err != nil {
		return nil, err
	}
	selected := engine.FilterSQL(m.filter(), m.schema)
	if len(m.key) == 0 {
		return m.queryCounts(ctx, files, fmt.Sprintf("select %s, count(*), 0, 0 from %s as stored where %s group by 1", fileColumn, stored, selected))
	}
	if err := m.findMatches(ctx, stored, selected, removed); err != nil {
		return nil, err
	}
	counts := fmt.Sprintf("select %s, count(*), count(hits.%s)", fileColumn, markColumn)
	fileCounts, err := m.queryCounts(ctx, files, counts+", 0 from "+m.matchesTable+" as hits group by 1")
	if err != nil {
		return nil, err
	}
	var readded []format.File
	for _, t := range fileCounts {
		if t.readded > 0 {
			readded = append(readded, t.File)
		}
	}
	if len(readded) == 0 {
		return fileCounts, nil
	}
	if err := m.findUnchanged(ctx, readded); err != nil {
		return nil, err
	}
	return m.queryCounts(ctx, files, fmt.Sprintf("%s, count(same.%s) from %s as hits left join %s as same on %s group by 1",
		counts, sqltext.Name(m.key[0]), m.matchesTable, m.unchangedTable, tiers.SameKeySQL("hits", "same", m.key)))
}

// findMatches reads only the key and filter columns.
func (m *merge) findMatches(ctx context.Context, stored, selected string, removed []parts.Part) error {
	added, err := m.openParts(ctx, partsIn(m.added), m.key)
	if err != nil {
		return err
	}
	removedKeys, err := m.openParts(ctx, removed, m.key)
	if err != nil {
		return err
	}
	key := sqltext.Names(m.key)
	// markColumn is true for a key that is added, and NULL for one that is only removed.
	named := fmt.Sprintf("(select %s, true as %s, max(%s) as %[3]s from (select %[1]s, true as %[3]s from %s as added "+
		"union all select %[1]s, null from %[5]s as removed) group by %[1]s)", key, matchedColumn, markColumn, added, removedKeys)
	join := "join"
	if m.where != nil {
		join = "left join"
	}
	m.matchesTable, err = m.createTempTable(ctx, fmt.Sprintf("select stored.* exclude (%s), named.%s from (select %s, %s, %s as %[1]s from %[6]s) as stored "+
		"%s %s as named on %s where stored.%[1]s or named.%[1]s",
		matchedColumn, markColumn, key, fileColumn, selected, stored, join, named, tiers.SameKeySQL("stored", "named", m.key)))
	return err
}

func (m *merge) findUnchanged(ctx context.Context, files []format.File) error {
	stored, err := m.openParts(ctx, partsOf(m.loc, files), nil)
	if err != nil {
		return err
	}
	added, err := m.openParts(ctx, partsIn(m.added), nil)
	if err != nil {
		return err
	}
	compared, err := m.buildComparisonListSQL(ctx, slices.Concat(partsIn(m.added), partsOf(m.loc, files)))
	if err != nil {
		return err
	}
	m.unchangedTable, err = m.createTempTable(ctx, fmt.Sprintf("select %s from (select %s from %s) as stored semi join (select %[2]s from %[4]s) as added on %s and %s",
		sqltext.Names(m.key), compared, stored, added, tiers.SameKeySQL("stored", "added", m.key), tiers.SameRowSQL("stored", "added", m.schema)))
	return err
}

// writeChangedOnly writes the added rows that differ from the stored ones, and leaves unchanged
// rows in their files.
func (m *merge) writeChangedOnly(ctx context.Context) ([]format.File, error) {
	deleteUnchangedSQL := fmt.Sprintf("delete from %s as hits using %s as same where %s", m.matchesTable, m.unchangedTable, tiers.SameKeySQL("hits", "same", m.key))
	if _, err := m.engine.DB().ExecContext(ctx, deleteUnchangedSQL); err != nil || m.written == 0 {
		return nil, engine.ClassifyError(err)
	}
	return m.copyRows(ctx, partsIn(m.added), m.groupByPartition(), func(added string) string {
		return fmt.Sprintf("from %s as added anti join %s as same on %s", added, m.unchangedTable, tiers.SameKeySQL("added", "same", m.key))
	})
}

// unmatchedRowsSQL returns the query for the rows of file that are retained.
func (m *merge) unmatchedRowsSQL(rows string, file format.File) string {
	if len(m.key) == 0 {
		return "from " + rows + " as stored where " + engine.FilterSQL(parts.Not(m.filter()), m.schema)
	}
	return fmt.Sprintf("from %s as stored anti join (from %s where %s = %s) as hits on %s",
		rows, m.matchesTable, fileColumn, sqltext.String(m.filePaths[file.Name]), tiers.SameKeySQL("stored", "hits", m.key))
}

// openParts makes the parts in list readable until the merge is closed.
func (m *merge) openParts(ctx context.Context, list []parts.Part, columns []string) (string, error) {
	rows, err := m.engine.OpenParts(ctx, list, m.schema, columns)
	if err == nil {
		m.cleanup = append(m.cleanup, func(context.Context) { rows.Close() })
	}
	return rows.SQL, err
}

// openWithFilePaths is openParts for the table's files, with the path of each row's file in
// fileColumn.
func (m *merge) openWithFilePaths(ctx context.Context, files []format.File, columns []string) (string, error) {
	picked := tiers.Scan{Columns: columns}.RequiredColumns(m.schema)
	paths, release, err := m.engine.Fetch(ctx, partsOf(m.loc, files), picked.Names())
	if err != nil {
		return "", explainMissingFile(m.record.Dataset, err)
	}
	m.cleanup = append(m.cleanup, func(context.Context) { release() })
	m.filePaths = make(map[string]string, len(files))
	for i, file := range files {
		m.filePaths[file.Name] = paths[i]
	}
	return fmt.Sprintf("(select %s, %s from %s)",
		engine.CastListSQL(picked), fileColumn, engine.ReadWithFilenameSQL(paths, strings.Trim(fileColumn, `"`))), nil
}

// createTempTable stores the rows of query until the merge is closed. They spill to disk if
// necessary.
func (m *merge) createTempTable(ctx context.Context, query string) (string, error) {
	name := sqltext.Name(uuid.New().String())
	m.cleanup = append(m.cleanup, func(ctx context.Context) {
		_, _ = m.engine.DB().ExecContext(ctx, "drop table if exists "+name) // at the latest, it is dropped when the engine closes
	})
	_, err := m.engine.DB().ExecContext(ctx, "create table "+name+" as "+query)
	return name, engine.ClassifyError(err)
}

// queryCounts runs a query that returns a file's path and its three counts.
func (m *merge) queryCounts(ctx context.Context, files []format.File, query string) ([]matchCounts, error) {
	filesByPath := make(map[string]format.File, len(files))
	for _, file := range files {
		filesByPath[m.filePaths[file.Name]] = file
	}
	rows, err := m.engine.DB().QueryContext(ctx, query)
	if err != nil {
		return nil, engine.ClassifyError(err)
	}
	var fileCounts []matchCounts
	for rows.Next() {
		var filePath string
		var t matchCounts
		if err := rows.Scan(&filePath, &t.matched, &t.readded, &t.unchanged); err != nil {
			return nil, errors.Join(err, rows.Close())
		}
		var found bool
		if t.File, found = filesByPath[filePath]; !found {
			return nil, errors.Join(fmt.Errorf("the engine read %s, which is not an input file of the merge", filePath), rows.Close())
		}
		fileCounts = append(fileCounts, t)
	}
	return fileCounts, errors.Join(engine.ClassifyError(rows.Err()), rows.Close())
}
