// Package prepared opens SQLite databases whose connections cache prepared statements. The driver
// recompiles a statement on every call, which costs more than executing most of them.
package prepared

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"modernc.org/sqlite"
)

// maxCachedStatements is several times the working set of the catalog or Temporal.
const maxCachedStatements = 256

// Open opens a database. name is a data source name of the SQLite driver.
//
// A statement that begins with one of unsyncedPrefixes and runs outside a transaction does not wait
// for the disk. In WAL mode it becomes durable with the next commit that does.
func Open(name string, unsyncedPrefixes ...string) (*sql.DB, error) {
	base, err := sqlite.NewConnector(name)
	if err != nil {
		return nil, err
	}
	return sql.OpenDB(connector{base, unsyncedPrefixes}), nil
}

type connector struct {
	driver.Connector
	unsyncedPrefixes []string
}

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	base, err := c.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &conn{baseConn: base.(baseConn), idle: map[string]statement{}, unsyncedPrefixes: c.unsyncedPrefixes}, nil
}

type baseConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ExecerContext
	driver.Pinger
	driver.SessionResetter
	driver.Validator
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

// A conn needs no lock: database/sql holds one around every call.
type conn struct {
	baseConn
	idle map[string]statement // excludes statements in use

	unsyncedPrefixes []string
	inTransaction    bool
	// syncDisabled is set while the connection has synchronous = normal instead of full.
	syncDisabled bool
}

func (c *conn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if err := c.selectSyncMode(ctx, query); err != nil {
		return nil, err
	}
	s, err := c.acquireStatement(query)
	if err != nil {
		return nil, err
	}
	result, err := s.ExecContext(ctx, args)
	return result, c.releaseStatement(query, s, err)
}

func (c *conn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	if err := c.selectSyncMode(ctx, query); err != nil {
		return nil, err
	}
	s, err := c.acquireStatement(query)
	if err != nil {
		return nil, err
	}
	result, err := s.QueryContext(ctx, args)
	if err != nil {
		return nil, c.releaseStatement(query, s, err)
	}
	return rows{result, func() error { return c.releaseStatement(query, s, result.Close()) }}, nil
}

func (c *conn) acquireStatement(query string) (statement, error) {
	if s, ok := c.idle[query]; ok {
		delete(c.idle, query)
		return s, nil
	}
	s, err := c.Prepare(query)
	if err != nil {
		return nil, err
	}
	return s.(statement), nil
}

// releaseStatement caches s unless failure is non-nil. It returns failure unwrapped, because
// callers inspect its type.
func (c *conn) releaseStatement(query string, s statement, failure error) error {
	if _, cached := c.idle[query]; cached || failure != nil {
		_ = s.Close() // Close can only return the same error.
		return failure
	}
	if len(c.idle) == maxCachedStatements {
		failure = c.clearCache()
	}
	c.idle[query] = s
	return failure
}

func (c *conn) clearCache() (err error) {
	for _, s := range c.idle {
		err = errors.Join(err, s.Close())
	}
	clear(c.idle)
	return err
}

func (c *conn) Close() error { return errors.Join(c.clearCache(), c.baseConn.Close()) }

type rows struct {
	driver.Rows
	close func() error
}

func (r rows) Close() error { return r.close() }
