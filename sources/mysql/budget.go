package mysql

import (
	"context"

	"github.com/larder-cache/larder/sources"
)

// Budget implements sources.Budgeted.
func (s *Source) Budget() *sources.Budget { return s.pool.budget }

// TrimConnections implements sources.Budgeted.
func (s *Source) TrimConnections(_ context.Context, maxOpen int) {
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.idle) > 0 && len(p.idle)+p.inUse > maxOpen {
		p.idle[0].Close()
		p.idle = p.idle[1:]
	}
}
