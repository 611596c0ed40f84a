package memory

import "context"

// A writer is the owner of a cache's write lock.
type writer struct {
	done      chan struct{}
	contended bool   // another writer is waiting
	yield     func() // if set, preempts this writer for a waiting one
}

// lockCache blocks until the caller is the cache's only writer.
func (m *Tier) lockCache(ctx context.Context, name string) (unlock func(), err error) {
	for {
		m.mu.Lock()
		w, locked := m.writers[name]
		if !locked {
			w = &writer{done: make(chan struct{})}
			m.writers[name] = w
		} else if w.contended = true; w.yield != nil {
			w.yield()
		}
		m.mu.Unlock()
		if !locked {
			return func() {
				m.mu.Lock()
				defer m.mu.Unlock()
				delete(m.writers, name)
				close(w.done)
			}, nil
		}
		select {
		case <-w.done:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// onContention registers yield to be called once another writer waits for the cache that the caller
// has locked.
func (m *Tier) onContention(name string, yield func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.writers[name]
	if w.yield = yield; w.contended {
		yield()
	}
}
