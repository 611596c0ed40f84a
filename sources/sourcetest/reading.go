package sourcetest

import (
	"context"
	"io/fs"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
)

func (s suite) valuesAreReadExactly(t *testing.T) {
	assert.ElementsMatch(t, s.sample.Rows, Read(t, s.Source, s.sampleQuery()))
	if s.SQL {
		q := sources.Query{SQL: "select * from sample where id < 9; -- a comment", Where: "id > 6 -- another"}
		assert.ElementsMatch(t, s.sample.Rows[7:9], Read(t, s.Source, q))
	}
}

func (s suite) tablesAreListedAndDescribed(t *testing.T) {
	tables, err := s.Source.Tables(t.Context())
	require.NoError(t, err)
	assert.True(t, slices.ContainsFunc(tables, func(table sources.Table) bool { return table.Name == "sample" && table.Default && !table.View }), tables)

	description, err := s.Source.Describe(t.Context(), sources.Query{Table: "SAMPLE"})
	require.NoError(t, err)
	require.Equal(t, s.sample.Schema.Names(), description.Schema.Names())
	for i, c := range description.Schema {
		assert.Equal(t, s.sample.Schema[i].Type.SQL(), c.Type.SQL(), c.Name)
	}
	if s.Keys {
		assert.Equal(t, []string{"id"}, description.Key)
		assert.Contains(t, description.Indexed, "id")
	}
	description, err = s.Source.Describe(t.Context(), sources.Query{Table: "sample", Exclude: []string{"id"}})
	require.NoError(t, err)
	assert.Empty(t, description.Key)
	assert.Equal(t, s.sample.Schema.Names()[1:], description.Schema.Names())
}

func (s suite) columnsAreProjectedAndRowsLimited(t *testing.T) {
	q := s.sampleQuery()
	q.Columns, q.Where = []string{"n", "id"}, "id = 3 or id = 4"
	assert.ElementsMatch(t, [][]string{{s.sample.Rows[3][1], "3"}, {s.sample.Rows[4][1], "4"}}, Read(t, s.Source, q))
	q.Filter = parts.In("id", "4", "5")
	assert.Equal(t, [][]string{{s.sample.Rows[4][1], "4"}}, Read(t, s.Source, q))
	q.Where, q.Filter, q.Limit = "", parts.Filter{}, 7
	assert.Len(t, Read(t, s.Source, q), 7)
}

func (s suite) specialCharactersInNamesWork(t *testing.T) {
	names := []string{"select", "größe", `a"b`, "a`b", "it's", "Order Lines", "a.b", "?"}
	table := Table{Name: "Order Lines", Rows: [][]string{{"1", "2", "3", "4", "5", "6", "7", "8"}}}
	if s.PlainNames {
		table.Name = "order_lines"
	}
	var filters []parts.Filter
	for i, name := range names {
		table.Schema, filters = append(table.Schema, newColumn(name, parts.Int64)), append(filters, parts.In(name, table.Rows[0][i]))
	}
	q := s.createAndFill(t, table)
	q.Filter, q.Keys = parts.And(filters...), &sources.Keys{Columns: names, Tuples: table.Rows}
	assert.Equal(t, table.Rows, Read(t, s.Source, q))
	description, err := s.Source.Describe(t.Context(), sources.Query{Table: `"` + table.Name + `"`})
	require.NoError(t, err)
	assert.Equal(t, names, description.Schema.Names())
}

func (s suite) invalidQueryErrorsArePermanentAndNamed(t *testing.T) {
	invalidQueries := []sources.Query{
		{Table: "wrong"},
		{Table: "sample", Where: "wrong = 1"},
		{Table: "sample", Exclude: []string{"wrong"}},
		{Table: "sample", Columns: []string{"wrong"}},
		{Table: "sample", Filter: parts.In("wrong", "wrong")},
		{Table: "sample", Keys: &sources.Keys{Columns: []string{"wrong"}, Tuples: [][]string{{"wrong"}}}},
	}
	if s.SQL {
		invalidQueries = append(invalidQueries, sources.Query{SQL: "select wrong from sample"})
	}
	check := func(err error, q sources.Query) {
		if assert.ErrorContains(t, err, "wrong", "%+v", q) {
			assert.True(t, fault.IsPermanent(err), err)
		}
	}
	for _, q := range invalidQueries {
		_, _, err := sources.ReadAll(t.Context(), s.Source, q, t.TempDir())
		check(err, q)
	}
	_, err := s.Source.Max(t.Context(), s.sampleQuery(), "wrong")
	check(err, s.sampleQuery())
}

func (s suite) emptyTableHasColumnsAndNoParts(t *testing.T) {
	q := s.createAndFill(t, buildIDTable("empty", 0))
	schema, written, err := sources.ReadAll(t.Context(), s.Source, q, t.TempDir())
	require.NoError(t, err)
	assert.Equal(t, []string{"id"}, schema.Names())
	assert.Empty(t, written)
	maxValue, err := s.Source.Max(t.Context(), q, "id")
	require.NoError(t, err)
	assert.Empty(t, maxValue)
}

