package prepared

import (
	"context"
	"database/sql/driver"
	"slices"
	"strings"
)

// selectSyncMode sets SQLite's synchronous setting for query, unless a transaction is open. It
// changes nothing on a connection without unsyncedPrefixes.
func (c *conn) selectSyncMode(ctx context.Context, query string) error {
	disable := slices.ContainsFunc(c.unsyncedPrefixes, func(prefix string) bool { return strings.HasPrefix(query, prefix) })
	if c.inTransaction || disable == c.syncDisabled {
		return nil
	}
	pragma := "PRAGMA synchronous = full"
	if disable {
		pragma = "PRAGMA synchronous = normal"
	}
	// SQLite applies this pragma when it compiles it, so it must bypass the statement cache. Its
	// outcome must be known, so it ignores cancellation.
	_, err := c.baseConn.ExecContext(context.WithoutCancel(ctx), pragma, nil)
	if err == nil {
		c.syncDisabled = disable
	}
	return err
}

func (c *conn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	if err := c.selectSyncMode(ctx, "BEGIN"); err != nil {
		return nil, err
	}
	tx, err := c.baseConn.BeginTx(ctx, options)
	c.inTransaction = err == nil
	return transaction{tx, c}, err
}

type transaction struct {
	driver.Tx
	conn *conn
}

func (t transaction) Commit() error {
	t.conn.inTransaction = false
	return t.Tx.Commit()
}

func (t transaction) Rollback() error {
	t.conn.inTransaction = false
	return t.Tx.Rollback()
}
