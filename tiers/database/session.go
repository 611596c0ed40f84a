package database

import (
	"context"
	"strings"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/parts"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/sources/mysql"
	"github.com/larder-cache/larder/sources/postgres"
)

// The names of larder's metadata tables start with an underscore, and those of caches never do.
const (
	installationTable = "_installation"
	headsTable        = "_heads"
)

// A server is a kind of database.
type server interface {
	// connect runs work on one of the source's connections, and adds remedies to its errors.
	connect(ctx context.Context, work func(dialect) error) error
	checkColumns(schema parts.Schema) error
}

// serverOf returns nil for a source that cannot store the tier.
func serverOf(source sources.Source) server {
	switch source := source.(type) {
	case *postgres.Source:
		return postgresServer{source}
	case *mysql.Source:
		return mysqlServer{source}
	default:
		return nil
	}
}

// A dialect is a connection, with the operations that differ between kinds of database.
type dialect interface {
	// execCount executes one statement and returns the number of affected rows.
	execCount(ctx context.Context, sql string) (int64, error)
	// queryTexts returns the rows of one query, with "" for NULL.
	queryTexts(ctx context.Context, sql string) ([][]string, error)
	// runWriteTransaction commits what work does, unless it fails. From a locking read of table's
	// head until the end, other writers of that head are excluded.
	runWriteTransaction(ctx context.Context, table string, work func() error) error

	schema() string
	quoteName(path ...string) string
	quoteString(queryValue string) string
	// normalizeTableName returns table without the characters that the server cannot store or
	// distinguish.
	normalizeTableName(table string) string
	// putHeadSQL returns the statement that stores a row of the heads table.
	putHeadSQL(values string, overwrite bool) string

	// readOwner returns the id of the installation that created the schema, or "" if there is none.
	readOwner(ctx context.Context) (string, error)
	// setUpSchema creates the schema and larder's metadata tables, unless they exist.
	setUpSchema(ctx context.Context, s *session) error
	// inspectTable records in c whether its table exists and whether larder created it.
	inspectTable(ctx context.Context, c *cache) error
	// estimateSize estimates the size of c's table in bytes.
	estimateSize(ctx context.Context, c *cache) (string, error)
	// finishDeferredWork is the maintenance of a locked cache. vacuum follows it after high churn.
	finishDeferredWork(ctx context.Context, c *cache) error
	vacuum(ctx context.Context, c *cache) error
	drop(ctx context.Context, c *cache) error

	// precheckSelect validates query before the transaction that will run it.
	precheckSelect(ctx context.Context, query string) error
	newWriter(c *commit) writer
}

// A session holds the tier's dialect-independent operations on one connection.
type session struct {
	Config
	dialect
}

func (d *Tier) connect(ctx context.Context, work func(*session) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.server.connect(ctx, func(conn dialect) error { return work(&session{d.config, conn}) })
}

// runWriteTransaction runs work on a dataset's cache in one transaction.
func (d *Tier) runWriteTransaction(ctx context.Context, dataset string, work func(*session) error) error {
	return d.connect(ctx, func(s *session) error {
		return s.runWriteTransaction(ctx, s.tableName(dataset), func() error { return work(s) })
	})
}

// isSetUp reports whether the schema exists, and rejects one that another installation owns.
func (s *session) isSetUp(ctx context.Context) (bool, error) {
	owner, err := s.readOwner(ctx)
	if err == nil && owner != "" && owner != s.Installation {
		err = fault.Permanentf("schema %q belongs to another larder installation (%s); "+
			"if that installation no longer exists, take it over with larder apply --adopt", s.schema(), owner)
	}
	return owner != "", err
}

// exec executes statements one by one.
func exec(ctx context.Context, d dialect, statements ...string) error {
	for _, statement := range statements {
		if _, err := d.execCount(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

// queryValue returns the first value of a query, or "" for NULL or no row.
func queryValue(ctx context.Context, d dialect, sql string) (string, error) {
	rows, err := d.queryTexts(ctx, sql)
	if err != nil || len(rows) == 0 {
		return "", err
	}
	return rows[0][0], nil
}

// qualifyTable returns the quoted name of a table in the tier's schema.
func qualifyTable(d dialect, table string) string { return d.quoteName(d.schema(), table) }

// columnList quotes the names of columns.
func columnList(d dialect, columns []string) string {
	quoted := make([]string, len(columns))
	for i, column := range columns {
		quoted[i] = d.quoteName(column)
	}
	return strings.Join(quoted, ", ")
}
