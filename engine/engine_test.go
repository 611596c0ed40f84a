package engine_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/sqltext"
)

func openServing(t *testing.T, c engine.Config) *engine.Engine {
	t.Helper()
	if c.TempDir == "" {
		c.TempDir = t.TempDir()
	}
	e, err := engine.OpenServing(c)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, e.Close()) })
	return e
}

func queryStrings(t *testing.T, e *engine.Engine, query string) [][]string {
	t.Helper()
	rows, err := e.QueryStrings(t.Context(), query)
	require.NoError(t, err)
	return rows
}

func TestDivisionAndNullOrderMatchPostgreSQL(t *testing.T) {
	e := openServing(t, engine.Config{})
	require.Equal(t, [][]string{{"3", "UTC"}}, queryStrings(t, e, "select (7/2)::text, current_setting('TimeZone')"))
	require.Equal(t, [][]string{{"null"}, {"1"}}, queryStrings(t, e, "select coalesce(v::text, 'null') from (values (1), (null)) t(v) order by v desc"))
	for _, query := range []string{"select (1/0)::text", "select (1.5::double/0)::text"} {
		_, err := e.QueryStrings(t.Context(), query)
		require.ErrorContains(t, err, "zero", query)
	}
}

func TestServingInstanceIsLockedDown(t *testing.T) {
	root := t.TempDir()
	inside, sibling := filepath.Join(root, "lake"), filepath.Join(root, "lake-private")
	for _, dir := range []string{inside, sibling} {
		require.NoError(t, os.Mkdir(dir, 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "a.txt"), []byte("a"), 0o600))
	}
	e := openServing(t, engine.Config{ReadableDirs: []string{inside}})
	require.Equal(t, [][]string{{"a"}}, queryStrings(t, e, "select content from read_text("+sqltext.String(inside+"/a.txt")+")"))
	for _, statement := range []string{
		"from read_text(" + sqltext.String(sibling+"/a.txt") + ")",
		"from read_text(" + sqltext.String(inside+"/../lake-private/a.txt") + ")",
		"copy (select 1) to " + sqltext.String(sibling+"/b.csv"),
		"attach " + sqltext.String(sibling+"/b.duckdb"),
		"load " + sqltext.String(sibling+"/a.duckdb_extension"),
		"set enable_external_access = true",
		"set integer_division = false",
		"reset lock_configuration",
	} {
		_, err := e.DB().Exec(statement)
		require.Regexp(t, "disabled|locked", err, statement)
	}
	_, err := e.DB().Exec("set TimeZone = 'Asia/Tokyo'")
	require.NoError(t, err)
}

func TestDurableDatabaseReopensAtAnyPath(t *testing.T) {
	c := engine.Config{File: filepath.Join(t.TempDir(), "it's 100% #1", "memory.duckdb"), TempDir: t.TempDir()}
	first, err := engine.OpenServing(c)
	require.NoError(t, err)
	_, err = first.DB().Exec("create table " + engine.Durable + ".persisted as select 'yes' v")
	require.NoError(t, err)
	require.NoError(t, first.Close())
	require.Equal(t, [][]string{{"yes"}}, queryStrings(t, openServing(t, c), "from "+engine.Durable+".persisted"))
}

func TestOnlyAKilledEnginesTemporaryFilesAreRemoved(t *testing.T) {
	c := engine.Config{TempDir: t.TempDir()}
	inUse, err := openServing(t, c).CreateTempDir()
	require.NoError(t, err)
	abandoned := filepath.Join(c.TempDir, "larder-engine-killed")
	require.NoError(t, os.Mkdir(abandoned, 0o700))
	openServing(t, c)
	require.DirExists(t, inUse)
	require.NoDirExists(t, abandoned)
}

func TestMemoryLimitsLeaveAQuarterOfMachineMemory(t *testing.T) {
	const small, oversized = 100 << 20, 1 << 60
	for _, requested := range []int64{0, small, oversized} {
		config := engine.Config{TempDir: t.TempDir(), MemoryLimit: requested}
		serving, err := engine.OpenServing(config)
		require.NoError(t, err)
		files, err := engine.OpenFiles(config)
		require.NoError(t, err)
		expected := []int64{serving.MachineMemory() / 2, serving.MachineMemory() / 4}
		if requested == small {
			expected = []int64{small, small}
		}
		for i, e := range []*engine.Engine{serving, files} {
			setting, err := e.QueryStrings(t.Context(), "select current_setting('memory_limit')")
			require.NoError(t, err)
			limit, err := humanize.ParseBytes(setting[0][0])
			require.NoError(t, err)
			require.InEpsilon(t, expected[i], limit, 0.1, "DuckDB prints one decimal")
			require.NoError(t, e.Close())
		}
	}
}
