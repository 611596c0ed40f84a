package catalog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/larder-cache/larder/model"
	"github.com/larder-cache/larder/tiers"
)

// A Materialization is a dataset's stored rows in one placement. A cache has two during a move.
type Materialization struct {
	Dataset   string
	Placement model.Placement
	Serving   bool       // queries read this one
	Head      tiers.Head // a mirror: the head in the tier is authoritative
}

// CanServe reports whether queries of d read this materialization: it is serving, has d's
// fingerprint, and is not older than max_staleness.
func (c Materialization) CanServe(d model.Dataset, now time.Time) bool {
	if d.Cache == nil || !c.Serving || c.Head.Progress.Fingerprint != d.Fingerprint {
		return false
	}
	return d.Cache.MaxStaleness == 0 || now.Sub(c.Head.Progress.FreshAsOf) <= time.Duration(d.Cache.MaxStaleness)
}

// materializationMirror caches the copies table in memory, since every query reads it.
type materializationMirror struct {
	mu     sync.RWMutex
	byName map[string][]Materialization
}

func (m *materializationMirror) get(dataset string) []Materialization {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return slices.Clone(m.byName[dataset])
}

func (m *materializationMirror) list() []Materialization {
	m.mu.RLock()
	defer m.mu.RUnlock()
	var all []Materialization
	for _, name := range slices.Sorted(maps.Keys(m.byName)) {
		all = append(all, m.byName[name]...)
	}
	return all
}

func (m *materializationMirror) set(dataset string, materializations []Materialization) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byName[dataset] = materializations; len(materializations) == 0 {
		delete(m.byName, dataset)
	}
}

func (m *materializationMirror) setAll(byName map[string][]Materialization) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byName = byName
}

// Materializations lists a dataset's materializations, the serving one first.
func (s *DefinitionStore) Materializations(_ context.Context, dataset string) ([]Materialization, error) {
	return s.materializations.get(dataset), nil
}

// AllMaterializations lists every materialization, ordered by dataset.
func (s *DefinitionStore) AllMaterializations(context.Context) ([]Materialization, error) {
	return s.materializations.list(), nil
}

type runKey struct{}

var errRunEnded = errors.New("the run has ended without this worker")

// WithinRun returns a context in which changes to materializations fail once run runID has ended,
// so that a worker that resumes after a stall cannot restore an old head.
func WithinRun(ctx context.Context, runID string) context.Context {
	return context.WithValue(ctx, runKey{}, runID)
}

// PutMaterialization stores updated. If it is serving, the dataset's other materializations stop
// serving.
func (s *DefinitionStore) PutMaterialization(ctx context.Context, updated Materialization) error {
	return s.replaceMaterializations(ctx, updated.Dataset, updated.Placement, func(others []Materialization) []Materialization {
		if !updated.Serving {
			return append(others, updated)
		}
		for i := range others {
			others[i].Serving = false
		}
		return append([]Materialization{updated}, others...)
	})
}

// DeleteMaterialization deletes the dataset's materialization in placement, if it exists.
func (s *DefinitionStore) DeleteMaterialization(ctx context.Context, dataset string, placement model.Placement) error {
	return s.replaceMaterializations(ctx, dataset, placement, func(others []Materialization) []Materialization { return others })
}

// replaceMaterializations calls change with the dataset's materializations outside placement, and
// stores the list that it returns.
func (s *DefinitionStore) replaceMaterializations(ctx context.Context, dataset string, placement model.Placement, change func([]Materialization) []Materialization) error {
	var materializations []Materialization
	return s.writeMirrored(ctx, func(tx *transaction) {
		if run, ok := ctx.Value(runKey{}).(string); ok && s.Shared() &&
			queryValue[bool](tx, `SELECT EXISTS (SELECT 1 FROM runs WHERE id = $1 AND finished_at IS NOT NULL)`, run) {
			tx.fail(errRunEnded)
		}
		materializations = change(slices.DeleteFunc(s.materializations.get(dataset), func(other Materialization) bool { return other.Placement == placement }))
		tx.exec(`DELETE FROM copies WHERE dataset = $1`, dataset)
		for _, stored := range materializations {
			tx.exec(`INSERT INTO copies (dataset, placement, serving, head) VALUES ($1, $2, $3, $4)`,
				stored.Dataset, tx.encodeJSON(stored.Placement), stored.Serving, tx.encodeJSON(stored.Head))
		}
		s.markChanged(tx, dataset)
	}, func() { s.materializations.set(dataset, materializations) })
}

// queryMaterializations returns the stored materializations that match condition, by dataset, the
// serving one first.
func (tx *transaction) queryMaterializations(condition string, args ...any) map[string][]Materialization {
	fields := func(c *Materialization) []any {
		return []any{&c.Dataset, jsonColumn{&c.Placement}, &c.Serving, jsonColumn{&c.Head}}
	}
	byName := map[string][]Materialization{}
	for _, stored := range queryRows(tx, fields, `SELECT dataset, placement, serving, head FROM copies WHERE `+condition+` ORDER BY serving DESC, placement`, args...) {
		byName[stored.Dataset] = append(byName[stored.Dataset], stored)
	}
	return byName
}
