package postgres_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/testenv"
)

func openSource(t *testing.T, url string, connections int) *postgres.Source {
	t.Helper()
	source, err := postgres.Open(url, connections)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

// setUpSource creates a database, runs sql in it, and opens it as a source.
func setUpSource(t *testing.T, sql string) (*testenv.Database, *postgres.Source) {
	t.Helper()
	db := testenv.Postgres(t)
	db.Exec(t, sql)
	return db, openSource(t, db.URL, 8)
}

// createReader creates a user with only grants, and returns its URL.
func createReader(t *testing.T, db *testenv.Database, grants string) string {
	db.Exec(t, "create user "+db.Name+" password '"+testenv.PostgresPassword+"'; grant "+grants+" to "+db.Name)
	return strings.Replace(db.URL, "//postgres:", "//"+db.Name+":", 1)
}

func splitQuery(t *testing.T, source sources.Source, q sources.Query, maxChunks int) *sources.Snapshot {
	t.Helper()
	snapshot, err := source.Split(t.Context(), q, maxChunks)
	require.NoError(t, err)
	t.Cleanup(snapshot.Close)
	return snapshot
}

// readChunks reads all chunks of snapshot concurrently.
func readChunks(t *testing.T, source sources.Source, snapshot *sources.Snapshot) ([]parts.Part, error) {
	target := parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema}
	written := make([][]parts.Part, len(snapshot.Chunks))
	var readers errgroup.Group
	for i, chunk := range snapshot.Chunks {
		readers.Go(func() (err error) {
			written[i], err = source.Read(t.Context(), chunk, target)
			return err
		})
	}
	err := readers.Wait()
	return slices.Concat(written...), err
}

func readSnapshotRows(t *testing.T, source sources.Source, snapshot *sources.Snapshot) [][]string {
	t.Helper()
	written, err := readChunks(t, source, snapshot)
	require.NoError(t, err)
	return sourcetest.Rows(t, snapshot.Schema, written)
}

func readRows(t *testing.T, source sources.Source, q sources.Query) [][]string {
	t.Helper()
	snapshot := splitQuery(t, source, q, 4)
	defer snapshot.Close()
	return readSnapshotRows(t, source, snapshot)
}

func requireSameRows(t *testing.T, expected, actual [][]string) {
	t.Helper()
	slices.SortFunc(expected, slices.Compare)
	slices.SortFunc(actual, slices.Compare)
	require.Equal(t, len(expected), len(actual), "rows")
	for i := range expected {
		require.Equal(t, expected[i], actual[i])
	}
}

// requirePermanentError reads q and returns the message of the permanent error that it fails with.
func requirePermanentError(t *testing.T, source sources.Source, q sources.Query) string {
	t.Helper()
	_, _, err := sources.ReadAll(t.Context(), source, q, t.TempDir())
	require.Error(t, err)
	require.True(t, fault.IsPermanent(err), "%v", err)
	return err.Error()
}

// waitUntil returns once the SQL expression condition is true in db.
func waitUntil(t *testing.T, db *testenv.Database, condition string) {
	t.Helper()
	conn := db.Connect(t)
	require.Eventually(t, func() (satisfied bool) {
		return conn.QueryRow(t.Context(), "select "+condition).Scan(&satisfied) == nil && satisfied
	}, time.Minute, 10*time.Millisecond, condition)
}

const larderSessions = "pg_stat_activity where datname = current_database() and application_name = 'larder'"

// openSession returns a function that runs SQL on one connection.
func openSession(t *testing.T, db *testenv.Database) func(sql string) {
	conn := db.Connect(t)
	return func(sql string) {
		t.Helper()
		_, err := conn.Exec(t.Context(), sql)
		require.NoError(t, err)
	}
}
