package sqlite_test

import (
	"database/sql"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/sources/sqlite"
)

func createSource(t *testing.T, statements string) *sqlite.Source {
	t.Helper()
	plainPath, specialPath := filepath.Join(t.TempDir(), "shop.db"), filepath.Join(t.TempDir(), "a shop?#%20.db")
	db, err := sql.Open("sqlite", plainPath)
	require.NoError(t, err)
	_, err = db.Exec(statements)
	require.NoError(t, err)
	require.NoError(t, db.Close())
	require.NoError(t, os.Rename(plainPath, specialPath))
	source, err := sqlite.Open("sqlite:" + specialPath)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

func requirePermanentError(t *testing.T, source sources.Source, q sources.Query) string {
	t.Helper()
	_, _, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.True(t, fault.IsPermanent(err), "%v", err)
	return err.Error()
}

func TestTimestampsCompareByValueInAnyFormat(t *testing.T) {
	source := createSource(t, `create table t (id int, at datetime); insert into t values
		(1, '2026-03-01T09:59:59'), (2, '2026-03-01 10:00:00.000900'), (3, '2026-03-01T12:00:00+03:00'),
		(4, '2026-03-01 10:00:00.000100Z'), (5, '2026-03-02'), (6, null)`)
	q := sources.Query{Table: "t", Filter: parts.Compare("at", parts.OpGreater, "2026-03-01 10:00:00.0005")}
	require.Equal(t, [][]string{{"2", "2026-03-01 10:00:00.0009"}, {"5", "2026-03-02 00:00:00"}}, sourcetest.Read(t, source, q))
}

func TestValueOfAnotherTypeNamesItsColumn(t *testing.T) {
	for declared, value := range map[string]string{
		"integer": "'n/a'", "bigint": "1.5", "decimal(10,2)": "0.1 + 0.2", "boolean": "2",
		"date": "'31/01/2026'", "datetime": "1767225600", "text": "x'ff'",
	} {
		source := createSource(t, "create table t (odd "+declared+"); insert into t values ("+value+")")
		require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "t"}), `column "odd"`, declared)
	}
}

func TestFilterFailsOnAnUnparsableTimestamp(t *testing.T) {
	source := createSource(t, "create table t (id int, at datetime); insert into t values (1, '2026-03-01'), (2, 1780000000)")
	q := sources.Query{Table: "t", Filter: parts.Compare("at", parts.OpGreater, "2026-01-01 00:00:00")}
	require.Contains(t, requirePermanentError(t, source, q), `column "at"`)
}

func declareColumns(types map[string]string) sources.Query {
	return sources.Query{Table: "t", Reading: model.ReadOptions{FileOptions: model.FileOptions{Columns: types}}}
}

func TestRejectedTimestampLoadsWithTheTypeThatItsErrorNames(t *testing.T) {
	for _, c := range []struct{ value, declared, expected string }{
		{"1767261600", "epoch_seconds", "2026-01-01 10:00:00"},
		{"1767261600.123", "epoch_seconds", "2026-01-01 10:00:00.123"},
		{"-1.5", "epoch_seconds", "1969-12-31 23:59:58.5"},
		{"1767261600123", "epoch_milliseconds", "2026-01-01 10:00:00.123"},
		{"1767261600123456", "epoch_microseconds", "2026-01-01 10:00:00.123456"},
		{"1767261600123456999", "epoch_nanoseconds", "2026-01-01 10:00:00.123456"},
		{"julianday('2026-01-01 10:00:00.123')", "julian_day", "2026-01-01 10:00:00.123"},
		{"'2026-01-01 10:00:00.1234567'", "timestamp(6)", "2026-01-01 10:00:00.123456"},
		{"'9999-12-31 23:59:59.9999999'", "timestamp(6)", "9999-12-31 23:59:59.999999"},
		{"'2026-01-01T11:00:00.123456789+01:00'", "timestamptz(6)", "2026-01-01 10:00:00.123456+00"},
		{"'2026-01-01 10:00:00.123456789 +0000 UTC m=+0.001234567'", "timestamp(6)", "2026-01-01 10:00:00.123456"},
	} {
		source := createSource(t, "create table t (at datetime); insert into t values ('1900-01-01'), (null), ("+c.value+")")
		message := requirePermanentError(t, source, sources.Query{Table: "t"})
		require.Contains(t, message, `column "at"`)
		require.Contains(t, message, c.declared)

		q := declareColumns(map[string]string{"at": c.declared})
		require.Contains(t, sourcetest.Read(t, source, q), []string{c.expected})
		largest, err := source.Max(t.Context(), q, "at")
		require.NoError(t, err)
		require.Equal(t, c.expected, largest)
		q.Filter = parts.In("at", largest)
		require.Equal(t, [][]string{{c.expected}}, sourcetest.Read(t, source, q))
	}
}

func TestDeclaredTypesApplyToValuesAndFilters(t *testing.T) {
	const id = "123e4567-e89b-12d3-a456-426614174000"
	source := createSource(t, `create table t (at integer, n text, id text, odd date);
		insert into t values (1767261600123, '10', '123E4567E89B12D3A456426614174000', 'never'), (0, '9', null, null)`)
	q := declareColumns(map[string]string{"at": "epoch_milliseconds", "n": "bigint", "id": "uuid", "odd": "text"})
	for _, q.Filter = range []parts.Filter{parts.Compare("n", parts.OpGreater, "9"), parts.In("id", id)} {
		require.Equal(t, [][]string{{"2026-01-01 10:00:00.123", "10", id, "never"}}, sourcetest.Read(t, source, q))
	}
	largest, err := source.Max(t.Context(), q, "id")
	require.NoError(t, err)
	require.Equal(t, id, largest)

	require.Contains(t, requirePermanentError(t, source, declareColumns(map[string]string{"at": "epoch_seconds"})), "outside the years 1 to 9999")
	require.Contains(t, requirePermanentError(t, source, declareColumns(map[string]string{"att": "text"})), `did you mean "at"`)
	require.Contains(t, requirePermanentError(t, source, declareColumns(map[string]string{"n": "decimal"})), "needs a precision")
}

func TestUndeclaredColumnsAreTypedByTheirValues(t *testing.T) {
	source := createSource(t, "create table t (a, b, c); insert into t values (1, 1, 1), (2, 2.5, '007')")
	d, err := source.Describe(t.Context(), sources.Query{Table: "t"})
	require.NoError(t, err)
	require.Equal(t, []parts.Kind{parts.Int64, parts.Float64, parts.Text}, []parts.Kind{d.Schema[0].Type.Kind, d.Schema[1].Type.Kind, d.Schema[2].Type.Kind})
	require.Equal(t, [][]string{{"1"}, {"007"}}, sourcetest.Read(t, source, sources.Query{Table: "t", Columns: []string{"c"}}))
}

func TestMappingCannotWrite(t *testing.T) {
	source := createSource(t, "create table t (id int); insert into t values (1)")
	requirePermanentError(t, source, sources.Query{SQL: "select 1); delete from t; select * from (select 1"})
	require.Equal(t, [][]string{{"1"}}, sourcetest.Read(t, source, sources.Query{Table: "t"}))
}

func TestMissingFileIsNamedAndNotCreated(t *testing.T) {
	path := filepath.Join(t.TempDir(), "missing.db")
	source, err := sqlite.Open("sqlite:" + path)
	require.NoError(t, err)
	require.Contains(t, requirePermanentError(t, source, sources.Query{Table: "t"}), path)
	require.NoFileExists(t, path)
	require.NoError(t, source.Close())
}
