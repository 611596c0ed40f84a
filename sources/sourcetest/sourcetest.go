// Package sourcetest is the conformance suite that every source passes. It is independent of
// dialects: a fixture stores the given rows, and the suite computes each expected result itself.
package sourcetest

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/testenv"
)

// A Table holds rows whose values are formatted as in a parts.Filter, or are testenv.Null. Its
// first column is its key.
type Table struct {
	Name   string
	Schema parts.Schema
	Rows   [][]string
}

// A Fixture is a source with no tables and a single connection.
type Fixture struct {
	Source interface {
		sources.Source
		sources.Tracker
	}
	// Create creates table, and Fill replaces its rows with table.Rows.
	Create, Fill func(t *testing.T, table Table)

	Keys       bool // the source reports primary keys
	Snapshots  bool // a snapshot is isolated from later changes to the table
	SQL        bool // the source supports Query.SQL
	PlainNames bool // a table's name has only letters, digits and _
}

// Run runs the suite. The package's TestMain must call testenv.Main.
func Run(t *testing.T, f Fixture) {
	all := buildSampleTable()
	f.createAndFill(t, all)
	s := suite{f, all}
	t.Run("ValuesAreReadExactly", s.valuesAreReadExactly)
	t.Run("TablesAreListedAndDescribed", s.tablesAreListedAndDescribed)
	t.Run("ColumnsAreProjectedAndRowsLimited", s.columnsAreProjectedAndRowsLimited)
	t.Run("SpecialCharactersInNamesWork", s.specialCharactersInNamesWork)
	t.Run("InvalidQueryErrorsArePermanentAndNamed", s.invalidQueryErrorsArePermanentAndNamed)
	t.Run("EmptyTableHasColumnsAndNoParts", s.emptyTableHasColumnsAndNoParts)
	t.Run("RowsAreWrittenAsAWiderSchema", s.rowsAreWrittenAsAWiderSchema)
	t.Run("RandomFiltersSelectTheirRows", s.randomFiltersSelectTheirRows)
	t.Run("FiltersAcceptOutOfRangeBounds", s.filtersAcceptOutOfRangeBounds)
	t.Run("KeysSelectTheirRows", s.keysSelectTheirRows)
	t.Run("MaxAndDistinctUseFilterFormat", s.maxAndDistinctUseFilterFormat)
	t.Run("PeriodsUseTheTimeZone", s.periodsUseTheTimeZone)
	t.Run("ChunksContainEachRowOnce", s.chunksContainEachRowOnce)
	t.Run("DigestDependsOnRows", s.digestDependsOnRows)
	t.Run("CancelledReadLeavesNoFiles", s.cancelledReadLeavesNoFiles)
	if f.Snapshots {
		t.Run("SnapshotIsIsolatedFromWrites", s.snapshotIsIsolatedFromWrites)
	}
}

type suite struct {
	Fixture
	sample Table
}

func (f Fixture) createAndFill(t *testing.T, table Table) sources.Query {
	t.Helper()
	f.Create(t, table)
	f.Fill(t, table)
	return sources.Query{Table: table.Name}
}

func (s suite) sampleQuery() sources.Query { return sources.Query{Table: s.sample.Name} }

var sharedEngine = sync.OnceValues(func() (*engine.Engine, error) {
	e, err := engine.OpenFiles(engine.Config{})
	if err == nil {
		testenv.AtExit(func() { _ = e.Close() })
	}
	return e, err
})

// Engine returns the DuckDB instance that a package's tests share.
func Engine(t testing.TB) *engine.Engine {
	t.Helper()
	e, err := sharedEngine()
	require.NoError(t, err)
	return e
}

// Rows returns the rows of written, in order, formatted as in Table.Rows.
func Rows(t testing.TB, schema parts.Schema, written []parts.Part) [][]string {
	t.Helper()
	relation, err := Engine(t).OpenParts(t.Context(), written, schema, nil)
	require.NoError(t, err)
	defer relation.Close()
	list := make([]string, len(schema))
	for i, c := range schema {
		list[i] = "coalesce(" + engine.TextSQL(sqltext.Name(c.Name), c.Type) + ", " + sqltext.String(testenv.Null) + ")"
	}
	rows, err := Engine(t).QueryStrings(t.Context(), "select "+strings.Join(list, ", ")+" from "+relation.SQL)
	require.NoError(t, err)
	return rows
}

// Read returns the rows of a query.
func Read(t testing.TB, source sources.Source, q sources.Query) [][]string {
	t.Helper()
	schema, written, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.NoError(t, err)
	return Rows(t, schema, written)
}

// A Dialect generates the statements of a fixture that supports SQL.
type Dialect struct {
	Name  func(name string) string
	Types map[parts.Kind]string // where they differ from parts.Type.SQL
	Value func(value string, t parts.Type) string
	Key   string // follows the first column's type
	Exec  func(t *testing.T, sql string)
}

// Create implements Fixture.Create.
func (d Dialect) Create(t *testing.T, table Table) {
	columns := make([]string, len(table.Schema))
	for i, c := range table.Schema {
		kind, ok := d.Types[c.Type.Kind]
		if !ok {
			kind = c.Type.SQL()
		}
		columns[i] = d.Name(c.Name) + " " + kind
	}
	columns[0] += " " + d.Key
	d.Exec(t, fmt.Sprintf("create table %s (%s)", d.Name(table.Name), strings.Join(columns, ", ")))
}

// Fill implements Fixture.Fill.
func (d Dialect) Fill(t *testing.T, table Table) {
	d.Exec(t, "delete from "+d.Name(table.Name))
	if len(table.Rows) > 0 {
		d.Exec(t, "insert into "+d.Name(table.Name)+" "+d.Values(table))
	}
}

// Values formats table.Rows as a VALUES clause.
func (d Dialect) Values(table Table) string {
	rows := make([]string, len(table.Rows))
	for i, row := range table.Rows {
		values := make([]string, len(row))
		for j, value := range row {
			if values[j] = "null"; value != testenv.Null {
				values[j] = d.Value(value, table.Schema[j].Type)
			}
		}
		rows[i] = "(" + strings.Join(values, ", ") + ")"
	}
	return "values " + strings.Join(rows, ", ")
}
