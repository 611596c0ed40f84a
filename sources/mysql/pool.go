package mysql

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/larder-cache/larder/sources"
)

const (
	maxIdleTime = 20 * time.Second
	stopTimeout = 5 * time.Second
)

var errClosed = errors.New("the source is closed")

// A pool has at most as many connections as its budget has slots.
type pool struct {
	config  *mysql.Config
	budget  *sources.Budget
	breaker *sources.Breaker

	mu        sync.Mutex
	idle      []*session // sorted by idleSince, oldest first
	inUse     int        // the number of slots that have a session, or are opening one
	idleTimer *time.Timer
	closed    bool
}

func newPool(config *mysql.Config, size int) *pool {
	p := &pool{config: config, budget: sources.NewBudget(size)}
	p.idleTimer = time.AfterFunc(maxIdleTime, p.closeIdle)
	return p
}

// acquire waits for a slot.
func (p *pool) acquire(ctx context.Context) (*session, error) {
	if err := p.breaker.Check(); err != nil {
		return nil, err
	}
	if err := p.budget.Acquire(ctx); err != nil {
		return nil, err
	}
	return p.openInSlot(ctx)
}

// tryAcquire returns nil unless a slot is free.
func (p *pool) tryAcquire(ctx context.Context) *session {
	if !p.budget.TryAcquire() {
		return nil
	}
	s, _ := p.openInSlot(ctx) // the caller proceeds without a session
	return s
}

// openInSlot returns a session for a slot that was just acquired, or releases the slot on error.
func (p *pool) openInSlot(ctx context.Context) (*session, error) {
	p.mu.Lock()
	p.inUse++
	p.mu.Unlock()
	s, err := p.getLiveSession(ctx)
	if err != nil {
		p.releaseSlot()
	}
	return s, err
}

func (p *pool) releaseSlot() {
	p.mu.Lock()
	p.inUse--
	p.mu.Unlock()
	p.budget.Release(1)
}

func (p *pool) getLiveSession(ctx context.Context) (s *session, err error) {
	err = p.breaker.Connect(ctx, isDown, func() (err error) {
		s, err = p.reuseOrConnect(ctx)
		return err
	})
	return s, err
}

func (p *pool) reuseOrConnect(ctx context.Context) (*session, error) {
	for ctx.Err() == nil {
		s, err := p.popIdle()
		if err != nil {
			return nil, err
		}
		if s == nil {
			return connect(ctx, p.config)
		}
		timeoutCtx, cancel := context.WithTimeout(ctx, p.config.Timeout)
		if s.zone != "" {
			err = s.setZone(timeoutCtx, "")
		} else {
			err = s.exec(timeoutCtx, "do 0")
		}
		cancel()
		if err == nil {
			return s, nil
		}
		s.Close()
	}
	return nil, context.Cause(ctx)
}

func (p *pool) popIdle() (*session, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return nil, errClosed
	}
	if len(p.idle) == 0 {
		return nil, nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return s, nil
}

// release returns s, which must not be in a transaction, to the pool. If s is broken, its
// replacement in the slot kills any query that the server still runs for it.
func (p *pool) release(s *session) {
	defer p.releaseSlot()
	if abandoned := s; abandoned.Broken() {
		abandoned.Close()
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		var err error
		if s, err = p.getLiveSession(ctx); err != nil {
			return
		}
		if s.killQuery(ctx, abandoned) != nil {
			s.Close()
			return
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		s.Close()
		return
	}
	if len(p.idle) == 0 {
		p.idleTimer.Reset(maxIdleTime)
	}
	s.idleSince = time.Now()
	p.idle = append(p.idle, s)
}

// withSession acquires a session, calls fn with it and releases it.
func withSession[T any](ctx context.Context, p *pool, fn func(*session) (T, error)) (result T, err error) {
	s, err := p.acquire(ctx)
	if err != nil {
		return result, err
	}
	defer p.release(s)
	return fn(s)
}

// closeIdle closes idle sessions before the server does, which would log a warning.
func (p *pool) closeIdle() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(s *session) bool {
		if p.closed || time.Since(s.idleSince) >= maxIdleTime {
			s.Close()
		}
		return s.Broken()
	})
	if len(p.idle) > 0 {
		p.idleTimer.Reset(maxIdleTime)
	}
}

func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.idleTimer.Stop()
	p.mu.Unlock()
	p.closeIdle()
}
