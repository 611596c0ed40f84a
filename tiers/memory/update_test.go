package memory

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/parts"
)

// Another cache's commit can start a checkpoint between any two statements of an edit.
func TestRowsThatAnEditHasFoundAreDeletedAfterACheckpointToo(t *testing.T) {
	serving, err := engine.OpenServing(engine.Config{File: filepath.Join(t.TempDir(), "memory.duckdb")})
	require.NoError(t, err)
	defer func() { require.NoError(t, serving.Close()) }()
	db, table, checkpoint := serving.DB(), qualifyTable("sparse"), "checkpoint "+engine.Durable
	for _, statement := range []string{
		"create table " + table + " as select i as c0 from range(400000) t(i)", checkpoint,
		"delete from " + table + " where c0 < 200000 and c0 % 10 <> 0",
	} {
		_, err := db.Exec(statement)
		require.NoError(t, err)
	}

	sqlTx, err := db.Begin()
	require.NoError(t, err)
	defer func() { _ = sqlTx.Rollback() }()
	e := &edit{tx: &transaction{sqlTx}, table: table, layout: layoutOf(parts.Schema{{Name: "id"}}, []string{"id"})}
	require.NoError(t, e.prepareSearch(t.Context()))
	list, found, err := e.findRows(t.Context(), "false", "where c0 in (10000, 150000)")
	require.NoError(t, err)
	_, err = db.Exec(checkpoint)
	require.NoError(t, err)
	require.NoError(t, e.deleteListed(t.Context(), list, found))
	remaining, err := engine.QueryStrings(t.Context(), sqlTx, "select count(*) || ' ' || count_if(c0 in (10000, 150000)) from "+table)
	require.NoError(t, err)
	require.Equal(t, [][]string{{"219998 0"}}, remaining)
}
