package statistics

import (
	"strconv"
	"sync"

	"github.com/larder-cache/larder/catalog"
)

// PriorCounts returns the stored count of each query once, so that counting resumes from it after a
// restart. It is safe for concurrent use, and its zero value is empty.
type PriorCounts struct {
	mu     sync.Mutex
	counts map[key]int64
}

// Set replaces the counts.
func (p *PriorCounts) Set(queries []catalog.QueryUsage) {
	counts := make(map[key]int64, len(queries))
	for _, query := range queries {
		if hash, err := strconv.ParseUint(query.Hash, 16, 64); err == nil {
			counts[key{query.User, hash}] = query.Count
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.counts = counts
}

// Take returns the count of a user's query, and 0 on later calls.
func (p *PriorCounts) Take(user, sql string) int {
	k := key{user, hashQuery(sql)}
	p.mu.Lock()
	defer p.mu.Unlock()
	count := p.counts[k]
	delete(p.counts, k)
	return int(count)
}
