package testenv

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
)

// Null represents NULL in the result of Rows.
const Null = `\N`

var databaseCount atomic.Int64

var sharedPostgres = sync.OnceValues(func() (*Server, error) {
	dir, err := os.MkdirTemp("", "larder-postgres-")
	if err != nil {
		return nil, err
	}
	AtExit(func() { _ = os.RemoveAll(dir) })
	server, err := StartPostgres(PostgresConfig{Dir: dir})
	if err == nil {
		AtExit(server.process.Stop)
	}
	return server, err
})

// Postgres creates a database on the server that the package's tests share.
func Postgres(t testing.TB) *Database {
	t.Helper()
	server, err := sharedPostgres()
	require.NoError(t, err)
	return server.NewDatabase(t)
}

// DedicatedPostgres starts a server for one test. settings are name=value pairs.
func DedicatedPostgres(t testing.TB, settings ...string) *Server {
	t.Helper()
	return startForTest(t, PostgresConfig{Dir: createServerDir(t), Settings: settings})
}

// createServerDir avoids t.TempDir, whose parent an unprivileged server cannot access.
func createServerDir(t testing.TB) string {
	dir, err := os.MkdirTemp("", "larder-postgres-")
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func startForTest(t testing.TB, config PostgresConfig) *Server {
	server, err := StartPostgres(config)
	require.NoError(t, err)
	t.Cleanup(server.Close)
	return server
}

// Stop shuts the server down, which ends its connections.
func (s *Server) Stop(testing.TB) { s.Close() }

// Start restarts a stopped server on the same port.
func (s *Server) Start(t testing.TB) {
	t.Helper()
	require.NoError(t, s.start())
}

// Standby starts a read-only streaming replica of s.
func (s *Server) Standby(t testing.TB) *Server {
	t.Helper()
	standby := &Server{bin: s.bin, config: PostgresConfig{Dir: createServerDir(t), Settings: s.config.Settings}}
	require.NoError(t, standby.run("pg_basebackup", "-d", s.URL("postgres"), "-D", filepath.Join(standby.config.Dir, "data"),
		"--write-recovery-conf", "--checkpoint=fast", "--no-sync", "--no-manifest"))
	return startForTest(t, standby.config)
}

// NewDatabase creates an empty database.
func (s *Server) NewDatabase(t testing.TB) *Database {
	t.Helper()
	return s.NewDatabaseWith(t, "")
}

// NewDatabaseWith creates an empty database with the given options of CREATE DATABASE.
func (s *Server) NewDatabaseWith(t testing.TB, options string) *Database {
	t.Helper()
	name := fmt.Sprintf("test%d", databaseCount.Add(1))
	require.NoError(t, s.Exec("create database "+name+" "+options))
	return s.Database(name)
}

// Database returns an existing database, such as one replicated to a standby.
func (s *Server) Database(name string) *Database {
	return &Database{Name: name, URL: s.URL(name), Server: s}
}

// A Database is one database of a PostgreSQL server.
type Database struct {
	Name   string
	URL    string
	Server *Server
}

// Connect opens a connection that is closed when the test ends.
func (d *Database) Connect(t testing.TB) *pgx.Conn {
	t.Helper()
	conn, closeConn := d.connect(t)
	t.Cleanup(closeConn)
	return conn
}

func (d *Database) connect(t testing.TB) (*pgx.Conn, func()) {
	t.Helper()
	conn, err := pgx.Connect(context.Background(), d.URL)
	require.NoError(t, err)
	return conn, func() { _ = conn.Close(context.Background()) }
}

// Exec runs one statement, or several if there are no arguments, on a new connection.
func (d *Database) Exec(t testing.TB, sql string, args ...any) {
	t.Helper()
	conn, closeConn := d.connect(t)
	defer closeConn()
	_, err := conn.Exec(context.Background(), sql, args...)
	require.NoError(t, err, sql)
}

// Rows returns a query's rows as PostgreSQL prints them, with Null for NULL. The time zone is
// UTC unless the database sets another.
func (d *Database) Rows(t testing.TB, sql string) [][]string {
	t.Helper()
	conn, closeConn := d.connect(t)
	defer closeConn()
	results, err := conn.PgConn().Exec(context.Background(), sql).ReadAll()
	require.NoError(t, err, sql)
	var rows [][]string
	for _, values := range results[len(results)-1].Rows {
		row := make([]string, len(values))
		for i, value := range values {
			if row[i] = string(value); value == nil {
				row[i] = Null
			}
		}
		rows = append(rows, row)
	}
	return rows
}
