package embedded

import (
	"path/filepath"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"
	"go.temporal.io/server/common/config"
	sqliteplugin "go.temporal.io/server/common/persistence/sql/sqlplugin/sqlite"
)

func TestSchemaMigrationPreservesRowsAndRejectsDowngrade(t *testing.T) {
	dsn := "file:" + filepath.Join(t.TempDir(), "store.db")
	earlier := []string{
		`create table runs (id int primary key, attributes text)`,
		`create index by_attributes on runs (attributes)`,
	}
	later := []string{
		`create table runs (id int primary key, priority int not null default 7, attributes text,
			title text generated always as (json_extract(attributes, '$.title')) stored)`,
		`create table queues (name text)`,
		`insert into queues values ('default')`,
		`create virtual table titles using fts5 (title, content='runs')`,
	}
	require.NoError(t, migrateSchema(t.Context(), dsn, earlier))
	db := sqlx.MustOpen("sqlite", dsn)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	db.MustExec(`insert into runs values (1, '{"title": "refresh orders"}'), (2, '{"title": "drop items"}')`)

	require.NoError(t, migrateSchema(t.Context(), dsn, later))
	expected, err := buildSchema(t.Context(), later)
	require.NoError(t, err)
	actual, err := readSchema(t.Context(), db)
	require.NoError(t, err)
	require.Equal(t, expected, actual)

	require.ErrorContains(t, migrateSchema(t.Context(), dsn, earlier), "column runs.priority is unknown to this version")
	var matches []string
	require.NoError(t, db.Select(&matches, `select id || ':' || priority from runs where rowid in (select rowid from titles('orders'))`))
	require.Equal(t, []string{"1:7"}, matches)
	var queue string
	require.NoError(t, db.Get(&queue, `select name from queues`))
	require.Equal(t, "default", queue)
}

// The server starts without the cache, so only this test notices when an upgrade disables it.
func TestStatementCacheReachesThePluginsPool(t *testing.T) {
	path := filepath.Join(t.TempDir(), "store.db")
	require.NoError(t, cacheStatements(&config.SQL{PluginName: sqliteplugin.PluginName, DatabaseName: path}, "file:"+path))
}
