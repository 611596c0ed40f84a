package lake_test

import (
	"database/sql"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"uuid"

	"github.com/stretchr/testify/require"
	_ "modernc.org/sqlite"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
	"github.com/larder-cache/larder/tiers/lake"
	"github.com/larder-cache/larder/tiers/tiertest"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var formats = []model.Format{model.Iceberg, model.Delta}

func TestSuiteInADirectory(t *testing.T) {
	for _, format := range formats {
		t.Run(string(format), func(t *testing.T) {
			t.Parallel()
			tiertest.Run(t, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
				return newOpener(t, e, &lake.Config{Format: format})
			})
		})
	}
}

func newCatalog(t testing.TB) *sql.DB {
	dir := t.TempDir()
	migrated, err := catalog.Open(t.Context(), dir)
	require.NoError(t, err)
	require.NoError(t, migrated.Close())
	return openCatalog(t, filepath.Join(dir, catalog.FileName))
}

func openCatalog(t testing.TB, file string) *sql.DB {
	db, err := sql.Open("sqlite", "file:"+file+"?_pragma=busy_timeout(60000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

// newOpener sets the missing fields of c, and returns a function that opens a tier with the current
// value of c.
func newOpener(t *testing.T, e tiertest.Env, c *lake.Config) func() (tiers.Tier, error) {
	if c.Root == "" {
		c.Root = e.Dir
	}
	c.SQL, c.Installation, c.Serving, c.Files = newCatalog(t), "first", e.Serving, e.Files
	return func() (tiers.Tier, error) { return lake.New(*c) }
}

// A fixture is a lake whose settings a test may change before Restart.
type fixture struct {
	*tiertest.Fixture
	config *lake.Config
}

func newFixture(t *testing.T, serving engine.Config, c lake.Config) fixture {
	return fixture{config: &c, Fixture: tiertest.NewWithConfig(t, serving, func(t *testing.T, e tiertest.Env) func() (tiers.Tier, error) {
		return newOpener(t, e, &c)
	})}
}

// runInBothFormats runs test in a directory that retains no replaced version.
func runInBothFormats(t *testing.T, test func(f fixture)) {
	t.Parallel()
	for _, format := range formats {
		t.Run(string(format), func(t *testing.T) { test(newFixture(t, engine.Config{}, lake.Config{Format: format})) })
	}
}

// listFiles lists the files under the root whose names contain substring.
func (f fixture) listFiles(substring string) []string {
	f.Helper()
	listed, err := objects.List(f.Context(), f.config.Root)
	require.NoError(f, err)
	var names []string
	for _, entry := range listed {
		if strings.Contains(entry.Name, substring) {
			names = append(names, entry.Name)
		}
	}
	return names
}

// newWrittenChange claims a cache and writes a change's rows as a source does, one part for each
// element of texts.
func newWrittenChange(c *tiertest.Cache, remove tiers.Selection, texts ...string) tiers.Change {
	c.Helper()
	change := tiers.Change{Run: uuid.New().String(), Base: c.Claim(), Schema: c.Schema, Remove: remove, Add: tiers.Rows{Unique: true}}
	for _, text := range texts {
		change.Add.Parts = append(change.Add.Parts, writePart(c, tiertest.ParseRows(text))...)
	}
	return change
}

func writePart(c *tiertest.Cache, rows [][]string) []parts.Part {
	c.Helper()
	target, err := c.Tier.Prepare(c.Context(), c.Table, c.Schema)
	require.NoError(c, err)
	w, err := parts.NewWriter(c.Context(), target)
	require.NoError(c, err)
	for _, row := range rows {
		for i, column := range w.Columns() {
			if row[i] == tiertest.Null {
				column.Null()
			} else {
				require.NoError(c, column.Parse(row[i]))
			}
		}
		require.NoError(c, w.EndRow(0))
	}
	list, err := w.Close()
	require.NoError(c, err)
	return list
}

var partFile = regexp.MustCompile(`[0-9a-f-]{36}\.parquet`)

// listScannedFiles returns the names of the files that a scan with filter reads.
func listScannedFiles(c *tiertest.Cache, filter parts.Filter) []string {
	c.Helper()
	relation := c.Scan(tiers.Scan{Filter: filter})
	defer relation.Close()
	return partFile.FindAllString(relation.SQL, -1)
}

func listLiveFiles(c *tiertest.Cache) []string { return listScannedFiles(c, parts.Filter{}) }
