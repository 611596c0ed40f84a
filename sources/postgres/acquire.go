package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/larder-cache/larder/internal/periodic"
)

// A lagging standby may catch up, and a new connection may reach another one.
const (
	maxLaggingAttempts   = 10
	laggingRetryInterval = 100 * time.Millisecond
)

var errStandbyLagging = errors.New("the standby has not yet replayed rows that the cache already has; if it was restored to an earlier time, run `larder apply --adopt`, after which a refresh may discard those rows")

// Connect acquires one of the source's connections, in a read-only transaction that release ends.
// The caller must set nothing that outlives a transaction.
func (s *Source) Connect(ctx context.Context) (conn *pgx.Conn, release func(), err error) {
	return s.connect(ctx, transactionOptions{begin: beginReadCommitted})
}

func (s *Source) connect(ctx context.Context, options transactionOptions) (*pgx.Conn, func(), error) {
	if err := s.acquireSlot(ctx); err != nil {
		return nil, nil, err
	}
	return s.connectInSlot(ctx, options)
}

func (s *Source) acquireSlot(ctx context.Context) error {
	if err := s.breaker.Check(); err != nil {
		return err
	}
	return s.budget.Acquire(ctx)
}

// connectInSlot begins a transaction in a slot of the budget, and releases the slot if it fails.
func (s *Source) connectInSlot(ctx context.Context, options transactionOptions) (*pgx.Conn, func(), error) {
	var pooled *pgxpool.Conn
	var orphaned bool
	err := s.breaker.Connect(ctx, isDown, func() (err error) {
		pooled, orphaned, err = s.beginOnUsableConn(ctx, options)
		return Classify(err)
	})
	switch {
	case err == nil:
		return pooled.Conn(), sync.OnceFunc(func() { s.releaseConn(ctx, pooled) }), nil
	case pooled != nil:
		s.releaseConn(ctx, pooled)
	case !orphaned:
		s.budget.Release(1)
	}
	return nil, nil, err
}

// beginOnUsableConn discards connections that broke while they were idle, which BEGIN detects, and
// those to a lagging standby. It may return a connection together with an error.
func (s *Source) beginOnUsableConn(ctx context.Context, options transactionOptions) (_ *pgxpool.Conn, orphaned bool, _ error) {
	for laggingAttempts := 0; ; {
		pooled, orphaned, err := s.acquireConn(ctx)
		if err != nil {
			return nil, orphaned, err
		}
		conn, attempt := pooled.Conn(), options
		wasIdle := stateOf(conn) != nil
		if wasIdle && attempt.timeout == 0 {
			attempt.timeout = connectTimeout // The network may have dropped the connection silently.
		}
		switch err = s.beginTransaction(ctx, conn, attempt); {
		case err == nil, ctx.Err() != nil, errors.Is(err, errBeginTimeout) && options.timeout > 0:
			return pooled, false, err
		case errors.Is(err, errStandbyLagging) && laggingAttempts < maxLaggingAttempts:
			laggingAttempts++
			_ = periodic.Sleep(ctx, laggingRetryInterval) // acquireConn checks ctx.
		case !wasIdle || !conn.IsClosed() && !errors.Is(err, errBeginTimeout):
			return pooled, false, err
		}
		pooled.Release() // The pool closes a connection that is broken or in a transaction.
	}
}

// releaseConn ends the transaction of pooled, and releases it and its slot.
func (s *Source) releaseConn(ctx context.Context, pooled *pgxpool.Conn) {
	conn := pooled.Conn()
	if !conn.IsClosed() && conn.PgConn().TxStatus() != 'I' {
		rollbackCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), connectTimeout)
		defer cancel()
		_, _ = conn.Exec(rollbackCtx, "rollback") // The pool closes it if this fails.
	}
	if conn.IsClosed() {
		go s.releaseAfterClose(pooled)
		return
	}
	pooled.Release()
	s.budget.Release(1)
}
