package engine

import (
	"slices"
	"sync"
)

// maxCachedSessions limits the idle sessions that hold a prepared statement.
const maxCachedSessions = 128

// A CachedSession is a session with its prepared statement.
type CachedSession interface{ Close() }

type sessionEntry struct {
	CachedSession
	key string
}

// sessionCache holds idle sessions, with the most recently used one last.
type sessionCache struct {
	mu     sync.Mutex
	idle   []sessionEntry
	closed bool
}

// CacheSession stores session under key for TakeCachedSession. It is closed when it is evicted, or
// with the engine.
func (e *Engine) CacheSession(key string, session CachedSession) {
	p := &e.sessions
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle = append(p.idle, sessionEntry{session, key}); p.closed || len(p.idle) > maxCachedSessions {
		p.idle[0].Close()
		p.idle = slices.Delete(p.idle, 0, 1)
	}
}

// TakeCachedSession removes and returns a session that was cached under key, or nil if there is
// none.
func (e *Engine) TakeCachedSession(key string) CachedSession {
	p := &e.sessions
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, found := range slices.Backward(p.idle) {
		if found.key == key {
			p.idle = slices.Delete(p.idle, i, i+1)
			return found.CachedSession
		}
	}
	return nil
}

func (p *sessionCache) clear(closing bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, session := range p.idle {
		session.Close()
	}
	p.idle, p.closed = nil, closing
}