func (s suite) split(t *testing.T, q sources.Query, maxChunks int) *sources.Snapshot {
	t.Helper()
	snapshot, err := s.Source.Split(t.Context(), q, maxChunks)
	require.NoError(t, err)
	t.Cleanup(snapshot.Close)
	require.NotEmpty(t, snapshot.Chunks)
	require.LessOrEqual(t, len(snapshot.Chunks), maxChunks)
	return snapshot
}

func (s suite) rowsAreWrittenAsAWiderSchema(t *testing.T) {
	table := Table{
		Name: "narrow", Rows: [][]string{{"-7", "-1.5"}},
		Schema: parts.Schema{newColumn("id", parts.Int32), {Name: "total", Type: parts.Type{Kind: parts.Decimal, Precision: 4, Scale: 1}}},
	}
	snapshot := s.split(t, s.createAndFill(t, table), 1)
	wide := parts.Schema{newColumn("id", parts.Int64), {Name: "total", Type: parts.Type{Kind: parts.Decimal, Precision: 30, Scale: 3}}}
	written, err := s.Source.Read(t.Context(), snapshot.Chunks[0], parts.Target{Dir: t.TempDir(), Schema: wide})
	require.NoError(t, err)
	stored, err := Engine(t).Describe(t.Context(), "from read_parquet('"+written[0].Path+"')")
	require.NoError(t, err)
	assert.Equal(t, wide, stored)
	assert.Equal(t, [][]string{{"-7", "-1.500"}}, Rows(t, wide, written))
}

func (s suite) chunksContainEachRowOnce(t *testing.T) {
	table := buildIDTable("many", 3000)
	snapshot := s.split(t, s.createAndFill(t, table), 4)
	var reportedRows int64
	target := parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema, OnRowsWritten: func(rows int64) { reportedRows += rows }}
	var all []parts.Part
	for _, chunk := range slices.Backward(snapshot.Chunks) {
		written, err := s.Source.Read(t.Context(), chunk, target)
		require.NoError(t, err)
		all = append(all, written...)
	}
	sorted := func(rows [][]string) [][]string { return slices.SortedFunc(slices.Values(rows), slices.Compare) }
	assert.Equal(t, sorted(table.Rows), sorted(Rows(t, snapshot.Schema, all)))
	assert.EqualValues(t, len(table.Rows), parts.CountRows(all))
	assert.EqualValues(t, len(table.Rows), reportedRows)
}

func (s suite) digestDependsOnRows(t *testing.T) {
	table := Table{Name: "digested", Schema: parts.Schema{newColumn("id", parts.Int64), newColumn("a", parts.Text), newColumn("b", parts.Text)}}
	s.Create(t, table)
	digest := func(rows ...[]string) (uint64, bool) {
		table.Rows = rows
		s.Fill(t, table)
		_, written, err := sources.ReadAll(t.Context(), s.Source, sources.Query{Table: table.Name}, t.TempDir())
		require.NoError(t, err)
		return parts.Digest(written)
	}
	first, hasDigest := digest([]string{"1", "x", "y"}, []string{"2", "", "z"})
	reordered, reorderedHasDigest := digest([]string{"2", "", "z"}, []string{"1", "x", "y"})
	assert.Equal(t, hasDigest, reorderedHasDigest)
	assert.Equal(t, first, reordered)
	if !hasDigest {
		return // Digests are optional. Without one, each refresh creates a new version.
	}
	for _, rows := range [][][]string{{{"1", "xy", ""}, {"2", "", "z"}}, {{"1", "x", "z"}, {"2", "", "y"}}, {{"1", "x", "y"}, {"2", `\N`, "z"}}} {
		other, _ := digest(rows...)
		assert.NotEqual(t, first, other, rows)
	}
}

func (s suite) cancelledReadLeavesNoFiles(t *testing.T) {
	snapshot, dir := s.split(t, s.sampleQuery(), 1), t.TempDir()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := s.Source.Read(ctx, snapshot.Chunks[0], parts.Target{Dir: dir, Schema: snapshot.Schema})
	require.ErrorIs(t, err, context.Canceled)
	assert.False(t, fault.IsPermanent(err))
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		assert.True(t, err == nil && entry.IsDir(), path)
		return err
	}))
	snapshot.Close()
	assert.Len(t, Read(t, s.Source, s.sampleQuery()), sampleRows, "its connection is free again")
}

func (s suite) snapshotIsIsolatedFromWrites(t *testing.T) {
	table := buildIDTable("changing", 10)
	snapshot := s.split(t, s.createAndFill(t, table), 1)
	s.Fill(t, buildIDTable(table.Name, 3))
	var rows [][]string
	low := parts.Compare("id", parts.OpLess, "5")
	for _, slice := range []parts.Filter{low, parts.Not(low)} {
		chunk := snapshot.Chunks[0]
		chunk.Query.Filter = slice
		written, err := s.Source.Read(t.Context(), chunk, parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema})
		require.NoError(t, err)
		rows = append(rows, Rows(t, snapshot.Schema, written)...)
	}
	assert.ElementsMatch(t, table.Rows, rows)

	snapshot.Close()
	_, err := s.Source.Read(t.Context(), snapshot.Chunks[0], parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema})
	require.Error(t, err, "a closed snapshot must not be read as of now")
	assert.False(t, fault.IsPermanent(err), err)
}
