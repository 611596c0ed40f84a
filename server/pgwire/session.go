package pgwire

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"maps"
	"net"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"

	"github.com/larder-cache/larder/coordinator/authz"
	"github.com/larder-cache/larder/query"
	"github.com/larder-cache/larder/query/pg"
	"github.com/larder-cache/larder/server/pgwire/system"
)

// shutdownWriteTimeout is how long a client has to read its last message when the server stops.
const shutdownWriteTimeout = time.Second

// A session is one client's connection.
type session struct {
	*messageConn
	transaction
	server    *Server
	principal authz.Principal // the zero value until authentication has succeeded

	id            uint32
	key           [4]byte
	cancelRunning atomic.Pointer[context.CancelCauseFunc]

	initial  settingValues
	reported settingValues // nil until the first ParameterStatus is sent

	statements    map[string]*statement
	preparedBytes int
	portals       map[string]*portal
	skipUntilSync bool // an error has occurred since the last Sync
}

func (srv *Server) serveConnection(ctx context.Context, conn net.Conn) {
	s := &session{
		messageConn: newMessageConn(conn), server: srv, transaction: transaction{status: statusIdle},
		statements: map[string]*statement{}, portals: map[string]*portal{},
	}
	releaseSlot := sync.OnceFunc(func() { <-srv.unauthenticatedSlots })
	stop := context.AfterFunc(ctx, func() {
		_ = conn.SetReadDeadline(time.Now())
		time.AfterFunc(shutdownWriteTimeout, func() { _ = conn.Close() })
	})
	defer func() {
		if panicValue := recover(); panicValue != nil {
			slog.Error("a PostgreSQL connection failed", "panic", panicValue, "stack", string(debug.Stack()))
		}
		stop()
		releaseSlot()
		s.closePortals(true)
		srv.unregisterSession(s)
		_ = s.conn.Close()
	}()

	err := s.handleStartup(ctx)
	releaseSlot()
	for err == nil && ctx.Err() == nil {
		err = s.handleNextMessage(ctx)
	}
	if ctx.Err() != nil {
		err = pg.Errorf(adminShutdown, "the server is stopping")
	}
	if pg.Code(err) != pg.Internal {
		s.sendError("FATAL", err)
		_ = s.flush() // the client may have disconnected
	}
}

// handleNextMessage handles one message. An error closes the connection.
func (s *session) handleNextMessage(ctx context.Context) error {
	message, err := s.awaitMessage()
	if err != nil {
		return err
	}
	switch message.(type) {
	case *pgproto3.Terminate:
		return io.EOF
	case *pgproto3.Sync:
		s.skipUntilSync = false
		return s.sendReadyForQuery()
	}
	if s.skipUntilSync {
		return nil
	}
	switch message := message.(type) {
	case *pgproto3.Query:
		if err := s.executeSimpleQuery(ctx, message.String); err != nil {
			s.handleError(err)
		}
		return s.sendReadyForQuery()
	case *pgproto3.FunctionCall:
		s.handleError(pg.Errorf(pg.NotSupported, "the function call message is not supported"))
		return s.sendReadyForQuery()
	case *pgproto3.Parse:
		err = s.handleParse(ctx, message)
	case *pgproto3.Bind:
		err = s.handleBind(message)
	case *pgproto3.Describe:
		err = s.handleDescribe(message)
	case *pgproto3.Execute:
		err = s.handleExecute(ctx, message)
	case *pgproto3.Close:
		s.handleClose(message)
	case *pgproto3.Flush:
		return s.flush()
	case *pgproto3.CopyData, *pgproto3.CopyDone, *pgproto3.CopyFail: // pipelined after a COPY that was rejected
	default:
		return pg.Errorf(pg.ProtocolViolation, "unexpected message")
	}
	if err != nil {
		s.handleError(err)
		s.skipUntilSync = true
		return s.flush()
	}
	return s.flushIfFull()
}

func (s *session) awaitMessage() (pgproto3.FrontendMessage, error) {
	if !s.hasOpenRows() {
		return s.receive()
	}
	s.setReadDeadline(time.Now().Add(stallTimeout))
	defer s.setReadDeadline(time.Time{})
	message, err := s.receive()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = pg.Errorf(idleInTransactionTimeout, "the connection was idle for %s with rows left to fetch", stallTimeout)
	}
	return message, err
}

func (s *session) handleError(err error) {
	s.sendError("ERROR", err)
	switch {
	case s.status == statusIdle:
		s.endTransaction(false)
	case len(s.savepoints) > 0:
		s.status, s.state = statusFailed, s.savepoints[len(s.savepoints)-1].state
	default:
		s.status, s.state = statusFailed, s.initialState
	}
}

// sendReadyForQuery ends an implicit transaction and reports changed settings to the client.
func (s *session) sendReadyForQuery() error {
	if s.status == statusIdle {
		s.endTransaction(true)
	}
	if current := s.state.current; s.reported == nil || !maps.Equal(s.reported, current) {
		for _, key := range reportedSettings {
			if value := current.get(key); s.reported == nil || s.reported.get(key) != value {
				s.send(&pgproto3.ParameterStatus{Name: settings[key].name, Value: value})
			}
		}
		s.reported = current
	}
	s.send(&pgproto3.ReadyForQuery{TxStatus: s.status})
	return s.flush()
}

// enableCancellation calls cancel on a cancel request, on statement_timeout or on client
// disconnect, until done is called.
func (s *session) enableCancellation(cancel context.CancelCauseFunc) (done func()) {
	s.cancelRunning.Store(&cancel)
	unwatch := s.watchDisconnect(func() { cancel(nil) })
	var timer *time.Timer
	if limit, _ := parseTimeout(s.state.current.get("statement_timeout")); limit > 0 {
		timer = time.AfterFunc(limit, func() { cancel(pg.Errorf(pg.Cancelled, "canceling statement due to statement timeout")) })
	}
	return func() {
		s.cancelRunning.Store(nil)
		if unwatch(); timer != nil {
			timer.Stop()
		}
	}
}

func (s *session) buildRequest(ctx context.Context, sql string, params []query.Param) (query.Request, error) {
	current := s.state.current
	request := query.Request{
		SQL: sql, Params: params, TimeZone: current.get("timezone"), Live: current.get("larder.live") == "on",
		NoResultCache: current.get("larder.result_cache") == "off", NoProjections: current.get("larder.projections") == "off",
	}
	if !system.MayReference(sql) {
		return request, nil
	}
	return system.Session{
		User: current.get("session_authorization"), ID: s.id, Settings: current.all(),
		Datasets: func() ([]query.Dataset, error) { return s.server.Coordinator.Status.ListDatasets(ctx, s.principal) },
	}.Extend(request)
}

// executeSimpleQuery executes the statements of a Query message and stops at the first failure.
func (s *session) executeSimpleQuery(ctx context.Context, text string) error {
	s.deallocate("")
	s.closePortal("")
	statementTexts, err := splitStatements(text)
	if err != nil {
		return err
	}
	if len(statementTexts) == 0 {
		s.send(&pgproto3.EmptyQueryResponse{})
	}
	for _, part := range statementTexts {
		st, err := s.newStatement(part.text)
		if err == nil {
			p := &portal{statement: st, sendDescription: true}
			err = s.runPortal(ctx, p, 0)
			p.close()
		}
		if err != nil {
			return part.adjustErrorPosition(text, err)
		}
	}
	return nil
}
