package backends_test

import (
	"database/sql"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/model/config"
)

func openBackends(t *testing.T, dir, yaml string) *backends.Backends {
	t.Helper()
	file, err := config.Parse(filepath.Join(dir, "larder.yaml"), []byte(yaml), nil)
	require.NoError(t, err)
	cat, err := catalog.Open(t.Context(), filepath.Join(dir, ".larder"))
	require.NoError(t, err)
	require.NoError(t, cat.Definitions.SetFile(t.Context(), file))
	b, err := backends.Open(t.Context(), cat, filepath.Join(dir, ".larder"))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, errors.Join(b.Close(), cat.Close())) })
	return b
}

func execSQLite(t *testing.T, file, statements string) {
	t.Helper()
	db, err := sql.Open("sqlite", file)
	require.NoError(t, err)
	_, err = db.Exec(statements)
	require.NoError(t, errors.Join(err, db.Close()))
}

func TestASourceIsOpenedOnceWithItsVariablesValue(t *testing.T) {
	dir := t.TempDir()
	execSQLite(t, filepath.Join(dir, "shop.db"), `create table orders (id integer)`)
	t.Setenv("SHOP", "sqlite:shop.db")
	t.Setenv("ODD", "oracle://app:hunter2@db")
	b := openBackends(t, dir, `sources: {shop: "${SHOP}", odd: "${ODD}", unset: "${LARDER_TEST_UNSET}"}`)

	first, err := b.Source(t.Context(), "shop")
	require.NoError(t, err)
	again, err := b.Source(t.Context(), "shop")
	require.NoError(t, err)
	assert.Same(t, first, again)
	tables, err := first.Tables(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "orders", tables[0].Name, "the path is relative to the file")

	for name, message := range map[string]string{
		"odd":   "source odd: the value of ${ODD} must start with postgres://",
		"unset": "source unset: LARDER_TEST_UNSET is not set",
		"shp":   `no source "shp"; did you mean "shop"?`,
	} {
		_, err := b.Source(t.Context(), name)
		require.ErrorContains(t, err, message)
		assert.NotContains(t, err.Error(), "hunter2")
		assert.True(t, fault.IsPermanent(err))
	}
}

func TestDiscoveryContinuesAfterUnreachableSource(t *testing.T) {
	dir := t.TempDir()
	execSQLite(t, filepath.Join(dir, "shop.db"), `create table old (id integer)`)
	b := openBackends(t, dir, `sources: {shop: {url: "sqlite:shop.db", cache: {}}, down: {url: "sqlite:missing.db", cache: {}}}`)
	notes, err := b.Discover(t.Context())
	require.ErrorContains(t, err, "list the tables of down")
	assert.Equal(t, []string{"shop.old is new in its source, and is now cached"}, notes)

	execSQLite(t, filepath.Join(dir, "shop.db"), `alter table old rename to new`)
	notes, _ = b.Discover(t.Context())
	require.Len(t, notes, 2)
	assert.Contains(t, notes[0], "shop.new is new")
	assert.Contains(t, notes[1], "shop.old was dropped")
}

func TestDatabaseTierRejectsSourceThatIsNotPostgreSQL(t *testing.T) {
	t.Setenv("SHOP", "sqlite:shop.db")
	b := openBackends(t, t.TempDir(), `sources: {shop: "${SHOP}"}`)
	_, err := b.Tier(t.Context(), model.Placement{Tier: model.Database, Database: "shop"})
	assert.ErrorContains(t, err, "PostgreSQL")
}
