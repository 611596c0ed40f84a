package sources

import (
	"context"
	"sync"
	"time"

	"github.com/larder-cache/larder/internal/quota"
)

const (
	// idleSlotTimeout is how long a process retains a slot that is neither used nor requested.
	idleSlotTimeout = 5 * time.Second
	// tryAcquireTimeout is how long TryAcquire waits for a slot from the other processes.
	tryAcquireTimeout = time.Second
)

// A Lease is a budget's part of a source's connections across a fleet.
type Lease interface {
	Claim(context.Context, quota.Claim) (quota.Grant, error)
	Changed() <-chan struct{}
	RenewInterval() time.Duration
	// Gather waits until no other process is acquiring several connections at once.
	Gather(context.Context) (done func(), err error)
	Close()
}

// A Budgeted source limits its connections with a Budget.
type Budgeted interface {
	Budget() *Budget
	// TrimConnections closes idle connections until at most maxOpen are open. The caller holds a
	// slot in the budget for each one that it may close.
	TrimConnections(ctx context.Context, maxOpen int)
}

// A fleetQuota is a budget's share of a fleet's connections. Slots that the lease has not granted
// are marked as in use in the budget, so the rest of Budget works as on one machine.
type fleetQuota struct {
	budget          *Budget
	lease           Lease
	trimConnections func(context.Context, int)
	syncRequested   chan struct{}

	mu           sync.Mutex
	grant        quota.Grant   // grant.Held includes reclaimed
	reclaimed    int           // slots removed from use, whose connections may still be open
	usedAt       time.Time     // when all granted slots were last in use
	nextSyncDone chan struct{} // closed when the next call of syncLease ends
}

// ShareBudget makes source, which must not have been used yet, acquire its connections through
// lease. Call stop once source is closed.
func ShareBudget(source Budgeted, lease Lease) (stop func()) {
	b := source.Budget()
	for range b.Size() {
		b.slots <- struct{}{}
	}
	b.fleetQuota = &fleetQuota{budget: b, lease: lease, trimConnections: source.TrimConnections, syncRequested: make(chan struct{}, 1), nextSyncDone: make(chan struct{})}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { b.fleetQuota.run(ctx) })
	return func() {
		cancel()
		running.Wait()
		lease.Close()
	}
}

func (s *fleetQuota) run(ctx context.Context) {
	for hasClaim := false; ; {
		var changed <-chan struct{}
		var renewalDue <-chan time.Time
		if hasClaim {
			changed, renewalDue = s.lease.Changed(), time.After(s.lease.RenewInterval())
		}
		select {
		case <-ctx.Done():
			return
		case <-s.syncRequested:
		case <-changed:
		case <-renewalDue:
		}
		hasClaim = s.syncLease(ctx)
	}
}

// syncLease returns owed and unused slots, and requests those that callers wait for. It reports
// whether the lease holds or requests any slot.
func (s *fleetQuota) syncLease(ctx context.Context) bool {
	b := s.budget
	s.mu.Lock()
	syncDone := s.nextSyncDone
	s.nextSyncDone = make(chan struct{})
	s.reclaimIdle()
	retained, returned := s.grant.Held-s.reclaimed, s.reclaimed
	s.grant.Held, s.reclaimed = retained, 0
	s.mu.Unlock()
	defer close(syncDone)
	if returned > 0 {
		s.trimConnections(ctx, retained)
	}

	// Waiters beyond the budget's size still preserve this process's position in the queue.
	grant, err := s.lease.Claim(ctx, quota.Claim{
		Held: retained, Pinned: int(b.pinned.Load()),
		HighPriority: min(int(b.blockedWaiters.Load()+b.optionalWaiters.Load()), b.Size()), LowPriority: min(int(b.lowPriorityWaiters.Load()), b.Size()),
	})
	if err != nil {
		return true // Granted slots stay in use while the catalog is unavailable.
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if grant.Held > retained {
		s.usedAt = time.Now()
		b.freeSlots(grant.Held - retained)
	}
	s.grant = grant
	s.grant.Owed = max(0, grant.Owed-s.reclaimed)
	if s.reclaimIdle(); s.reclaimed > 0 {
		s.requestSync()
	}
	return grant.Claim != quota.Claim{}
}

// reclaimIdle requires the caller to hold mu.
func (s *fleetQuota) reclaimIdle() {
	if s.budget.lowPriorityWaiters.Load() > 0 {
		return // An idle slot belongs to that live query, which has not woken yet.
	}
	for unused := time.Since(s.usedAt) > idleSlotTimeout; (s.grant.Owed > 0 || unused) && trySend(s.budget.slots); {
		s.grant.Owed, s.reclaimed = max(0, s.grant.Owed-1), s.reclaimed+1
	}
}

// reclaimOwed withholds those of n released slots that are owed to other processes, and returns the
// number of the rest.
func (s *fleetQuota) reclaimOwed(n int) int {
	if s == nil {
		return n
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.budget.slots) == s.budget.Size() {
		s.usedAt = time.Now()
	}
	owed := min(n, s.grant.Owed)
	if s.grant.Owed, s.reclaimed = s.grant.Owed-owed, s.reclaimed+owed; owed > 0 {
		s.requestSync()
	}
	return n - owed
}

// requestSync triggers syncLease, since the budget's demand has changed.
func (s *fleetQuota) requestSync() {
	if s != nil {
		trySend(s.syncRequested)
	}
}

// tryAcquire acquires a slot if the next syncLease grants one.
func (s *fleetQuota) tryAcquire() bool {
	if s == nil {
		return false
	}
	s.budget.optionalWaiters.Add(1)
	defer s.requestSync()
	defer s.budget.optionalWaiters.Add(-1)
	s.mu.Lock()
	syncDone := s.nextSyncDone
	s.mu.Unlock()
	s.requestSync()
	select {
	case s.budget.slots <- struct{}{}:
		return true
	case <-syncDone:
	case <-time.After(tryAcquireTimeout):
	}
	return trySend(s.budget.slots)
}

func (s *fleetQuota) otherClaims() quota.Claim {
	if s == nil {
		return quota.Claim{}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.grant.Others
}
