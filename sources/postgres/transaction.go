package postgres

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/internal/sqltext"
	"github.com/larder-cache/larder/sources"
)

// Every statement runs in a transaction, and every setting ends with it: behind a pooler in
// transaction mode, the application's next transaction runs in the same server session.
const (
	beginReadCommitted = "begin isolation level read committed, read only"
	beginSnapshot      = "begin isolation level repeatable read, read only"
	beginReadWrite     = "begin isolation level read committed, read write"

	fixedSettingsSQL = "set local application_name = larder; set local client_encoding = utf8; set local standard_conforming_strings = on; " +
		"set local synchronize_seqscans = off; set local jit = off; set local lock_timeout = '30s'"
)

// A frozen process cannot yield to a migration, so the server ends a transaction whose client
// neither sends a statement nor receives rows for stallTimeout. longStallTimeout applies while
// larder may be waiting for a slow consumer of the rows.
const (
	stallTimeout     = "10s"
	longStallTimeout = "2min"
)

func setStallTimeoutSQL(timeout string) string {
	return "set local idle_in_transaction_session_timeout = '" + timeout + "'; set local tcp_user_timeout = '" + timeout + "'"
}

// RetainHeapSQL makes a session send wide rows up to five times as fast. Binary COPY allocates 1 kB
// for each value, and glibc would return that to the kernel after every row and fault it in again.
// Once it has freed one large block, it retains up to twice that size.
const RetainHeapSQL = "select octet_length(repeat(repeat(' ', 1000), 2000))"

// nameDirectSessionSQL names a session that has no pooler in front of it, so that it is also
// identified while idle. A pooler reports a pid of its own, and would pass the name on to clients
// that set none, whose transactions Position would then ignore.
func nameDirectSessionSQL(conn *pgx.Conn) string {
	return fmt.Sprint("select set_config('application_name', 'larder', false) where pg_backend_pid() = ", conn.PgConn().PID())
}

// serverIDSQL differs between the servers behind one address, whose snapshot ids and pids may be
// equal.
const serverIDSQL = "extract(epoch from pg_postmaster_start_time())::text"

// visibleProgressSQL never decreases as a server commits or replays transactions. Unlike the WAL
// position, every managed service provides it.
const visibleProgressSQL = "(select pg_snapshot_xmin(s)::text::bigint + pg_snapshot_xmax(s)::text::bigint from pg_current_snapshot() s)"

var (
	errBeginTimeout = errors.New("the transaction did not begin in time; a pooler may have no free server connection")
	errOtherServer  = errors.New("the connection reached another server")
)

// transactionOptions specify how a transaction begins.
type transactionOptions struct {
	begin    string        // the BEGIN statement
	snapshot string        // the ID of a snapshot to import, if any
	timeout  time.Duration // limits BEGIN, which a pooler may queue; 0 means no limit
	// mark, if set, rejects a standby that is behind it.
	mark *sources.ProgressMark
}

// A transactionState describes the server that runs a connection's current transaction.
type transactionState struct {
	serverID  string
	isStandby bool
	progress  uint64 // the value of visibleProgressSQL
	overrides []override
}

const stateKey = "larder.transaction"

// stateOf returns nil if conn has never begun a transaction.
func stateOf(conn *pgx.Conn) *transactionState {
	state, _ := conn.PgConn().CustomData()[stateKey].(*transactionState)
	return state
}

// beginTransaction begins a transaction with larder's settings, in one round trip.
func (s *Source) beginTransaction(ctx context.Context, conn *pgx.Conn, options transactionOptions) error {
	if options.timeout > 0 {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, options.timeout, errBeginTimeout)
		defer cancel()
	}
	var statements []string
	if conn.PgConn().TxStatus() != 'I' {
		statements = append(statements, "rollback")
	}
	if stateOf(conn) == nil {
		statements = append(statements, "begin", nameDirectSessionSQL(conn), RetainHeapSQL, "commit")
	}
	statements = append(statements, options.begin)
	exportedID, serverID, _ := strings.Cut(options.snapshot, "@")
	if exportedID != "" {
		statements = append(statements, "set transaction snapshot "+sqltext.String(exportedID))
	}
	if len(s.urlSettings) > 0 {
		statements = append(statements, s.urlSettings.SetLocalSQL())
	}
	statements = append(statements, fixedSettingsSQL, setStallTimeoutSQL(stallTimeout))
	if exportedID != "" {
		// The import may be queued behind a migration that waits for the snapshot's owner.
		statements = append(statements, "set local lock_timeout = '2s'")
	}
	if options.begin == beginReadWrite {
		statements = append(statements, setStallTimeoutSQL(longStallTimeout))
	}
	statements = append(statements, "select "+serverIDSQL+", pg_is_in_recovery(), "+visibleProgressSQL+", "+overrideSettingsSQL)
	results, err := conn.PgConn().Exec(ctx, strings.Join(statements, "; ")).ReadAll()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	row := results[len(results)-1].Rows[0]
	state := &transactionState{serverID: string(row[0]), isStandby: string(row[1]) == "t", overrides: parseOverrides(row[3:])}
	if state.progress, err = strconv.ParseUint(string(row[2]), 10, 64); err != nil {
		return err
	}
	conn.PgConn().CustomData()[stateKey] = state
	if serverID != "" && serverID != state.serverID {
		return errOtherServer
	}
	return state.advanceMark(options.mark)
}

// advanceMark records the transaction's progress in mark, unless a standby is behind it.
func (state *transactionState) advanceMark(mark *sources.ProgressMark) error {
	if state.isStandby && state.progress < mark.Load() {
		return errStandbyLagging
	}
	mark.Store(state.progress)
	return nil
}

// BeginWrite replaces the transaction of a connection from Connect with one that can write.
func (s *Source) BeginWrite(ctx context.Context, conn *pgx.Conn) error {
	return s.beginTransaction(ctx, conn, transactionOptions{begin: beginReadWrite})
}

// RunWithSourceSettings calls run, which executes a statement from Source.SQL in a transaction from
// BeginWrite, under the settings that the source's own users have.
func RunWithSourceSettings(ctx context.Context, conn *pgx.Conn, run func() error) error {
	overrides := stateOf(conn).overrides
	// The statement locks users' tables until the transaction ends.
	if _, err := conn.Exec(ctx, setStallTimeoutSQL(stallTimeout)+"; "+selectSettings(overrides, true).SetLocalSQL()); err != nil {
		return err
	}
	if err := run(); err != nil || len(overrides) == 0 {
		return err
	}
	_, err := conn.Exec(ctx, selectSettings(overrides, false).SetLocalSQL())
	return err
}
