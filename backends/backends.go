// Package backends opens the sources, tiers and engines that the definitions name, once each. It
// resolves ${NAME} variables and stored passwords.
package backends

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/larder-cache/larder/catalog"
	"github.com/larder-cache/larder/engine"
	"github.com/larder-cache/larder/internal/objects"
	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/sources"
	"github.com/larder-cache/larder/tiers"
)

// Backends is safe for concurrent use. What it returns stays open until Close.
type Backends struct {
	Catalog *catalog.Catalog
	Serving *engine.Engine // executes queries and stores the memory tier
	Files   *engine.Engine // for larder's internal file operations
	Staging string         // the directory or bucket URL for runs' parts and part lists

	dir         string
	storage     model.Storage
	localHeads  *localHeads // nil on one machine
	inspections sync.Map    // the last inspection of each dataset

	sourcesMu sync.Mutex
	sources   map[sourceKey]*openSource
	tiersMu   sync.Mutex
	tiers     map[tierKey]tiers.Tier
}

// Open starts the engines of dataDir. It connects to no source.
func Open(ctx context.Context, cat *catalog.Catalog, dataDir string) (*Backends, error) {
	defs, err := cat.Definitions.Current(ctx)
	if err != nil {
		return nil, err
	}
	return OpenFor(cat, dataDir, "", defs)
}

// OpenFor is Open for definitions that are about to be applied. An engine's limits and directories
// cannot change once it has started. An empty staging defaults to a subdirectory of dataDir.
func OpenFor(cat *catalog.Catalog, dataDir, staging string, defs *model.Definitions) (*Backends, error) {
	dir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, fmt.Errorf("data directory: %w", err)
	}
	b := &Backends{
		Catalog: cat, Staging: cmp.Or(staging, filepath.Join(dir, "staging")), dir: dir, storage: defs.Storage,
		sources: map[sourceKey]*openSource{}, tiers: map[tierKey]tiers.Tier{},
	}
	for _, workDir := range b.listWorkDirs() {
		if err := os.MkdirAll(workDir, 0o700); err != nil {
			return nil, fmt.Errorf("data directory: %w", err)
		}
	}
	memory, spill := int64(defs.Storage.MemoryLimit), int64(defs.Storage.SpillLimit)
	b.Serving, err = engine.OpenServing(engine.Config{
		File: filepath.Join(dir, "memory.duckdb"), TempDir: b.tempDir(), CacheDir: filepath.Join(dir, "read-cache", "serving"),
		ReadableDirs: b.listReadableDirs(defs), MemoryLimit: memory, SpillLimit: spill,
	})
	if err != nil {
		return nil, err
	}
	b.Files, err = engine.OpenFiles(engine.Config{
		TempDir: b.tempDir(), CacheDir: filepath.Join(dir, "read-cache", "files"), MemoryLimit: memory, SpillLimit: spill,
	})
	if err != nil {
		return nil, errors.Join(err, b.Serving.Close())
	}
	return b, nil
}

func (b *Backends) listWorkDirs() []string {
	if objects.IsLocal(b.Staging) {
		return []string{b.Staging, b.tempDir()}
	}
	return []string{b.tempDir()}
}

func (b *Backends) tempDir() string { return filepath.Join(b.dir, "tmp") }

// ResultsDir returns the directory of the result cache. It is on the same file system as the
// engines' temporary directories.
func (b *Backends) ResultsDir() string { return filepath.Join(b.dir, "results") }

// listReadableDirs returns the directories that the serving engine opens directly. It reads any
// other, such as one that a later apply adds, through its read cache.
func (b *Backends) listReadableDirs(defs *model.Definitions) []string {
	dirs := b.listWorkDirs()
	for _, p := range []model.Placement{
		{Tier: model.Lake}, {Tier: model.Lake, Root: defs.Storage.Lake},
		{Tier: model.SSD}, {Tier: model.SSD, Root: defs.Storage.SSD},
	} {
		if root, err := b.resolveRoot(p, defs); err == nil && filepath.IsAbs(root) {
			dirs = append(dirs, root)
		}
	}
	return dirs
}

// StartupStorage returns the storage settings that the engines were started with.
func (b *Backends) StartupStorage() model.Storage { return b.storage }

// Close closes everything that b opened. It does not close the catalog.
func (b *Backends) Close() error {
	b.tiersMu.Lock()
	defer b.tiersMu.Unlock()
	b.sourcesMu.Lock()
	defer b.sourcesMu.Unlock()
	var errs []error
	for _, tier := range b.tiers {
		if closer, ok := tier.(interface{ Close() error }); ok {
			errs = append(errs, closer.Close())
		}
	}
	for _, source := range b.sources {
		errs = append(errs, source.Close())
	}
	clear(b.tiers)
	clear(b.sources)
	return errors.Join(append(errs, b.Files.Close(), b.Serving.Close())...)
}

// QueryOf returns the query that reads d: in its source or, if it has none, in the query engine.
func QueryOf(d model.Dataset) sources.Query {
	if d.Source == "" {
		return sources.Query{Table: d.Name}
	}
	return sources.Query{Table: d.Table, SQL: d.SQL, Where: d.Where, Exclude: d.ExcludeColumns, Reading: d.ReadOptions}
}
