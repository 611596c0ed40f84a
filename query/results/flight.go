package results

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/larder-cache/larder/query/pg"
)

// A Flight is one in-progress computation of a key, which other callers wait for.
type Flight struct {
	store        *Store
	key          Key
	started      time.Time
	hasFollowers atomic.Bool

	done      chan struct{}
	entry     *Entry
	abandoned bool
}

// Await returns the entry for key, if usable accepts it, and waits for one that is being computed.
// Otherwise it returns a flight, which the caller computes and must End. If both are nil, ctx is
// done.
func (s *Store) Await(ctx context.Context, key Key, usable func(*Entry) bool) (*Entry, *Flight) {
	for waited := false; ; waited = true {
		own := &Flight{store: s, key: key, started: time.Now(), done: make(chan struct{})}
		own.hasFollowers.Store(waited) // The other followers of the previous flight may not have rejoined yet.
		other, loaded := s.flights.LoadOrStore(key, own)
		if !loaded {
			if own.entry = s.Load(key); own.entry == nil || !usable(own.entry) {
				own.entry = nil
				return nil, own
			}
			own.End(nil)
			return own.entry, nil
		}
		leader := other.(*Flight)
		leader.hasFollowers.Store(true)
		select {
		case <-ctx.Done():
			return nil, nil
		case <-leader.done:
		}
		switch {
		case leader.entry != nil && usable(leader.entry):
			leader.entry.reused.Store(true)
			return leader.entry, nil
		case leader.entry == nil && !leader.abandoned:
			// The result failed or is too large to cache, so serializing the followers would only
			// delay them.
			return nil, own
		}
	}
}

// End releases the followers. If the flight was cancelled, one of them becomes the leader.
func (f *Flight) End(err error) {
	f.abandoned = f.abandoned || isCancelled(err)
	f.store.flights.CompareAndDelete(f.key, f)
	close(f.done)
}

func isCancelled(err error) bool {
	return errors.Is(err, context.Canceled) || (err != nil && pg.Code(err) == pg.Cancelled)
}
