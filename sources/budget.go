package sources

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

type (
	lowPriorityKey    struct{}
	acquireTimeoutKey struct{}
)

// acquireTimeout is how long Acquire waits with a context from WithAcquireTimeout.
const acquireTimeout = 2 * time.Second

// ErrNoSlot is the error of Acquire when acquireTimeout expires.
var ErrNoSlot = errors.New("all of the source's max_connections are in use")

// WithLowPriority marks ctx as a live query's, which gets a connection only when no run is waiting
// for one.
func WithLowPriority(ctx context.Context) context.Context {
	return context.WithValue(ctx, lowPriorityKey{}, true)
}

// IsLowPriority reports whether ctx is from WithLowPriority.
func IsLowPriority(ctx context.Context) bool { return ctx.Value(lowPriorityKey{}) != nil }

// WithAcquireTimeout marks ctx as that of a read in another process's snapshot. It waits at most
// acquireTimeout for a connection, since snapshots that wait for the read may hold all of them.
func WithAcquireTimeout(ctx context.Context) context.Context {
	return context.WithValue(ctx, acquireTimeoutKey{}, true)
}

// A Budget is a semaphore that limits the connections in use to max_connections.
type Budget struct {
	// slots has a token for each connection in use. A channel passes a freed slot directly to a
	// blocked sender, so runs block on it and live queries use only non-blocking sends.
	slots chan struct{}
	// The numbers of runs blocked in Acquire, of runs that can proceed without a slot, and of
	// waiting live queries.
	blockedWaiters, optionalWaiters, lowPriorityWaiters atomic.Int64
	pinned                                              atomic.Int64

	lowPriorityLock chan struct{} // held by the first waiting live query
	slotFreed       chan struct{} // wakes that query to retry
	acquireManyLock chan struct{} // held while acquiring several slots

	fleetQuota *fleetQuota // nil outside a fleet
}

// NewBudget returns a budget of size connections, and at least one.
func NewBudget(size int) *Budget {
	return &Budget{
		slots:           make(chan struct{}, max(size, 1)),
		lowPriorityLock: make(chan struct{}, 1), slotFreed: make(chan struct{}, 1), acquireManyLock: make(chan struct{}, 1),
	}
}

// Size is the maximum number of connections in use at once.
func (b *Budget) Size() int { return cap(b.slots) }

// WaiterCount returns the number of runs blocked in Acquire.
func (b *Budget) WaiterCount() int { return int(b.blockedWaiters.Load()) }

// Slots returns a channel on which a send acquires a connection, at a run's priority. Use it in a
// select, between RegisterWaiter and the call of its end function.
func (b *Budget) Slots() chan<- struct{} { return b.slots }

// RegisterWaiter records that a run is about to wait on Slots.
func (b *Budget) RegisterWaiter() (end func()) { return b.incrementCounter(&b.optionalWaiters) }

// Pin records that a connection is held until other runs have ended.
func (b *Budget) Pin() (end func()) { return b.incrementCounter(&b.pinned) }

// IsStarved reports whether a run waits, in any process, while every connection is pinned.
func (b *Budget) IsStarved() bool {
	others := b.fleetQuota.otherClaims()
	return b.WaiterCount()+others.HighPriority > 0 && int(b.pinned.Load())+others.Pinned >= b.Size()
}

func (b *Budget) incrementCounter(counter *atomic.Int64) (end func()) {
	counter.Add(1)
	b.fleetQuota.requestSync()
	return func() {
		counter.Add(-1)
		b.fleetQuota.requestSync()
	}
}

// TryAcquire acquires a connection if one is free.
func (b *Budget) TryAcquire() bool { return trySend(b.slots) || b.fleetQuota.tryAcquire() }

// Acquire waits for a connection.
func (b *Budget) Acquire(ctx context.Context) error {
	if IsLowPriority(ctx) {
		return b.acquireLowPriority(ctx)
	}
	if trySend(b.slots) {
		return nil
	}
	if ctx.Value(acquireTimeoutKey{}) != nil {
		var cancel func()
		ctx, cancel = context.WithTimeoutCause(ctx, acquireTimeout, ErrNoSlot)
		defer cancel()
	}
	defer b.incrementCounter(&b.blockedWaiters)()
	return sendWithContext(ctx, b.slots)
}

func (b *Budget) acquireLowPriority(ctx context.Context) error {
	if b.lowPriorityWaiters.Load() == 0 && trySend(b.slots) {
		return nil
	}
	defer b.incrementCounter(&b.lowPriorityWaiters)()
	if err := sendWithContext(ctx, b.lowPriorityLock); err != nil {
		return err
	}
	defer func() { <-b.lowPriorityLock }()
	for !trySend(b.slots) {
		select {
		case <-b.slotFreed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// AcquireMany acquires n connections, or none if it fails.
func (b *Budget) AcquireMany(ctx context.Context, n int) error {
	if n == 1 {
		return b.Acquire(ctx)
	}
	// Two callers that each held some of their slots would deadlock.
	if err := sendWithContext(ctx, b.acquireManyLock); err != nil {
		return err
	}
	defer func() { <-b.acquireManyLock }()
	if b.fleetQuota != nil {
		done, err := b.fleetQuota.lease.Gather(ctx)
		if err != nil {
			return err
		}
		defer done()
	}
	for acquired := range n {
		if err := b.Acquire(ctx); err != nil {
			b.Release(acquired)
			return err
		}
	}
	return nil
}

// Release returns n connections to the budget.
func (b *Budget) Release(n int) { b.freeSlots(b.fleetQuota.reclaimOwed(n)) }

func (b *Budget) freeSlots(n int) {
	for range n {
		<-b.slots
	}
	trySend(b.slotFreed)
}

func sendWithContext(ctx context.Context, channel chan<- struct{}) error {
	select {
	case channel <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func trySend(channel chan<- struct{}) bool {
	select {
	case channel <- struct{}{}:
		return true
	default:
		return false
	}
}
