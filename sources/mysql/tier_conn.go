package mysql

import (
	"context"
	"fmt"
	"strings"

	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/mysql/wire"
)

// TableCommentPrefix starts the comment of each table that the database tier creates. The name of
// the table's database follows, so that a copy created with LIKE in another database is not
// identified as larder's.
const TableCommentPrefix = "Made by larder in "

// QuoteName quotes each identifier in path and joins them into a qualified name.
func QuoteName(path ...string) string { return quoteName(path...) }

// TextLiteral returns value as a literal that is interpreted the same in every sql_mode.
func TextLiteral(value string) string { return textLiteral(value) }

// TierDatabase returns the name of the database that holds the database tier.
func (s *Source) TierDatabase() string { return s.tierDatabase }

// SQL returns q as a SELECT with the server's own types, for execution inside the database.
func (s *Source) SQL(ctx context.Context, q sources.Query) (string, error) {
	return withSession(ctx, s.pool, func(c *session) (string, error) {
		r, err := s.resolveRelation(ctx, c, q)
		if err != nil {
			return "", err
		}
		if r.zone != "" { // the tier's transaction is in UTC
			return "", sources.ErrNoSQL
		}
		schema, err := q.Project(r.schema())
		if err != nil {
			return "", err
		}
		selections, err := r.fromClauses(q)
		if len(selections) == 0 {
			selections = []string{" from " + r.from + " where false"}
		}
		start := "select " + s.Names(schema.Names())
		return start + strings.Join(selections, " union all "+start), err
	})
}

// Names quotes a list of columns.
func (s *Source) Names(columns []string) string {
	quoted := make([]string, len(columns))
	for i, column := range columns {
		quoted[i] = quoteName(column)
	}
	return strings.Join(quoted, ", ")
}

// A Conn is one of a source's connections, acquired for the database tier.
type Conn struct{ session *session }

// WithConn waits for a connection and calls fn with it. The connection is read-only except within
// Conn.Write.
func (s *Source) WithConn(ctx context.Context, fn func(Conn) error) error {
	c, err := s.pool.acquire(ctx)
	if err != nil {
		return err
	}
	defer s.pool.release(c)
	return fn(Conn{c})
}

// HasWaitingMigration reports whether a migration waits for a table that query reads. It reports
// false without checking if no connection is free.
func (s *Source) HasWaitingMigration(ctx context.Context, query string) bool {
	return s.pool.hasWaitingMigration(ctx, query)
}

// hasWaitingMigration needs no privilege: a waiting migration blocks every new statement on its
// table, which preparing query detects.
func (p *pool) hasWaitingMigration(ctx context.Context, query string) bool {
	probe := p.tryAcquire(ctx)
	if probe == nil {
		return false
	}
	defer p.release(probe)
	return hasErrorNumber(probe.withoutLockWait(ctx, idleTimeout, func() error {
		_, err := probe.describeFields(ctx, query)
		return err
	}), errLockWait)
}

// IsMariaDB reports whether the server is MariaDB rather than MySQL.
func (c Conn) IsMariaDB() bool { return c.session.mariadb }

// Exec runs sql and returns the number of affected rows.
func (c Conn) Exec(ctx context.Context, sql string) (int64, error) {
	return c.session.execCounting(ctx, sql)
}

// QueryStrings returns a small result as text, with "" for NULL.
func (c Conn) QueryStrings(ctx context.Context, sql string) ([][]string, error) {
	return c.session.queryRows(ctx, sql)
}

// Write calls fn in a transaction, and commits unless fn fails. A DDL statement implicitly commits
// all earlier ones. Values are never truncated, and reading a table takes no row locks.
func (c Conn) Write(ctx context.Context, fn func() error) error {
	s := c.session
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stopTimeout)
		defer cancel()
		if s.exec(ctx, "rollback", "set autocommit = 1, sql_mode = coalesce(@larder_mode, @@sql_mode)", readOnly) != nil {
			s.Close()
		}
	}()
	err := s.exec(ctx, "set @larder_mode = @@sql_mode", "set session transaction isolation level read committed, read write",
		"set autocommit = 0, sql_mode = concat_ws(',', nullif(@@sql_mode, ''), 'STRICT_ALL_TABLES,NO_ZERO_DATE,NO_ZERO_IN_DATE,NO_ENGINE_SUBSTITUTION')")
	if err == nil {
		err = fn()
	}
	if err != nil {
		return err
	}
	return s.exec(ctx, "commit")
}

// SelectList returns the select list that yields the columns of schema from the FROM clause from,
// with the same values as Read. It reports false unless their types equal those of schema or are
// narrower. Within a transaction the types then cannot change.
func (c Conn) SelectList(ctx context.Context, from string, schema parts.Schema) (list string, exact bool, err error) {
	r := &relation{}
	err = c.session.query(ctx, "select * from "+from+" limit 0", func(fields []wire.Field) (wire.RowFunc, error) {
		for _, field := range fields {
			r.columns = append(r.columns, newColumn(field))
		}
		return func([]byte, [][]byte) error { return nil }, nil
	})
	if err != nil {
		return "", false, err
	}
	values := make([]string, len(schema))
	for i, requested := range schema {
		found, err := r.findColumn(requested.Name)
		if err != nil || !canHold(requested.Type, found.Type) {
			return "", false, nil
		}
		if values[i] = found.selectExpr(); found.field.Type == wire.Time {
			values[i] = fmt.Sprintf("trim(trailing '.' from trim(trailing '0' from cast(%s as time(6))))", values[i])
		}
	}
	return strings.Join(values, ", "), true, nil
}

func canHold(wide, narrow parts.Type) bool {
	both, ok := narrow.Widen(wide)
	open := narrow.Kind == parts.Decimal && narrow.Precision == 0
	return ok && both == wide && !open && (wide != smallint || narrow == smallint)
}

// Condition returns f as a condition on the columns of tableName.
func (c Conn) Condition(ctx context.Context, database, tableName string, f parts.Filter) (string, error) {
	r := &relation{table: &table{Table: sources.Table{Schema: database, Name: tableName}}, from: quoteName(database, tableName), where: "true"}
	if err := r.describeTable(ctx, c.session); err != nil {
		return "", err
	}
	return r.conditionSQL(f)
}

// IsDenied reports whether the server rejected a statement because of a missing privilege.
func IsDenied(err error) bool {
	const onDatabase, onTable = 1044, 1142
	return hasErrorNumber(err, onDatabase) || hasErrorNumber(err, onTable)
}

// IsLockWait reports whether err is a lock wait timeout.
func IsLockWait(err error) bool { return hasErrorNumber(err, errLockWait) }
