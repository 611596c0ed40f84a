package postgres

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/larder-cache/larder/sources"
)

const monitorInterval = 500 * time.Millisecond

var (
	errClosed               = errors.New("the snapshot has been closed")
	errBlockedMigration     = errors.New("the read was aborted to unblock a migration that was waiting for the table")
	errPinnedLastConnection = errors.New("the shared snapshot held the last connection, which a run needed; raise max_connections")
	errRewritten            = errors.New("the table was truncated, rewritten or replaced just as the read began")
)

// A snapshotOwner is the transaction that holds an exported snapshot and the locks on its tables.
type snapshotOwner struct {
	id     string // the exported snapshot's id, "@" and the server's
	pid    int32
	state  *transactionState
	shared bool
	conn   *pgx.Conn
	idle   chan *pgx.Conn // holds conn while it is not in use
	// locked holds the relations that cannot change during the transaction, so chunks need not
	// resolve them again.
	locked     map[relationKey]*relation
	lastUsedAt atomic.Int64 // when a shared snapshot was last used, in Unix nanoseconds

	lifetime context.Context
	cancel   context.CancelCauseFunc
	lost     chan struct{}
	closed   chan struct{}
}

// openSnapshot exports a snapshot. lock acquires the table locks that it needs.
func (s *Source) openSnapshot(ctx context.Context, shared bool, mark *sources.ProgressMark, lock func(*pgx.Conn) ([]*relation, error)) (*snapshotOwner, error) {
	options := transactionOptions{begin: beginSnapshot, mark: mark}
	conn, release, err := s.connect(ctx, options)
	if err != nil {
		return nil, err
	}
	owner := &snapshotOwner{shared: shared, conn: conn, idle: make(chan *pgx.Conn, 1), lost: make(chan struct{}), closed: make(chan struct{})}
	if err = owner.lockAndExport(ctx, conn, lock); errors.Is(err, errRewritten) {
		if err = s.beginTransaction(ctx, conn, options); err == nil {
			err = owner.lockAndExport(ctx, conn, lock)
		}
	}
	if err != nil {
		release()
		return nil, Classify(err)
	}
	owner.lifetime, owner.cancel = context.WithCancelCause(context.WithoutCancel(ctx))
	owner.lastUsedAt.Store(time.Now().UnixNano())
	owner.idle <- conn
	s.mu.Lock()
	defer s.mu.Unlock()
	s.snapshotOwners[owner.id] = owner
	go s.monitorSnapshot(owner, release)
	return owner, nil
}

func (owner *snapshotOwner) lockAndExport(ctx context.Context, conn *pgx.Conn, lock func(*pgx.Conn) ([]*relation, error)) error {
	owner.state = stateOf(conn)
	relations, err := lock(conn)
	if err != nil {
		return err
	}
	owner.locked = make(map[relationKey]*relation, len(relations))
	for _, r := range relations {
		owner.locked[newRelationKey(r.query)] = r
	}
	if err := checkNotRewritten(ctx, conn); err != nil {
		return err
	}
	return conn.QueryRow(ctx, "select pg_export_snapshot() || '@' || "+serverIDSQL+", pg_backend_pid()").Scan(&owner.id, &owner.pid)
}

// checkNotRewritten fails if a table that the transaction has locked got a new relfilenode, or was
// renamed to replace another, between the snapshot and the lock: the snapshot could see it as
// empty. LOCK TABLE could come first, but not for SQL mappings, materialized views or column-level
// grants. pg_class is read as of the snapshot, and the functions return current values. An
// index holds no rows of its own, and may be created or rebuilt at any time.
func checkNotRewritten(ctx context.Context, conn *pgx.Conn) error {
	var rewritten bool
	err := conn.QueryRow(ctx, `select exists (select from pg_locks
		where pid = pg_backend_pid() and locktype = 'relation' and relation >= 16384
			and (pg_identify_object('pg_class'::regclass, relation, 0)).type not in ('index', 'partitioned index')
			and (select array[relfilenode::text, relnamespace::regnamespace::text || '.' || quote_ident(relname)] from pg_class where oid = relation)
				is distinct from array[coalesce(pg_relation_filenode(relation), 0)::text, (pg_identify_object('pg_class'::regclass, relation, 0)).identity])`).Scan(&rewritten)
	if rewritten {
		return errRewritten
	}
	return err
}

func (owner *snapshotOwner) close() {
	owner.cancel(errClosed)
	<-owner.closed
}

// monitorSnapshot ends the snapshot when its connection breaks or another session waits for its
// locks.
func (s *Source) monitorSnapshot(owner *snapshotOwner, release func()) {
	unpin := func() {}
	if owner.shared {
		unpin = s.budget.Pin()
	}
	ticker := time.NewTicker(monitorInterval)
	defer ticker.Stop()
	for owner.lifetime.Err() == nil {
		select {
		case <-ticker.C:
			if err := s.checkSnapshot(owner); err != nil {
				owner.cancel(Classify(err))
			} else if s.isStarvingRuns(owner) {
				owner.cancel(errPinnedLastConnection)
			}
		case <-owner.lifetime.Done():
		}
	}
	unpin()
	if !errors.Is(context.Cause(owner.lifetime), errClosed) {
		close(owner.lost)
	}
	<-owner.idle
	release()
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.snapshotOwners, owner.id)
	close(owner.closed)
}

// isStarvingRuns reports whether jobs' snapshots pin every connection, and owner is idle while a
// run waits for one. The job of owner may be waiting for that same run.
func (s *Source) isStarvingRuns(owner *snapshotOwner) bool {
	return owner.shared && len(owner.idle) > 0 && time.Since(time.Unix(0, owner.lastUsedAt.Load())) >= s.pinnedIdleTimeout && s.budget.IsStarved()
}

// checkSnapshot returns an error if the snapshot's connection is broken or it blocks another
// session. It uses the connection of owner, or a spare one while that is reading. If neither is
// free, it waits for the end of the next chunk.
func (s *Source) checkSnapshot(owner *snapshotOwner) error {
	var blocksOthers bool
	queryBlocking := func(conn *pgx.Conn) error {
		return conn.QueryRow(owner.lifetime, "select exists (select from pg_locks where not granted and locktype = 'relation' and $1 = any(pg_blocking_pids(pid)))", owner.pid).Scan(&blocksOthers)
	}
	var conn *pgx.Conn
	var err error
	select {
	case conn = <-owner.idle:
	default:
		if conn, err = s.waitForConnOrSlot(owner.lifetime, owner); err != nil {
			return nil
		}
	}
	if conn != nil {
		err = queryBlocking(conn)
		owner.idle <- conn
	} else if spare, release, err := s.connectInSlot(owner.lifetime, transactionOptions{begin: beginReadCommitted, timeout: joinTimeout}); err == nil {
		if stateOf(spare).serverID == owner.state.serverID {
			_ = queryBlocking(spare) // An error on this connection does not affect the snapshot.
		}
		release()
	}
	if blocksOthers {
		return errBlockedMigration
	}
	return err
}
