package engine

import (
	"container/list"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/parts"
)

// defaultCacheLimit is the read cache's size limit when Config.CacheLimit is zero.
const defaultCacheLimit = 10 << 30

// A readCache stores local copies of parts that DuckDB cannot read directly. Parts are immutable,
// so a copy is never stale. Copies in use are pinned, and the others are evicted, least recently
// used first, when the cache exceeds its limit.
type readCache struct {
	mu           sync.Mutex
	scratch      *scratch // created on first use
	copies       map[string]*localCopy
	idle         list.List // of *localCopy, oldest first
	createdCount int
	usage        CacheUsage
}

// CacheUsage holds the statistics of an engine's read cache.
type CacheUsage struct {
	DiskBytes    int64 // on disk now
	FetchedBytes int64 // since the engine opened
}

// CacheUsage returns the read cache's statistics.
func (e *Engine) CacheUsage() CacheUsage {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	return e.cache.usage
}

// Fetch returns, for each requested part, a file from which DuckDB can read columns until release
// is called. Only byte ranges that are missing from the read cache are fetched.
func (e *Engine) Fetch(ctx context.Context, requested []parts.Part, columns []string) (paths []string, release func(), err error) {
	var pinned []*localCopy
	release = sync.OnceFunc(func() { e.cache.unpin(pinned, e.cacheLimit()) })
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(objects.MaxConcurrency)
	for _, part := range requested {
		if e.canRead(part.Path) {
			// DuckDB would report a missing file later, with an error that callers cannot classify.
			if _, err = os.Stat(part.Path); err != nil {
				break
			}
			paths = append(paths, part.Path)
			continue
		}
		var local *localCopy
		if local, err = e.cache.pin(part, e.cacheDir()); err != nil {
			break
		}
		pinned, paths = append(pinned, local), append(paths, local.path)
		group.Go(func() error {
			return local.fetchColumns(ctx, columns, func(bytes int64) { e.cache.reserve(local, bytes, e.cacheLimit()) })
		})
	}
	if fetchErr := group.Wait(); err == nil {
		err = fetchErr
	}
	if err != nil {
		release()
		return nil, nil, err
	}
	return paths, release, nil
}

// EvictParts removes the local copies of deleted parts, unless they are pinned.
func (e *Engine) EvictParts(locations []string) {
	e.cache.mu.Lock()
	defer e.cache.mu.Unlock()
	for _, location := range locations {
		if local, ok := e.cache.copies[location]; ok && local.pinCount == 0 {
			e.cache.evict(local)
		}
	}
}

func (e *Engine) cacheLimit() int64 {
	if e.config.CacheLimit > 0 {
		return e.config.CacheLimit
	}
	return defaultCacheLimit
}

func (e *Engine) cacheDir() string {
	if e.config.CacheDir != "" {
		return e.config.CacheDir
	}
	return e.scratch.dir
}

func (c *readCache) pin(part parts.Part, dir string) (*localCopy, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scratch == nil {
		scratch, err := openScratch(dir)
		if err != nil {
			return nil, err
		}
		c.scratch, c.copies = scratch, map[string]*localCopy{}
	}
	local, ok := c.copies[part.Path]
	if !ok {
		c.createdCount++
		local = newLocalCopy(part, filepath.Join(c.scratch.dir, strconv.Itoa(c.createdCount)+".parquet"))
		c.copies[part.Path] = local
	} else if local.pinCount == 0 {
		c.idle.Remove(local.idle)
	}
	local.pinCount++
	return local, nil
}

func (c *readCache) unpin(copies []*localCopy, limit int64) {
	if len(copies) == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, local := range copies {
		if local.pinCount--; local.pinCount > 0 {
			continue
		}
		if local.idle = c.idle.PushBack(local); local.diskBytes == 0 {
			c.evict(local)
		}
	}
	c.evictToLimit(limit)
}

// reserve accounts for bytes that are about to be written to a pinned copy, evicting others as
// needed. A negative bytes releases the reservation.
func (c *readCache) reserve(local *localCopy, bytes, limit int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	local.diskBytes += bytes
	c.usage.DiskBytes += bytes
	c.usage.FetchedBytes += bytes
	c.evictToLimit(limit)
}

func (c *readCache) evictToLimit(limit int64) {
	for c.usage.DiskBytes > limit && c.idle.Len() > 0 {
		c.evict(c.idle.Front().Value.(*localCopy))
	}
}

func (c *readCache) evict(local *localCopy) {
	c.idle.Remove(local.idle)
	delete(c.copies, local.part.Path)
	c.usage.DiskBytes -= local.diskBytes
	_ = os.Remove(local.path) // a leftover file is removed with the directory
}

func (c *readCache) close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.scratch == nil {
		return nil
	}
	return c.scratch.close()
}
