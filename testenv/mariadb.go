package testenv

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync"
	"syscall"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

// MariaDBPassword is the password of the user admin on every server started here.
const MariaDBPassword = "pantry-key-8"

// MariaDBProgram is MariaDB's server.
var MariaDBProgram = Program{
	Name:       "mariadbd",
	SearchDirs: []string{"/usr/sbin", "/usr/libexec", "/opt/homebrew/opt/mariadb*/bin"},
	Apt:        []string{"mariadb-server"},
}

var fastMariaDBSettings = []string{
	"innodb-flush-log-at-trx-commit=0", "innodb-doublewrite=0", "innodb-flush-method=nosync",
	"innodb-buffer-pool-size=64M", "innodb-log-file-size=16M", "max-allowed-packet=64M",
}

// MariaDBConfig configures StartMariaDB.
type MariaDBConfig struct {
	Dir      string   // directory of the data and the log; existing data is reused
	Settings []string // name=value pairs that override fastMariaDBSettings
}

// A MariaDBServer is a server on loopback: MariaDB, or MySQL if UsesMySQL.
type MariaDBServer struct {
	port    int
	process *Process
}

// StartMariaDB starts a server, initializing its data directory if it does not exist.
func StartMariaDB(config MariaDBConfig) (*MariaDBServer, error) {
	program, err := findMySQL()
	if err != nil {
		return nil, err
	}
	data, setup := filepath.Join(config.Dir, "data"), filepath.Join(config.Dir, "setup.sql")
	options := []string{"--no-defaults", "--datadir=" + data, "--character-set-server=utf8mb4", "--skip-name-resolve"}
	installer, installOption, flavorSettings := "mariadb-install-db", "--skip-test-db", []string{"debug-no-sync"}
	if UsesMySQL() {
		installer, installOption, flavorSettings = program, "--initialize-insecure", []string{"mysqlx=off", "skip-log-bin"}
	}
	for _, settings := range [][]string{fastMariaDBSettings, flavorSettings, config.Settings} {
		for _, setting := range settings {
			options = append(options, "--"+setting)
		}
	}
	if _, err := os.Stat(data); err != nil {
		install := exec.Command(installer, append(options, installOption)...)
		if err := DropPrivileges(install, config.Dir); err != nil {
			return nil, err
		}
		if err := runQuietly(install); err != nil {
			return nil, err
		}
	}
	grant := "create user if not exists admin@'%' identified by '" + MariaDBPassword + "';\ngrant all on *.* to admin@'%' with grant option;\n"
	if err := os.WriteFile(setup, []byte(grant), 0o644); err != nil {
		return nil, err
	}
	options = append(options, "--bind-address=127.0.0.1", "--socket=mariadb.sock", "--init-file="+setup)
	s := &MariaDBServer{}
	if err := s.start(program, options, config.Dir); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *MariaDBServer) start(program string, options []string, dir string) (err error) {
	if s.port, err = FreePort(); err != nil {
		return err
	}
	cmd := exec.Command(program, append(options, "--port="+strconv.Itoa(s.port))...)
	if err := DropPrivileges(cmd, dir); err != nil {
		return err
	}
	if s.process, err = StartProcess(cmd, filepath.Join(dir, "log"), syscall.SIGKILL); err != nil {
		return err
	}
	db := s.Open("")
	defer func() { _ = db.Close() }()
	return s.process.Await(db.Ping)
}

// Addr is the server's host and port.
func (s *MariaDBServer) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// URL returns the connection URL of database for the user admin.
func (s *MariaDBServer) URL(database string) string {
	return fmt.Sprintf("mysql://admin:%s@%s/%s", MariaDBPassword, s.Addr(), database)
}

// Open returns a connection pool for the user admin, in UTC, with multi-statement queries enabled
// and no idle connections.
func (s *MariaDBServer) Open(database string) *sql.DB {
	config := mysql.NewConfig()
	config.User, config.Passwd, config.Net, config.Addr, config.DBName = "admin", MariaDBPassword, "tcp", s.Addr(), database
	config.MultiStatements, config.Logger, config.Params = true, &mysql.NopLogger{}, map[string]string{"time_zone": "'+00:00'"}
	connector, _ := mysql.NewConnector(config) // it fails only on settings that are not used here
	db := sql.OpenDB(connector)
	db.SetMaxIdleConns(0)
	return db
}

// Close shuts the server down without deleting its data.
func (s *MariaDBServer) Close() { s.process.Signal(syscall.SIGTERM) }

var sharedMariaDB = sync.OnceValues(func() (*MariaDBServer, error) {
	dir, err := os.MkdirTemp("", "larder-mariadb-")
	if err != nil {
		return nil, err
	}
	AtExit(func() { _ = os.RemoveAll(dir) })
	server, err := StartMariaDB(MariaDBConfig{Dir: dir})
	if err == nil {
		AtExit(server.process.Stop)
	}
	return server, err
})

// MariaDB creates a database on the server that the package's tests share.
func MariaDB(t testing.TB) *MariaDatabase {
	t.Helper()
	server, err := sharedMariaDB()
	require.NoError(t, err)
	return server.NewDatabase(t)
}

// DedicatedMariaDB starts a server for one test. settings are name=value pairs.
func DedicatedMariaDB(t testing.TB, settings ...string) *MariaDBServer {
	t.Helper()
	server, err := StartMariaDB(MariaDBConfig{Dir: createServerDir(t), Settings: settings})
	require.NoError(t, err)
	t.Cleanup(server.process.Stop)
	return server
}

// A MariaDatabase is one database of a MariaDB server.
type MariaDatabase struct {
	Name   string
	URL    string
	Server *MariaDBServer
	DB     *sql.DB
}

// NewDatabase creates an empty database.
func (s *MariaDBServer) NewDatabase(t testing.TB) *MariaDatabase {
	t.Helper()
	name, server := fmt.Sprintf("test%d", databaseCount.Add(1)), s.Open("")
	defer func() { _ = server.Close() }()
	_, err := server.Exec("create database " + name)
	require.NoError(t, err)
	d := &MariaDatabase{Name: name, URL: s.URL(name), Server: s, DB: s.Open(name)}
	t.Cleanup(func() { _ = d.DB.Close() })
	return d
}

// Connect opens a connection that is closed when the test ends.
func (d *MariaDatabase) Connect(t testing.TB) *sql.Conn {
	t.Helper()
	conn, err := d.DB.Conn(context.Background())
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// Exec runs one statement, or several if there are no arguments, on a new connection.
func (d *MariaDatabase) Exec(t testing.TB, sql string, args ...any) {
	t.Helper()
	_, err := d.DB.Exec(sql, args...)
	require.NoError(t, err, "%.500s", sql)
}

// Rows returns a query's rows as MariaDB prints them in UTC, with Null for NULL.
func (d *MariaDatabase) Rows(t testing.TB, query string) (texts [][]string) {
	t.Helper()
	rows, err := d.DB.Query(query)
	require.NoError(t, err, query)
	defer func() { _ = rows.Close() }()
	columns, err := rows.Columns()
	require.NoError(t, err)
	for rows.Next() {
		values, destinations, row := make([]*string, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range values {
			destinations[i] = &values[i]
		}
		require.NoError(t, rows.Scan(destinations...))
		for i, value := range values {
			row[i] = *cmp.Or(value, new(Null))
		}
		texts = append(texts, row)
	}
	require.NoError(t, rows.Err())
	return texts
}
