package query_test

import (
	dbsql "database/sql"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

// A sqliteFile is a source that the test writes to.
type sqliteFile struct {
	url  string
	exec func(text string)
}

func newSQLite(t *testing.T) sqliteFile {
	path := filepath.Join(t.TempDir(), "shop.db")
	db, err := dbsql.Open("sqlite", path)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return sqliteFile{"sqlite:" + path, func(text string) {
		_, err := db.Exec(text)
		require.NoError(t, err)
	}}
}
