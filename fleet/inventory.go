package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/larder-cache/larder/backends"
	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/internal/objects"
)

// An inventory lists the tables in a server's local storage, which the catalog records only for the
// primary. Each entry is a file, and the list is also cached in memory.
type inventory struct {
	dir string
	// mayHaveOrphans is set if the inventory may list a table that the catalog does not.
	mayHaveOrphans atomic.Bool

	mu     sync.Mutex
	listed map[backends.LocalCache]bool
}

func openInventory(ctx context.Context, dataDir string) (*inventory, error) {
	s := &inventory{dir: filepath.Join(dataDir, "held"), listed: map[backends.LocalCache]bool{}}
	files, err := objects.List(ctx, s.dir)
	for _, file := range files {
		if filepath.Ext(file.Name) != ".json" {
			continue
		}
		cache, err := objects.LoadJSON[backends.LocalCache](ctx, file.Location)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file.Location, err)
		}
		s.listed[cache] = true
	}
	return s, err
}

func (s *inventory) encodeEntry(cache backends.LocalCache) (path string, text []byte) {
	text, _ = json.Marshal(cache) // Marshaling this type cannot fail.
	return filepath.Join(s.dir, fmt.Sprintf("%.12x.json", sha256.Sum256(text))), text
}

func (s *inventory) add(ctx context.Context, cache backends.LocalCache) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listed[cache] {
		return nil
	}
	path, text := s.encodeEntry(cache)
	if err := objects.WriteFile(ctx, path, text); err != nil {
		return err
	}
	s.listed[cache] = true
	s.mayHaveOrphans.Store(true) // A change can reach a replica after its cache was dropped.
	return nil
}

func (s *inventory) remove(ctx context.Context, cache backends.LocalCache) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	path, _ := s.encodeEntry(cache)
	err := objects.Remove(ctx, path)
	if err == nil {
		delete(s.listed, cache)
	}
	return err
}

// listOrphans returns the tables that are not in materializations.
func (s *inventory) listOrphans(materializations []catalog.Materialization) []backends.LocalCache {
	s.mu.Lock()
	orphans := maps.Clone(s.listed)
	s.mu.Unlock()
	for _, stored := range materializations {
		delete(orphans, localCacheOf(stored))
	}
	return slices.Collect(maps.Keys(orphans))
}
