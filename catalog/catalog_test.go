package catalog_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
	"github.com/larder-cache/larder/testenv"
	"github.com/larder-cache/larder/tiers"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// forEachDatabase runs test on SQLite and on PostgreSQL. Each call of newLocation returns the
// location of an empty catalog.
func forEachDatabase(t *testing.T, test func(t *testing.T, newLocation func() string)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, func() string { return filepath.Join(t.TempDir(), "odd ?#% name") }) })
	t.Run("postgres", func(t *testing.T) { test(t, func() string { return testenv.Postgres(t).URL }) })
}

func openCatalog(t *testing.T, dir string) *catalog.Catalog {
	t.Helper()
	c, err := catalog.Open(t.Context(), dir)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Close()) })
	return c
}

func setFile(t *testing.T, c *catalog.Catalog, text string) *model.Definitions {
	t.Helper()
	file, err := config.Parse("/project/larder.yaml", []byte(text), nil)
	require.NoError(t, err)
	require.NoError(t, c.Definitions.SetFile(t.Context(), file))
	return getDefinitions(t, c)
}

func getDefinitions(t *testing.T, c *catalog.Catalog) *model.Definitions {
	t.Helper()
	defs, err := c.Definitions.Current(t.Context())
	require.NoError(t, err)
	return defs
}

const ordersFile = `
sources: {shop: "postgres://app:${PW}@db/shop"}
mappings: {orders: {source: shop, table: orders, cache: {uncache_after: 1h}}}
`

var fileWithLiteralPassword = strings.Replace(ordersFile, "${PW}", "hunter2", 1)

func TestCatalogPersistsAcrossRestart(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		location := newLocation()
		first := openCatalog(t, location)
		defs := setFile(t, first, ordersFile)
		old := catalog.Materialization{Dataset: "orders", Placement: model.Placement{Tier: model.Lake}, Serving: true, Head: tiers.Head{Version: 1}}
		moved := catalog.Materialization{Dataset: "orders", Placement: model.Placement{Tier: model.Memory}, Serving: true, Head: tiers.Head{Version: 2}}
		require.NoError(t, errors.Join(first.Definitions.PutMaterialization(t.Context(), old), first.Definitions.PutMaterialization(t.Context(), moved), first.Close()))

		second := openCatalog(t, location)
		assert.Equal(t, first.Installation(), second.Installation())
		assert.NotEqual(t, first.Installation(), openCatalog(t, newLocation()).Installation())
		assert.Equal(t, defs.Cached(), getDefinitions(t, second).Cached())
		assert.Equal(t, defs.Runtime.Expiries["orders"].At().UnixNano(), getDefinitions(t, second).Runtime.Expiries["orders"].At().UnixNano())
		materializations, err := second.Definitions.Materializations(t.Context(), "orders")
		require.NoError(t, err)
		old.Serving = false
		assert.Equal(t, []catalog.Materialization{moved, old}, materializations)
	})
}

func findFilesContaining(t *testing.T, dir, text string) map[string]fs.FileMode {
	t.Helper()
	found := map[string]fs.FileMode{}
	require.NoError(t, filepath.Walk(dir, func(path string, info fs.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		content, err := os.ReadFile(path)
		if strings.Contains(string(content), text) {
			found[strings.TrimPrefix(path, dir)] = info.Mode()
		}
		return err
	}))
	return found
}

func TestAPasswordIsInOnePrivateFileWhileItIsUsed(t *testing.T) {
	dir := t.TempDir()
	c := openCatalog(t, dir)
	defs := setFile(t, c, fileWithLiteralPassword)
	require.NoError(t, c.Close())
	c = openCatalog(t, dir)
	address, err := c.Definitions.Expand(defs.Sources["shop"].URL)
	require.NoError(t, err)
	assert.Equal(t, "postgres://app:hunter2@db/shop", address)
	assert.Equal(t, map[string]fs.FileMode{"/secrets/passwords.json": 0o600}, findFilesContaining(t, dir, "hunter2"))
	setFile(t, c, ordersFile)
	assert.Empty(t, findFilesContaining(t, dir, "hunter2"))
}

func TestUncacheAfterTimerRestartsOnlyWhenItChanges(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c := openCatalog(t, newLocation())
		since := setFile(t, c, ordersFile).Runtime.Expiries["orders"].Since
		require.False(t, since.IsZero())
		assert.Equal(t, since, setFile(t, c, strings.Replace(ordersFile, "1h", "1h, tier: ssd", 1)).Runtime.Expiries["orders"].Since)
		assert.NotEqual(t, since, setFile(t, c, strings.Replace(ordersFile, "1h", "2h", 1)).Runtime.Expiries["orders"].Since)
		assert.Empty(t, setFile(t, c, strings.Replace(ordersFile, "1h", "never", 1)).Runtime.Expiries)
	})
}

func TestAFailedUpdateChangesNothing(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		c := openCatalog(t, newLocation())
		before := setFile(t, c, ordersFile)
		err := c.Definitions.Update(t.Context(), func(s *catalog.State) error {
			s.Runtime.Caches["shop.users"] = model.Cache{}
			return assert.AnError
		})
		require.ErrorIs(t, err, assert.AnError)
		assert.Same(t, before, getDefinitions(t, c))
		assert.Empty(t, c.Definitions.State().Runtime.Caches)
	})
}

func TestConcurrentWritersLoseNothing(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		location := newLocation()
		c := openCatalog(t, location)
		setFile(t, c, `sources: {shop: "sqlite:a"}`)
		var writers errgroup.Group
		for i := range 20 {
			name := fmt.Sprint("shop.t", i)
			writers.Go(func() error {
				return c.Definitions.PutMaterialization(t.Context(), catalog.Materialization{Dataset: name})
			})
			writers.Go(func() error {
				return c.Definitions.Update(t.Context(), func(s *catalog.State) error {
					s.Runtime.Caches[name] = model.Cache{}
					return nil
				})
			})
		}
		require.NoError(t, errors.Join(writers.Wait(), c.Close()))
		c = openCatalog(t, location)
		materializations, err := c.Definitions.AllMaterializations(t.Context())
		require.NoError(t, err)
		assert.Len(t, materializations, 20)
		assert.Len(t, getDefinitions(t, c).Cached(), 20)
	})
}

func TestCatalogFromNewerVersionIsRejected(t *testing.T) {
	forEachDatabase(t, func(t *testing.T, newLocation func() string) {
		location := newLocation()
		c := openCatalog(t, location)
		_, err := c.DB().Exec(`INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, true)`)
		require.NoError(t, errors.Join(err, c.Close()))
		_, err = catalog.Open(t.Context(), location)
		assert.ErrorContains(t, err, "a newer larder has written it")
	})
}
