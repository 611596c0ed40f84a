package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgresPassword is the password of the user postgres on every server started here.
const PostgresPassword = "pantry-key-7"

var (
	sharedSettings = []string{
		"listen_addresses=127.0.0.1", "unix_socket_directories=", "timezone=UTC", "max_prepared_transactions=16",
	}
	fastPostgresSettings = []string{
		"fsync=off", "full_page_writes=off", "autovacuum=off", "jit=off",
		"shared_buffers=64MB", "max_connections=200", "dynamic_shared_memory_type=mmap",
	}
)

// PostgresConfig configures StartPostgres.
type PostgresConfig struct {
	Dir      string   // directory of the data and the log; existing data is reused
	Durable  bool     // use PostgreSQL's defaults instead of fastPostgresSettings
	Settings []string // additional settings, as name=value pairs
}

// A Server is a PostgreSQL server on loopback.
type Server struct {
	config  PostgresConfig
	bin     string
	port    int
	process *Process
}

// StartPostgres starts a server, initializing its data directory if it does not exist.
func StartPostgres(config PostgresConfig) (*Server, error) {
	program, err := findPostgres()
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, bin: filepath.Dir(program)}
	if _, err := os.Stat(filepath.Join(config.Dir, "data")); err != nil {
		if err := s.initialize(); err != nil {
			return nil, err
		}
	}
	if s.port, err = FreePort(); err != nil {
		return nil, err
	}
	if err := s.start(); err != nil {
		return nil, err
	}
	return s, nil
}

// Addr is the server's host and port.
func (s *Server) Addr() string { return "127.0.0.1:" + strconv.Itoa(s.port) }

// URL returns the connection URL of database for the user postgres.
func (s *Server) URL(database string) string {
	return fmt.Sprintf("postgres://postgres:%s@%s/%s?sslmode=disable", PostgresPassword, s.Addr(), database)
}

// LogPath returns the path of the server's log.
func (s *Server) LogPath() string { return filepath.Join(s.config.Dir, "log") }

// Program returns the path of one of PostgreSQL's programs, such as psql.
func (s *Server) Program(name string) string { return filepath.Join(s.bin, name) }

// Close shuts the server down without deleting its data.
func (s *Server) Close() {
	if s.process != nil {
		s.process.Signal(syscall.SIGINT)
		s.process = nil
	}
}

// Crash stops the server without a checkpoint, which forces crash recovery at the next start.
func (s *Server) Crash() {
	s.process.Stop()
	s.process = nil
}

// Reopen starts a server that was closed or has crashed, on the same port.
func (s *Server) Reopen() error { return s.start() }

func (s *Server) initialize() error {
	passwordFile := filepath.Join(s.config.Dir, "password")
	if err := os.WriteFile(passwordFile, []byte(PostgresPassword), 0o644); err != nil {
		return err
	}
	auth := "md5" // much cheaper per connection than SCRAM
	if s.config.Durable {
		auth = "scram-sha-256"
	}
	return s.run("initdb", "-D", "data", "-U", "postgres", "-E", "UTF8", "--locale=C", "--no-sync",
		"-A", auth, "--pwfile", passwordFile)
}

func (s *Server) run(program string, args ...string) error {
	cmd := exec.Command(s.Program(program), args...)
	if err := DropPrivileges(cmd, s.config.Dir); err != nil {
		return err
	}
	return runQuietly(cmd)
}

func (s *Server) start() error {
	cmd := exec.Command(s.Program("postgres"), "-D", "data", "-p", strconv.Itoa(s.port))
	cmd.Env = append(os.Environ(), "LOCPATH="+s.localeDir())
	groups := [][]string{sharedSettings, fastPostgresSettings, s.config.Settings}
	if s.config.Durable {
		groups[1] = nil
	}
	for _, settings := range groups {
		for _, setting := range settings {
			cmd.Args = append(cmd.Args, "-c", setting)
		}
	}
	err := DropPrivileges(cmd, s.config.Dir)
	if err != nil {
		return err
	}
	if s.process, err = StartProcess(cmd, s.LogPath(), syscall.SIGQUIT); err != nil {
		return err
	}
	return s.process.Await(func() error { return s.Exec("select") })
}

// Exec runs statements in the database postgres.
func (s *Server) Exec(sql string) error {
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	conn, err := pgconn.Connect(ctx, s.URL("postgres"))
	if err != nil {
		return err
	}
	return errors.Join(conn.Exec(ctx, sql).Close(), conn.Close(ctx))
}
