package e2e

import (
	"bytes"
	"encoding/csv"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/require"

	"github.com/larder-cache/larder/testenv"
)

// A record is a result row, keyed by column name. NULL is empty.
type record = map[string]string

// runPsql sends statement through the real psql and requires a result with columns.
func runPsql(t testing.TB, url, statement string) []record {
	t.Helper()
	server, err := testenv.PostgresProgram.Find()
	require.NoError(t, err)
	var stderr bytes.Buffer
	command := exec.CommandContext(t.Context(), filepath.Join(filepath.Dir(server), "psql"), "-X", "-q", "--csv", "-v", "ON_ERROR_STOP=1", url)
	command.Stdin, command.Stderr = strings.NewReader(statement), &stderr
	out, err := command.Output()
	require.NoError(t, err, "%s: %s", statement, &stderr)
	lines, err := csv.NewReader(bytes.NewReader(out)).ReadAll()
	require.NoError(t, err)
	require.NotEmpty(t, lines, statement)
	records := make([]record, len(lines)-1)
	for i, line := range lines[1:] {
		records[i] = record{}
		for j, name := range lines[0] {
			records[i][name] = line[j]
		}
	}
	return records
}

// A wireConn is a PostgreSQL connection to larder.
type wireConn struct{ *pgx.Conn }

// connectAs connects as user with the password USER-password, or as the owner if user is empty.
func (s *stack) connectAs(t testing.TB, user string) wireConn {
	t.Helper()
	return connectWire(t, s.Server.Postgres, user)
}

func connectWire(t testing.TB, url, user string) wireConn {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	require.NoError(t, err)
	if user != "" {
		config.User, config.Password = user, user+"-password"
	}
	conn, err := pgx.ConnectConfig(t.Context(), config)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close(t.Context()) }) // the server may have stopped
	return wireConn{conn}
}

// query prepares, describes and runs a statement.
func (w wireConn) query(t testing.TB, sql string, args ...any) (records []record) {
	t.Helper()
	rows, err := w.Query(t.Context(), sql, append([]any{pgx.QueryResultFormats{pgx.TextFormatCode}}, args...)...)
	require.NoError(t, err, sql)
	for rows.Next() {
		row := record{}
		for i, field := range rows.FieldDescriptions() {
			row[field.Name] = string(rows.RawValues()[i])
		}
		records = append(records, row)
	}
	require.NoError(t, rows.Err(), sql)
	return records
}

// requireError sends sql as a simple query and returns its error.
func (w wireConn) requireError(t testing.TB, sql string) *pgconn.PgError {
	t.Helper()
	_, err := w.PgConn().Exec(t.Context(), sql).ReadAll()
	var failure *pgconn.PgError
	require.ErrorAs(t, err, &failure, sql)
	return failure
}

// selectColumns returns the given columns of each record, joined by spaces.
func selectColumns(records []record, columns ...string) []string {
	var picked []string
	for _, row := range records {
		values := make([]string, len(columns))
		for i, column := range columns {
			values[i] = row[column]
		}
		picked = append(picked, strings.Join(values, " "))
	}
	return picked
}
