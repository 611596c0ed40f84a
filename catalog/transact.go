package catalog

import (
	"context"
	"hash/fnv"
	"time"
)

// A transaction on a shared catalog first acquires one of these advisory locks. Like SQLite's
// single writer, this prevents concurrent changes to the same tables.
const (
	historyLock   = "history"
	mirrorLock    = "mirror"
	membersLock   = "members"
	migrationLock = "migration"
)

// serverClock is PostgreSQL's time in microseconds. Machines' own clocks may disagree.
const serverClock = `CAST(extract(epoch FROM clock_timestamp()) * 1000000 AS bigint)`

// transact runs change in one transaction, and commits unless it fails. After a lost connection it
// retries, even if the commit may have succeeded.
func (d *database) transact(ctx context.Context, lock string, change func(*transaction)) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return d.runWithRetries(ctx, func(ctx context.Context) error {
		tx := &transaction{ctx: ctx, now: time.Now().UnixMicro(), runStatement: runOnce}
		sqlTx, err := d.db.BeginTx(ctx, nil)
		if tx.fail(err); err != nil {
			return tx.err
		}
		defer func() { _ = sqlTx.Rollback() }()
		if tx.db = sqlTx; d.Shared() {
			tx.now = queryValue[int64](tx, `SELECT `+serverClock+` FROM pg_advisory_xact_lock($1)`, d.server.lockKey(lock))
		}
		if tx.err == nil {
			change(tx)
		}
		if d.notifyOtherProcesses(tx); tx.err == nil {
			tx.fail(sqlTx.Commit())
		}
		if tx.err == nil {
			d.watchers.notify(tx.notifyIDs)
		}
		return tx.err
	})
}

func runOnce(ctx context.Context, operation func(context.Context) error) error { return operation(ctx) }

// lockKey includes the schema, since advisory locks are database-wide.
func (s *server) lockKey(lock string) int64 {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte("larder\x00" + s.schema + "\x00" + lock)) // It never fails.
	return int64(hash.Sum64())
}
