package mysql_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/mysql"
	"github.com/larder-cache/larder/sources/sourcetest"
	"github.com/larder-cache/larder/testenv"
)

const (
	waitTimeout  = time.Minute
	pollInterval = 10 * time.Millisecond
	null         = testenv.Null
)

func TestMain(m *testing.M) { testenv.Main(m) }

var readParts, readRows = sourcetest.Rows, sourcetest.Read

func openSource(t *testing.T, url string, connections int) *mysql.Source {
	t.Helper()
	source, err := mysql.Open(url, connections)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

// createUser creates a user with privileges on db, and returns its URL.
func createUser(t *testing.T, db *testenv.MariaDatabase, privileges string) string {
	db.Exec(t, fmt.Sprintf("create user %s identified by 'p@ss'; grant %s on %[1]s.* to %[1]s", db.Name, privileges))
	return "mariadb://" + db.Name + ":p%40ss@" + db.Server.Addr() + "/" + db.Name
}

// byServer returns the value for the server under test.
func byServer[T any](mariaDB, mySQL T) T {
	if testenv.UsesMySQL() {
		return mySQL
	}
	return mariaDB
}

// sequenceSQL returns a table expression whose column seq has the values 1 to rowCount.
func sequenceSQL(rowCount int) string {
	return fmt.Sprintf("(select cast(i as unsigned) as seq from json_table(concat('[', repeat('0,', %d), '0]'), "+
		"'$[*]' columns (i for ordinality)) as elements) as numbers", rowCount-1)
}

// querySessionStatus returns a status variable of the source's only session.
func querySessionStatus(t *testing.T, source sources.Source, name string) string {
	table := byServer("information_schema", "performance_schema") + ".session_status"
	return readRows(t, source, sources.Query{SQL: "select variable_value from " + table + " where variable_name = '" + name + "'"})[0][0]
}

func splitQuery(t *testing.T, source sources.Source, q sources.Query, maxChunks int) *sources.Snapshot {
	t.Helper()
	snapshot, err := source.Split(t.Context(), q, maxChunks)
	require.NoError(t, err)
	t.Cleanup(snapshot.Close)
	return snapshot
}

func readSnapshot(t *testing.T, source sources.Source, snapshot *sources.Snapshot) ([]parts.Part, error) {
	return source.Read(t.Context(), snapshot.Chunks[0], parts.Target{Dir: t.TempDir(), Schema: snapshot.Schema})
}

func firstColumn(rows [][]string) (values []string) {
	for _, row := range rows {
		values = append(values, row[0])
	}
	return values
}
