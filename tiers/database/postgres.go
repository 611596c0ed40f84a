package database

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/larder-cache/larder/internal/fault"
	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/sources/postgres"
	"github.com/larder-cache/larder/tiers"
)

// postgresSchema is the schema of the tier's tables.
const postgresSchema = "larder"

type postgresServer struct{ source *postgres.Source }

// A postgresConn is in a read-only transaction until runWriteTransaction or vacuum ends it.
type postgresConn struct {
	postgresServer
	conn *pgx.Conn
}

func (p postgresServer) connect(ctx context.Context, work func(dialect) error) error {
	conn, release, err := p.source.Connect(ctx)
	if err != nil {
		return err
	}
	defer release()
	return explainError(work(&postgresConn{p, conn}))
}

func (s *postgresConn) runWriteTransaction(ctx context.Context, _ string, work func() error) error {
	if err := s.source.BeginWrite(ctx, s.conn); err != nil {
		return err
	}
	if err := work(); err != nil {
		_ = exec(ctx, s, "rollback") // if the rollback fails, the connection is closed
		return err
	}
	return exec(ctx, s, "commit")
}

func (*postgresConn) schema() string                         { return postgresSchema }
func (*postgresConn) quoteName(path ...string) string        { return sqltext.Name(path...) }
func (*postgresConn) quoteString(value string) string        { return sqltext.String(value) }
func (*postgresConn) normalizeTableName(table string) string { return table }

func (s *postgresConn) putHeadSQL(values string, overwrite bool) string {
	action := "nothing"
	if overwrite {
		action = "update set record = excluded.record"
	}
	return "insert into " + qualifyTable(s, headsTable) + " values (" + values + ") on conflict (name) do " + action
}

// precheckSelect accepts every query: checkWroteOnlyCaches detects writes afterwards.
func (*postgresConn) precheckSelect(context.Context, string) error { return nil }

// checkWroteOnlyCaches detects writes by a function in a mapping's SQL from the locks that they
// hold. The transaction that fills a cache cannot be read-only.
func (s *postgresConn) checkWroteOnlyCaches(ctx context.Context) error {
	found, err := queryValue(ctx, s, `select 1 from pg_locks l join pg_class c on c.oid = l.relation join pg_namespace n on n.oid = c.relnamespace
		where l.pid = pg_backend_pid() and l.mode not in ('AccessShareLock', 'RowShareLock') and n.nspname !~ '^(pg_|larder$)' limit 1`)
	if found != "" {
		return tiers.ErrSelectUnsupported
	}
	return err
}

// runStatement sends exactly one statement, so that a mapping's SQL cannot append a second.
func (s *postgresConn) runStatement(ctx context.Context, sql string) *pgconn.Result {
	return s.conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Read()
}

func (s *postgresConn) execCount(ctx context.Context, sql string) (int64, error) {
	result := s.runStatement(ctx, sql)
	return result.CommandTag.RowsAffected(), result.Err
}

func (s *postgresConn) queryTexts(ctx context.Context, sql string) ([][]string, error) {
	result := s.runStatement(ctx, sql)
	rows := make([][]string, len(result.Rows))
	for i, row := range result.Rows {
		for _, value := range row {
			rows[i] = append(rows[i], string(value))
		}
	}
	return rows, result.Err
}

// SQLSTATE codes of the errors for which explainError has a remedy.
const (
	notSupported     = "0A000"
	dependentObjects = "2BP01"
)

var copiedColumn = regexp.MustCompile(`(?m)^COPY .*?, line \d+, column (.*?): "`)

// explainError classifies a server error and adds a remedy to it.
func explainError(err error) error {
	var cause *pgconn.PgError
	if !errors.As(err, &cause) || fault.IsPermanent(err) {
		return postgres.Classify(err)
	}
	if cause.Code == dependentObjects || cause.Code == notSupported && cause.Detail != "" {
		detail := strings.NewReplacer("\n", "; ", "rule _RETURN on ", "").Replace(cause.Detail)
		return fault.Permanentf("%s: %s; drop that and run this again", cause.Message, detail)
	}
	if column := copiedColumn.FindStringSubmatch(cause.Where); column != nil {
		return fmt.Errorf("column %q: %w; cast it to text in the dataset's SQL", column[1], postgres.Classify(err))
	}
	return postgres.Classify(err)
}
