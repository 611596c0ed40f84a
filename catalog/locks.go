package catalog

import (
	"context"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/larder-cache/larder/internal/quota"
)

var (
	// ErrLocked is returned by TryLock while the lock is held.
	ErrLocked = errors.New("the lock is already held")
	// ErrLockLost cancels the work of a process that stalled for longer than its lease.
	ErrLockLost = errors.New("this process stalled, so its lock expired and another process may have acquired it; try again")
)

type lockKey struct{}

// Lock acquires the named lock, which is exclusive across all goroutines of all the catalog's
// processes, and then calls Sync. Do the protected work under lockCtx, which is cancelled by unlock
// or when the lock is lost. An Update under lockCtx fails once another owner has the lock.
func (s *LeaseStore) Lock(ctx context.Context, name string) (lockCtx context.Context, unlock func(), err error) {
	mutex := s.getLocalMutex(name)
	if err := mutex.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	return s.acquireLeaseLock(ctx, name, mutex, true)
}

// TryLock is Lock, but returns ErrLocked instead of waiting.
func (s *LeaseStore) TryLock(ctx context.Context, name string) (lockCtx context.Context, unlock func(), err error) {
	mutex := s.getLocalMutex(name)
	if !mutex.TryAcquire(1) {
		return nil, nil, ErrLocked
	}
	return s.acquireLeaseLock(ctx, name, mutex, false)
}

// getLocalMutex returns the mutex that serializes this process's goroutines. On SQLite no other
// locking is needed.
func (s *LeaseStore) getLocalMutex(name string) *semaphore.Weighted {
	mutex, _ := s.localMutexes.LoadOrStore(name, semaphore.NewWeighted(1))
	return mutex.(*semaphore.Weighted)
}

func (s *LeaseStore) acquireLeaseLock(ctx context.Context, name string, mutex *semaphore.Weighted, wait bool) (context.Context, func(), error) {
	lockCtx, cancel := context.WithCancelCause(ctx)
	release := func() {}
	unlock := func() {
		cancel(nil)
		release()
		mutex.Release(1)
	}
	if !s.Shared() {
		return lockCtx, unlock, nil
	}
	l := s.NewLease("lock "+name, 1)
	release = l.Close
	err := l.acquire(ctx, wait)
	if err == nil {
		release = l.startLockRenewal(ctx, cancel)
		err = s.definitions.Sync(ctx)
	}
	if err != nil {
		unlock()
		return nil, nil, err
	}
	return context.WithValue(lockCtx, lockKey{}, l), unlock, nil
}

func (l *Lease) acquire(ctx context.Context, wait bool) error {
	for {
		grant, err := l.Claim(ctx, quota.Claim{HighPriority: 1})
		switch {
		case err != nil || grant.Held > 0:
			return err
		case !wait:
			return ErrLocked
		}
		select {
		case <-l.changed:
		case <-time.After(l.RenewInterval()):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// startLockRenewal renews the lease, and calls onLost when it has been lost or may have expired.
func (l *Lease) startLockRenewal(ctx context.Context, onLost context.CancelCauseFunc) (release func()) {
	leaseDuration := l.catalog.server.leaseDuration
	expiryTimer := time.AfterFunc(leaseDuration, func() { onLost(ErrLockLost) })
	stop := l.startRenewal(ctx, func(ctx context.Context) bool {
		renewalStart := time.Now()
		err := l.transact(ctx, func(tx *transaction, owners leaseOwners) {
			if owners.own.Held == 0 {
				tx.err = ErrLockLost
			}
			l.applyClaim(tx, owners, owners.own.Claim)
		})
		if errors.Is(err, ErrLockLost) {
			onLost(err)
			return false
		}
		if err == nil {
			expiryTimer.Reset(leaseDuration - time.Since(renewalStart))
		}
		return true
	})
	return func() {
		stop()
		expiryTimer.Stop()
	}
}

// fence fails the transaction if its context's lock has another owner, and otherwise prevents a
// change of owner until the commit.
func (tx *transaction) fence() {
	l, ok := tx.ctx.Value(lockKey{}).(*Lease)
	if ok && !queryValue[bool](tx, `SELECT true FROM leases WHERE name = $1 AND holder = $2 FOR KEY SHARE`, l.name, l.owner) && tx.err == nil {
		tx.err = ErrLockLost
	}
}
