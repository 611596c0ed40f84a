package postgres

import (
	"context"
	"io"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder/sources"
)

const terminateTimeout = 2 * time.Second

// Budget implements sources.Budgeted.
func (s *Source) Budget() *sources.Budget { return s.budget }

// TrimConnections implements sources.Budgeted. It also waits for connections that the pool is still
// opening or closing.
func (s *Source) TrimConnections(ctx context.Context, maxOpen int) {
	ctx, cancel := context.WithTimeout(ctx, terminateTimeout)
	defer cancel()
	for stat := s.pool.Stat(); int(stat.TotalConns()) > maxOpen && ctx.Err() == nil; stat = s.pool.Stat() {
		if stat.IdleConns() == 0 {
			time.Sleep(time.Millisecond)
		} else if idle, err := s.pool.Acquire(ctx); err == nil {
			conn := idle.Hijack()
			terminateSession(conn)
			_ = conn.Close(ctx)
		}
	}
}

// terminateSession returns once the server has ended the session, so that the server never counts
// both conn and its replacement.
func terminateSession(conn *pgx.Conn) {
	if conn.IsClosed() {
		return
	}
	socket, out := conn.PgConn().Conn(), conn.PgConn().Frontend()
	out.Send(&pgproto3.Terminate{})
	if socket.SetDeadline(time.Now().Add(terminateTimeout)) == nil && out.Flush() == nil {
		_, _ = io.Copy(io.Discard, socket) // EOF and errors both end the wait.
	}
}

// acquireConn acquires a connection for a slot in the budget. If ctx ends first, the pool continues
// to open the connection; the slot is then orphaned, and is released only when that has
// finished.
func (s *Source) acquireConn(ctx context.Context) (_ *pgxpool.Conn, orphaned bool, err error) {
	type acquireResult struct {
		conn *pgxpool.Conn
		err  error
	}
	if err := ctx.Err(); err != nil {
		return nil, false, err
	}
	results := make(chan acquireResult)
	go func() {
		conn, err := s.pool.Acquire(context.WithoutCancel(ctx))
		select {
		case results <- acquireResult{conn, err}:
		case <-ctx.Done():
			if err == nil {
				conn.Release()
			}
			s.budget.Release(1)
		}
	}()
	select {
	case result := <-results:
		return result.conn, false, result.err
	case <-ctx.Done():
		return nil, true, ctx.Err()
	}
}

// releaseAfterClose holds the slot of a broken connection until the driver has closed it.
func (s *Source) releaseAfterClose(broken *pgxpool.Conn) {
	select {
	case <-broken.Hijack().PgConn().CleanupDone():
	case <-time.After(terminateTimeout):
	}
	s.budget.Release(1)
}
