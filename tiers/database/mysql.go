package database

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/sources/mysql"
	"github.com/larder-cache/larder/tiers"
)

const (
	// lockTimeoutSeconds is how long a writer waits for another writer of the same cache. The
	// server closes the connection of an unresponsive writer sooner.
	lockTimeoutSeconds = 90
	// cleanUpTimeout bounds the cleanup after a cancelled commit.
	cleanUpTimeout = 10 * time.Second
)

type mysqlServer struct{ source *mysql.Source }

// A mysqlConn is a connection to MySQL or MariaDB, whose schemas are called databases.
type mysqlConn struct {
	mysqlServer
	conn mysql.Conn
}

func (m mysqlServer) connect(ctx context.Context, work func(dialect) error) error {
	return m.source.WithConn(ctx, func(conn mysql.Conn) error {
		s := &mysqlConn{m, conn}
		err := work(s)
		if !mysql.IsDenied(err) {
			return err
		}
		account, _ := queryValue(ctx, s, "select current_user()") // the message is still useful without the account
		atIndex := max(strings.LastIndexByte(account, '@'), 0)
		return fault.Permanentf("%w; choose another tier, or have an administrator run: grant all on %s.* to %s@%s",
			err, s.quoteName(s.schema()), s.quoteName(account[:atIndex]), s.quoteName(strings.TrimPrefix(account[atIndex:], "@")))
	})
}

func (s *mysqlConn) execCount(ctx context.Context, sql string) (int64, error) {
	return s.conn.Exec(ctx, sql)
}

func (s *mysqlConn) queryTexts(ctx context.Context, sql string) ([][]string, error) {
	return s.conn.QueryStrings(ctx, sql)
}

// runWriteTransaction holds a named lock, since a lock on the head's row would be released by the
// first DDL statement.
func (s *mysqlConn) runWriteTransaction(ctx context.Context, table string, work func() error) error {
	lock := s.quoteString("larder " + digest(qualifyTable(s, table)))
	acquired, err := queryValue(ctx, s, fmt.Sprintf("select get_lock(%s, %d)", lock, lockTimeoutSeconds))
	if err != nil {
		return err
	}
	if acquired != "1" {
		return fmt.Errorf("another connection has been writing %s for over %d seconds", qualifyTable(s, table), lockTimeoutSeconds)
	}
	defer s.cleanUp(ctx, "do release_lock("+lock+")")
	return s.conn.Write(ctx, work)
}

// cleanUp runs statements and ignores their errors: what they would remove is released with a
// broken connection, or at the next maintenance.
func (s *mysqlConn) cleanUp(ctx context.Context, statements ...string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanUpTimeout)
	defer cancel()
	_ = exec(ctx, s, statements...)
}

func (s *mysqlConn) schema() string                { return s.source.TierDatabase() }
func (*mysqlConn) quoteName(path ...string) string { return mysql.QuoteName(path...) }
func (*mysqlConn) quoteString(value string) string { return mysql.TextLiteral(value) }

// normalizeTableName returns lower case, since many servers support only lower-case table names.
func (*mysqlConn) normalizeTableName(table string) string {
	return strings.ToLower(sanitizeIdentifier(table))
}

// sanitizeIdentifier removes the characters that a MySQL identifier cannot contain.
func sanitizeIdentifier(name string) string {
	const maxThreeByteRune = 0xffff
	return strings.TrimRight(strings.Map(func(r rune) rune {
		if r > maxThreeByteRune {
			return -1
		}
		return r
	}, name), " \t\r\n")
}

func (s *mysqlConn) putHeadSQL(values string, overwrite bool) string {
	insert := " into " + qualifyTable(s, headsTable) + " values (" + values + ")"
	if overwrite {
		return "replace" + insert
	}
	return "insert" + insert + " on duplicate key update name = name"
}

// precheckSelect opens the query's tables while the connection is read-only, which the server
// rejects if a function in the query could write.
func (s *mysqlConn) precheckSelect(ctx context.Context, query string) error {
	_, err := s.queryTexts(ctx, "select 1 from "+asSubquery(query)+" limit 0")
	return asSelectUnsupported(err)
}

func asSubquery(query string) string { return "(" + query + "\n) as given" }

// asSelectUnsupported replaces a query's permanent error with ErrSelectUnsupported, so that the
// rows are transferred as parts. An INSERT treats a SELECT's warnings as errors, and the read
// reports a real error more clearly.
func asSelectUnsupported(err error) error {
	if fault.IsPermanent(err) {
		return tiers.ErrSelectUnsupported
	}
	return err
}
