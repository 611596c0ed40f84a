package postgres

import (
	"context"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/sources"
)

// findOwner returns nil unless this process owns snapshot.
func (s *Source) findOwner(snapshot string) *snapshotOwner {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshotOwners[snapshot]
}

type connFunc func(context.Context, *pgx.Conn) error

// joinTimeout limits the wait for a pooler's server connection where the snapshot owner's can be
// used instead.
const joinTimeout = 2 * time.Second

// withConn calls fn with a connection, in snapshot unless that is empty.
func (s *Source) withConn(ctx context.Context, snapshot string, fn connFunc) error {
	return s.withQueryConn(ctx, sources.Query{AsOf: snapshot}, fn)
}

// withQueryConn calls fn with a connection in a transaction for q. In a snapshot it uses whichever
// is free first, the owner's connection or another, so it cannot deadlock with its own snapshot.
func (s *Source) withQueryConn(ctx context.Context, q sources.Query, fn connFunc) (err error) {
	owner := s.findOwner(q.AsOf)
	var idle chan *pgx.Conn
	if owner != nil {
		idle = owner.idle
		snapshotCtx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		defer context.AfterFunc(owner.lifetime, func() { cancel(context.Cause(owner.lifetime)) })()
		ctx = snapshotCtx
	}
	defer func() {
		if err = Classify(err); err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}()

	if owner == nil {
		if err := s.acquireSlot(ctx); err != nil {
			return err
		}
		return s.withPooledConn(ctx, q, owner, fn)
	}
	// A job's snapshot connection is the last choice: while it is busy, monitoring it needs another
	// connection.
	first, second := idle, chan<- struct{}(nil)
	if owner.shared {
		first, second = nil, s.budget.Slots()
	}
	select {
	case conn := <-first:
		return owner.useConn(ctx, conn, fn)
	case second <- struct{}{}:
		return s.withPooledConn(ctx, q, owner, fn)
	default:
	}
	conn, err := s.waitForConnOrSlot(ctx, owner)
	switch {
	case err != nil:
		return err
	case conn != nil:
		return owner.useConn(ctx, conn, fn)
	}
	return s.withPooledConn(ctx, q, owner, fn)
}

// waitForConnOrSlot returns the connection of owner, or nil after acquiring a slot in the budget.
func (s *Source) waitForConnOrSlot(ctx context.Context, owner *snapshotOwner) (*pgx.Conn, error) {
	defer s.budget.RegisterWaiter()()
	select {
	case conn := <-owner.idle:
		return conn, nil
	case s.budget.Slots() <- struct{}{}:
		return nil, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (owner *snapshotOwner) useConn(ctx context.Context, conn *pgx.Conn, fn connFunc) error {
	defer func() { owner.idle <- conn }()
	if !owner.shared {
		return fn(ctx, conn)
	}
	defer func() { owner.lastUsedAt.Store(time.Now().UnixNano()) }()
	if _, err := conn.Exec(ctx, "savepoint shared_read"); err != nil {
		return err
	}
	// If this fails, monitorSnapshot detects that the snapshot is lost.
	defer func() { _, _ = conn.Exec(owner.lifetime, "rollback to shared_read; release shared_read") }()
	return fn(ctx, conn)
}

// withPooledConn calls fn with a connection from the pool. If that cannot join the snapshot, as when
// one address leads to several servers, it uses the connection of owner, which may be nil.
func (s *Source) withPooledConn(ctx context.Context, q sources.Query, owner *snapshotOwner, fn connFunc) error {
	options := transactionOptions{begin: beginReadCommitted, mark: q.Progress}
	if q.AsOf != "" {
		options = transactionOptions{begin: beginSnapshot, snapshot: q.AsOf, timeout: joinTimeout}
	}
	conn, release, err := s.connectInSlot(ctx, options)
	switch {
	case err == nil:
		defer release()
		return fn(ctx, conn)
	case q.AsOf == "":
		return err
	case owner == nil:
		return fmt.Errorf("%w: %s", sources.ErrSnapshotUnreachable, err.Error()) // The cause must not make it permanent.
	}
	select {
	case conn := <-owner.idle:
		return owner.useConn(ctx, conn, fn)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Source) withRelation(ctx context.Context, q sources.Query, fn func(context.Context, *pgx.Conn, *relation) error) error {
	return s.withQueryConn(ctx, q, func(ctx context.Context, conn *pgx.Conn) error {
		r, err := s.lookUpRelation(ctx, conn, q)
		if err != nil {
			return err
		}
		return fn(ctx, conn, r)
	})
}

func (s *Source) lookUpRelation(ctx context.Context, conn *pgx.Conn, q sources.Query) (*relation, error) {
	if owner := s.findOwner(q.AsOf); owner != nil && owner.locked[newRelationKey(q)] != nil {
		r, err := owner.locked[newRelationKey(q)].withQuery(q)
		if err != nil {
			return nil, err
		}
		return r, r.applySettings(ctx, conn)
	}
	return resolveRelation(ctx, conn, q)
}
