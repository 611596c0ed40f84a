package mysql

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/larder-cache/larder/sources/mysql/wire"
)

// The server enforces these timeouts, in seconds, so they apply even if larder freezes.
const (
	lockTimeout = 5
	idleTimeout = 60
	// stallTimeout replaces idleTimeout while a snapshot holds locks that a migration may wait for.
	stallTimeout = 10
)

const readOnly = "set session transaction isolation level repeatable read, read only"

// A session is a read-only connection in UTC and UTF-8. Its errors are classified.
type session struct {
	*wire.Conn
	mariadb bool
	// tag prefixes each query, so that the server's process list identifies its session.
	tag       string
	idleSince time.Time
	// zone is the current time zone, and sourceZone the server's default. "" means UTC.
	zone, sourceZone string
}

func connect(ctx context.Context, config *mysql.Config) (*session, error) {
	// The driver's own timeout does not cover a server that accepts the connection and never
	// responds.
	timeoutCtx, cancel := context.WithTimeoutCause(ctx, config.Timeout, fmt.Errorf("%s did not respond within %s", config.Addr, config.Timeout))
	defer cancel()
	conn, err := wire.Dial(timeoutCtx, config)
	if err != nil {
		if timeoutCtx.Err() != nil {
			return nil, context.Cause(timeoutCtx)
		}
		return nil, classifyError(fmt.Errorf("connect to %s: %w", config.Addr, err))
	}
	s := &session{Conn: conn, tag: "/* larder " + rand.Text()[:12] + " */ "}
	err = s.exec(timeoutCtx,
		fmt.Sprintf("set names utf8mb4, time_zone = '+00:00', autocommit = 1, sql_auto_is_null = 0, "+
			"sql_select_limit = 18446744073709551615, %s", defaultTimeouts),
		readOnly)
	var version []string
	if err == nil {
		version, err = s.queryRow(timeoutCtx, "select version(), "+sourceZoneSQL)
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	s.mariadb, s.sourceZone = strings.Contains(version[0], "MariaDB"), version[1]
	return s, nil
}

var defaultTimeouts = formatTimeouts(lockTimeout, idleTimeout)

// formatTimeouts returns the assignments for SET. MySQL treats a lock timeout of 0 as 1.
func formatTimeouts(lock, idle int) string {
	return fmt.Sprintf("lock_wait_timeout = %d, wait_timeout = %d, net_write_timeout = %[2]d", lock, idle)
}

// withoutLockWait calls fn with the minimum lock timeout, and with an idle timeout of idleSeconds.
func (s *session) withoutLockWait(ctx context.Context, idleSeconds int, fn func() error) error {
	minLockTimeout := 1
	if s.mariadb {
		minLockTimeout = 0
	}
	err := s.exec(ctx, "set "+formatTimeouts(minLockTimeout, idleSeconds))
	if err == nil {
		err = fn()
	}
	if s.exec(ctx, "set "+defaultTimeouts) != nil {
		s.Close()
	}
	return err
}

func (s *session) exec(ctx context.Context, statements ...string) error {
	for _, sql := range statements {
		if _, err := s.execCounting(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

func (s *session) execCounting(ctx context.Context, sql string) (int64, error) {
	affectedRows, err := s.Exec(ctx, s.tag+sql)
	return affectedRows, classifyError(err)
}

func (s *session) describeFields(ctx context.Context, sql string) ([]wire.Field, error) {
	fields, err := s.Describe(ctx, s.tag+sql)
	return fields, classifyError(err)
}

func (s *session) query(ctx context.Context, sql string, start func([]wire.Field) (wire.RowFunc, error)) error {
	return classifyError(s.Query(ctx, s.tag+sql, start))
}

// queryRows returns a small result as text, with "" for NULL.
func (s *session) queryRows(ctx context.Context, sql string) (rows [][]string, err error) {
	err = s.query(ctx, sql, func(fields []wire.Field) (wire.RowFunc, error) {
		return func(_ []byte, values [][]byte) error {
			row := make([]string, len(values))
			for i, value := range values {
				if value != nil {
					row[i] = fields[i].Text(value)
				}
			}
			rows = append(rows, row)
			return nil
		}, nil
	})
	return rows, err
}

// queryRow is queryRows for a query that returns exactly one row.
func (s *session) queryRow(ctx context.Context, sql string) ([]string, error) {
	rows, err := s.queryRows(ctx, sql)
	if err != nil {
		return nil, err
	}
	if len(rows) != 1 {
		return nil, fmt.Errorf("the server returned %d rows, expected 1", len(rows))
	}
	return rows[0], nil
}

// killQuery kills the query that other left running. A server does not detect a closed socket until
// it has a row to send. The tag, unlike a connection id, cannot identify another client's query
// after a restart or through a proxy.
func (s *session) killQuery(ctx context.Context, other *session) error {
	running, err := s.queryRows(ctx, "select id from information_schema.processlist where instr(info, "+textLiteral(other.tag)+") = 1")
	for _, row := range running {
		_ = s.exec(ctx, "kill "+row[0]) // the query may have just ended
	}
	return err
}
